"""Separate with Spleeter's two U-Nets, which ONNX Runtime runs on the processor."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from infer.audio.rates import Samples
from infer.kernels.graph import open_session
from infer.kernels.stft import overlap_added, spectra
from runtime.files.lazy_array import LazyArray, joined, pad_or_trim, rms_of, spans
from runtime.messages import VoicewrightError
from runtime.progress import Reporter

WINDOW, HOP, TILE_FRAMES, BINS = 4096, 1024, 512, 1024
# The networks hear nothing above 11 kHz. An S goes on up there, so it follows these top bins.
_TOP_BINS = 256
# They have learnt from released records, and do several dB worse on a quieter mix.
_USUAL_RMS = 0.15


class Network:
    """This estimates one stem's magnitudes from the song's, both [2, frames, bins]."""

    def __init__(self, path: Path) -> None:
        try:
            self.session = open_session(path.read_bytes(), torch.get_num_threads())
            [given] = self.session.get_inputs()
        except OSError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no common class.
            raise _damaged(path) from error
        if given.shape[2:] != [TILE_FRAMES, BINS] or 2 not in given.shape[:2]:
            raise _damaged(path)
        # The published files have had the tiles before the channels, and after them.
        self.name, self.tiles_axis = given.name, 1 - given.shape.index(2)
        self.dtype = np.float16 if "float16" in given.type else np.float32

    def __call__(self, magnitudes: Tensor) -> Tensor:
        tile = magnitudes.unsqueeze(self.tiles_axis).numpy().astype(self.dtype)
        [estimate] = self.session.run(None, {self.name: tile})
        return torch.from_numpy(estimate).squeeze(self.tiles_axis).float().nan_to_num(0, 0, 0)


class Spleeter:
    def __init__(self, vocals: Path, backing: Path) -> None:
        self.networks = Network(vocals), Network(backing)

    def vocals(self, song: LazyArray, reporter: Reporter) -> Iterator[Samples]:
        """Each tile's last windows reach into the next, so the result is that of one long STFT."""
        margin, window = WINDOW // 2, torch.hann_window(WINDOW)
        frames = len(song) // HOP + 3  # So that the last sample lies under all its windows.
        padded = joined([np.zeros((margin, 2), np.float32), song])
        padded = pad_or_trim(padded, frames * HOP + WINDOW)
        gain, carried = _USUAL_RMS / (rms_of(song) + 1e-8), torch.zeros(3, WINDOW - HOP)
        for tile in reporter.over(spans(frames, TILE_FRAMES)):
            samples = torch.as_tensor(padded[tile.start * HOP : (tile.stop - 1) * HOP + WINDOW])
            spectrum = spectra(samples.T, window, HOP)
            pieces = torch.fft.irfft(spectrum * self.mask(gain * spectrum.abs())) * window
            weights = window.square().expand_as(pieces[:1])
            total = overlap_added(torch.cat([pieces, weights]), HOP)
            total[:, : WINDOW - HOP] += carried
            done, carried = total.tensor_split([-(WINDOW - HOP)], dim=1)
            first = tile.start * HOP - margin
            kept = done[:, max(0, -first) : max(0, len(song) - first)]
            yield (kept[:2] / kept[2]).T.contiguous().numpy()

    def mask(self, magnitudes: Tensor) -> Tensor:
        """Return the vocals' share of each bin, for at most one tile of [2, frames, bins]."""
        frames = magnitudes.shape[1]
        # A short last tile is filled with its own mirror image. Beside silence, instruments leak.
        filled = np.pad(np.arange(frames), (0, TILE_FRAMES - frames), mode="symmetric")
        heard = magnitudes[:, filled, :BINS]
        vocals, backing = (each(heard)[:, :frames].square() + 1e-10 for each in self.networks)
        shares = vocals / (vocals + backing)
        top = shares[..., -_TOP_BINS:].mean(dim=2, keepdim=True)
        return torch.cat([shares, top.expand(-1, -1, magnitudes.shape[2] - BINS)], dim=2)


def _damaged(path: Path) -> VoicewrightError:
    return VoicewrightError(
        f"“{path}” is damaged, or is not one of Spleeter's two networks as ONNX. Delete it, and "
        "download or copy it again."
    )
