"""Separate with HTDemucs, through its author's package, on any device."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from infer.audio.rates import SEPARATION_RATE, Samples
from runtime.extras import Extra
from runtime.files.lazy_array import LazyArray, rms_of
from runtime.hardware.recovery import WRONG_RESULTS, Fault
from runtime.messages import VoicewrightError
from runtime.progress import Reporter

DEMUCS = Extra(name="demucs", module="demucs", package="demucs", licence="MIT licence")
_CLASS, _OVERLAP = "demucs.htdemucs.HTDemucs", 0.25


class HTDemucs:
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
        raise VoicewrightError(
            f"“{path}” is damaged, or is not HTDemucs. Delete it, and download it again."
        ) from error
    return model
