import shutil

import pytest
import torch

import voicewright
from infer.exchange.names import generator_names, their_name
from infer.full.voice import FullVoice
from infer.progress import Monitor
from infer.tensor_file import unnest
from tests import formula
from tests.formula import checkpoint, saved
from tests.hub import RVC_REPO
from tests.support import read_audio, rms, sung, train_in_process, write_audio
from train.checkpoints import latest_checkpoint
from train.full.base import read_base
from voicewright import TrainOptions, VoicewrightError
from voicewright._workspace import models_folder, project_folder, voice_path


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    for name, manifest in (("f0G32k.pth", "rvc_v2_32k_f0"), ("f0D32k.pth", "rvc_discriminator_v2")):
        saved(folder / name, checkpoint({n: t.half() for n, t in formula.state(manifest).items()}))
    return folder


@pytest.mark.slow
def test_fine_tuning_at_full_size_from_a_downloaded_base(
    workspace, hub, base, wide_encoder, tmp_path
):
    shutil.copytree(wide_encoder, models_folder(workspace) / "contentvec", dirs_exist_ok=True)
    hub.files = {
        f"{RVC_REPO}pretrained_v2/{path.name}": path.read_bytes() for path in base.iterdir()
    }
    rmvpe = saved(tmp_path / "rmvpe.pt", formula.state("rmvpe"))
    hub.files[RVC_REPO + "rmvpe.pt"] = rmvpe.read_bytes()
    clip = write_audio(tmp_path / "clip.wav", sung(1, 200))
    train_in_process(workspace, clip, "v", engine="full", steps=1)

    voice = FullVoice.load(voice_path(workspace, "v"))
    assert (voice.header.sample_rate, voice.header.pitch_method) == (32_000, "rmvpe")
    started, names = formula.state("rvc_v2_32k_f0"), generator_names(voice.config)
    state = latest_checkpoint(project_folder(workspace, "v"), pytest.fail).tensors
    trained = unnest("network.generator", state)
    moves = [(t - started[their_name(n, names)]).abs().max() for n, t in trained.items()]
    assert 0 < min(moves) <= max(moves) < 2e-4  # One step of AdamW at 1e-4.
    model, _ = voicewright.export_voice(workspace, "v", tmp_path / "out", format="rvc")
    exported = torch.load(model, weights_only=True)["weight"]
    assert all(torch.equal(exported[their_name(n, names)], t) for n, t in voice.weights.items())
    shapes = {name: list(tensor.shape) for name, tensor in exported.items()}
    listed = formula.manifest("rvc_v2_32k_f0")["tensors"]
    assert shapes == {name: shape for name, shape in listed.items() if "enc_q" not in name}
    shutil.rmtree(workspace.root / "projects")  # More than a gigabyte.


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"base": "f0G32k.pth", "sample_rate": 40_000}, "is a base for 32000 Hz, not 40000 Hz"),
        ({"base": "f0G32k.pth"}, "gives features 16 wide, but the base needs 768"),
        ({"base": "f0D32k.pth"}, "has no discriminator beside it"),
        ({"engine": "full"}, "v2 base for 32 kHz could not be downloaded.*Compact"),
        ({"engine": "full", "sample_rate": 16_000}, "does not exist for 16000 Hz"),
    ],
)
def test_a_base_that_does_not_fit_is_refused_before_features_are_made(
    workspace, hub, base, recordings, options, words
):
    options = options | ({"base": str(base / options["base"])} if "base" in options else {})
    with pytest.raises(VoicewrightError, match=words):
        train_in_process(workspace, recordings, "v", **options)
    assert not list(workspace.root.glob("projects/v/examples"))


def test_only_a_pair_of_checkpoints_is_a_base(base, tmp_path):
    generator, discriminator = base / "f0G32k.pth", base / "f0D32k.pth"
    with pytest.raises(
        VoicewrightError, match=r"f0D32k\.pth” is something else, not the generator"
    ):
        read_base(discriminator, generator)
    with pytest.raises(VoicewrightError, match="is not a file"):
        read_base(tmp_path / "G.pth", discriminator)
    sovits = checkpoint({"emb_uv.weight": torch.ones(1), "enc_q.pre.bias": torch.ones(1)})
    with pytest.raises(VoicewrightError, match="can be run but not trained"):
        read_base(saved(tmp_path / "G.pth", sovits), discriminator)
    with pytest.raises(VoicewrightError, match="is a finished voice"):
        read_base(saved(tmp_path / "voice.pth", formula.tiny_voice_file()), discriminator)


@pytest.mark.parametrize("use_pitch", [True, False])
def test_the_narrow_preset_learns_from_scratch(workspace, hub, recordings, tmp_path, use_pitch):
    errors, notices = [], []
    monitor = Monitor(report=lambda p: errors.append(p.heldout_error), notify=notices.append)
    options = {"preset": "narrow", "steps": 20, "use_pitch": use_pitch, "batch_size": 2}
    train_in_process(workspace, recordings, "v", monitor, **options)
    errors = list(filter(None, errors))
    assert errors[-1] < 0.85 * errors[0]
    assert any("starts from nothing" in notice for notice in notices)
    [result] = voicewright.convert(workspace, recordings / "take 0.wav", "v", tmp_path / "out")
    assert rms(read_audio(result).samples) > 0.01
    with pytest.raises(VoicewrightError, match="engine full and cannot change to compact"):
        train_in_process(workspace, [], "v", engine="compact")


@pytest.mark.parametrize(
    "options",
    [
        {"preset": "v3"},
        {"engine": "compact", "preset": "v1"},
        {"base_discriminator": "D.pth"},
        {"preset": "narrow", "base": "G.pth"},
        {"batch_size": 0},
        {"precision": "fp8"},
    ],
)
def test_bad_options_say_what_to_give(options):
    with pytest.raises(VoicewrightError, match=r"Give|Choose"):
        TrainOptions(**options)
