"""Finding the people in recordings, and training on one of them."""

import json

import numpy as np
import pytest
from scipy import signal

import voicewright as vw
from benchmarks import people as benchmark
from infer.audio.waveform import Audio
from tests.helpers.support import (
    SHARED,
    invoke,
    on_disk,
    read_audio,
    rms,
    tasks_in_process,
    train_in_process,
    write_audio,
)
from tests.helpers.talk import RATE, conversation, music, said, usual_hz
from train.dataset.slices import read_joined
from train.project.record import Project

VOICES = SHARED / "voices"
needs_recordings = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the reference recordings are not beside this checkout"
)


def is_woman(audio):
    """She speaks above 160 Hz, and he below."""
    return usual_hz(audio) > 160


def seconds_by_person(workspace, name="v"):
    """Return how much of what the voice trains on is hers, and how much his."""
    folder = workspace.project_folder(name)
    sounds = [read_joined(folder, each) for each in Project.load(folder).used]
    pieces = [each.excerpt(at, 2) for each in sounds for at in range(0, int(each.seconds) - 1, 2)]
    pieces = [each for each in pieces if rms(each.samples) > 0.01]
    return [2 * sum(is_woman(each) == wanted for each in pieces) for wanted in (True, False)]


@pytest.fixture
def talk(tmp_path):
    return write_audio(tmp_path / "talk.wav", conversation(intro=6).audio)


@pytest.mark.parametrize("apart", [False, True])
def test_each_turn_goes_to_its_person_and_the_music_to_nobody(workspace, tmp_path, apart):
    talk = conversation(intro=6, apart=apart)
    path = write_audio(tmp_path / "talk.wav", talk.audio)
    *people, band = vw.find_people(workspace, path, out=tmp_path / "samples")
    assert [each.number for each in (*people, band)] == [1, 2, 0]
    assert band.is_music and band.seconds == pytest.approx(6, abs=1)
    for person, who in zip(people, ("woman", "man"), strict=True):
        assert person.seconds == pytest.approx(talk.seconds[who], rel=0.2)
        assert is_woman(read_audio(person.sample)) == (who == "woman")
        assert {turn.channel for turn in person.turns} == {person.number if apart else None}
        found = [turn for turn in person.turns if turn.end > 7]
        for other, start, end in talk.turns:
            shared = sum(max(0, min(end, t.end) - max(start, t.start)) for t in found)
            assert shared > 0.95 * (end - start) if other == who else shared == 0


def test_a_person_is_the_same_across_files_and_microphones(workspace, tmp_path):
    telephone = signal.butter(4, (300, 3400), "band", fs=RATE, output="sos")
    called = Audio(signal.sosfilt(telephone, said("woman", 15, 15).samples), RATE)
    sounds = {"a": said("woman", 15), "b": said("man", 12), "c": called}
    files = [write_audio(tmp_path / f"{name}.wav", each) for name, each in sounds.items()]
    people = vw.find_people(workspace, files)
    assert [{turn.path.stem for turn in each.turns} for each in people] == [{"a", "c"}, {"b"}]
    with on_disk():
        assert vw.find_people(workspace, files) == people


def test_silence_holds_nobody_and_a_bad_file_is_named(workspace, tmp_path):
    (bad := tmp_path / "bad.wav").write_text("not audio")
    silent, notices = write_audio(tmp_path / "s.wav", Audio(np.zeros(RATE), RATE)), []
    assert vw.find_people(workspace, [bad, silent], out=tmp_path, notify=notices.append) == []
    assert "bad.wav" in notices[0]
    with pytest.raises(vw.VoicewrightError, match="no audio"):
        vw.find_people(workspace, bad)


def test_the_commands_name_the_people(workspace, talk):
    listed = json.loads(invoke(workspace, "people", talk, "--json").stdout)
    assert [each["number"] for each in listed] == [1, 2, 0]
    assert all(read_audio(each["sample"]).seconds > 3 for each in listed)
    report = vw.check(workspace, talk)
    assert "other-speaker" in report.files[0].causes and len(report.people) == 3
    assert "2 people speak" in invoke(workspace, "check", talk).stdout


def test_training_asks_who_is_meant_and_remembers_the_answer(workspace, talk, tmp_path):
    with pytest.raises(vw.VoicewrightError, match=r"Person 1 .*Person 2 .*Whose voice"):
        train_in_process(workspace, talk, "v", steps=1)
    with pytest.raises(vw.VoicewrightError, match="Whose voice"), tasks_in_process():
        vw.draft(workspace, [], "v")
    assert not vw.list_voices(workspace)
    assert [is_woman(read_audio(p.sample)) for p in vw.choose_person(workspace, "v")[:2]] == [1, 0]
    with pytest.raises(vw.VoicewrightError, match="no person 3"):
        train_in_process(workspace, [], "v", steps=1, person=3)

    talk.unlink()
    train_in_process(workspace, [], "v", steps=1, person=2)
    assert vw.list_voices(workspace)[0].median_pitch_hz < 170
    assert seconds_by_person(workspace) == [0, pytest.approx(13, abs=2)]
    [before] = Project.load(workspace.project_folder("v")).recordings

    notices, more = [], write_audio(tmp_path / "more.wav", said("woman", 30, 20))
    [added] = vw.add_recordings(workspace, "v", more, notify=notices.append)
    assert added.seconds == 0 and any("Left out: Person 1" in each for each in notices)
    assert Project.load(workspace.project_folder("v")).recordings[0] == before
    train_in_process(workspace, [], "v", steps=2)

    vw.choose_person(workspace, "v", 1)
    assert seconds_by_person(workspace) == [pytest.approx(48, abs=5), 0]
    vw.choose_person(workspace, "v", "all")
    assert all(seconds_by_person(workspace))


def test_a_guest_with_a_few_words_is_left_out_without_asking(workspace, tmp_path):
    turns = (("woman", 25), ("man", 4.5), ("woman", 25))
    vw.add_recordings(workspace, "v", write_audio(tmp_path / "a.wav", conversation(turns).audio))
    assert seconds_by_person(workspace) == [pytest.approx(49, abs=4), 0]


def test_the_music_is_left_out_and_one_person_alone_stays_whole(workspace, tmp_path):
    speech = said("woman", 12)
    with_intro = Audio(np.r_[music(8), speech.samples], RATE)
    files = [
        write_audio(tmp_path / f"{n}.wav", each) for n, each in enumerate([speech, with_intro])
    ]
    plain, cut = vw.add_recordings(workspace, "v", files)
    assert cut.seconds == pytest.approx(plain.seconds, abs=1)
    assert Project.load(workspace.project_folder("v")).recordings[0].selection is None


def test_overlaps_are_left_out_and_a_quiet_person_is_levelled(workspace, tmp_path):
    talk = conversation((("woman", 12), ("man", 8), ("woman", 12)))
    samples, (_, start, end) = talk.audio.samples, talk.turns[1]
    samples[round(start * RATE) : round(end * RATE)] *= 0.25
    samples[3 * RATE : 9 * RATE] += said("man", 6, 8).samples
    vw.add_recordings(workspace, "v", write_audio(tmp_path / "a.wav", talk.audio))
    vw.choose_person(workspace, "v", 1)
    assert 15 < vw.list_recordings(workspace, "v")[0].seconds < 21
    vw.choose_person(workspace, "v", 2)
    [his] = Project.load(folder := workspace.project_folder("v")).recordings
    assert read_joined(folder, his).for_analysis()[1] == pytest.approx(1, abs=0.3)


def test_people_with_a_channel_each_may_talk_at_once(workspace, tmp_path):
    talk = conversation((("woman", 12), ("man", 8), ("woman", 12)), apart=True)
    talk.audio.samples[3 * RATE : 9 * RATE, 1] += said("man", 6, 8).samples
    path = write_audio(tmp_path / "a.wav", talk.audio)
    vw.add_recordings(workspace, "v", path, vw.TrainOptions(person=2))
    assert seconds_by_person(workspace) == [0, pytest.approx(8 + 6, abs=2)]


def test_deleting_a_recording_deletes_the_samples_of_its_people(workspace, talk):
    vw.add_recordings(workspace, "v", talk)
    vw.remove_recording(workspace, "v", "talk.wav", now=True)
    kept = workspace.project_folder("v").rglob("*")
    assert not [path for path in kept if path.suffix in (".wav", ".heard", ".safetensors")]


@pytest.mark.parametrize("typed", ["0", "two", "1;2", "-1", ""])
def test_a_wrong_person_is_refused(typed):
    with pytest.raises(vw.VoicewrightError, match="is not a person"):
        vw.TrainOptions(person=typed)


@needs_recordings
@pytest.mark.parametrize(
    "name", ["lj-female", "bdl-male", "slt-female", "singing/pjs-male", "singing/nit-female"]
)
def test_a_real_person_is_not_split(workspace, name):
    assert [each.number for each in vw.find_people(workspace, VOICES / name)] == [1]


@needs_recordings
def test_two_real_women_are_told_apart(workspace, tmp_path):
    women = [
        benchmark.utterances(VOICES / name / "heldout") for name in ("lj-female", "slt-female")
    ]
    audio, truth = benchmark.interview(women, music(8))
    people = vw.find_people(workspace, write_audio(tmp_path / "interview.wav", audio))
    assert benchmark.right_share(people, truth) > 0.95
