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
