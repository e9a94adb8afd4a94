"""Cache a recording as cleaned slices, with its music taken out if that is asked for."""

from bisect import bisect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from infer.audio.channels import downmix, own_channels
from infer.audio.container import check_stated_size
from infer.audio.read import Decoded, read_recording, unreadable
from infer.audio.waveform import Audio
from infer.speakers.frames import FRAME_SECONDS
from runtime.files import tensor_file
from runtime.files.lazy_array import joined
from runtime.files.storage import DamagedFile, Format, sha256_of
from runtime.messages import Message, Monitor, Progress, Reporter, UnusableAudio
from train.dataset.flaws import analyse_pitch, bandwidth_hz, signal_flaws
from train.dataset.slicing import level_recording
from train.options import Cleaning
from train.project.record import CONTENT_DIGITS, SEPARATED, Recording, Selection, slices_path

if TYPE_CHECKING:
    from infer.separation import Separator

SLICES = Format("slices", 3, "Train again with the original recordings to rebuild it")

_SHORTEST_SECONDS = 0.6

T = TypeVar("T")
OpenSeparator = Callable[[], "Separator"]


@dataclass(frozen=True)
class Slicer:
    folder: Path
    cleaning: Cleaning
    monitor: Monitor
    separator: OpenSeparator
    separates: bool
    # The contents of recordings that were separated before, and are to stay so.
    separated: Collection[str]

    def slice(self, file: Path, progress: Progress) -> Recording:
        check_stated_size(file)  # Before all of it is read for its digest.
        content, name = content_digest(file), file.name
        digest, reporter = content + self.cleaning.tag, self._reporter(progress)
        may_separate = self.separates or content in self.separated
        if cached := self._cached(digest + SEPARATED * may_separate, name):
            return cached
        decoded = read_recording(file, reporter)
        flaws = list(map(str, decoded.flaws))
        if may_separate and has_music(decoded.audio, name):
            from infer.separation import song_of  # Late: slicing alone needs no torch.

            return self._separate(song_of(decoded), name, digest, flaws, progress)
        return self._cached(digest, name) or self._store(in_turn(decoded), name, digest, flaws)

    def separate_stored(self, recordings: Sequence[Recording]) -> tuple[Recording, ...]:
        """Separate those that have music. Their originals are not kept, so their slices serve."""
        result = []
        for index, each in enumerate(recordings):
            progress = Progress(
                stage=Message("Looking for music"), fraction=index / len(recordings)
            )
            self.monitor.report_or_stop(progress)
            try:
                if not each.is_separated and has_music(
                    audio := read_joined(self.folder, each), each.name
                ):
                    made = self._separate(
                        audio.with_channels(1), each.name, each.digest, [], progress
                    )
                    each = replace(made, source=each.source)
            except UnusableAudio as error:
                self.monitor.notify(str(error))
            result.append(each)
        return tuple(result)

    def _separate(
        self, song: Audio, name: str, digest: str, flaws: list[str], progress: Progress
    ) -> Recording:
        reporter = self._reporter(replace(progress, stage=Message("Taking the music out")))
        vocals = singing_in(song, name, self.separator, reporter)
        self.monitor.notify(Message("The music is taken out of “{name}”.", name=name))
        return self._store(vocals, name, digest + SEPARATED, flaws)

    def _reporter(self, progress: Progress) -> Reporter:
        return Reporter(lambda _: self.monitor.report_or_stop(progress))

    def _cached(self, digest: str, name: str) -> Recording | None:
        path = slices_path(self.folder, digest)
        with suppress(FileNotFoundError, DamagedFile):
            stored = tensor_file.open_arrays(path, SLICES)[0].get("recording")
            return replace(SLICES.build(Recording, stored, path), name=name)
        return None

    def _store(self, audio: Audio, name: str, digest: str, flaws: list[str]) -> Recording:
        slices, reach_hz = level_recording(audio, name, self.cleaning).slices(), bandwidth_hz(audio)
        recording = Recording(
            name=name,
            digest=digest,
            seconds=sum(piece.seconds for piece in slices),
            bandwidth_hz=reach_hz,
            flaws=(*flaws, *map(str, signal_flaws(audio, reach_hz, name))),
        )
        for flaw in recording.flaws:
            self.monitor.notify(flaw)
        header = {"recording": asdict(recording), "sample_rate": slices[0].sample_rate}
        numbered = {str(index): piece.samples for index, piece in enumerate(slices)}
        tensor_file.write_arrays(slices_path(self.folder, digest), SLICES, header, numbered)
        return recording


def in_turn(decoded: Decoded) -> Audio:
    """Return mono sound. People with a channel each follow one another, so they never overlap."""
    channels = [each.samples for each in own_channels(decoded.unmixed).values()]
    return Audio(joined(channels), decoded.audio.sample_rate) if channels else decoded.audio


def read_joined(project_folder: Path, recording: Recording) -> Audio:
    """Return a recording's slices as one sound. If none is selected, that is all of them."""
    slices = read_slices(project_folder, recording if recording.seconds else recording.whole)
    return Audio(joined([each.samples for each in slices]), slices[0].sample_rate)


def read_slices(project_folder: Path, recording: Recording) -> list[Audio]:
    path = slices_path(project_folder, recording.digest)
    if not path.exists():
        raise SLICES.damaged(path)
    header, slices = tensor_file.open_arrays(path, SLICES)
    whole = [Audio(slices[str(index)], header["sample_rate"]) for index in range(len(slices))]
    return list(selected(whole, recording.selection)) if recording.selection else whole


def some_slices(folder: Path, recordings: Sequence[Recording], seconds: int) -> list[Audio]:
    """Return slices from all over the recordings, which come to about so many seconds."""
    chosen = _spread_over(recordings, seconds)
    slices = [piece for each in chosen for piece in read_slices(folder, each)]
    return _spread_over(slices, round(len(slices) * seconds / sum(each.seconds for each in slices)))


def _spread_over(items: Sequence[T], most: int) -> list[T]:
    count = min(most, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def selected(slices: Sequence[Audio], selection: Selection) -> Iterator[Audio]:
    """Yield each selected part of a slice as a slice of its own, unless it is very short."""
    rate, gain = slices[0].sample_rate, 10 ** (selection.gain_db / 20)
    edges = list(accumulate((len(each.samples) for each in slices), initial=0))
    for span in selection.spans:
        start, stop = (round(frame * FRAME_SECONDS * rate) for frame in span)
        for index in range(bisect(edges, start) - 1, min(bisect(edges, stop), len(slices))):
            part = slices[index].part(max(0, start - edges[index]), stop - edges[index])
            if part.seconds >= _SHORTEST_SECONDS:
                yield part.scaled(gain)


def content_digest(file: Path) -> str:
    try:
        return sha256_of(file)[:CONTENT_DIGITS]
    except OSError as error:
        raise unreadable(file, error) from error


def has_music(audio: Audio, name: str) -> bool:
    """Tell whether `check` would call this recording music."""
    flaw = analyse_pitch(level_recording(audio, name, Cleaning()), name).background
    return flaw is not None and flaw.cause == "music"


def singing_in(song: Audio, name: str, separator: OpenSeparator, reporter: Reporter) -> Audio:
    """Return the vocals of [time, channels] in mono, with silence where nobody sings."""
    from infer.separation import vocals_of, without_bleed  # Late, likewise.

    if (sung := without_bleed(vocals_of(song, separator(), reporter), song)) is None:
        raise UnusableAudio(name, "no-singing", "holds music and no voice", "Leave it out")
    return downmix(sung)[0]
