"""Save a result in the form that the options ask for, without replacing any other result."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass
from io import BytesIO
from pathlib import Path

import numpy as np

from infer.audio.formats import OUTPUT_FORMATS
from infer.audio.read import Origin
from infer.audio.tags import CONVERTED_TAG, Mark
from infer.audio.waveform import Audio
from infer.audio.write import encode_audio, safe_gain
from infer.convert.clip import format_for, keeps_form
from infer.convert.video import NotCopied, video_suffix, write_video
from infer.options import ConvertOptions
from infer.song_options import CoverOptions
from runtime.errors import Notify
from runtime.files.leftovers import remove_partials
from runtime.files.outputs import write_result
from runtime.files.storage import sha256_of, version_of
from runtime.progress import Meter

# These do not change a result.
_NO_SETTINGS = ("device", "backend", "chunk_seconds", "keep_folders", "stems")


def recipe_of(*ingredients: object) -> str:
    """Hash all that a result is made from. A file counts by its content, and not its place."""
    return hashlib.sha256(ascii(list(map(_essence, ingredients))).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Saving:
    source: Path
    origin: Origin
    options: ConvertOptions
    # The identities of the files that must not be replaced, even if they are ours.
    taken: set[str]
    notify: Notify

    def save(self, result: Audio, wanted: Path, recipe: str, meter: Meter) -> Path:
        """Write the result at or near the wanted path, and return where."""
        options, like = self.options, self.origin if keeps_form(self.options) else None
        if wanted.suffix == ".npy":
            samples = (result if like else result.scaled(safe_gain(result))).samples[:]
            np.save(packed := BytesIO(), samples)  # Its own writer does not name a full disk.
            wanted.write_bytes(packed.getbuffer())
            return wanted
        if options.keep_folders:
            remove_partials(wanted.parent)
        mark = Mark(CONVERTED_TAG, recipe)
        if options.like_source and self.origin.is_video and not options.preview:
            try:
                return self._save_video(result, wanted, mark, meter)
            except NotCopied:
                self.notify(
                    f"“{self.source.name}” is a kind of video that cannot be copied, so only its "
                    "sound is saved. Export it as MP4, MOV or MKV to get a video back."
                )
        wanted = wanted.with_suffix(f".{format_for(options, self.origin)}")
        return self.save_as(result, wanted, mark, like, meter)

    def save_as(
        self, audio: Audio, wanted: Path, mark: Mark, like: Origin | None, meter: Meter
    ) -> Path:
        kind = OUTPUT_FORMATS[wanted.suffix[1:]]
        return self._put(wanted, mark, lambda to: encode_audio(to, audio, kind, mark, meter, like))

    def _save_video(self, result: Audio, wanted: Path, mark: Mark, meter: Meter) -> Path:
        suffix, lost = video_suffix(self.source), 0

        def write(to: Path) -> None:
            nonlocal lost
            lost = write_video(to, suffix, self.source, result, self.origin, mark, meter)

        path = self._put(wanted.with_suffix(suffix), mark, write)
        if lost:
            self.notify(
                f"“{path.name}” lacks {lost} of the source's other tracks, which are of a kind "
                "that cannot be copied. Keep the source if you need them."
            )
        return path

    def _put(self, wanted: Path, mark: Mark, write: Callable[[Path], None]) -> Path:
        return write_result(wanted, write, lambda old, _: mark.is_on(old), self.taken, self.notify)


def _essence(part: object) -> object:
    if isinstance(part, Path):
        return _content_of(part, version_of(part))
    if not isinstance(part, ConvertOptions | CoverOptions):
        return part
    settings = {name: value for name, value in asdict(part).items() if name not in _NO_SETTINGS}
    backing = settings.pop("backing", None)
    return settings, backing and _essence(Path(backing))


@functools.lru_cache(maxsize=8)
def _content_of(path: Path, version: tuple[int, ...]) -> str:
    return sha256_of(path)
