"""Converting by person, and by many spans."""

import shutil

import numpy as np
import pytest

import voicewright as vw
from infer.audio.waveform import Audio
from infer.convert.labels import read_labels
from tests.helpers.support import (
    invoke,
    measured_pitch_hz,
    on_disk,
    read_audio,
    rms,
    sung,
    write_audio,
)
from tests.helpers.talk import RATE, conversation, parts_of, said, usual_hz
from voicewright import ConvertOptions, Span, VoicewrightError

TURNS = (("woman", 5), ("man", 5), ("woman", 5), ("man", 5))


@pytest.fixture
def home(trained):
    """Ada is at 220 Hz, and Bea at 330."""
    vw.import_voice(
        trained, trained.voice_path("Ada"), "Bea", vw.ImportOptions(median_pitch_hz=330)
    )
    return trained


def convert(home, source, voice=None, options=None, **more):
    [path] = vw.convert(home, source, voice, source.parent / "out", options, **more)
    return read_audio(path)


def between(audio, start, end):
    return audio.part(round(start * audio.sample_rate), round(end * audio.sample_rate))


def test_only_the_guest_changes(home, tmp_path):
    talk = conversation(TURNS, intro=5)
    source = read_audio(path := write_audio(tmp_path / "talk.wav", talk.audio))
    result = convert(home, path, people={2: "Bea"})
    assert (len(result.samples), result.sample_rate) == (len(source.samples), RATE)
    assert np.array_equal(*(parts_of(each, talk, "woman").samples for each in (result, source)))
    assert np.array_equal(*(between(each, 0, 5).samples for each in (result, source)))
    guest = parts_of(result, talk, "man")
    assert usual_hz(guest) == pytest.approx(330, rel=0.08)
    assert rms(guest.samples) == pytest.approx(rms(parts_of(source, talk, "man").samples), rel=0.3)
    with on_disk():
        assert rms(convert(home, path, people={2: "Bea"}).samples - result.samples) < 1e-3


def test_a_guest_with_a_channel_is_converted_there_even_under_the_host(home, tmp_path):
    talk = conversation(TURNS, apart=True)
    talk.audio.samples[RATE : 4 * RATE, 1] += said("man", 3, 11).samples
    source = read_audio(path := write_audio(tmp_path / "talk.wav", talk.audio))
    result = convert(home, path, "Bea", people={2: None})
    assert np.array_equal(result.samples[:, 0], source.samples[:, 0])
    under = Audio(result.samples[RATE : 4 * RATE, 1], RATE)
    assert usual_hz(under) == pytest.approx(330, rel=0.15)


def test_each_person_gets_their_own_voice_or_else_their_own_shift(home, tmp_path):
    path = write_audio(tmp_path / "talk.wav", (talk := conversation(TURNS)).audio)
    done = invoke(
        home,
        "convert",
        path,
        "--person",
        "1=Bea",
        "--person",
        "2",
        "--voice",
        "Ada",
        "--out",
        tmp_path / "out",
    )
    for result, wanted in (
        (read_audio(done.stdout.strip()), [330, 220]),
        (convert(home, path, "Bea"), [330, 330]),
    ):
        pitches = [usual_hz(parts_of(result, talk, who)) for who in ("woman", "man")]
        assert pitches == pytest.approx(wanted, rel=0.08)


def test_a_calm_line_and_a_raised_one_keep_their_distance_across_files(home, tmp_path):
    speech = said("woman", 40)
    pieces = sorted((speech.excerpt(at, 2) for at in range(0, 38, 2)), key=usual_hz)
    sounds = [np.concatenate([each.samples for each in own]) for own in (pieces[:2], pieces[-2:])]
    sources = [*(Audio(each, RATE) for each in sounds), said("man", 5)]
    files = [write_audio(tmp_path / f"{n}.wav", each) for n, each in enumerate(sources)]
    results = map(read_audio, vw.convert(home, files, "Bea", tmp_path / "out"))
    calm, raised, other = map(usual_hz, results)
    distance = usual_hz(sources[1]) / usual_hz(sources[0])
    assert distance > 1.2 and raised / calm == pytest.approx(distance, rel=0.05)
    assert other == pytest.approx(330, rel=0.08)


def test_a_wrong_person_says_who_there_is(home, tmp_path):
    path = write_audio(tmp_path / "talk.wav", conversation(TURNS).audio)
    with pytest.raises(VoicewrightError, match=r"no person 3.*Person 1 .*Person 2"):
        convert(home, path, people={3: "Ada"})
    with pytest.raises(VoicewrightError, match="No voice is given"):
        convert(home, path, people={2: None})
    with pytest.raises(VoicewrightError, match="No voice is given"):
        convert(home, path)


def test_a_preview_by_person_starts_with_that_person(home, tmp_path):
    path = write_audio(tmp_path / "talk.wav", conversation((("woman", 12), ("man", 14))).audio)
    result = convert(home, path, None, ConvertOptions(preview=True), people={2: "Bea"})
    assert result.seconds == pytest.approx(10, abs=0.01)
    assert usual_hz(result) == pytest.approx(330, rel=0.1)


@pytest.fixture
def clip(tmp_path):
    """Twelve notes at 150 Hz, in a room with hiss."""
    hiss = 2e-3 * np.random.default_rng(0).standard_normal(12 * RATE)
    notes = sung(12, 150).samples * (np.arange(12 * RATE) // RATE != 10)
    return write_audio(tmp_path / "clip.wav", Audio(notes + hiss, RATE))


def test_many_spans_in_one_run(home, clip, tmp_path):
    write_audio(tmp_path / "new take.flac", sung(1, 150, 44_100))
    rows = ["1\t2\t", "3\t4\tbea", "5\t6\t+12", "7\t9.5\tBea: new take.flac"]
    (labels := tmp_path / "labels.txt").write_text("\n".join(rows))
    done = invoke(
        home, "convert", clip, "--voice", "Ada", "--spans", labels, "--out", tmp_path / "out"
    )
    source, result = read_audio(clip), read_audio(done.stdout.strip())
    pitches = [measured_pitch_hz(between(result, at, at + 1)) for at in (1, 3, 5, 7)]
    assert pitches == pytest.approx([220, 330, 300, 330], rel=0.03)
    for span in ((0, 1), (2, 3), (4, 5), (6, 7), (9.5, 13)):
        assert np.array_equal(between(result, *span).samples, between(source, *span).samples)
    assert rms(between(result, 7, 8).samples) == pytest.approx(
        rms(between(source, 7, 8).samples), rel=0.3
    )
    # The take is over, and only the room goes on.
    assert rms(between(result, 8.2, 9.4).samples) == pytest.approx(2e-3, rel=0.4)


@pytest.mark.parametrize("end", [2, 3])
def test_a_longer_take_moves_what_follows(home, clip, tmp_path, end):
    take, notices = write_audio(tmp_path / "take.wav", sung(3, 110)), []
    result = convert(
        home, clip, "Ada", spans=[Span(start=2, end=end, take=take)], notify=notices.append
    )
    source = read_audio(clip)
    assert result.seconds == pytest.approx(12 + 3 - (end - 2), abs=0.2)
    assert np.array_equal(result.samples[-9 * RATE :], source.samples[-9 * RATE :])
    assert np.array_equal(result.samples[: 2 * RATE], source.samples[: 2 * RATE])
    assert any("comes that much later" in each for each in notices)


def test_typed_words_take_a_spans_place(home, clip, reader):
    result = convert(home, clip, "Bea", spans=[Span(start=1, end=5, text="Good morning to you.")])
    assert result.seconds == 12
    assert usual_hz(between(result, 1, 2.5)) == pytest.approx(330, rel=0.15)
    assert rms(between(result, 4, 4.9).samples) < 5e-3


def test_other_spans_do_not_replace_an_earlier_result(home, clip, tmp_path):
    paths = [
        vw.convert(home, clip, "Ada", tmp_path / "out", spans=[Span(end=end, pitch=0)])[0].name
        for end in (1, 2, 1)
    ]
    assert paths == ["clip.wav", "clip (2).wav", "clip.wav"]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"spans": [Span(start=1, end=3), Span(start=2, end=4)]}, "0:01.0 and 0:02.0 overlap"),
        ({"spans": [Span(voice="Cy")]}, "no voice named “Cy”"),
        ({"spans": [Span(take="gone.wav")]}, r"gone\.wav"),
        ({"spans": [Span(end=1)], "people": {1: "Ada"}}, "only the spans"),
        ({"spans": [Span(start=50)]}, "no audio"),
        ({"spans": [(1, 2)]}, "no list of"),
        ({"spans": []}, "no spans"),
        ({"people": {}}, "no people"),
    ],
)
def test_wrong_edits_are_refused(home, clip, given, words):
    with pytest.raises(VoicewrightError, match=words):
        convert(home, clip, "Ada", **given)
    assert not list(clip.parent.glob("out/*"))


def test_spans_are_for_one_file(home, clip, tmp_path):
    with pytest.raises(VoicewrightError, match="one file"):
        vw.convert(
            home, [clip, shutil.copy(clip, tmp_path / "b.wav")], "Ada", tmp_path, spans=[Span()]
        )


@pytest.mark.parametrize(
    ("label", "wanted"),
    [
        ("", {}),
        ("ada", {"voice": "Ada"}),
        ("Ada 2", {"voice": "Ada 2"}),
        ("Ada -2,5", {"voice": "Ada", "pitch": -2.5}),
        ("Ada 2 octave", {"voice": "Ada 2", "pitch": "octave"}),
        ("Dr: Who: Yes: at 10:30.", {"voice": "Dr: Who", "text": "Yes: at 10:30."}),
        ("“Note: this”", {"text": "Note: this"}),
        ("+2: Hello", {"pitch": 2, "text": "Hello"}),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_label_as_it_is_typed_and_saved(tmp_path, label, wanted, encoding):
    text = f"1,500000\t2.000000\t{label}\n\\\t100.0\t2000.0\n\n"
    (path := tmp_path / "labels.txt").write_text(text, encoding, newline="\r\n")
    assert read_labels(path, ["Ada", "Ada 2", "Dr: Who"]) == [Span(start=1.5, end=2, **wanted)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1\t2\tcough", "line 1 of “labels.txt”.*no voice named “cough”"),
        ("1\t2\n3\t3\tAda", "line 2.*not after the start"),
        ("Dear Ada,", "not a start and an end"),
        ("1\t2\t/etc/take.wav", "cannot name a file"),
        ("\n", "holds no labels"),
    ],
)
def test_a_wrong_label_is_named(tmp_path, text, words):
    (path := tmp_path / "labels.txt").write_text(text)
    with pytest.raises(VoicewrightError, match=words):
        read_labels(path, ["Ada"], may_name_files=False)
