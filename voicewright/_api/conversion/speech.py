"""Say typed text in a voice: a reader reads it aloud, and that reading is converted."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from infer.audio.formats import OUTPUT_FORMATS
from infer.options import ConvertOptions
from infer.tts.languages import language_of
from infer.tts.lines import Line
from infer.tts.script import SUFFIXES, Row, failed, read_script
from infer.tts.subtitles import lines_of, lines_of_file
from infer.voice import VoiceHeader
from runtime.files.lazy_array import spooling_in
from runtime.files.storage import scratch_folder, writing
from runtime.files.user_files import pasted_path
from runtime.messages import (
    Message,
    Monitor,
    Notify,
    Reporter,
    Stopped,
    VoicewrightError,
    WriteError,
)
from runtime.validation import check_value
from voicewright._api.conversion.runner import new_batch, run_batch
from voicewright._api.workspace import Callbacks, PathLike, Workspace, monitor_of

if TYPE_CHECKING:
    from infer.tts.reader import Reader

AUTO = "auto"
SPEEDS, MAX_SECONDS = (0.5, 2), 6 * 3600
# After a longer text, Piper holds up to a gigabyte, and starting it again costs little.
_LONG_CHARACTERS = 500
# Clips that have been read, by the voice and any format that they are to get.
Readings = dict[tuple[str, str | None], list[Path]]
_READING = Message("Reading aloud")


@dataclass(frozen=True, kw_only=True)
class ReaderInfo:
    """A reader is a voice of Piper, which reads a text aloud before it is converted.

    licence: that of its recordings, or None if its model card is not on this computer.
    """

    name: str
    language: str
    licence: str | None


def say(
    workspace: Workspace,
    text: str | None,
    voice: str,
    out: PathLike,
    options: ConvertOptions | None = None,
    *,
    text_file: PathLike | None = None,
    reader: PathLike = AUTO,
    speed: float = 1.0,
    **callbacks: Unpack[Callbacks],
) -> Path | None:
    """Say a text, or else a file of text or subtitles, into the file `out`, and return its path.

    `reader` is a language such as "es", a reader's name, or its folder. The extension of `out`
    chooses the format. Names are as in `convert`. If it is stopped, the result is None.
    """
    monitor, target = monitor_of(**callbacks), Path(out).expanduser()
    lines = lines_to_say(text, text_file, monitor.notify)
    if (kind := target.suffix[1:].lower()) not in OUTPUT_FORMATS or target.is_dir():
        raise VoicewrightError(
            f"“{target}” is no name for the result. Give a file that ends in one of: "
            f"{', '.join(OUTPUT_FORMATS)}."
        )
    chosen = replace(options or ConvertOptions(), format=kind)
    workspace.existing_voice(voice)
    with writing(target):
        target.parent.mkdir(parents=True, exist_ok=True)
    try:
        with scratch_folder(workspace.root) as scratch:
            spoken = scratch / f"{target.stem}.wav"
            synthesise_speech(workspace, lines, voice, spoken, str(reader), speed, monitor)
            batch = new_batch(workspace, spoken, voice, target.parent, chosen, monitor.notify)
            done = run_batch(workspace, batch, monitor)
    except Stopped:
        return None
    return done[0].result if done else None


def say_script(
    workspace: Workspace,
    script: PathLike,
    voice: str | None,
    out: PathLike,
    options: ConvertOptions | None = None,
    *,
    reader: PathLike = AUTO,
    speed: float = 1.0,
    **callbacks: Unpack[Callbacks],
) -> list[Path]:
    """Say each row of a CSV or TSV file into `out/<name>.wav`, and return those paths.

    The columns are name, line and voice, and `voice` is for rows without one. A row that fails is
    reported to `notify` and skipped. The rest is as in `say`.
    """
    monitor, folder = monitor_of(**callbacks).without_repeats(), Path(out).expanduser()
    options, made = options or ConvertOptions(), list[Path]()
    if voice:
        workspace.existing_voice(voice)
    rows = read_script(pasted_path(script), [*workspace.voice_paths()], voice, monitor.notify)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with suppress(Stopped), scratch_folder(workspace.root) as scratch:
        reading = monitor.part(0, 0.5)
        groups = read_rows(workspace, rows, scratch, str(reader), speed, reading)
        for index, ((name, format), clips) in enumerate(groups.items()):
            part = monitor.part(0.5, 1).part(index / len(groups), (index + 1) / len(groups))
            own = options_for_rows(options, format, name == voice or not voice)
            batch = new_batch(workspace, clips, name, folder, own, monitor.notify)
            made += [each.result for each in run_batch(workspace, replace(batch, root=None), part)]
            if monitor.should_stop():
                break
    return made


def options_for_rows(options: ConvertOptions, format: str | None, is_own: bool) -> ConvertOptions:
    """A speaker is one of the run's own voice."""
    speaker = options.speaker if is_own else None
    return replace(options, format=format or options.format, speaker=speaker)


def read_rows(
    workspace: Workspace,
    rows: Sequence[Row],
    folder: Path,
    reader: str,
    speed: float,
    monitor: Monitor,
    max_seconds: float = MAX_SECONDS,
) -> Readings:
    """Write each row's reading into the folder, and return those."""
    from infer.tts import piper, timeline  # Late: slow to import.

    speed, clips = check_value("speed", float, speed, SPEEDS), defaultdict(list)
    timeline.refuse_if_too_long([line for row in rows for line in row.lines], speed, max_seconds)
    ordered = sorted(rows, key=lambda row: row.voice)
    shares = monitor.reporter(_READING).split([1] * len(rows))
    for voice, group in groupby(zip(ordered, shares, strict=True), lambda each: each[0].voice):
        own = [*group]
        lines = [line for row, _ in own for line in row.lines]
        chosen = reader_for(workspace, lines, voice, reader, speed, monitor)
        for row, share in own:
            try:
                to = folder / f"{row.name}.wav"
                max_seconds -= _write(chosen, row.lines, to, max_seconds, share, monitor.notify)
                clips[voice, row.format].append(to)
            except WriteError:
                raise
            except VoicewrightError as error:
                monitor.notify(failed(row.number, row.name, error))
    piper.close_piper()
    if not clips:
        raise VoicewrightError(Message("No row of the script could be made."))
    return clips


def list_readers(workspace: Workspace, language: str | None = None) -> list[ReaderInfo]:
    """List the hub's readers. For one language, their licences are downloaded too."""
    from infer.tts import voices  # Late: slow to import.

    store = workspace.weights()
    names = sorted(voices.hub_readers(store, language or ""))
    found = []
    for name in names:
        if language:
            voices.fetch_card(name, store)
        licence = voices.licence_of(name, store)
        found.append(ReaderInfo(name=name, language=name.partition("-")[0], licence=licence))
    return found


def lines_to_say(text: str | None, text_file: PathLike | None, notify: Notify) -> list[Line]:
    if text_file is None:
        return lines_of(check_value("text", str | None, text) or "", notify)
    if text:
        raise VoicewrightError(
            Message("There is both a text and a file of text. Give only one of them.")
        )
    if (path := pasted_path(text_file)).suffix.lower() in SUFFIXES:
        raise VoicewrightError(f"“{path.name}” is a table. Give it as a script, with --script.")
    return lines_of_file(path, notify)


def synthesise_speech(
    workspace: Workspace,
    lines: Sequence[Line],
    voice: str,
    to: Path,
    reader: str,
    speed: float,
    monitor: Monitor,
    max_seconds: float = MAX_SECONDS,
) -> None:
    """Write a reading of the lines, by the reader of that choice who best suits the voice."""
    from infer.tts import piper, timeline  # Late: slow to import.

    speed = check_value("speed", float, speed, SPEEDS)
    timeline.refuse_if_too_long(lines, speed, max_seconds)
    chosen = reader_for(workspace, lines, voice, reader, speed, monitor)
    _write(chosen, lines, to, max_seconds, monitor.reporter(_READING), monitor.notify)
    if sum(len(line.text) for line in lines) > _LONG_CHARACTERS:
        piper.close_piper()


def reader_for(
    workspace: Workspace,
    lines: Sequence[Line],
    voice: str,
    choice: str,
    speed: float,
    monitor: Monitor,
) -> "Reader":
    from infer.tts.reader import Reader  # Late: slow to import.

    own = VoiceHeader.read(workspace.existing_voice(voice)).pitch_range
    if choice.strip().lower() == AUTO:
        choice = language_of(" ".join(line.text for line in lines))
    store = workspace.weights(monitor)
    return Reader.chosen(choice, own.median_hz if own else None, speed, store, workspace.root)


def _write(
    reader: "Reader",
    lines: Sequence[Line],
    to: Path,
    max_seconds: float,
    reporter: Reporter,
    notify: Notify,
) -> float:
    from infer.tts.timeline import write_speech  # Late, as above.

    with writing(to), spooling_in(to.parent):
        own = reader.prepared(lines, notify)
        return write_speech(to, own, reader.read, max_seconds, reporter, notify)
