import csv
import zipfile

import numpy as np
import pytest
import soxr
from safetensors.torch import load_file

import voicewright
from infer.audio.read import read_recording
from infer.audio.waveform import Audio
from runtime.messages import Monitor
from tests.helpers.songs import song, stock_separator
from tests.helpers.support import SHARED, TINY_STEPS, sung, train_in_process, write_audio
from train.dataset.slices import read_slices
from train.project.record import Project

FILES, VOICES = SHARED / "audio-files", SHARED / "voices"
needs_reference = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the reference recordings are not beside this checkout"
)
VOICE = sung(3, 200)


def rows(path):
    with path.open(encoding="utf-8") as table:
        return list(csv.DictReader(table, delimiter="\t"))


def mixed_with(background):
    return Audio((VOICE.samples + background).astype("f"), 16_000)


def chords():
    times = np.arange(len(VOICE.samples)) / 16_000
    notes = (82.4, 207.7, 293.7, 370, 466.2)
    return sum(0.015 / n * np.sin(2 * np.pi * hz * n * times) for hz in notes for n in (1, 2, 3))


FLAWED = {
    (): lambda: VOICE,
    ("clipping",): lambda: Audio(0.3 * np.clip(20 * VOICE.samples, -1, 1), 16_000),
    ("very-quiet",): lambda: VOICE.scaled(0.01),
    ("low-sample-rate",): lambda: Audio(soxr.resample(sung(3, 200, 8000).samples, 1, 6), 48_000),
    ("noise",): lambda: mixed_with(np.random.default_rng(0).normal(0, 0.02, len(VOICE.samples))),
    ("music",): lambda: mixed_with(chords()),
}


@pytest.mark.parametrize("causes", FLAWED, ids=str)
def test_each_flaw_is_named_and_no_other(workspace, tmp_path, causes):
    path = write_audio(tmp_path / "take.wav", FLAWED[causes](), subtype="FLOAT")
    [file] = voicewright.check(workspace, path).files
    assert (file.status, file.causes) == ("warn" if causes else "ok", causes)
    assert file.median_pitch_hz == pytest.approx(200, rel=0.03)
    assert all("“take.wav”" in message for message in file.messages)


def test_a_zip_adds_recordings_and_leaving_out_removes_them(trained, tmp_path):
    with zipfile.ZipFile(tmp_path / "more.zip", "w") as archive:
        for seed, name in enumerate(("new.wav", "unwanted.wav"), 8):
            archive.write(write_audio(tmp_path / name, sung(1, 220, seed=seed)), f"a/{name}")
    before = len(load_file(trained.voice_path("Ada"))["retrieval.vectors"])
    options = {"add": True, "leave_out": ["take 1.wav", "take 2.wav", "unwanted.wav"]}
    train_in_process(trained, tmp_path / "more.zip", "Ada", steps=TINY_STEPS + 1, **options)
    names = [item.name for item in Project.load(trained.project_folder("Ada")).recordings]
    assert names == ["take 0.wav", "take 3.wav", "new.wav"]
    assert len(load_file(trained.voice_path("Ada"))["retrieval.vectors"]) < before


@needs_reference
def test_files_as_people_bring_them(workspace, recordings, monkeypatch):
    monkeypatch.setenv("PATH", "")
    found = {file.path.name: file for file in voicewright.check(workspace, FILES).files}
    expected = rows(FILES / "expected.tsv")
    assert len(expected) == 62
    for row in expected:
        verdict, _, cause = row["expected"].partition(":")
        status = {"same-as-reference": "ok", "warn": "warn", "refuse": "refused"}[verdict]
        file = found[row["file"]]
        assert (file.status, file.causes) == (status, (cause,) if cause else ()), row
        assert file.seconds == pytest.approx(float(row["duration_s"]), abs=0.1), row
    for row in rows(FILES / "public" / "expected.tsv"):
        decoded = read_recording(FILES / "public" / row.pop("file"))
        shape = (decoded.audio.sample_rate, decoded.unmixed.channels, len(decoded.audio.samples))
        assert shape == tuple(map(int, row.values()))
    notices = []
    # The decoders' test files and the made-up notes are not her.
    run = train_in_process(
        workspace, [FILES, recordings], "v", Monitor(notify=notices.append), steps=1, person="all"
    )
    assert run.finished and any("“heavy-clipping.wav” has" in notice for notice in notices)


@needs_reference
def test_another_real_speaker_is_found_without_a_false_alarm(workspace):
    own, guests = (
        sorted((VOICES / name / "train").iterdir()) for name in ("bdl-male", "slt-female")
    )
    report = voicewright.check(workspace, [*own[::5], *guests[:5]])
    flagged = {file.path for file in report.files if {"other-speaker", "music"} & {*file.causes}}
    assert flagged <= set(guests) and len(flagged) >= 4


def test_only_recordings_with_music_are_separated(workspace, tmp_path):
    separator = stock_separator(tmp_path)
    write_audio(tmp_path / "in" / "song.wav", song(6))
    write_audio(tmp_path / "in" / "solo.wav", sung(3, 200))
    voicewright.add_recordings(workspace, "Ada", tmp_path / "in")
    [done] = voicewright.separate_recordings(workspace, "Ada", separator=separator)
    assert done.name == "song.wav" and len(voicewright.list_recordings(workspace, "Ada")) == 2
    assert voicewright.separate_recordings(workspace, "Ada", separator=separator) == []

    options = {"steps": 2, "separate": True, "separator": str(separator)}
    train_in_process(workspace, tmp_path / "in", "Bea", **options)
    folder = workspace.project_folder("Bea")
    for recording in Project.load(folder).recordings:
        heard = read_slices(folder, recording)[0]
        power = np.abs(np.fft.rfft(heard.samples[:])) ** 2
        assert power[: round(100 * heard.seconds)].sum() < 1e-3 * power.sum()
