"""Say typed text in a voice: a reader reads it aloud, and that reading is converted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from infer.audio.formats import OUTPUT_FORMATS
from infer.options import ConvertOptions
from infer.tts.script import Line, lines_of_file, lines_of_text
from infer.voice import VoiceHeader
from runtime.files.lazy_array import spooling_in
from runtime.files.storage import scratch_folder, writing
from runtime.files.user_files import pasted_path
from runtime.messages import Message, Monitor, Stopped, VoicewrightError
from runtime.validation import check_value
from voicewright._api.conversion.runner import new_batch, run_batch
from voicewright._api.workspace import Callbacks, PathLike, Workspace, monitor_of

if TYPE_CHECKING:
    from infer.audio.waveform import Audio

AUTO = "auto"
SPEEDS, MAX_SECONDS = (0.5, 2), 6 * 3600
# After a longer text, Piper holds up to a gigabyte, and starting it again costs little.
_LONG_CHARACTERS = 500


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
    lines, target = lines_to_say(text, text_file), Path(out).expanduser()
    if (kind := target.suffix[1:].lower()) not in OUTPUT_FORMATS or target.is_dir():
        raise VoicewrightError(
            f"“{target}” is no name for the result. Give a file that ends in one of: "
            f"{', '.join(OUTPUT_FORMATS)}."
        )
    chosen = replace(options or ConvertOptions(), format=kind)
    monitor = monitor_of(**callbacks)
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


def lines_to_say(text: str | None, text_file: PathLike | None) -> list[Line]:
    if text_file is None:
        return lines_of_text(check_value("text", str | None, text) or "")
    if text:
        raise VoicewrightError(
            Message("There is both a text and a file of text. Give only one of them.")
        )
    return lines_of_file(pasted_path(text_file))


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
    from infer.tts import piper, timeline, voices  # Late: slow to import.

    speed = check_value("speed", float, speed, SPEEDS)
    timeline.refuse_if_too_long(lines, speed, max_seconds)
    own = VoiceHeader.read(workspace.existing_voice(voice)).pitch_range
    if reader.strip().lower() == AUTO:
        reader = voices.language_of(" ".join(line.text for line in lines))
    store = workspace.weights(monitor)
    voice_hz = own.median_hz if own else None
    chosen = voices.choose_reader(reader, voice_hz, store)
    piper.PIPER.require(monitor.notify)
    model, speaker = voices.fetch_reader(chosen, store), voices.speaker_for(chosen, voice_hz)
    piper.provide_for(piper.settings_of(model)[1], store)
    monitor.notify(
        voices.describe_reader(chosen if isinstance(chosen, Path) else model.stem, store)
    )

    def read(text: str, rate: float) -> "Audio":
        setting = piper.Setting(
            model=model, speaker=speaker, speed=speed * rate, scratch=workspace.root
        )
        return piper.read_line(text, setting)

    with writing(to), spooling_in(to.parent):
        reporter = monitor.reporter(Message("Reading aloud"))
        timeline.write_speech(to, lines, read, max_seconds, reporter, monitor.notify)
    if sum(len(line.text) for line in lines) > _LONG_CHARACTERS:
        piper.close_piper()
