"""Take the vocals out of a song, with Spleeter or HTDemucs. The backing is what is left."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from safetensors import safe_open
from scipy import ndimage
from torch import Tensor

from infer.audio.channels import fold_down
from infer.audio.grid import FRAME_RATE, SEPARATION_RATE, Samples
from infer.audio.loudness import hop_power
from infer.audio.read import Decoded
from infer.audio.waveform import Audio, apply_envelope
from infer.kernels.session import open_session
from infer.kernels.stft import overlap_added, spectra
from infer.pretrained.catalogue import HTDEMUCS, SPLEETER, catalogue
from infer.pretrained.store import WeightStore
from runtime.bundled import Extra
from runtime.files.lazy_array import LazyArray, concatenate, joined, pad_or_trim, rms_of, spans
from runtime.files.storage import version_of
from runtime.hardware.plan import WRONG_RESULTS, Fault
from runtime.messages import UNREPORTED, DamagedDownload, Reporter, VoicewrightError

WINDOW, HOP, TILE_FRAMES, BINS = 4096, 1024, 512, 1024
# The networks hear nothing above 11 kHz. An S goes on up there, so it follows these top bins.
_TOP_BINS = 256
# They have learnt from released records, and do several dB worse on a quieter mix.
_USUAL_RMS = 0.15
_EXPECTED = "one of Spleeter's two networks as ONNX"

DEMUCS = Extra(name="demucs", module="demucs", package="demucs", licence="MIT licence")
_CLASS, _OVERLAP = "demucs.htdemucs.HTDemucs", 0.25

# A sung note holds at least the first share of the song's power for a while. Its consonants and
# its soft end hold at least the second, and lie close to it. A leak holds less, or is brief.
_NOTE_DB, _EDGE_DB = -16.0, -25.0
_NOTE_FRAMES, _EDGE_FRAMES, _FADE_FRAMES = 8, 25, 3
# In a gap of the music, the faintest leak is all there is.
_AUDIBLE_DB = -45.0
# Less singing than this, in all, is a chance leak.
_LEAST_SECONDS = 0.4


class Network:
    """This estimates one stem's magnitudes from the song's, both [2, frames, bins]."""

    def __init__(self, path: Path) -> None:
        try:
            self.session = open_session(path.read_bytes(), torch.get_num_threads())
            [given] = self.session.get_inputs()
        except OSError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no common class.
            raise DamagedDownload(path, _EXPECTED) from error
        if given.shape[2:] != [TILE_FRAMES, BINS] or 2 not in given.shape[:2]:
            raise DamagedDownload(path, _EXPECTED)
        # The published files have had the tiles before the channels, and after them.
        self.name, self.tiles_axis = given.name, 1 - given.shape.index(2)
        self.dtype = np.float16 if "float16" in given.type else np.float32

    def __call__(self, magnitudes: Tensor) -> Tensor:
        tile = magnitudes.unsqueeze(self.tiles_axis).numpy().astype(self.dtype)
        [estimate] = self.session.run(None, {self.name: tile})
        return torch.from_numpy(estimate).squeeze(self.tiles_axis).float().nan_to_num(0, 0, 0)


class Spleeter:
    """ONNX Runtime runs its two U-Nets on the processor."""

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


class HTDemucs:
    """It runs through its author's package, on any device."""

    def __init__(self, path: Path, device: torch.device) -> None:
        self.model, self.device = _load(path).eval().to(device), device
        self.segment = int(self.model.segment * SEPARATION_RATE)

    def vocals(self, song: LazyArray, reporter: Reporter) -> Iterator[Samples]:
        """Run it on overlapping segments of the length that it was trained on, and cross-fade."""
        from demucs.apply import apply_model

        scale, fade = rms_of(song) + 1e-8, round(_OVERLAP * self.segment)
        starts = range(0, max(1, len(song) - fade), self.segment - fade)
        rising, tail = torch.linspace(0, 1, fade), None
        for start in reporter.over(starts):
            piece = torch.as_tensor(song[start : start + self.segment]).T[None] / scale
            stems = apply_model(self.model, piece, shifts=0, split=False, device=self.device)
            vocals = stems[0, self.model.sources.index("vocals")].cpu() * scale
            if not vocals.isfinite().all():
                raise Fault(WRONG_RESULTS, "the vocals are not finite")
            if tail is not None:
                vocals[:, :fade] = tail.lerp(vocals[:, :fade], rising)
            if start != starts[-1]:
                vocals, tail = vocals.tensor_split([-fade], dim=1)
            yield vocals.T.contiguous().numpy()


def _load(path: Path) -> Any:
    from demucs.hf import load_safetensors_model

    try:
        with safe_open(path, "pt") as file:
            stated = file.metadata() or {}
        # The package would import and call whatever the file names.
        if stated.get("klass") != _CLASS or '"_class"' in stated.get("structure", ""):
            raise ValueError("it holds another kind of object")
        model = load_safetensors_model(path)
        model.sources.index("vocals")
    except Exception as error:  # The package lets every kind of error through.
        raise DamagedDownload(path, "HTDemucs") from error
    return model


class Separator(Protocol):
    def vocals(self, song: LazyArray, reporter: Reporter) -> Iterator[Samples]:
        """Yield the vocals of a [time, 2] song at `SEPARATION_RATE`, in pieces of bounded size."""


@dataclass(frozen=True)
class SeparatorFiles:
    name: str
    paths: tuple[Path, ...]
    # These change when the files are replaced, and so do the keys of the caches.
    versions: tuple[tuple[int, ...], ...]


def find_separator(choice: str, store: WeightStore) -> SeparatorFiles:
    """Return the files of a separator. A named one is downloaded if it is not here yet."""
    if choice == HTDEMUCS:
        DEMUCS.require(store.monitor.notify)
    if choice in (SPLEETER, HTDEMUCS):
        name, folder = choice, store.fetch(choice)
        paths = [folder / file for file in catalogue()[name].files]
    else:
        name = SPLEETER
        paths = [_in_folder(Path(choice), file) for file in catalogue()[SPLEETER].files]
    return SeparatorFiles(name, tuple(paths), tuple(map(version_of, paths)))


def load_separator(files: SeparatorFiles, device: torch.device) -> Separator:
    return HTDemucs(files.paths[0], device) if files.name == HTDEMUCS else Spleeter(*files.paths)


def _in_folder(folder: Path, file: str) -> Path:
    """Find one of Spleeter's files, which are also published in other precisions."""
    names = (file.replace(".fp16", precision) for precision in (".fp16", "", ".int8"))
    if path := next(filter(Path.is_file, map(folder.joinpath, names)), None):
        return path
    raise VoicewrightError(
        f"“{folder}” is not a separator. Choose {SPLEETER}, {HTDEMUCS}, or a folder that holds "
        f"{' and '.join(catalogue()[SPLEETER].files)}."
    )


def song_of(decoded: Decoded) -> Audio:
    """Return [time, channels] in mono or stereo. Surround sound becomes stereo."""
    return fold_down(decoded.unmixed, decoded.origin.layout)


def vocals_of(song: Audio, separator: Separator, reporter: Reporter = UNREPORTED) -> Audio:
    """Return the vocals with the song's rate, length and channels."""
    stereo = song.resampled(SEPARATION_RATE).with_channels(2)
    found = Audio(concatenate(separator.vocals(stereo.samples, reporter)), SEPARATION_RATE)
    vocals = found.with_channels(song.channels).resampled(song.sample_rate)
    return vocals.with_length(len(song.samples))


def without(song: Audio, part: Audio) -> Audio:
    return song.map_blocks(lambda block, at: np.asarray(block - part.samples[at : at + len(block)]))


def without_bleed(vocals: Audio, song: Audio) -> Audio | None:
    """Return the vocals where someone sings, and silence elsewhere, or None if nobody does."""
    hop = song.sample_rate // FRAME_RATE
    own, whole = (
        ndimage.uniform_filter1d(hop_power(each.samples, hop).sum(axis=1), _FADE_FRAMES).clip(1e-20)
        for each in (vocals, song)
    )
    share_db = 10 * np.log10(own / np.maximum(whole, whole.mean() * 10 ** (_AUDIBLE_DB / 10)))
    notes = ndimage.binary_opening(share_db > _NOTE_DB, np.ones(_NOTE_FRAMES))
    if notes.sum() < min(_LEAST_SECONDS * FRAME_RATE, len(notes) / 2):
        return None
    near = ndimage.maximum_filter1d(notes, 2 * _EDGE_FRAMES + 1)
    sung = ndimage.maximum_filter1d(near & (share_db > _EDGE_DB), _FADE_FRAMES)
    gate = ndimage.uniform_filter1d(sung.astype(np.float32), _FADE_FRAMES).round(3)
    at = (np.arange(len(gate)) + 0.5) * hop
    return Audio(apply_envelope(vocals.samples, at, gate), vocals.sample_rate)
