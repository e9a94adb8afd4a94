"""Each of RVC's controls does what it says, on tiny imported voices."""

import shutil
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import voicewright
from infer.audio.waveform import Audio
from infer.effects.tuning import transposed
from infer.engines.full.prior import coarse_pitch
from infer.engines.full.synthesis import Synthesiser
from tests.helpers import formula
from tests.helpers.formula import saved, tiny_voice_file
from tests.helpers.support import loaded, on_disk, rms, sung
from voicewright import ConvertOptions, ImportOptions, VoicewrightError, Workspace

CLIP = sung(1.2, 150)


@pytest.fixture(scope="module")
def opened(tmp_path_factory, wide_encoder):
    folder = tmp_path_factory.mktemp("imported")
    workspace = Workspace(folder)
    shutil.copytree(wide_encoder, workspace.models / "contentvec")
    v2 = [saved(folder / "v2.pth", tiny_voice_file()), formula.INDEX]
    v1 = saved(folder / "v1.pth", tiny_voice_file(content_width=256, pitched=False))
    for name, files in {"v2": v2, "v1": v1, "sovits": formula.tiny_sovits_files(folder)}.items():
        voicewright.import_voice(workspace, files, name)
    voicewright.import_voice(workspace, v2, "known", ImportOptions(median_pitch_hz=300))

    return partial(loaded, workspace)


def converted(voice, audio=CLIP, **options):
    return voice.convert(audio, ConvertOptions(pitch_method="swiftf0", **options))


def synthesiser_of(voice, **options):
    return Synthesiser(voice.voice, ConvertOptions(**options), voice.device)


def frame_inputs(voice, **options):
    chosen = ConvertOptions(pitch_method="swiftf0", **options)
    features = voice.extractor(chosen).features(CLIP.samples)
    return synthesiser_of(voice).inputs(transposed(features, chosen, voice.header.pitch_range))


@settings(max_examples=9)
@given(
    name=st.sampled_from(["v2", "v1", "sovits"]),
    samples=st.integers(1, 20_000) | st.integers(1, 500),
    rate=st.sampled_from([8_000, 11_025, 44_100]),
)
def test_output_is_finite_and_exactly_as_long_as_the_input(opened, name, samples, rate):
    result = converted(opened(name), sung(samples / rate, 300, rate))
    assert abs(len(result.samples) - samples * result.sample_rate / rate) <= 0.5
    assert np.isfinite(result.samples).all()


@pytest.mark.parametrize("name", ["v2", "sovits"])
def test_chunked_equals_whole_and_the_seed_fixes_the_sound(opened, name):
    whole = converted(opened(name)).samples
    with on_disk():
        streamed = converted(opened(name, chunk=0.2)).samples[:]
    assert rms(streamed - whole) < 1e-4 * rms(whole)
    assert rms(converted(opened(name), seed=1).samples - whole) > 1e-2 * rms(whole)


def test_retrieval_and_protect(opened):
    score = frame_inputs(opened("v2"))
    assert 0 < score.voiced.sum() < len(score.voiced)

    def moved(**options):
        content = synthesiser_of(opened("v2"), **options).frames(score, slice(None)).content[0]
        distance = (content - torch.from_numpy(score.content)[score.content_rows]).norm(dim=1)
        return float(distance[score.voiced].mean()), float(distance[~score.voiced].mean())

    vowels, consonants = moved(retrieval=1, protect=0.5)
    assert min(vowels, consonants) > 1
    assert moved(retrieval=0) == (0, 0)
    assert moved(retrieval=0.5, protect=0.5) == pytest.approx((vowels / 2, consonants / 2), 1e-3)
    assert moved(retrieval=1, protect=0.25) == pytest.approx((vowels, consonants / 4), 1e-3)


def test_loudness_mix_and_silence(opened):
    note = sung(2, 150).samples
    source = Audio(np.concatenate([note, 0.1 * note, np.zeros(16_000, "f")]), 16_000)

    def drop(mix):
        samples = converted(opened("v2"), source, loudness_mix=mix).samples
        assert not samples[165_000:].any()
        return rms(samples[10_000:30_000]) / rms(samples[130_000:150_000])

    assert drop(0) == pytest.approx(10, rel=0.3)
    assert drop(1) < 2


def test_speakers(opened):
    first, by_name, by_row = (
        converted(opened("sovits"), speaker=speaker).samples for speaker in (None, "Bea", 2)
    )
    assert np.array_equal(by_name, by_row)
    assert rms(first - by_name) > 0.01 * rms(first)
    with pytest.raises(VoicewrightError, match=r"no speaker “1”\. Choose one of: Ann, Bea"):
        converted(opened("sovits"), speaker=1)


def test_indices_are_checked_before_they_reach_the_device(opened):
    odd = torch.tensor([-5, 0, 1e9, torch.nan, torch.inf, -1e9])
    assert coarse_pitch(odd).tolist() == [1, 1, 255, 1, 255, 1]
    with pytest.raises(IndexError, match="no speaker"):
        synthesiser_of(opened("v2")).network.speaker([3])


@pytest.mark.parametrize(
    ("name", "pitch", "expected_hz"),
    [("known", "auto", 300), ("v2", "auto", 150), ("v2", -12, 75), ("sovits", 12, 300)],
)
def test_transposition(opened, name, pitch, expected_hz):
    notices = []
    score = frame_inputs(opened(name, notify=notices.append), pitch=pitch)
    assert float(score.f0_hz[score.voiced].median()) == pytest.approx(expected_hz, rel=0.02)
    assert bool(notices) == ((name, pitch) == ("v2", "auto"))


def test_predicted_pitch_largely_cancels_a_transposition(opened):
    low, high = (converted(opened("sovits"), predict_pitch=True, pitch=n) for n in (0, 1))
    plain = converted(opened("sovits"), pitch=0)
    assert rms(low.samples - high.samples) < rms(low.samples - plain.samples) / 2
    with pytest.raises(VoicewrightError, match="has no pitch predictor"):
        converted(opened("v2"), predict_pitch=True)
