"""Run the diarisation network, which tells for each 80 ms what sounds and whose voice it is."""

import functools

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchaudio.functional import melscale_fbanks

from infer.audio.grid import ANALYSIS_HOP, ANALYSIS_RATE, Chunk, Samples, plan_chunks
from infer.audio.loudness import FLOOR_DB, loudness_db
from infer.audio.waveform import Audio
from infer.kernels.threads import parallel_map
from infer.speakers.frames import KINDS, STRIDE, WIDTH
from runtime.bundled import ASSETS
from runtime.files import tensor_file
from runtime.files.lazy_array import LazyArray, concatenate, pad_or_trim
from runtime.files.storage import Format
from runtime.messages import UNREPORTED, Reporter

DIARISATION = Format("diarisation", 1, "Install Voicewright again")
NETWORK_FILE = ASSETS / "base" / "diarisation.safetensors"
# In its own frames. The context is more than the network can reach.
_CHUNK, _CONTEXT = 250, 8
_BANDS, _WINDOW, _FFT_SIZE, _FLOOR = 64, 400, 512, 1e-7
_CHANNELS = 320


def _plane(inputs: int, outputs: int, kernel: int, stride: tuple[int, int]) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def _line(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv1d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm1d(outputs), nn.ReLU(inplace=True))


class Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input + super().forward(input)


class DiarisationNetwork(nn.Module):
    """Nothing is pooled inside it, so the embeddings of any frames add up to their speaker's."""

    def __init__(self) -> None:
        super().__init__()
        self.planes = nn.Sequential(
            _plane(1, 24, 5, (2, 2)),
            Residual(_plane(24, 24, 3, (1, 1))),
            _plane(24, 48, 3, (1, 2)),
            Residual(_plane(48, 48, 3, (1, 1))),
            _plane(48, 64, 3, (2, 2)),
            Residual(_plane(64, 64, 3, (1, 1)), _plane(64, 64, 3, (1, 1))),
        )
        self.lines = nn.Sequential(
            _line(64 * _BANDS // 8, _CHANNELS, 3, stride=2),
            *(Residual(_line(_CHANNELS, _CHANNELS, 3)) for _ in range(3)),
            _line(_CHANNELS, 768, 1),
            nn.Conv1d(768, WIDTH + len(KINDS), 1),
        )
        bank = melscale_fbanks(_FFT_SIZE // 2 + 1, 60, 7500, _BANDS, ANALYSIS_RATE) / _WINDOW
        self.window = nn.Buffer(torch.hann_window(_WINDOW), persistent=False)
        self.bank = nn.Buffer(bank, persistent=False)

    def forward(self, audio: Tensor) -> tuple[Tensor, Tensor]:
        """Return embeddings, [batch, frames, width], and the log odds of each kind of sound.

        The audio is levelled, and at the analysis rate.
        """
        with torch.autocast(audio.device.type, enabled=False):
            # Moved by half a frame, so that each frame's centre is that of its own samples.
            lead = (STRIDE * ANALYSIS_HOP - _FFT_SIZE) // 2
            padded = F.pad(audio, (-lead, lead + _FFT_SIZE - ANALYSIS_HOP))
            spectra = torch.stft(
                padded, _FFT_SIZE, ANALYSIS_HOP, _WINDOW, self.window, False, return_complex=True
            )
            power = spectra.real.square() + spectra.imag.square()
            levels = (power.mT @ self.bank + _FLOOR).log() / 4 + 2
        hidden = self.planes(levels[..., None].permute(0, 3, 1, 2))
        found = self.lines(hidden.transpose(2, 3).flatten(1, 2)).float().mT
        return found[..., :WIDTH], found[..., WIDTH:]


@functools.cache
def load_network() -> DiarisationNetwork:
    if not NETWORK_FILE.is_file():
        raise DIARISATION.damaged(NETWORK_FILE, ": it is missing")
    with torch.random.fork_rng([]):  # Its first weights must not use up a caller's draws.
        network = DiarisationNetwork()
    network.load_state_dict(tensor_file.read(NETWORK_FILE, DIARISATION)[1])
    return network.eval()


def listen(audio: Audio, reporter: Reporter = UNREPORTED) -> LazyArray:
    """Return the rows for mono audio. The network is so small that it stays on the processor."""
    network, hop, levelled = load_network(), STRIDE * ANALYSIS_HOP, audio.for_analysis()[0]
    frames = max(1, -(-len(levelled) // hop))
    samples = pad_or_trim(levelled, frames * hop)

    def rows_of(given: tuple[Chunk, Samples]) -> np.ndarray:
        chunk, piece = given
        if not piece.any():  # Nothing in such rows counts but that they are below all hearing.
            return np.full((chunk.stop - chunk.start, WIDTH + len(KINDS) + 1), FLOOR_DB, np.float16)
        embeddings, odds = network(torch.from_numpy(piece)[None])
        loudest_db = loudness_db(piece).reshape(-1, STRIDE).max(axis=1)
        rows = np.column_stack([embeddings[0].numpy(), odds[0].numpy(), loudest_db])
        return rows[chunk.kept].astype(np.float16)

    chunks = plan_chunks(frames, _CHUNK, _CONTEXT)
    pieces = ((each, samples[each.times(hop).context]) for each in reporter.over(chunks))
    return concatenate(parallel_map(rows_of, pieces, len(chunks), torch.device("cpu")))
