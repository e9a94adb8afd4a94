"""The stand-ins for the published weights have their sizes, and give the reference results."""

import json
import shutil

import pytest
import torch

from infer.features import rmvpe
from infer.features.hubert import HubertEncoder
from infer.pretrained.store import WeightStore
from infer.voice import EncoderSpec
from tests.helpers import formula, published
from tests.helpers.formula import assert_matches, saved, vector
from tests.helpers.published import hollow
from voicewright import VoicewrightError

CPU = torch.device("cpu")


@pytest.mark.parametrize(("path", "size"), published.SIZES.items())
def test_a_stand_in_is_as_large_as_the_published_file(path, size):
    stored = published.contents(path, hollow)
    tensors = stored.get("model", stored).values()
    numbers = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
    assert 0 < size - numbers < 400 * len(tensors)  # The rest is names and the zip's records.


@pytest.mark.parametrize("layout", ["hubert_base", "contentvec", "hubert_base.pt"])
def test_each_layout_of_contentvec_gives_the_reference_features(hub, tmp_path, layout):
    config, state = published.encoder(layout.removesuffix(".pt"), lambda _: _contentvec())
    if layout.endswith(".pt"):
        (tmp_path / layout).write_bytes(published.fairseq_hubert(state))
    else:
        saved(tmp_path / "contentvec" / "pytorch_model.bin", state)
        (tmp_path / "contentvec" / "config.json").write_text(json.dumps(config))
    given, folder = vector("contentvec"), WeightStore(tmp_path).fetch("contentvec")
    for version, layer in (("v1", 9), ("v2", 12)):
        spec = EncoderSpec(name="contentvec", layers=(layer,), projected=version == "v1")
        features = HubertEncoder(folder, spec, False, CPU).features(given["in_audio"])
        assert_matches(features, given[f"out_features_{version}"])
    shutil.rmtree(tmp_path)


def _contentvec():
    return formula.state("contentvec")


def test_the_rmvpe_of_so_vits_opens_and_broken_weights_do_not(tmp_path):
    state, load = published.rmvpe(hollow), rmvpe.load_rmvpe.__wrapped__
    wrapped = {"model": state | {"unet.tf.layers.0.weight": torch.ones(3)}, "iteration": 9}
    assert load(saved(tmp_path / "rmvpe.pt", wrapped), CPU).out.bias[0] == 0.5
    state["unet.encoder.bn.running_var"] = torch.tensor([torch.inf], dtype=torch.float16)
    with pytest.raises(VoicewrightError, match="running_var holds broken numbers"):
        load(saved(tmp_path / "rmvpe.pt", state), CPU)
