import shutil
import sys
from contextlib import nullcontext
from functools import partial

import pytest
import torch
import transformers
from safetensors.torch import save

import voicewright
from infer.features.content import choose_encoder, unload_encoder
from infer.features.hubert import HubertEncoder, load_quantised, load_up_to
from infer.kernels.encoder import QuantisedEncoder
from infer.pretrained.store import WeightStore
from infer.voice import EncoderSpec
from runtime.messages import Monitor
from tests.helpers.formula import saved
from tests.helpers.hub import RVC_REPO, folder_of
from tests.helpers.published import fairseq_hubert
from tests.helpers.support import sung, train_in_process
from voicewright import ConvertOptions, VoicewrightError, Workspace

CPU = torch.device("cpu")
WAV2VEC2 = folder_of("facebook/wav2vec2-base-960h")


def encoder_in(folder, *layers, projected=False):
    spec = EncoderSpec(name="any", layers=layers, projected=projected)
    return HubertEncoder(folder, spec, True, CPU)


@pytest.fixture
def stocked(hub, tiny_encoder):
    config, weights = tiny_encoder / "config.json", tiny_encoder / "pytorch_model.bin"
    hub.files = {
        RVC_REPO + "hubert_base/config.json": config.read_bytes(),
        RVC_REPO + "hubert_base/pytorch_model.bin": weights.read_bytes(),
        WAV2VEC2 + "config.json": config.read_bytes(),
        WAV2VEC2 + "model.safetensors": save(torch.load(weights, weights_only=True)),
    }
    return hub


def test_contentvec_is_downloaded_once_and_then_needs_no_network(stocked, tmp_path):
    spec = choose_encoder("auto", WeightStore(tmp_path))
    assert spec == EncoderSpec(name="contentvec", layers=(12,))
    stocked.disconnect()
    folder = WeightStore(tmp_path / "another workspace").encoder_folder(spec.name)
    assert encoder_in(folder, 12).encode(torch.zeros(16_000)).shape == (50, 16)


@pytest.mark.parametrize("trouble", ["refuses", "is busy", "is out of reach"])
def test_no_other_encoder_stands_in_unasked(stocked, tmp_path, trouble):
    WeightStore(tmp_path).fetch("wav2vec2")
    stocked.refusal = lambda request: 403 if trouble == "refuses" else 503
    if trouble == "is out of reach":
        stocked.disconnect()
    with pytest.raises(VoicewrightError, match=r"ContentVec could not be.*add --encoder wav2vec2"):
        choose_encoder("auto", WeightStore(tmp_path))
    assert choose_encoder("wav2vec2", WeightStore(tmp_path)).name == "wav2vec2"


@pytest.mark.parametrize("is_the_same", [True, False])
def test_a_voice_knows_its_encoder_in_any_format(workspace, recordings, tiny_encoder, is_the_same):
    train_in_process(trained := workspace, recordings, "Ada", steps=1, encoder="wav2vec2")
    unload_encoder()
    state = torch.load(tiny_encoder / "pytorch_model.bin", weights_only=True)
    state["encoder.layers.3.attention.q_proj.weight"] *= 1 if is_the_same else 1.01
    shutil.rmtree(folder := trained.root / "models" / "wav2vec2")
    shutil.copytree(tiny_encoder, folder)
    torch.save({name: each.half() for name, each in state.items()}, folder / "pytorch_model.bin")
    stream = partial(voicewright.Stream, trained, "Ada", ConvertOptions(), 16_000, 80, Monitor())
    for use in (partial(voicewright.Converter, trained, "Ada"), stream):
        refusal = pytest.raises(VoicewrightError, match="has other weights than those")
        with nullcontext() if is_the_same else refusal:
            use()


def test_no_network_for_the_first_download(stocked, tmp_path):
    stocked.disconnect()
    with pytest.raises(VoicewrightError, match=r"ContentVec.*cannot be reached.*Connect to the"):
        choose_encoder("auto", WeightStore(tmp_path))


def test_an_rvc_install_serves_without_fairseq_or_a_network(hub, tiny_encoder, tmp_path):
    state = torch.load(tiny_encoder / "pytorch_model.bin", weights_only=True)
    (hubert := (install := tmp_path / "RVC ü") / "assets" / "hubert").mkdir(parents=True)
    (hubert / "hubert_base.pt").write_bytes(fairseq_hubert(state))
    for name in ("rmvpe/rmvpe.pt", "pretrained_v2/f0G40k.pth", "pretrained_v2/f0D40k.pth"):
        saved(install / "assets" / name, {})
    workspace = Workspace(tmp_path / "home")
    voicewright.pretrained_weights(workspace, borrow_from=install)
    found = {w.name: w.folder for w in voicewright.pretrained_weights(workspace) if w.folder}
    assert set(found) == {"contentvec", "rmvpe", "base-v2-40k"}
    assert not hub.requests
    samples = torch.from_numpy(sung(1, 200).samples)
    converted, original = (
        encoder_in(folder, 9, projected=True) for folder in (found["contentvec"], tiny_encoder)
    )
    assert (converted.encode(samples) == original.encode(samples)).all()
    with pytest.raises(VoicewrightError, match="holds no pretrained weights"):
        voicewright.pretrained_weights(workspace, borrow_from=tmp_path / "cache")


def test_a_folder_serves_as_the_encoder(workspace, tiny_encoder, recordings, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "my encoder")
    train_in_process(workspace, recordings, "v", steps=1, encoder=str(folder))
    shutil.rmtree(folder)
    assert len(voicewright.convert(workspace, recordings, "v", tmp_path / "out")) == 4
    shutil.rmtree(workspace.root / "models" / voicewright.list_voices(workspace)[0].encoder)
    with pytest.raises(VoicewrightError, match="needs the content encoder"):
        voicewright.convert(workspace, recordings, "v", tmp_path / "out")
    with pytest.raises(VoicewrightError, match="is not a content encoder"):
        choose_encoder(str(folder), WeightStore(tmp_path))


def test_missing_weights_are_never_left_random(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    state = torch.load(folder / "pytorch_model.bin", weights_only=True)
    del state["feature_projection.projection.weight"]
    torch.save(state, folder / "pytorch_model.bin")
    with pytest.raises(VoicewrightError, match="is damaged"):
        encoder_in(folder, 12)


def test_a_v1_voice_needs_the_projection(tiny_encoder, tmp_path):
    folder = shutil.copytree(tiny_encoder, tmp_path / "encoder")
    state = torch.load(folder / "pytorch_model.bin", weights_only=True)
    saved(folder / "pytorch_model.bin", {n: t for n, t in state.items() if "final_proj" not in n})
    with pytest.raises(VoicewrightError, match="lacks the last layer"):
        encoder_in(folder, 9, projected=True)


def test_another_file_under_huberts_name(tmp_path):
    saved(tmp_path / "hubert_base.pt", {"model": {}})
    with pytest.raises(VoicewrightError, match="is not a HuBERT model"):
        WeightStore(tmp_path / "models").borrow(tmp_path)


def test_features_are_those_layers_of_the_whole_model(tiny_encoder, monkeypatch):
    monkeypatch.setattr(QuantisedEncoder, "fits", lambda config: False)
    samples = torch.from_numpy(sung(1, 200).samples)
    whole = transformers.HubertModel.from_pretrained(tiny_encoder)
    padded = torch.nn.functional.pad(samples, (120, 200))
    states = whole(padded[None], output_hidden_states=True).hidden_states
    expected = torch.cat([states[3][0], states[7][0]], dim=1)
    found = torch.from_numpy(encoder_in(tiny_encoder, 3, 7).encode(samples))
    torch.testing.assert_close(found.float(), expected, atol=3e-3, rtol=0)


def test_8_bit_products_give_nearly_the_same_features(tiny_encoder):
    model, samples = load_up_to(10, tiny_encoder), torch.from_numpy(sung(2, 200).samples)
    with torch.no_grad():
        states = model(samples[None], output_hidden_states=True).hidden_states
    expected = torch.cat([states[4][0], states[10][0]], dim=1)
    found = load_quantised(tiny_encoder, (4, 10), 2)[0].features(samples)
    assert 0 < (found - expected).norm() < 0.05 * expected.norm()


def test_the_8_bit_encoder_is_kept_until_its_files_change(tiny_encoder, tmp_path, monkeypatch):
    folder, samples = shutil.copytree(tiny_encoder, tmp_path / "e"), torch.randn(8000)

    def features():
        encoder, fingerprint = load_quantised(folder, (2, 4), 1, tmp_path / "cache")
        return encoder.features(samples).tolist(), fingerprint

    first = features()
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "transformers", None)
        assert features() == first
    [kept] = (tmp_path / "cache").iterdir()
    kept.write_bytes(kept.read_bytes()[:-99] + bytes(99))
    assert features() == first
    state = torch.load(folder / "pytorch_model.bin", weights_only=True)
    state["encoder.layers.1.attention.v_proj.weight"] *= 2
    torch.save(state, folder / "pytorch_model.bin")
    assert all(new != old for new, old in zip(features(), first, strict=True))
