"""Audio that is too long for memory. The limits are shrunk, so that seconds stand for hours."""

import struct
import tracemalloc
from unittest import mock

import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file

import voicewright
from infer.audio import waveform
from infer.audio.grid import plan_chunks
from infer.audio.read import decode
from infer.audio.waveform import Audio
from infer.features.pitch import classic_tracker, track_pitch
from runtime.files import lazy_array
from runtime.messages import UnusableAudio
from tests.helpers.support import (
    converted,
    loaded,
    on_disk,
    rms,
    sung,
    train_in_process,
    write_audio,
)
from train.dataset.slicing import level_recording
from train.options import Cleaning
from voicewright import VoicewrightError

RATES = st.sampled_from([8_000, 11_025, 16_000, 22_050, 44_100, 96_000]) | st.integers(
    8_000, 50_000
)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.slices(120), st.integers(1, 90))
def test_a_lazy_array_on_disk_behaves_like_an_array(lengths, span, size):
    whole, span = np.arange(2.0 * sum(lengths)).reshape(-1, 2), slice(span.start, span.stop)
    with on_disk():
        spooled = lazy_array.joined(
            [lazy_array.concatenate([p]) for p in np.split(whole, np.cumsum(lengths)[:-1])]
        )
        flat = lazy_array.concatenate([whole[:, 0]])
    assert not isinstance(spooled, np.ndarray)
    assert np.array_equal(spooled[span], whole[span])
    assert np.array_equal(
        lazy_array.pad_or_trim(spooled, size)[:], np.pad(whole, [(0, size), (0, 0)])[:size]
    )
    assert np.array_equal(
        lazy_array.mirrored(flat, size)[:], np.pad(whole[:, 0], size, mode="reflect")
    )
    assert np.array_equal(lazy_array.take(spooled, np.arange(0, len(whole), size)), whole[::size])


@given(st.integers(0, 10**7), st.integers(1_000, 10**6), st.integers(0, 500))
def test_chunks_tile_any_length_exactly(length, most, context):
    chunks = plan_chunks(length, most, context)
    assert [c.start for c in chunks] + [length] == [0] + [c.stop for c in chunks]
    assert all(c.stop - c.start <= most and c.context_stop <= length for c in chunks)
    assert all(c.start - c.context_start == min(context, c.start) for c in chunks)


@given(st.integers(1, 60_000), RATES)
def test_filtering_in_chunks_leaves_no_seam(length, rate):
    samples = np.random.default_rng(length).standard_normal(length).astype("f")
    with on_disk(), mock.patch.object(waveform, "CHUNK_FRAMES", 30):
        result = waveform.apply_gains(
            Audio(samples, rate), lambda sizes, first: np.ones_like(sizes)
        )
    np.testing.assert_allclose(result.samples[:], samples, atol=1e-4)


@settings(max_examples=10)
@given(seconds=st.floats(0.001, 3), rate=RATES, chunk=st.floats(0.1, 1))
def test_streamed_conversion_equals_whole(trained_once, seconds, rate, chunk):
    source = sung(seconds, 170, rate)
    whole = converted(loaded(trained_once, chunk=60), source)
    with on_disk(), mock.patch("infer.engines.compact.voice._FILTER_SECONDS", 1):
        spooled = Audio(lazy_array.concatenate([source.samples]), rate)
        streamed = converted(loaded(trained_once, chunk=chunk), spooled).samples[:]
    assert len(streamed) == round(len(source.samples) * whole.sample_rate / rate)
    assert np.abs(streamed - whole.samples).max() <= 5e-3 * np.abs(whole.samples).max()


@settings(max_examples=8)
@given(seconds=st.floats(0.6, 6), rate=RATES, longest=st.floats(2, 4))
def test_slices_join_up_to_the_recording(seconds, rate, longest):
    """It has no pause long enough to be dropped, so nothing may be lost, repeated or moved."""
    with on_disk():
        recording = level_recording(sung(seconds, 200, rate), "a", Cleaning(slice_seconds=longest))
        slices = recording.slices()
    assert all(piece.seconds <= longest for piece in slices)
    joined = np.concatenate([piece.samples[:] for piece in slices])
    assert np.array_equal(joined, recording.audio.on_grid(slices[0].sample_rate)[:])
    assert 0 <= len(joined) / slices[0].sample_rate - recording.audio.seconds <= 0.02


def test_a_project_prepared_through_the_disk_is_the_same(trained_once, workspace, recordings):
    with on_disk():
        train_in_process(workspace, recordings, "Ada", steps=1)
    paths = list((workspace.project_folder("Ada") / "examples").iterdir())
    assert len(paths) == 4
    for path in paths:
        usual = trained_once.project_folder("Ada") / "examples" / path.name
        torch.testing.assert_close(load_file(path), load_file(usual), atol=0.02, rtol=0.01)


def test_the_pitch_model_never_gets_a_whole_long_file():
    given, track = [], classic_tracker("swiftf0")

    def watched(samples, audible):
        given.append(len(samples) / 16_000)
        return track(samples, audible) if samples.any() else np.zeros((2, len(audible)))

    samples = np.pad(sung(1, 200).samples, (12 * 60 * 16_000, 0))
    f0_hz, voicing = track_pitch(samples, np.zeros(len(samples) // 160, "f"), watched)
    assert max(given) <= 31
    assert voicing[-50] > 0.9 and f0_hz[-50] == pytest.approx(200, rel=0.03)


def test_conversions_leave_no_array_and_no_open_file_behind(trained_once, tmp_path):
    clip, opened, real = write_audio(tmp_path / "a.wav", sung(4, 150)), [], lazy_array.tempfile
    spy = mock.Mock(
        TemporaryFile=lambda dir: opened.append(real.TemporaryFile(dir=dir)) or opened[-1]
    )
    voicewright.convert(trained_once, clip, "Ada", tmp_path / "out")
    tracemalloc.start()
    try:
        with on_disk(), mock.patch.object(lazy_array, "tempfile", spy):
            voicewright.convert(trained_once, clip, "Ada", tmp_path / "out")
        of_numpy = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
        kept = tracemalloc.take_snapshot().filter_traces([of_numpy])
    finally:
        tracemalloc.stop()
    assert opened and all(file.closed for file in opened)
    assert sum(trace.size for trace in kept.traces) < 10_000
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a.wav"]


def test_progress_rises_and_cancelling_keeps_only_whole_files(trained_once, tmp_path):
    clips = [write_audio(tmp_path / f"{name}.wav", sung(3, 150)) for name in "ab"]
    fractions, notices = [0], []
    written = voicewright.convert(
        trained_once,
        clips,
        "Ada",
        tmp_path / "out",
        notify=notices.append,
        on_progress=lambda progress: fractions.append(progress.fraction),
        should_stop=lambda: fractions[-1] > 0.95,
    )
    assert written == list((tmp_path / "out").iterdir()) == [tmp_path / "out" / "a.wav"]
    assert notices == ["Cancelled after 1 of 2 files."]
    assert np.diff(fractions).min() >= -1e-9 and len(set(fractions)) > 8


def hollow_wav(path, hours):
    """It takes no room on disk."""
    size = round(hours * 3600 * 8000)
    fields = (b"RIFF", size + 36, b"WAVEfmt ", 16, 1, 1, 8000, 8000, 1, 8, b"data", size)
    with path.open("wb") as file:
        file.write(struct.pack("<4sI8sIHHIIHH4sI", *fields))
        file.truncate(size + 44)
    return path


def test_limits_are_refused_from_the_headers_alone(trained, tmp_path, monkeypatch):
    monkeypatch.setattr("train.dataset.slices.sha256_of", pytest.fail)
    monkeypatch.setattr("infer.audio.read.concatenate", pytest.fail)
    long, notices = hollow_wav(tmp_path / "long.wav", 6.1), []
    assert voicewright.check(trained, long).files[0].causes == ("too-long",)
    with pytest.raises(VoicewrightError, match="no audio to convert"):
        voicewright.convert(trained, long, "Ada", tmp_path, notify=notices.append)
    assert "“long.wav” is longer than 6 hours" in notices[0]
    with pytest.raises(VoicewrightError, match="None of the files"):
        train_in_process(trained, long, "Ada")
    many = [hollow_wav(tmp_path / f"{index}.wav", 5.6) for index in range(9)]
    with pytest.raises(VoicewrightError, match=r"50\.4 hours or more.*at most 50"):
        train_in_process(trained, many, "Ada")


def test_a_file_that_hides_its_length_is_stopped_at_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("infer.audio.container.MAX_FILE_SECONDS", 1)
    monkeypatch.setattr("infer.audio.container.stated_seconds", lambda path, track: 0)
    with pytest.raises(UnusableAudio, match="Cut it into shorter files"):
        decode(write_audio(tmp_path / "a.wav", sung(3, 200)), pytest.fail)


def test_an_mp3_is_not_refused_for_a_length_that_was_only_guessed(tmp_path, monkeypatch):
    noise = np.random.default_rng(0).uniform(-0.5, 0.5, 44_100 * 4)
    soundfile.write(path := tmp_path / "a.mp3", np.pad(noise, (44_100 * 2, 0)), 44_100)
    path.write_bytes(path.read_bytes().replace(b"Xing", b"\0\0\0\0", 1))
    monkeypatch.setattr("infer.audio.container.MAX_FILE_SECONDS", 7)
    assert rms(decode(path, lambda sentence: None).samples[-44_100:]) > 0.1
