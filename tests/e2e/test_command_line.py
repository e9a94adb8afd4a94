import json
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from infer.engines.pooling import pool
from infer.exchange.index import read_index
from runtime.bundled import ASSETS
from tests.helpers.formula import INDEX
from tests.helpers.support import (
    lacking,
    measured_pitch_hz,
    read_audio,
    rms,
    run_command,
    write_audio,
)
from tests.helpers.talk import said
from tests.helpers.voice_files import discriminator_in, empty_index, voice_in, zipped
from voicewright import VoicewrightError, Workspace, list_voices, pretrained_weights
from voicewright._api.training import DEMO_CLIP, DEMO_RECORDINGS


def test_train_list_and_convert(workspace, recordings, tmp_path):
    # A dataset folder called "train", beside a script of that name, must not hide our package.
    shutil.copytree(recordings, tmp_path / "train")
    (tmp_path / "train.py").write_text("raise SystemExit('the wrong train')")
    (tmp_path / "train" / "[red]notes.txt").write_text("hello")
    name = "Zoë / 録音"

    trained = run_command(workspace, "train", "train", "--name", name, "--steps", 2, cwd=tmp_path)
    assert trained.returncode == 0, trained.stderr
    assert "Skipped: “[red]notes.txt”" in trained.stderr

    [voice] = json.loads(run_command(workspace, "voices", "--json").stdout)
    expected = {"name": name, "engine": "compact", "sample_rate": 32_000, "steps": 2}
    assert voice.items() >= expected.items()
    assert trained.stdout.strip() == voice["path"]
    assert name in run_command(workspace, "voices").stdout

    clip, out = recordings / "take 0.wav", tmp_path / "out"
    done = run_command(workspace, "convert", clip, "--voice", name, "--out", out, "--pitch", "-12")
    assert done.returncode == 0, done.stderr
    assert measured_pitch_hz(read_audio(out / "take 0.wav")) == pytest.approx(110, rel=0.02)


@pytest.mark.parametrize(
    ("arguments", "sentence"),
    [
        (["convert", ".", "--voice", "Bob", "--out", "."], "named “Bob”. Choose one of: “Ada”."),
        (["convert", "take.wav", "--voice", "Ada", "--out", "."], "“take.wav” does not exist"),
        (["train", "--name", " "], "Type a name"),
        (["train", "--name", "new"], "no recordings to train on"),
        (["train", "--name", "new", "--engine", "best"], "Choose one of: auto, compact, full"),
        (["export", "Ada", "--out", ".", "--format", "rvc"], "it is a Compact voice"),
    ],
)
def test_a_failure_is_one_sentence(trained, tmp_path, arguments, sentence):
    result = run_command(trained, *arguments, cwd=tmp_path)
    assert result.returncode == 1
    assert sentence in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_the_demo_assets_are_small_and_about_three_minutes():
    assert sum(path.stat().st_size for path in (ASSETS / "demo").rglob("*")) < 5e6
    assert 150 < sum(read_audio(path).seconds for path in DEMO_RECORDINGS.iterdir()) < 210


@pytest.mark.nightly
def test_a_voice_on_the_real_pretrained_encoder(tmp_path):
    workspace = Workspace(tmp_path)
    try:
        pretrained_weights(workspace, download="wav2vec2")
    except VoicewrightError as error:
        lacking(str(error))
    options = ["--name", "v", "--steps", 10, "--encoder", "wav2vec2"]
    trained = run_command(workspace, "train", DEMO_RECORDINGS / "synthetic-1.ogg", *options)
    assert trained.returncode == 0, trained.stderr
    assert list_voices(workspace)[0].sample_rate == 24_000
    run_command(workspace, "convert", DEMO_CLIP, "--voice", "v", "--out", tmp_path)
    source, result = read_audio(DEMO_CLIP), read_audio(tmp_path / "synthetic-clip.wav")
    assert result.seconds == pytest.approx(source.seconds, abs=1e-4)
    assert rms(result.samples) == pytest.approx(rms(source.samples), rel=0.5)


@pytest.mark.nightly
def test_demo(workspace):
    result = run_command(workspace, "demo", "--steps", 2)
    assert result.returncode == 0, result.stderr
    converted = read_audio(result.stdout.strip())
    assert converted.seconds == pytest.approx(read_audio(DEMO_CLIP).seconds, abs=1e-4)
    assert rms(converted.samples) > 0.01


def test_a_shared_zip_goes_out_again_with_its_index(workspace, tmp_path):
    members = {
        "Zoë/Zoë_e100.pth": voice_in(tmp_path),
        "Zoë/D_9.pth": discriminator_in(tmp_path),
        "Zoë/added_IVF4.index": INDEX,
        "Zoë/trained_IVF4.index": empty_index(tmp_path),
        "__MACOSX/Zoë/._Zoë_e100.pth": "junk",
        "readme.txt": "hello",
    }
    name, out = "well trained", tmp_path / "out"
    done = run_command(workspace, "import", zipped(tmp_path / "z.zip", members), "--name", name)
    assert done.returncode == 0, done.stderr
    assert "left out: “D_9.pth”, “trained_IVF4.index”" in done.stderr
    [listed] = json.loads(run_command(workspace, "voices", "--json").stdout)
    assert (listed["engine"], listed["sample_rate"], len(listed["speakers"])) == ("full", 40_000, 3)

    paths = run_command(workspace, "export", name, "--out", out, "--format", "rvc").stdout
    model, index = map(Path, paths.splitlines())
    assert model.name == "well_Trained.pth"
    assert index.name == "added_IVF1_Flat_nprobe_1_well_Trained_v2.index"
    assert np.array_equal(read_index(index, 768), pool(torch.tensor(read_index(INDEX, 768)))[0])


def test_the_hardware_command(workspace):
    result = run_command(
        workspace, "hardware", "--json", "--retest", "--device", "cpu", "--steps", 100
    )
    report = json.loads(result.stdout)
    expected = {"device": "cpu", "backend": "native", "engine": "compact", "precision": "fp32"}
    assert report["plan"].items() >= expected.items()
    assert set(report["plan"]["reasons"]) > {*expected, "batch_size"}
    assert report["estimate_steps"] == 100 and report["estimate_seconds"] > 0
    again = run_command(workspace, "hardware", "--device", "cpu")
    assert "Engine: compact. Full would take" in again.stdout and "Trying" not in again.stderr
    assert str(workspace.root) not in again.stdout + result.stdout


def test_check_on_a_zip_with_a_copy_a_stranger_and_a_cut_file(workspace, recordings, tmp_path):
    folder = shutil.copytree(recordings, tmp_path / "takes")
    write_audio(folder / "guest.wav", said("man", 6))
    (folder / "take 3.wav").write_bytes((folder / "take 3.wav").read_bytes()[:64_044])
    with zipfile.ZipFile(folder / "zipped", "w") as archive:
        archive.write(folder / "take 0.wav", "old/again.wav")
    with zipfile.ZipFile(folder / "odd.zip", "w") as archive:
        archive.writestr("../outside.wav", "x")
    report = json.loads(run_command(workspace, "check", folder, "--json").stdout)
    files = {os.path.relpath(file["path"], folder): file for file in report["files"]}
    assert {name: file["causes"] for name, file in files.items() if file["causes"]} == {
        "guest.wav": ["other-speaker"],
        "odd.zip": ["bad-archive"],
        "take 3.wav": ["truncated"],
    }
    assert files["zipped/old/again.wav"]["duplicate_of"] == str(folder / "take 0.wav")
    assert report["usable_minutes"] == pytest.approx(17 / 60, rel=0.02)
    assert max(report["pitch_seconds"], key=report["pitch_seconds"].get) == "57"
    assert "2 people speak" in report["advice"][0]
    assert not any((workspace.root / "converted").iterdir())
