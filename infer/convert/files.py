"""Convert files into a folder. One bad file does not stop the rest."""

import errno
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from infer.audio.formats import USUAL_FORMAT
from infer.audio.headers import stated_seconds
from infer.audio.read import Decoded
from infer.audio.sources import each_recording
from infer.convert.clip import convert_clip, read_clip
from infer.convert.opening import open_converter
from infer.convert.saving import Saving, recipe_of
from infer.convert.task import Converted, ConvertTask, FilesTask
from infer.effects.mix import read_backing
from infer.engines.warnings import Warn
from infer.options import ConvertOptions
from infer.pretrained.catalogue import RMVPE
from infer.pretrained.store import WeightStore
from infer.voice import VoiceHeader
from runtime.errors import DISK_FULL, Flaw, Notify, UnusableAudio, WriteError
from runtime.files.archives import folders_in, is_zip
from runtime.files.inputs import absolute
from runtime.files.leftovers import remove_partials
from runtime.files.outputs import identity
from runtime.files.rows import spooling_in
from runtime.files.storage import writing
from runtime.progress import Meter, Monitor

# The shares of a file's time at which reading has ended, and writing begins.
_READ, _CONVERTED = 0.02, 0.98
# A disk refuses one result for these reasons, and may well take the next.
_ONE_FILE: tuple[int, ...] = (errno.EFBIG, errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL)
# With kept folders, a file of the user's may stand where a folder should.
_ONE_FILE += (errno.EEXIST, errno.ENOTDIR)


@dataclass(frozen=True, kw_only=True)
class Source:
    """This is one file of a batch. A zip's member is shown as a path inside it."""

    shown: Path
    file: Path
    wanted: Path
    meter: Meter
    warn: Warn
    # The identities of the files that the batch must not replace.
    taken: set[str]

    def claim(self, written: Path) -> None:
        self.taken.add(identity(written))


def run(task: ConvertTask, monitor: Monitor) -> None:
    """Convert the task's files, and deliver each result as soon as it is written."""
    options, store = task.options, WeightStore(task.models, monitor)
    # Opened only once a file has proved usable, because opening may download the encoder.
    converter = functools.cache(lambda: open_converter(task.voice, options, store, task.plan))
    if not task.files:
        converter()
        return
    backing = None
    if options.backing:
        with writing(task.out), spooling_in(task.out):
            backing = read_backing(Path(options.backing), options.backing_db, monitor.notify)

    def convert(source: Source) -> Converted:
        meter, warn = source.meter, source.warn
        clip = read_clip(source.file, options, meter.part(0, _READ))
        report_flaws(clip, options, warn)
        recipe = recipe_of(source.file, task.voice, options)
        result = convert_clip(
            clip, converter(), options, backing, meter.part(_READ, _CONVERTED), warn
        )
        saving = Saving(source.file, clip.origin, options, source.taken, monitor.notify)
        target = saving.save(result, source.wanted, recipe, meter.part(_CONVERTED, 1))
        return Converted(source=source.shown, result=target, sample_rate=result.sample_rate)

    each_source(task, monitor, "Converting", convert)


def each_source(
    task: FilesTask, monitor: Monitor, stage: str, work: Callable[[Source], Converted | None]
) -> None:
    """Do the work for each of the task's files that is left, and deliver what it returns."""
    options = task.options
    given = [*task.files, *map(Path, filter(None, [options.backing]))]
    taken = set(map(identity, [*given, *(path for each in task.done for path in each.paths)]))
    with writing(task.out):
        task.out.mkdir(parents=True, exist_ok=True)
    remove_partials(task.out)
    with spooling_in(task.out):
        for shown, file, meter in _sources(task, monitor, stage):
            stem = f"{file.stem} (preview)" if options.preview else file.stem
            suffix = "npy" if task.as_arrays else options.format or USUAL_FORMAT
            wanted = _folder_for(shown, task) / f"{stem}.{suffix}"
            warn = functools.partial(_warn, file.name, monitor.notify)
            source = Source(
                shown=shown, file=file, wanted=wanted, meter=meter, warn=warn, taken=taken
            )
            try:
                done = work(source)
            except (UnusableAudio, OSError) as error:
                _skip(error, wanted, task, monitor.notify)
                continue
            if done:
                source.claim(done.result)
                monitor.deliver(done)


def _warn(name: str, notify: Notify, problem: str, cure: str) -> None:
    notify(str(Flaw(name, "", problem, cure)))


def report_flaws(source: Decoded, options: ConvertOptions, warn: Warn) -> None:
    for flaw in source.flaws:
        warn(flaw.problem, flaw.cure)
    if (origin := source.origin).tracks > 1 and options.track is None:
        problem = f"has {origin.tracks} sound tracks, and track {origin.track} is converted"
        warn(problem, "To convert another, give its number as the track")
    if dropped := ", ".join(map(str, source.dropped_channels)):
        problem = f"has only a faint, steady sound on channel {dropped}, which is not converted"
        warn(problem, "If it is a voice, export that channel by itself")


def _folder_for(shown: Path, task: FilesTask) -> Path:
    """Return the folder for a source's result."""
    if not task.options.keep_folders:
        return task.out
    archive = next((each for each in shown.parents if each in task.files), None)
    given, folder = archive or shown, task.out
    if task.root:
        folder /= absolute(given).parent.relative_to(task.root)
    if archive:
        own = [archive.stem] * (len(task.files) > 1)
        folder = folder.joinpath(*own, *folders_in(str(shown.relative_to(archive))))
    return folder


def _sources(task: FilesTask, monitor: Monitor, stage: str) -> Iterator[tuple[Path, Path, Meter]]:
    """Yield the path to show, the file to read and the meter of each source that is left to do."""
    finished = {each.source for each in task.done}
    files = [file for file in task.files if file not in finished]
    # Reading a file's length takes time, and a lone file gets the whole progress bar anyway.
    shares = [max(1.0, stated_seconds(file)) if len(files) > 1 else 1.0 for file in files]
    for given, meter in zip(files, monitor.meter(stage).split(shares), strict=True):
        for start, stop, shown, file in each_recording([given], task.out, monitor.notify):
            if isinstance(file, UnusableAudio):
                monitor.notify(f"Skipped: {file}")
            elif shown not in finished:
                yield shown, file, meter.part(start, stop)


def _skip(error: Exception, wanted: Path, task: FilesTask, notify: Notify) -> None:
    """Report what concerns one file of a batch, and raise what would stop the others too."""
    if isinstance(error, OSError):
        if error.errno not in (*_ONE_FILE, *DISK_FULL):
            raise error
        error = error if isinstance(error, WriteError) else WriteError(wanted, error)
        if error.errno not in _ONE_FILE or (len(task.files) == 1 and not is_zip(task.files[0])):
            raise error
    if task.as_arrays:
        raise error
    notify(f"Skipped: {error}")


def part_for_card(task: ConvertTask, monitor: Monitor) -> ConvertTask:
    fetch_for(task.voice, task.options, WeightStore(task.models, monitor))
    return task


def fetch_for(voice: Path, options: ConvertOptions, store: WeightStore) -> None:
    header = VoiceHeader.read(voice)
    store.encoder_folder(header.encoder.name)
    if (options.pitch_method or header.pitch_method) == RMVPE:
        store.rmvpe()
