"""Covers of songs with a harmony, a reverb or two singers, and their notes."""

import json

import numpy as np
import pytest

import voicewright as vw
from infer.audio.notes import midi_of
from infer.audio.read import decode
from infer.audio.waveform import Audio
from infer.effects.mix import add_reverb
from infer.effects.tuning import octaves_for
from infer.lead.parts import Parts, listen
from infer.lead.singers import find_singers
from infer.voice import PitchRange
from tests.helpers.songs import RATE, duet, stock_separator, tune, with_band
from tests.helpers.support import SHARED, invoke, measured_pitch_hz, read_audio, rms, write_audio
from voicewright import CoverOptions, Span, VoicewrightError

MELODY = [57, 60, 62, 59, 64, 60]


@pytest.fixture
def home(trained):
    stock_separator(trained.models)
    return trained


@pytest.fixture
def covered(home, tmp_path):
    def run(song, notify=print, voice="Ada", options=None, **keywords):
        path = write_audio(tmp_path / "song.wav", song)
        chosen = CoverOptions(stems=True, **options or {})
        return vw.cover(home, path, voice, tmp_path / "out", chosen, notify=notify, **keywords)[0]

    return run


def notes_in(path, starts):
    sound = read_audio(path)
    mono = Audio(sound.samples.mean(axis=1), sound.sample_rate)
    pitches = [measured_pitch_hz(mono.excerpt(start + 0.1, 0.3)) for start in starts]
    return [69 + 12 * np.log2(hz / 440) for hz in pitches]


def level_db(part, path):
    """How much of a known sound is in a file."""
    known, found = Audio(part, 16_000).resampled(RATE).samples[:], read_audio(path).samples.mean(1)
    return 20 * np.log10(abs(known @ found) / (known @ known))


def parts_of(vocals):
    return Parts(vocals, listen(vocals))


@pytest.mark.parametrize(("semitones", "sides"), [(4, [1, 1]), (7, [1, 1]), (-3, [0.5, 1.5])])
def test_the_lead_is_sung_and_its_harmony_stays_in_the_band(covered, semitones, sides):
    lead, harmony = tune(MELODY), 0.5 * tune([each + semitones for each in MELODY])
    song = with_band(lead[:, None] + harmony[:, None] * np.float32(sides))
    done = covered(song, options={"octave": 0})
    assert notes_in(done.converted_vocals, np.arange(6) / 2) == pytest.approx(MELODY, abs=0.3)
    for stem in (done.backing, done.backing_singers):
        assert level_db(lead, stem) < -12 and level_db(harmony, stem) > -4
    without = covered(song, options={"octave": 0, "harmony_db": -40})
    assert level_db(harmony, without.backing) < -20


def test_one_dry_singer_has_no_backing_singers_reverb_or_notice(covered):
    said = []
    done = covered(with_band(tune(MELODY)), said.append)
    assert done.backing_singers is None and not [x for x in said if "key shift" not in x]
    assert parts_of(Audio(tune(MELODY)[:, None], 16_000)).reverb == (0, 0)


def test_the_old_reverb_is_not_sung_and_the_new_one_is_like_it(covered):
    dry = np.repeat(tune([*MELODY, None, None])[:, None], 2, axis=1)
    song = with_band(add_reverb(Audio(dry, 16_000), 0.5).samples[:])
    done, tail = covered(song, options={"octave": 0}), slice(round(3.25 * RATE), round(3.6 * RATE))
    assert notes_in(done.converted_vocals, np.arange(6) / 2) == pytest.approx(MELODY, abs=0.3)
    old, new = (read_audio(path).samples for path in (done.vocals, done.converted_vocals))
    assert rms(new[tail]) < 0.05 * rms(old[tail]) and done.backing_singers is None
    mixed, backing = (read_audio(path).samples for path in (done.cover, done.backing))
    room = mixed - backing * (mixed[tail] * backing[tail]).sum() / np.square(backing[tail]).sum()
    assert 20 * np.log10(rms(room[tail]) / rms(old[tail])) == pytest.approx(0, abs=8)


def test_each_singer_of_a_duet_gets_an_octave_and_keeps_their_side(covered):
    said = []
    done = covered(duet(), said.append)
    assert notes_in(done.converted_vocals, [0.5, 4.5]) == pytest.approx([55, 55], abs=0.3)
    first, second = np.split(read_audio(done.converted_vocals).samples, 2)
    assert rms(first[:, 0]) > 2 * rms(first[:, 1]) and rms(second[:, 1]) > 2 * rms(second[:, 0])
    assert "seems to have 2 lead singers" in said[-1] and done.suggested_key_shift is None


def test_a_singer_without_a_voice_is_left_alone(covered):
    done = covered(duet(), voice=None, people={2: "Ada"}, octaves={2: -1})
    own = slice(0, 7 * RATE // 2)
    assert np.abs(read_audio(done.backing).samples - duet().samples)[own].max() < 1e-4
    assert not read_audio(done.converted_vocals).samples[own].any()
    assert notes_in(done.converted_vocals, [4.5]) == pytest.approx([67], abs=0.3)
    assert rms(read_audio(done.backing).samples[4 * RATE :]) < 0.072


def test_a_verse_and_a_chorus_keep_their_leap_if_one_octave_suits_both():
    def at(hz, sung=True):
        return PitchRange(low_hz=hz / 1.3, median_hz=hz, high_hz=hz * 1.3, sung=sung)

    assert octaves_for([at(270), at(400)], at(120, sung=False), 0) == [-1, -1]
    assert octaves_for([at(190), at(400)], at(120, sung=False), 0) == [0, -1]


def test_spans_have_their_own_pitch_or_take(covered, tmp_path):
    take = write_audio(tmp_path / "take.wav", Audio(tune([55]), 16_000))
    spans = [Span(start=0.5, end=1, pitch=2), Span(start=2, end=2.5, take=str(take))]
    done = covered(song := with_band(tune(MELODY)), spans=spans)
    assert notes_in(done.converted_vocals, [0.5, 2]) == pytest.approx([62, 55], abs=0.3)
    between = slice(round(1.1 * RATE), round(1.9 * RATE))
    assert np.abs(read_audio(done.backing).samples - song.samples)[between].max() < 1e-4
    said = []
    with pytest.raises(VoicewrightError, match="no song"):
        covered(song, said.append, spans=[Span(start=2, end=2.2, take=str(take))])
    assert "A song must keep its time" in said[0]


def test_the_notes_are_listed_and_single_ones_corrected(home, tmp_path):
    path = write_audio(tmp_path / "song.wav", with_band(tune([57, 60.35, 60.35, None, 63.7, 59])))
    report = json.loads(invoke(home, "notes", path, "--json").stdout)
    names, cents, starts = ([n[key] for n in report["notes"]] for key in ("name", "cents", "start"))
    assert names == ["A3", "C4", "C4", "E4", "B3"]
    assert cents == pytest.approx([0, 35, 35, -30, 0], abs=8)
    assert starts == pytest.approx([0.05, 0.55, 1.05, 2.05, 2.55], abs=0.05)
    assert report["singers"][0]["sample"].endswith("person-1.wav")
    flags = ["--note", starts[1], "--note", "0:02.2=G", "--octave", 0, "--key-shift", -1, "--stems"]
    done = invoke(home, "cover", path, "--voice", "Ada", "--out", tmp_path / "out", *flags)
    sung = notes_in(done.stdout.splitlines()[-1], [0, 0.5, 1, 2, 2.5])
    assert sung == pytest.approx([56, 59, 59.35, 66, 58], abs=0.15)


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"notes": {9: None}}, "No note is sung at 0:09.0"),
        ({"notes": {0.2: "H2"}}, "“H2” is not a note"),
        ({"notes": {0.2: "C7"}}, "is A3, more than an octave from C7"),
        ({"notes": {0.2: "A3", "0.3": "B3"}}, "has two corrections"),
        ({"notes": {"soon": None}}, "not a time for the note"),
        ({"notes": {0.2: None}, "spans": [Span(start=0.5)]}, "is not converted"),
        ({"people": {2: None}}, "There is no person 2"),
        ({"octaves": {1: 9}}, "octave"),
        ({"voice": None}, "No voice is given"),
    ],
)
def test_a_wrong_edit_is_refused(covered, keywords, words):
    with pytest.raises(VoicewrightError, match=words):
        covered(with_band(tune(MELODY[:2])), **keywords)


def test_singers_and_notes_belong_to_one_song(home, tmp_path):
    for name in "ab":
        write_audio(tmp_path / "songs" / f"{name}.wav", with_band(tune([57])))
    for keywords in ({"people": {1: None}}, {"notes": {0.2: None}}, {"octaves": {1: 0}}):
        with pytest.raises(VoicewrightError, match="belong to one song"):
            vw.cover(home, tmp_path / "songs", "Ada", tmp_path / "out", **keywords)
    with pytest.raises(VoicewrightError, match="not one song"):
        vw.check_song(home, tmp_path / "songs")


def test_the_time_of_equal_voices_is_named_as_rough(covered):
    choir = sum(tune([each + step for each in MELODY]) for step in (-5, 0, 3, 8)) / 2
    covered(with_band(np.r_[tune(MELODY), choir]), (said := []).append)
    [notice] = [each for each in said if "hard to follow" in each]
    assert "at 0:03" in notice or "at 0:02" in notice


def test_notes_have_names_as_musicians_type_them():
    assert [midi_of(name, near=69) for name in ("a4", "Bb3", "F♯ 4", "C", "b#3")] == [
        69,
        58,
        66,
        72,
        60,
    ]


@pytest.mark.skipif(not SHARED.exists(), reason="The recordings of real singers are not here.")
def test_real_singers_are_told_apart_and_none_is_split():
    names = ["vocadito/vocadito_14", "pjs-male/heldout/pjs021_song", "vocadito/vocadito_1"]
    files = (decode(SHARED / "voices" / "singing" / f"{name}.flac", print) for name in names)
    takes = [each.for_analysis()[0][: 12 * 16_000] for each in files]
    parts = parts_of(Audio(np.concatenate(takes)[:, None], 16_000))
    labels, sung = find_singers(parts).samples, 2 * np.flatnonzero(parts.voiced[:-1] > 0.5)
    truth = np.repeat([1, 2, 3], [len(each) // 160 for each in takes])
    assert labels.max() == 3 and (labels[sung] == truth[sung]).mean() > 0.95
