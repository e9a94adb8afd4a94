"""Gather a voice's recordings, also from zips, and leave out those that it should not have."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from infer.audio.container import HOUR_SECONDS, in_words, max_file_seconds, stated_seconds
from infer.audio.sources import each_recording
from infer.pretrained.store import WeightStore
from runtime import messages
from runtime.environment import current_limits
from runtime.hardware.plan import Plan
from runtime.messages import Message, Notify, Progress, UnusableAudio, VoicewrightError
from train.dataset.people import settle_people
from train.dataset.slices import Slicer
from train.dataset.speakers import speakers_in
from train.options import TrainOptions
from train.project.history import ACTIVITIES, SLICES
from train.project.record import NO_RECORDINGS, Project, Recording, checkpoint_paths, is_meant

if TYPE_CHECKING:
    from infer.separation import Separator

MAX_PROJECT_SECONDS = 50 * HOUR_SECONDS
_ADD_SOME = Message("Add recordings of the voice, such as WAV, FLAC, MP3 or M4A files.")


def gather_recordings(
    files: Sequence[Path],
    options: TrainOptions,
    earlier: Project,
    folder: Path,
    store: WeightStore,
    plan: Plan,
    for_training: bool = False,
) -> Project:
    """Return the project with the recordings, cleaning and person that the options ask for."""
    monitor = store.monitor
    kept = earlier.recordings if options.add or not files else ()
    leaving = _LeaveOut(options.leave_out, monitor.notify)
    kept = tuple(each for each in kept if not leaving.takes(each.source or each.name, each.id))
    kept = tuple(each.whole for each in kept)
    if not files and not kept:
        raise VoicewrightError(NO_RECORDINGS)
    cleaning = options.cleaning_after(earlier.cleaning)
    if cleaning != earlier.cleaning and not files:
        raise VoicewrightError(
            "Slicing and cleaning start from the original recordings, which the voice does not "
            "keep. Give them again with these settings."
        )

    @functools.cache
    def separator() -> "Separator":
        from infer.separation import find_separator, load_separator  # Late: they need torch.
        from runtime.hardware.devices import analysis_device

        return load_separator(find_separator(options.separator, store), analysis_device(plan))

    staying = {each.content for each in earlier.recordings if each.is_separated}
    slicer = Slicer(
        folder,
        cleaning,
        monitor,
        separator,
        bool(options.separate),
        staying if options.separate is None else (),
    )
    given = _slice_recordings(files, kept, leaving, slicer)
    if options.separate:
        again = {each.content for each in given}
        kept = slicer.separate_stored([each for each in kept if each.content not in again])
    for typed in leaving.unmatched:
        monitor.notify(f"No recording matches “{typed}”, so it leaves nothing out. Check the name.")
    if files and not given and not (kept and leaving.said):
        raise VoicewrightError(
            messages.sentences(Message("None of the files holds usable audio."), _ADD_SOME)
        )
    recordings = tuple({item.content: item for item in (*kept, *given)}.values())
    if cleaning != earlier.cleaning and len(recordings) > len(given):
        monitor.notify("Recordings that were not given again stay sliced and cleaned as they were.")
    selections = {each.whole.digest: each for each in earlier.recordings}
    recordings = tuple(
        replace(selections.get(each.digest, each), name=each.name, source=each.source)
        for each in recordings
    )
    project = replace(earlier, recordings=recordings, cleaning=cleaning)
    if not checkpoint_paths(folder) and (options.speakers or (files and not options.add)):
        project = replace(project, speakers=speakers_in(recordings) if options.speakers else ())
    elif options.speakers and not project.speakers:
        raise VoicewrightError(
            "This voice was started with one speaker and cannot change to several. "
            "Leave that setting out, or train under a new name."
        )
    return settle_people(project, folder, monitor, options.chosen_people, for_training)


class _LeaveOut:
    """This applies the option `leave_out`, and remembers what of it has matched nothing."""

    def __init__(self, typed: Sequence[str], notify: Notify) -> None:
        self.typed, self.unmatched, self.notify = typed, list(typed), notify
        self.said: set[str] = set()

    def matches(self, source: str, recording_id: str = "") -> list[str]:
        return [typed for typed in self.typed if is_meant(typed, source, recording_id)]

    def takes(self, source: str, recording_id: str = "") -> bool:
        matching = self.matches(source, recording_id)
        self.unmatched = [typed for typed in self.unmatched if typed not in matching]
        if matching and source not in self.said:
            self.said.add(source)
            self.notify(f"“{Path(source).name}” is left out.")
        return bool(matching)


def _slice_recordings(
    files: Sequence[Path], kept: Sequence[Recording], leaving: _LeaveOut, slicer: Slicer
) -> list[Recording]:
    """Slice the files that are new to the project. Unusable ones are named and skipped."""
    monitor = slicer.monitor
    names = {file.name for file in files}
    stated = [stated_seconds(file) for file in files if not leaving.matches(str(file))]
    others = [item.seconds for item in kept if item.name not in names]
    _check_total([*others, *(seconds for seconds in stated if seconds <= max_file_seconds())])
    recordings: dict[str, Recording] = {}
    for fraction, _, shown, file in each_recording(files, slicer.folder, monitor.notify):
        progress = Progress(stage=ACTIVITIES[SLICES], fraction=fraction)
        monitor.report_or_stop(progress)
        if leaving.takes(source := str(shown.absolute())):
            continue
        try:
            if isinstance(file, UnusableAudio):
                raise file
            recording = slicer.slice(file, progress)
        except UnusableAudio as error:
            monitor.notify(messages.skipped(error))
            continue
        if leaving.takes(source, recording.id):
            continue
        if twin := recordings.get(recording.content):
            copy = Message("“{name}” is a copy of “{other}”.", name=shown.name, other=twin.name)
            monitor.notify(messages.skipped(copy))
            continue
        recordings[recording.content] = replace(recording, source=source)
        # Files in zips, and files whose headers state no length, can be counted only now.
        held = {item.content: item.seconds for item in (*kept, *recordings.values())}
        _check_total(held.values())
    return list(recordings.values())


def _check_total(seconds: Iterable[float]) -> None:
    if (total := sum(seconds)) > (most := min(MAX_PROJECT_SECONDS, current_limits().audio_seconds)):
        raise VoicewrightError(
            f"The recordings come to {in_words(total)} or more, and a voice takes at most "
            f"{in_words(most)}. Choose the best; ten minutes are enough."
        )
