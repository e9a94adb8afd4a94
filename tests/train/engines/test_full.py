import shutil
from types import SimpleNamespace

import pytest
import torch

from infer.pretrained.store import WeightStore
from tests.helpers import formula, published
from tests.helpers.formula import checkpoint, saved
from tests.helpers.support import train_in_process
from train.engines.full.recipe import read_base
from train.prepare import new_recipe
from voicewright import TrainOptions, VoicewrightError


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    for name in ("f0G32k.pth", "f0D32k.pth"):
        saved(folder / name, published.base("v2", name, published.hollow))
    return folder


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"base": "f0G32k.pth", "sample_rate": 40_000}, "is a base for 32000 Hz, not 40000 Hz"),
        ({"base": "f0G32k.pth"}, "gives features 16 wide, but the base needs 768"),
        ({"base": "f0D32k.pth"}, "has no discriminator beside it"),
        ({"preset": "v2"}, "v2 base for 32 kHz could not be downloaded.*Compact"),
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


@pytest.mark.parametrize("busy_with", ["f0G32k.pth", "rmvpe.pt"])
def test_a_failed_download_decides_neither_the_engine_nor_the_pitch_method(
    hub, base, wide_encoder, tmp_path, busy_with
):
    shutil.copytree(wide_encoder, tmp_path / "models" / "contentvec")
    published.publish(hub, "base-v2-32k", fill=published.hollow)
    recordings = [SimpleNamespace(bandwidth_hz=8000, seconds=60)]
    arguments = (TrainOptions(), "full", recordings, WeightStore(tmp_path / "models"))
    hub.refusal = lambda request: request.path.endswith(busy_with) and 502
    with pytest.raises(VoicewrightError, match="it is busy"):
        new_recipe(*arguments)
    hub.refusal = lambda request: request.path.endswith(busy_with) and 404
    hint = "with --pitch-method" if busy_with == "rmvpe.pt" else "with --engine compact"
    with pytest.raises(VoicewrightError, match=hint):
        new_recipe(*arguments)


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
