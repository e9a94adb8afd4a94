"""Try to recover a voice's recordings from its file, as its receiver could.

    python -m benchmarks.privacy VOICE RECORDINGS [--through COMPACT_VOICE] [--seconds 300]

The retrieval vectors are rendered at a flat pitch: in the stored order, and after chaining each to
its nearest unused one, by plain and by whitened distance. Each is held for 1, 3 and 6 frames, since
it may stand for a whole sound. Whisper then transcribes that and the recordings. The command fails
if they share three words in a row. A Full voice's vectors are rendered through a Compact voice with
the same encoder.
"""

import argparse
import re
import sys
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn import functional as F

from infer.audio.grid import ANALYSIS_RATE, CONTENT_RATE, FRAMES_PER_CONTENT, Samples
from infer.audio.read import decode
from infer.audio.waveform import Audio
from infer.engines.compact.voice import CompactVoice
from infer.engines.pooling import whitener
from infer.features.frames import Features
from infer.voice import VOICE
from runtime.files import tensor_file
from runtime.files.user_files import find_files

_WHISPER, _PIECE_SECONDS, _HOLDS = "openai/whisper-base", 25, (1, 3, 6)
_USUAL_DB, _VOICED_DB = -8.0, -22.0


def chained(vectors: Tensor, count: int) -> Tensor:
    keys, order = F.normalize(vectors, dim=1), [0]
    used = torch.zeros(len(keys))
    while len(order) < min(count, len(keys)):
        used[order[-1]] = -torch.inf
        order.append(int((keys @ keys[order[-1]] + used).argmax()))
    return torch.tensor(order)


@torch.no_grad()
def rendered(voice: CompactVoice, vectors: Tensor, loudness_db: Tensor) -> Samples:
    network, loudness_db = voice.network, loudness_db.flatten()[None]
    f0_hz, voicing = network.median_f0_hz.expand_as(loudness_db), (loudness_db > _VOICED_DB).float()
    filters = network.filters(
        Features(content=vectors[None], f0_hz=f0_hz, voicing=voicing, loudness_db=loudness_db)
    )
    torch.manual_seed(0)
    sound = network.vocoder.crops(filters, f0_hz, voicing)[0]
    return np.asarray(Audio(sound.numpy(), network.sample_rate).resampled(ANALYSIS_RATE).samples[:])


def runs_of_three(whisper: Any, sound: Samples) -> set[str]:
    size, words = _PIECE_SECONDS * ANALYSIS_RATE, []
    for piece in np.array_split(sound, -(-len(sound) // size)):
        settings = {"language": "en", "max_new_tokens": 100, "num_beams": 1}
        heard = whisper(0.9 * piece / np.abs(piece).max(), generate_kwargs=settings)
        words += re.findall(r"[a-z']+", heard["text"].lower())
    return {" ".join(words[n : n + 3]) for n in range(len(words) - 2)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice", type=Path)
    parser.add_argument("recordings", type=Path, nargs="+")
    parser.add_argument("--through", type=Path)
    parser.add_argument("--seconds", type=int, default=300, help="the most to render each time")
    given = parser.parse_args()
    transformers.logging.set_verbosity_error()
    whisper = transformers.pipeline("automatic-speech-recognition", _WHISPER)
    takes = (decode(file, print).resampled(ANALYSIS_RATE) for file in find_files(given.recordings))
    said = runs_of_three(whisper, np.concatenate([each.samples[:] for each in takes]))

    voice, tensors = (
        CompactVoice.load(given.through or given.voice),
        tensor_file.read(given.voice, VOICE)[1],
    )
    vectors = tensors["retrieval.vectors"].float()
    vectors = voice.network.embed(vectors) if given.through else vectors
    usual_db = torch.full((len(vectors), FRAMES_PER_CONTENT), _USUAL_DB)
    loudness_db, most = (
        tensors.get("retrieval.loudness_db", usual_db).float(),
        given.seconds * CONTENT_RATE,
    )
    orders = {"stored": torch.arange(len(vectors)), "chained": chained(vectors, most)}
    orders["whitened and chained"] = chained(vectors @ whitener(vectors, 1), most)
    recovered = set[str]()
    for (name, order), hold in product(orders.items(), _HOLDS):
        rows = order.repeat_interleave(hold)[:most]
        heard = runs_of_three(whisper, rendered(voice, vectors[rows], loudness_db[rows]))
        print(f"{name}, held for {hold}: {len(heard & said)} of {len(heard)} runs were said")
        recovered |= heard & said
    print(
        f"{len(vectors)} vectors give back {len(recovered)} of {len(said)}:", sorted(recovered)[:8]
    )
    sys.exit(bool(recovered))


if __name__ == "__main__":
    main()
