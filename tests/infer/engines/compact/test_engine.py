import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import voicewright
from infer.audio.waveform import Audio
from infer.engines.compact.voice import CompactVoice, Synthesiser
from infer.engines.retrieval import Retrieval
from infer.engines.vocoder import frame_phase, pulse_train
from tests.helpers.support import (
    TINY_STEPS,
    converted,
    loaded,
    measured_pitch_hz,
    read_audio,
    rms,
    sung,
    train_in_process,
    write_audio,
)
from voicewright import ConvertOptions, VoicewrightError


@pytest.fixture(scope="module")
def voice(trained_once):
    return loaded(trained_once)


def features_of(voice, audio):
    return voice.extractor(ConvertOptions()).features(audio.on_grid(16_000))


@given(
    samples=st.integers(1, 40_000) | st.integers(1, 500),
    rate=st.sampled_from([8_000, 11_025, 16_000, 44_100, 96_000]),
)
def test_output_is_finite_and_exactly_as_long_as_the_input(voice, samples, rate):
    result = converted(voice, sung(samples / rate, 300, rate))
    assert abs(len(result.samples) - samples * result.sample_rate / rate) <= 0.5
    assert np.isfinite(result.samples).all()


def test_silence_stays_silent_and_sound_keeps_its_level(voice):
    note = sung(1, 150).samples
    result = converted(voice, Audio(np.concatenate([note, np.zeros(32_000, "f"), note]), 16_000))
    assert not result.samples[35_200:92_800].any()
    assert rms(result.samples[:32_000]) == pytest.approx(rms(note), rel=0.3)
    assert not converted(voice, Audio(np.zeros(16_000, "f"), 16_000)).samples.any()


@pytest.mark.parametrize(
    ("pitch", "expected_hz"), [("auto", 220), ("octave", 260), (0, 130), ("7", 195), (-5.0, 97.4)]
)
def test_transposition(trained_once, pitch, expected_hz):
    result = converted(loaded(trained_once), sung(2, 130), pitch=pitch)
    assert measured_pitch_hz(result) == pytest.approx(expected_hz, rel=0.02)


def test_chunked_synthesis_equals_whole(voice):
    features = features_of(voice, sung(5.3, 180))
    stored, cpu = voice.voice, torch.device("cpu")
    whole, chunked = (Synthesiser(stored, cpu, s).synthesise(features, 0.8) for s in (60, 1))
    assert np.abs(whole - chunked).max() < 1e-3 * np.abs(whole).max()


def test_a_note_after_several_chunks_has_not_drifted(voice):
    samples = np.zeros(16_000 * 45, "f")
    samples[16_000 * 43 : 16_000 * 44] = sung(1, 200).samples
    result = converted(voice, Audio(samples, 16_000)).samples[::2]
    edges = [np.flatnonzero(np.abs(x) > 0.003)[[0, -1]] for x in (samples, result)]
    assert np.abs(edges[0] - edges[1]).max() < 0.04 * 16_000


def test_the_source_keeps_its_phase_for_an_hour():
    f0_hz = torch.full((360_001,), 220.25)
    phase = frame_phase(f0_hz)
    first, last = (pulse_train(f0_hz[:1], each, 48_000) for each in (phase[:1], phase[-1:]))
    torch.testing.assert_close(first, last, atol=0.02, rtol=0)


def test_retrieval_finds_exact_matches_and_stays_finite(voice):
    features = features_of(voice, sung(1, 180)).cut(0, 100)
    vectors = torch.randn(50, 8, generator=torch.Generator().manual_seed(0))
    retrieval = Retrieval(vectors, torch.full((50, 2), -10.0))
    assert retrieval.nearest(vectors)[:, 0].tolist() == list(range(50))
    source = replace(features, content=vectors)
    blended = retrieval.blend(source, 1)
    assert blended.content.isfinite().all()
    assert (blended.loudness_db + 10).abs().max() < (source.loudness_db + 10).abs().max() / 4
    assert retrieval.blend(source, 0) is source


def test_a_voice_stays_loaded_until_it_is_trained_further(trained):
    first, second = (loaded(trained).voice for _ in range(2))
    assert first is second
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 1)
    assert loaded(trained).header.steps == TINY_STEPS + 1


def test_a_batch_skips_bad_files_and_overwrites_neither_inputs_nor_results(trained_once, tmp_path):
    original = write_audio(tmp_path / "a.wav", sung(0.5, 150))
    before = original.read_bytes()
    write_audio(tmp_path / "sub" / "a.flac", sung(1, 150).scaled(3))
    (tmp_path / "notes.txt").write_text("not audio")
    notices = []
    written = voicewright.convert(trained_once, tmp_path, "Ada", tmp_path, notify=notices.append)
    assert [path.name for path in written] == ["a (2).wav", "a (3).wav"]
    assert [read_audio(path).seconds for path in written] == [0.5, 1]
    assert np.abs(read_audio(written[1]).samples).max() < 0.995
    assert original.read_bytes() == before
    assert any("notes.txt" in notice for notice in notices)


def test_nothing_to_convert(trained_once, tmp_path):
    with pytest.raises(VoicewrightError, match="no audio to convert"):
        voicewright.convert(trained_once, tmp_path, "Ada", tmp_path / "out")


@pytest.mark.parametrize(
    "options",
    [{"pitch": "up"}, {"pitch": "nan"}, {"pitch": 99}, {"retrieval": 2}, {"device": "tpu"}],
)
def test_bad_options_say_what_to_give(options):
    with pytest.raises(VoicewrightError, match=r"Give|Choose"):
        ConvertOptions(**options)


def test_a_voice_opens_without_the_pyworld_that_it_was_trained_with(trained, tmp_path, monkeypatch):
    voice = CompactVoice.load(path := trained.voice_path("Ada"))
    replace(voice, header=replace(voice.header, pitch_method="harvest")).save(path)
    monkeypatch.setitem(sys.modules, "pyworld", None)
    clip, notices = write_audio(tmp_path / "clip.wav", sung(1, 130)), []
    [result] = voicewright.convert(trained, clip, "Ada", tmp_path / "out", notify=notices.append)
    assert measured_pitch_hz(read_audio(result)) == pytest.approx(220, rel=0.03)
    assert "harvest, needs pyworld, so swiftf0 is used" in notices[0]
