"""Read one file of a batch, and save its result without replacing any other result."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from infer.audio.formats import OUTPUT_FORMATS
from infer.audio.read import Decoded, Origin, read_recording
from infer.audio.tags import CONVERTED_TAG, Mark
from infer.audio.video import NotCopied, video_suffix, write_video
from infer.audio.waveform import Audio
from infer.audio.write import encode_audio
from infer.convert.clip import format_for, report_flaws
from infer.convert.results import Converted
from infer.options import CoverOptions, VoiceOptions
from runtime.files.leftovers import remove_partials
from runtime.files.storage import sha256_of, version_of
from runtime.files.user_files import identity, write_result
from runtime.progress import UNREPORTED, Monitor, Reporter

# These do not change a result.
_NO_SETTINGS = ("device", "backend", "chunk_seconds", "keep_folders", "stems")


def recipe_of(*ingredients: object) -> str:
    """Hash all that a result is made from. A file counts by its content, and not its place."""
    return hashlib.sha256(ascii(list(map(_essence, ingredients))).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Source:
    """This is one file of a batch. A zip's member is shown as a path inside it."""

    shown: Path
    file: Path
    wanted: Path
    reporter: Reporter
    monitor: Monitor
    # The identities of the files that the batch must not replace, even if they are ours.
    taken: set[str]

    def read(self, options: VoiceOptions, reporter: Reporter = UNREPORTED) -> Decoded:
        decoded = read_recording(self.file, reporter, options.track, keep_time=True)
        # A song keeps all of its channels.
        used = (
            replace(decoded, dropped_channels=[]) if isinstance(options, CoverOptions) else decoded
        )
        report_flaws(used, options, self.monitor.notify)
        return decoded

    def save(
        self,
        result: Audio,
        origin: Origin,
        options: VoiceOptions,
        recipe: str,
        reporter: Reporter,
        is_preview: bool = False,
    ) -> Converted:
        """Write the result at or near the wanted path, in the form that the options ask for."""
        wanted, mark, path = self.wanted, Mark(CONVERTED_TAG, recipe), None
        if options.keep_folders:
            remove_partials(wanted.parent)
        if is_preview:
            wanted = wanted.with_stem(f"{wanted.stem} (preview)")
        elif options.like_source and origin.is_video:
            path = self._save_video(result, origin, mark, reporter)
        wanted, like = (
            wanted.with_suffix(f".{format_for(options, origin)}"),
            origin if options.keeps_form else None,
        )
        path = path or self.save_as(result, wanted, mark, like, reporter)
        return Converted(source=self.shown, result=path)

    def save_as(
        self, audio: Audio, wanted: Path, mark: Mark, like: Origin | None, reporter: Reporter
    ) -> Path:
        kind = OUTPUT_FORMATS[wanted.suffix[1:]]
        return self._put(
            wanted, mark, lambda to: encode_audio(to, audio, kind, mark, reporter, like)
        )

    def _save_video(
        self, result: Audio, origin: Origin, mark: Mark, reporter: Reporter
    ) -> Path | None:
        lost = 0

        def write(to: Path) -> None:
            nonlocal lost
            lost = write_video(to, suffix, self.file, result, origin, mark, reporter)

        try:
            suffix = video_suffix(self.file)
            path = self._put(self.wanted.with_suffix(suffix), mark, write)
        except NotCopied:
            self.monitor.notify(
                f"“{self.file.name}” is a kind of video that cannot be copied, so only its sound "
                "is saved. Export it as MP4, MOV or MKV to get a video back."
            )
            return None
        if lost:
            self.monitor.notify(
                f"“{path.name}” lacks {lost} of the source's other tracks, which are of a kind "
                "that cannot be copied. Keep the source if you need them."
            )
        return path

    def _put(self, wanted: Path, mark: Mark, write: Callable[[Path], None]) -> Path:
        path = write_result(
            wanted, write, lambda old, _: mark.is_on(old), self.taken, self.monitor.notify
        )
        self.taken.add(identity(path))
        return path


def _essence(part: object) -> object:
    if isinstance(part, Path):
        return _content_of(part, version_of(part))
    if not isinstance(part, VoiceOptions):
        return part
    settings = {name: value for name, value in asdict(part).items() if name not in _NO_SETTINGS}
    backing = settings.pop("backing", None)
    return settings, backing and _essence(Path(backing))


@functools.lru_cache(maxsize=8)
def _content_of(path: Path, version: tuple[int, ...]) -> str:
    return sha256_of(path)
