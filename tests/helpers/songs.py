"""Songs made by formula, and separators that are small enough to test with."""

import json

import numpy as np
import torch
from safetensors.torch import save

from infer.audio.waveform import Audio
from infer.kernels.graph import Graph
from infer.separation import BINS, TILE_FRAMES, WINDOW
from tests.helpers.support import sung

RATE = 44_100
VOICE_HZ, BASS_HZ, BELL_HZ = (130, 4000), 55, 6000


def band(seconds, rate=RATE):
    """A bass on the left, and a bell on the right. Neither is in the voice's band."""
    times = np.arange(round(seconds * rate))[:, None] / rate
    return (0.1 * np.sin(2 * np.pi * times * [BASS_HZ, BELL_HZ])).astype(np.float32)


def song(seconds=3, f0_hz=200, rate=RATE):
    voice = sung(seconds, f0_hz, 8000).resampled(rate).samples[: round(seconds * rate)]
    return Audio(band(seconds, rate) + voice[:, None], rate)


def band_splitter(file):
    """One of Spleeter's files in shape. It calls the middle of the spectrum the vocals."""
    hz, graph = np.arange(BINS) * RATE / WINDOW, Graph()
    is_voice = (hz > VOICE_HZ[0]) & (hz < VOICE_HZ[1])
    kept = graph.add("Mul", "x", (is_voice == file.startswith("vocals")).astype("f"))
    return graph.serialise({"x": [2, None, TILE_FRAMES, BINS]}, [graph.rename(kept, "y")])


def stock_separator(models):
    (folder := models / "spleeter").mkdir(parents=True, exist_ok=True)
    for file in ("vocals.fp16.onnx", "accompaniment.fp16.onnx"):
        (folder / file).write_bytes(band_splitter(file))
    return folder


def tiny_htdemucs(kind="demucs.htdemucs.HTDemucs"):
    """The real network with few channels and random weights, as its package stores it."""
    from demucs.htdemucs import HTDemucs

    torch.manual_seed(0)
    sizes = {"sources": ["drums", "bass", "other", "vocals"], "channels": 8, "segment": 1}
    sizes |= {"t_layers": 1, "t_heads": 2}
    tensors = {name: each.half() for name, each in HTDemucs(**sizes).state_dict().items()}
    return save(tensors, {"klass": kind, "args": "[]", "kwargs": json.dumps(sizes)})


def tune(notes, seconds=0.5, formant_hz=700):
    """Mono at 16 kHz: each MIDI note for so long, on its own syllable. None is a rest."""
    times = np.arange(round(seconds * len(notes) * 16_000)) / 16_000
    midi = np.array([each or np.nan for each in notes])[(times / seconds).astype(int)]
    flutter = np.interp(
        times, times[::800], np.random.default_rng(0).normal(0, 0.05, len(times[::800]))
    )
    hz = 440 * 2 ** ((np.nan_to_num(midi) - 69 + flutter + 0.15 * np.sin(35 * times)) / 12)
    cycles, tone = np.cumsum(hz) / 16_000, 0
    for number in range(1, 20):
        weight = number**-1.5 + 0.7 * np.exp(-(((number * hz - formant_hz) / 250) ** 2))
        tone += weight * (number * hz < 3800) * np.sin(2 * np.pi * number * cycles)
    within = times % seconds
    shape = np.clip(np.minimum(within - 0.04, seconds - 0.04 - within) / 0.03, 0, 1)
    return (0.08 * tone * shape * np.isfinite(midi)).astype(np.float32)


def with_band(voice):
    """Take mono or stereo at 16 kHz."""
    sound = Audio(voice, 16_000).resampled(RATE).with_channels(2).samples[:]
    return Audio(sound + band(len(sound) / RATE), RATE)


def duet():
    """A low singer on the left for four seconds, and then a high one on the right."""
    low, high = (
        tune([53, 55, 57, 55, 53, 57, 55, None]),
        tune([77, 79, 76, 77, 79, 76, 77, 79], 0.5, 1600),
    )
    return with_band(np.concatenate([np.c_[low, 0.4 * low], np.c_[0.4 * high, high]]))
