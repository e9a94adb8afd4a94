"""Each faster way to work something out gives what the plain way gives."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from infer.engines.full.convolution import Conv, fold_weights, tune_for_processor
from infer.engines.full.synthesis import Synthesiser
from infer.features.frames import Features
from infer.features.hubert import HubertEncoder
from infer.kernels import matmul, stft, winograd
from infer.kernels.encoder import Front
from infer.kernels.threads import parallel_map
from infer.options import ConvertOptions
from infer.voice import EncoderSpec
from runtime.files.lazy_array import concatenate
from runtime.hardware.plan import Plan
from tests.helpers import formula
from tests.helpers.formula import assert_matches
from tests.helpers.support import on_disk, sung
from train.loop.compute import Compute


@pytest.fixture(params=["MKL", "oneDNN"], autouse=True, scope="module")
def library(request):
    """Both, whichever this processor prefers. Even small layers leave the plain way."""
    if request.param == "oneDNN" and not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(matmul, "prefers_onednn", lambda: request.param == "oneDNN")
        patch.setattr("infer.engines.full.convolution.prefers_onednn", lambda: False)
        yield


def result_and_gradients(work, *inputs):
    result = work()
    weighting = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
    return result.detach(), *torch.autograd.grad(result, inputs, weighting)


@pytest.mark.parametrize("size", winograd.KERNEL_SIZES)
@given(
    batch=st.integers(1, 9),
    length=st.integers(1, 60) | st.integers(1, 9000),
    dilation=st.integers(1, 5),
)
def test_winograd_at_any_length(size, batch, length, dilation):
    torch.manual_seed(0)
    shapes = ((batch, length, 3), (4, 3, size), (4,))
    signal, weight, bias = inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    fast = result_and_gradients(lambda: winograd.Convolution.apply(*inputs, dilation), *inputs)
    plain = result_and_gradients(
        lambda: F.conv1d(signal.mT, weight, bias, padding="same", dilation=dilation).mT, *inputs
    )
    for found, expected in zip(fast, plain, strict=True):
        assert_matches(found, expected)


@pytest.mark.parametrize(
    "shape", [{"size": 7, "dilation": 3}, {"size": 5}, {"size": 5, "stride": 3}, {"size": 1}]
)
def test_a_tuned_layer_leaves_the_library_and_agrees_with_it(shape, monkeypatch):
    torch.manual_seed(0)
    plain, signal = (
        Conv(128, 160, normalised=True, **shape),
        torch.randn(2, 128, 50, requires_grad=True),
    )
    expected = result_and_gradients(lambda: plain(signal), signal, *plain.parameters())
    tune_for_processor(tuned := copy.deepcopy(plain))
    monkeypatch.delattr(F, "conv2d")
    found = result_and_gradients(lambda: tuned(signal), signal, *tuned.parameters())
    for each, wanted in zip(found, expected, strict=True):
        assert_matches(each, wanted)
    fold_weights(tuned.requires_grad_(False))
    assert_matches(tuned(signal.detach()), expected[0])


@pytest.mark.parametrize("bias", [True, False])
def test_a_tuned_linear_layer_agrees_with_the_plain_one(bias):
    torch.manual_seed(0)
    plain, rows = torch.nn.Linear(24, 40, bias), torch.randn(3, 24, 7, requires_grad=True)
    tune_for_processor(tuned := copy.deepcopy(plain))
    found, expected = (
        result_and_gradients(lambda layer=layer: layer(rows.mT), rows, *layer.parameters())
        for layer in (tuned, plain)
    )
    assert tuned.state_dict().keys() == plain.state_dict().keys()
    for each, wanted in zip(found, expected, strict=True):
        assert_matches(each, wanted)


def test_the_rearranged_encoder_agrees_with_the_published_one(tiny_encoder):
    import transformers

    plain = transformers.AutoModel.from_pretrained(tiny_encoder).eval()
    spec = EncoderSpec(name="tiny", layers=(12,))
    tuned = HubertEncoder(tiny_encoder, spec, False, torch.device("cpu"))
    assert isinstance(tuned._layers.args[0].feature_extractor, Front)
    # Several tiles, one tile and a frame, and a single frame.
    clips = (sung(6, 200).samples + 0.1, sung(2.525, 200).samples, torch.arange(400.0).sin())
    for samples in map(torch.as_tensor, clips):
        assert_matches(tuned.features(samples), plain(samples[None])[0][0].detach())


def test_only_float32_on_a_processor_is_tuned():
    for precision, tuned in (("fp32", True), ("bf16", False)):
        assert Compute.of(Plan(precision=precision)).place(Conv(1, 1)).tuned == tuned


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_lanes_keep_the_order_and_leave_other_threads_their_cores(two_threads):
    def work(piece):
        return piece, torch.get_num_threads(), torch.is_grad_enabled()

    results = list(parallel_map(work, range(5), 5, torch.device("cpu")))
    assert results == [(n, 1, False) for n in range(4)] + [(4, 2, False)]
    with ThreadPoolExecutor(1) as later:
        assert later.submit(torch.get_num_threads).result() == 2


def test_conversion_in_lanes_sounds_the_same(two_threads, tiny_encoder, tmp_path):
    voice = formula.imported(
        [formula.saved(tmp_path / "v.pth", formula.tiny_voice_file())], tmp_path
    )
    cpu, samples = torch.device("cpu"), sung(40, 200).samples
    encoder = HubertEncoder(tiny_encoder, EncoderSpec(name="tiny", layers=(2, 4)), True, cpu)
    synthesiser = Synthesiser(voice, ConvertOptions(), cpu, chunk_seconds=0.3)
    flat = torch.ones(100)
    clip = Features(content=torch.randn(50, 768), f0_hz=200 * flat, voicing=flat, loudness_db=flat)

    def results():
        audio = torch.from_numpy(synthesiser.synthesise(synthesiser.inputs(clip))[:])
        with on_disk():
            return audio, torch.from_numpy(encoder.encode(concatenate([samples]))[:]).float()

    in_lanes = results()
    torch.set_num_threads(1)
    for found, expected, tolerance in zip(in_lanes, results(), (1e-4, 1e-3), strict=True):
        assert_matches(found, expected, tolerance)


@given(hop=st.sampled_from([2, 6, 16]), hops=st.sampled_from([2, 4]), extra=st.integers(0, 50))
def test_short_time_powers_and_their_gradient(hop, hops, extra):
    torch.manual_seed(0)
    audio, window = torch.randn(2, hop * hops + extra, requires_grad=True), torch.rand(hop * hops)

    def plain():
        spectrum = torch.stft(
            audio, len(window), hop, window=window, center=False, return_complex=True
        )
        return spectrum.abs().square().mT

    found = result_and_gradients(lambda: stft.powers(audio, window, hop), audio)
    for ours, theirs in zip(found, result_and_gradients(plain, audio), strict=True):
        assert_matches(ours, theirs)


@given(hop=st.sampled_from([2, 6, 16]), frames=st.integers(2, 9))
def test_the_inverse_short_time_transform_and_its_gradient(hop, frames):
    torch.manual_seed(0)
    parts = torch.randn(2, frames, 2 * hop + 1, 2, requires_grad=True)
    window = torch.hann_window(4 * hop)

    def tuned():
        return stft.waveform(torch.view_as_complex(parts), window, hop)

    def plain():
        spectrum = torch.view_as_complex(parts).mT
        return torch.istft(spectrum, len(window), hop, window=window, length=frames * hop)

    found, expected = (result_and_gradients(work, parts) for work in (tuned, plain))
    for ours, theirs in zip(found, expected, strict=True):
        assert_matches(ours, theirs)
