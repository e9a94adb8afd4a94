"""Work through files into a folder. One bad file does not stop the rest."""

import errno
import functools
import hashlib
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from infer.audio.container import stated_seconds
from infer.audio.formats import OUTPUT_FORMATS, USUAL_FORMAT
from infer.audio.read import Decoded, Origin, read_recording
from infer.audio.sources import CONVERTED_TAG, Mark, each_recording
from infer.audio.video import NotCopied, video_suffix, write_video
from infer.audio.waveform import Audio
from infer.audio.write import encode_audio
from infer.convert.clip import format_for, report_flaws
from infer.convert.results import Converted
from infer.options import CoverOptions, VoiceOptions
from runtime import messages
from runtime.files.archives import folders_in, is_zip
from runtime.files.lazy_array import spooling_in
from runtime.files.storage import remove_partials, sha256_of, version_of, writing
from runtime.files.user_files import absolute, identity, write_result
from runtime.hardware.plan import Plan
from runtime.messages import Message, Monitor, Reporter, UnusableAudio, WriteError
from runtime.processes.task import Task

# These do not change a result.
_NO_SETTINGS = ("device", "backend", "chunk_seconds", "keep_folders", "stems")

# A disk refuses one result for these reasons, and may well take the next.
_ONE_FILE: tuple[int, ...] = (errno.EFBIG, errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)
# With kept folders, a file of the user's may stand where a folder should.
_ONE_FILE += (errno.EEXIST, errno.ENOTDIR)

NO_AUDIO = Message("There is no audio to convert.")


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

    def read(self, options: VoiceOptions, reporter: Reporter) -> Decoded:
        decoded = read_recording(self.file, reporter, options.track, keep_time=True)
        if isinstance(options, CoverOptions):  # A song keeps all of its channels.
            decoded = replace(decoded, dropped_channels=[])
        report_flaws(decoded, options, reporter)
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
        wanted = wanted.with_suffix(f".{format_for(options, origin)}")
        like = origin if options.keeps_form else None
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


@dataclass(frozen=True, kw_only=True)
class Batch(Task[None, Converted]):
    """A batch delivers each result as soon as it is written. Its subclasses do the work."""

    # What it says if no file can be used.
    lacking: ClassVar[str] = NO_AUDIO

    files: tuple[Path, ...]
    out: Path
    models: Path
    options: VoiceOptions
    plan: Plan = field(default_factory=Plan)
    # The folder whose tree `keep_folders` repeats in `out`. Without it, only zips have trees.
    root: Path | None = None
    # What an earlier attempt has finished.
    done: tuple[Converted, ...] = ()

    def part_for_card(self, monitor: Monitor) -> "Batch | None":
        """Download and prepare, and return what is left for a borrowed card to do.

        That is this batch, a part of it that delivers nothing, or None.
        """
        return None

    def for_each(
        self,
        work: Callable[[Source], Converted | None],
        stage: str,
        monitor: Monitor,
        *spared: Path,
    ) -> None:
        """Do the work for each file that is left. No result replaces a source, or the `spared`."""
        written = (path for each in self.done for path in each.paths)
        taken = set(map(identity, [*self.files, *spared, *written]))
        with writing(self.out):
            self.out.mkdir(parents=True, exist_ok=True)
        remove_partials(self.out)
        with spooling_in(self.out):
            for shown, file, reporter in self._sources(stage, monitor):
                wanted = self._folder_for(shown) / f"{file.stem}.{USUAL_FORMAT}"
                try:
                    done = work(Source(shown, file, wanted, reporter, monitor, taken))
                except (UnusableAudio, OSError) as error:
                    monitor.notify(messages.skipped(self._only_for_one_file(error, wanted)))
                else:
                    if done:
                        monitor.deliver(done)

    def _sources(self, stage: str, monitor: Monitor) -> Iterator[tuple[Path, Path, Reporter]]:
        """Yield the path to show and the file to read, for each source that is left to do."""
        finished = {each.source for each in self.done}
        files = [file for file in self.files if file not in finished]
        # Reading a file's length takes time, and a lone file gets the whole progress bar anyway.
        shares = [max(1.0, stated_seconds(file)) if len(files) > 1 else 1.0 for file in files]
        for given, reporter in zip(files, monitor.reporter(stage).split(shares), strict=True):
            for start, stop, shown, file in each_recording([given], self.out, monitor.notify):
                if isinstance(file, UnusableAudio):
                    monitor.notify(messages.skipped(file))
                elif shown not in finished:
                    yield shown, file, reporter.part(start, stop).about(file.name, monitor.notify)

    def _folder_for(self, shown: Path) -> Path:
        if not self.options.keep_folders:
            return self.out
        archive = next((each for each in shown.parents if each in self.files), None)
        given, folder = archive or shown, self.out
        if self.root:
            folder /= absolute(given).parent.relative_to(self.root)
        if archive:
            own = [archive.stem] if len(self.files) > 1 else []
            folder = folder.joinpath(*own, *folders_in(str(shown.relative_to(archive))))
        return folder

    def _only_for_one_file(self, error: Exception, wanted: Path) -> Exception:
        """Return an error that concerns one file, and raise one that would stop the others too."""
        if isinstance(error, OSError):
            if error.errno not in (*_ONE_FILE, *messages.DISK_FULL):
                raise error
            error = error if isinstance(error, WriteError) else WriteError(wanted, error)
            if error.errno not in _ONE_FILE or (len(self.files) == 1 and not is_zip(self.files[0])):
                raise error
        return error
