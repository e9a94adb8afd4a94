"""First downloads and Full's first run, with stand-ins for the published weights."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import voicewright
from infer.engines.full.voice import FullVoice
from infer.exchange.foreign_voice import generator_names
from infer.features import rmvpe
from infer.features.hubert import HubertEncoder
from infer.pretrained.catalogue import catalogue
from infer.pretrained.foreign import foreign_name
from infer.pretrained.store import WeightStore
from infer.separation import find_separator, load_separator
from infer.voice import EncoderSpec
from runtime.files.tensor_file import unnest
from tests.helpers import formula
from tests.helpers.published import hollow, publish
from tests.helpers.support import read_audio, rms, run_command, sung, train_in_process, write_audio
from train.engines.full.recipe import read_base
from train.loop.trainer import latest_checkpoint
from voicewright import Workspace


@pytest.fixture
def new_user(hub, tmp_path):
    """An empty data folder, and downloads of all that Full needs. They take gigabytes."""
    for name in ("contentvec", "rmvpe", "base-v2-32k"):
        publish(hub, name)
        WeightStore(tmp_path).fetch(name)  # A child process would refuse their hashes.
    yield Workspace(tmp_path / "home")
    shutil.rmtree(tmp_path)


@pytest.mark.nightly
def test_full_trains_and_converts_and_so_does_an_imported_voice(new_user, tmp_path):
    clip = write_audio(tmp_path / "clip.wav", sung(1, 200))
    train_in_process(new_user, clip, "v", preset="v2", steps=2)

    voice = FullVoice.load(new_user.voice_path("v"))
    assert (voice.header.sample_rate, voice.header.pitch_method) == (32_000, "rmvpe")
    started, names = formula.state("rvc_v2_32k_f0"), generator_names(voice.config)
    state = latest_checkpoint(new_user.project_folder("v"), pytest.fail).tensors
    trained = unnest("network.generator", state)
    moves = [(t - started[foreign_name(n, names)]).abs().max() for n, t in trained.items()]
    assert 0 < min(moves) <= max(moves) < 3e-4  # Two steps of AdamW at 1e-4.

    files = voicewright.export_voice(new_user, "v", tmp_path / "out", format="rvc")
    exported = torch.load(files[0], weights_only=True)["weight"]
    assert all(torch.equal(exported[foreign_name(n, names)], t) for n, t in voice.weights.items())
    shapes = {name: list(tensor.shape) for name, tensor in exported.items()}
    listed = formula.manifest("rvc_v2_32k_f0")["tensors"]
    assert shapes == {name: shape for name, shape in listed.items() if "enc_q" not in name}

    voicewright.import_voice(new_user, files, "imported", voicewright.ImportOptions())
    # RVC's files hold no pitch range, which decides the notes that are checked and restored.
    replace(voice, header=replace(voice.header, pitch_range=None)).save(new_user.voice_path("v"))
    options = voicewright.ConvertOptions(pitch=0)
    own, imported = (
        read_audio(voicewright.convert(new_user, clip, name, tmp_path / name, options)[0])
        for name in ("v", "imported")
    )
    assert own.seconds == 1 and rms(own.samples) > 0.01
    # Only with RMVPE, which the voice was trained with, is the imported one's pitch the same.
    assert rms(own.samples - imported.samples) < 0.01 * rms(own.samples)
    [by_default] = voicewright.convert(new_user, clip, "imported", tmp_path / "default")
    assert np.array_equal(read_audio(by_default).samples, imported.samples)


@pytest.mark.nightly
def test_the_self_test_runs_full(new_user):
    done = run_command(new_user, "selftest", "--json", "--engine", "full", "--batch-size", "1")
    full = json.loads(done.stdout)["checks"][-1]
    assert (done.returncode, full["state"]) == (0, "passed"), full
    assert "encoder contentvec and the pitch method rmvpe" in full["detail"]
    assert "imported again" in full["detail"] and "not the published one" in full["detail"]


CPU = torch.device("cpu")
# Other tests download the real wav2vec 2.0, and a stand-in for CAM++.
PLACES = [
    pytest.param(entry, source, id=f"{name} from {source.repo}")
    for name, entry in catalogue().items()
    for source in entry.sources
    if name not in ("wav2vec2", "campplus")
]


@pytest.mark.parametrize(("entry", "source"), PLACES)
def test_every_file_of_every_source_opens(hub, tmp_path, entry, source):
    publish(hub, entry.name, source, hollow)
    folder = WeightStore(tmp_path).fetch(entry.name)
    if entry.layers:
        spec = EncoderSpec(name=entry.name, layers=entry.layers)
        assert HubertEncoder(folder, spec, False, CPU).width == 768
    elif entry.name in ("spleeter", "htdemucs"):
        assert load_separator(find_separator(entry.name, WeightStore(tmp_path)), CPU)
    elif entry.name == "rmvpe":
        assert (
            rmvpe.load_rmvpe.__wrapped__(folder / "rmvpe.pt", CPU).out.bias.dtype == torch.float32
        )
    else:
        base = read_base(*(folder / file for file in entry.files))
        pitch = "" if base.config.pitched else "-no-pitch"
        assert entry.name == f"base-{base.settings['preset']}-{base.sample_rate // 1000}k{pitch}"
