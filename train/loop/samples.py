"""Render a checkpoint's samples, and tell a gross defect in its sound."""

import wave
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from infer.audio.grid import FRAME_RATE, Samples
from infer.effects.tuning import transposed
from infer.options import ConvertOptions
from infer.voice import Voice
from runtime.files.storage import atomic_path
from train.dataset.examples import read_examples
from train.loop.trainer import Trainer
from train.project import history
from train.project.history import HELDOUT, OWN, sample_path
from train.project.record import CONTENT_DIGITS

_HELDOUT_FRAMES = 5 * FRAME_RATE
# Short enough for the smallest card, which training has nearly filled.
_CHUNK_SECONDS = 1
# All samples are equally loud, or the louder one would seem the better.
_RMS, _PEAK = 0.07, 0.95
_SILENT_SHARE = 0.01
# Speech scores about 1, white noise 0.5, and a tone or a buzz next to 0.
_STEADY_VARIATION = 0.15
_WINDOW = 1024


def sampled_recordings(trainer: Trainer) -> tuple[str, ...]:
    """Return the contents of the recordings that a held-out sample repeats."""
    files = trainer.corpus.recordings_in(slice(0, _HELDOUT_FRAMES), heldout=True)
    return tuple(sorted(Path(file).name[:CONTENT_DIGITS] for file in files))


def write_samples(trainer: Trainer, voice: Voice, project: Path, step: int) -> None:
    clips = {HELDOUT: trainer.corpus.heldout.part(0, _HELDOUT_FRAMES)}
    for path in history.own_clip_paths(project):
        [own] = read_examples(path)
        moved = transposed(own.features, ConvertOptions(), voice.header.pitch_range)
        clips[OWN] = replace(own, features=moved)
    made = trainer.render(voice, [clip.features for clip in clips.values()], _CHUNK_SECONDS)
    for (name, clip), samples in zip(clips.items(), made, strict=True):
        if not (original := sample_path(project, name, None)).exists():
            write_sample(original, clip.audio[:], trainer.corpus.sample_rate)
        write_sample(sample_path(project, name, step), samples, voice.header.sample_rate)


def write_sample(path: Path, samples: Samples, sample_rate: int) -> None:
    """Write a levelled WAV with Python's own writer, so that training needs no audio package."""
    samples = np.nan_to_num(np.asarray(samples, np.float64))
    excess = max(np.sqrt(np.square(samples).mean()) / _RMS, np.abs(samples).max() / _PEAK, 1e-3)
    with atomic_path(path) as temporary, wave.open(str(temporary), "wb") as file:
        file.setparams((1, 2, sample_rate, 0, "NONE", ""))
        file.writeframes((32767 / excess * samples).astype("<i2").tobytes())


def sound_defect(made: Tensor, real: Tensor) -> str | None:
    """Describe a gross defect in `made`, or return None. Both tensors are [crops, samples]."""
    if not made.isfinite().all():
        return "broken numbers instead of sound"
    made, real = (audio - audio.mean(dim=1, keepdim=True) for audio in (made, real))
    if made.norm() < _SILENT_SHARE * real.norm():
        return "only silence"
    if _variation(made) < min(_STEADY_VARIATION, _variation(real) / 2):
        return "only a steady tone"
    return None


def _variation(audio: Tensor) -> float:
    """Return how far the spectrum strays from its own average, relative to that average."""
    window = torch.hann_window(_WINDOW)
    spectra = torch.stft(audio, _WINDOW, window=window, center=False, return_complex=True).abs()
    frames = spectra.transpose(1, 2).flatten(0, 1)
    average = frames.mean(dim=0)
    return float((frames - average).norm(dim=1).median() / average.norm().clamp(min=1e-12))
