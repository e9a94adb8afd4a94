"""Work through files into a folder. One bad file does not stop the rest."""

import errno
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from infer.audio.container import stated_seconds
from infer.audio.formats import USUAL_FORMAT
from infer.audio.sources import each_recording
from infer.convert.clip import convert_clip, read_backing
from infer.convert.results import CONVERTING, Converted
from infer.convert.source import Source, recipe_of
from infer.engines.loading import load_voice
from infer.options import ConvertOptions, VoiceOptions
from infer.pretrained.catalogue import RMVPE
from infer.pretrained.store import WeightStore
from infer.voice import VoiceHeader
from runtime.files.archives import folders_in, is_zip
from runtime.files.lazy_array import spooling_in
from runtime.files.leftovers import remove_partials
from runtime.files.storage import writing
from runtime.files.user_files import absolute, identity
from runtime.hardware.plan import Plan
from runtime.messages import DISK_FULL, Message, UnusableAudio, WriteError, skipped
from runtime.processes.task import Task
from runtime.progress import Monitor, Reporter

# A disk refuses one result for these reasons, and may well take the next.
_ONE_FILE: tuple[int, ...] = (errno.EFBIG, errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)
# With kept folders, a file of the user's may stand where a folder should.
_ONE_FILE += (errno.EEXIST, errno.ENOTDIR)

NO_AUDIO = Message("There is no audio to convert.")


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
                wanted = (
                    self._folder_for(shown) / f"{file.stem}.{self.options.format or USUAL_FORMAT}"
                )
                try:
                    done = work(Source(shown, file, wanted, reporter, monitor, taken))
                except (UnusableAudio, OSError) as error:
                    monitor.notify(skipped(self._only_for_one_file(error, wanted)))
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
                    monitor.notify(skipped(file))
                elif shown not in finished:
                    yield shown, file, reporter.part(start, stop)

    def _folder_for(self, shown: Path) -> Path:
        if not self.options.keep_folders:
            return self.out
        archive = next((each for each in shown.parents if each in self.files), None)
        given, folder = archive or shown, self.out
        if self.root:
            folder /= absolute(given).parent.relative_to(self.root)
        if archive:
            own = [archive.stem] * (len(self.files) > 1)
            folder = folder.joinpath(*own, *folders_in(str(shown.relative_to(archive))))
        return folder

    def _only_for_one_file(self, error: Exception, wanted: Path) -> Exception:
        """Return an error that concerns one file, and raise one that would stop the others too."""
        if isinstance(error, OSError):
            if error.errno not in (*_ONE_FILE, *DISK_FULL):
                raise error
            error = error if isinstance(error, WriteError) else WriteError(wanted, error)
            if error.errno not in _ONE_FILE or (len(self.files) == 1 and not is_zip(self.files[0])):
                raise error
        return error


@dataclass(frozen=True, kw_only=True)
class ClipBatch(Batch):
    voice: Path
    options: ConvertOptions

    def run(self, monitor: Monitor) -> None:
        options, store = self.options, WeightStore(self.models, monitor)
        with writing(self.out), spooling_in(self.out):
            backing = read_backing(options, monitor.notify)

        def convert(source: Source) -> Converted:
            reading, converting, saving = source.reporter.split([1, 48, 1])
            clip = source.read(options, reading)
            recipe = recipe_of(source.file, self.voice, options)
            voice = load_voice(self.voice, store, self.plan)
            result = convert_clip(clip, voice, options, backing, converting, monitor.notify)
            return source.save(result, clip.origin, options, recipe, saving, options.preview)

        self.for_each(convert, CONVERTING, monitor, *map(Path, filter(None, [options.backing])))

    def part_for_card(self, monitor: Monitor) -> Batch:
        fetch_for(self.voice, self.options, WeightStore(self.models, monitor))
        return self


def fetch_for(voice: Path, options: VoiceOptions, store: WeightStore) -> None:
    header = VoiceHeader.read(voice)
    store.encoder_folder(header.encoder.name)
    if (options.pitch_method or header.pitch_method) == RMVPE:
        store.rmvpe()
