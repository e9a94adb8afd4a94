"""These commands convert clips, text and live sound, and list what goes with that."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from infer.options import LIVE_OPTIONS, ConvertOptions, CoverOptions
from runtime.messages import Progress, VoicewrightError, duration, on_interrupt
from voicewright._api.conversion import clips, speech
from voicewright._api.conversion.live import LIVE_RATE, Stream
from voicewright._api.people import find_people
from voicewright._api.presets import delete_preset, list_presets, load_preset
from voicewright._api.presets import save_preset as store_preset
from voicewright._api.workspace import Workspace
from voicewright._cli import sound_card
from voicewright._cli.sound_card import LiveStatus, SoundDevice
from voicewright._cli.terminal import (
    AsJson,
    TerminalProgress,
    VoiceName,
    number,
    print_result,
    stderr_console,
    with_flags,
)
from voicewright._wording import describe_person, describe_pitch

Out = Annotated[Path, Option(help="The folder for the results.")]
Preset = Annotated[str | None, Option(help="Start from these saved settings.")]
SavePreset = Annotated[str | None, Option(help="Save these settings under this name.")]
T = TypeVar("T", ConvertOptions, CoverOptions)
_SOUND = ("retrieval", "formant_shift", "breathiness", "intonation")

_DEVICE = "Its number, or a part of its name. By default the system's own."


@with_flags(ConvertOptions)
def convert(
    given: dict[str, Any],
    paths: Annotated[list[Path], Argument(help="Files or folders of speech or singing.")],
    out: Out,
    voice: str | None = Option(None, help="The name of a trained voice."),
    person: list[str] | None = Option(
        None, help="Convert only this person: a number, or such as 2=Ada. You can repeat this."
    ),
    spans: Path | None = Option(
        None, help="Convert only the spans in this file of Audacity's labels."
    ),
    preset: Preset = None,
    save_preset: SavePreset = None,
    zip_to: Path | None = Option(None, "--zip", help="Also pack the results into this file."),
) -> None:
    """Convert audio into a voice, as OUT/<input stem>.wav."""
    presetting = with_presets(ConvertOptions, given, preset, save_preset)
    with presetting as options, TerminalProgress() as terminal:
        clips.convert(
            Workspace(),
            paths,
            voice,
            out,
            options,
            people=by_person(person, "--person", "2 or as 2=Ada"),
            spans=spans,
            zip_to=zip_to,
            **terminal.callbacks,
        )


def by_person(typed: list[str] | None, flag: str, example: str) -> dict[int, str | None] | None:
    """Read what a flag gives to each person."""
    given: dict[int, str | None] = {}
    for each in typed or ():
        number, _, value = (part.strip() for part in each.partition("="))
        if not number.isdecimal() or int(number) in given:
            raise VoicewrightError(
                f"“{each}” cannot follow {flag}. Give each person once, as {example}."
            )
        given[int(number)] = value or None
    return given or None


def people(
    paths: Annotated[list[Path], Argument(help="Files, folders or zips of recordings.")],
    out: Path | None = Option(None, help="The folder for a sample of each."),
    track: int | None = Option(None, help="Which sound track; by default the one that plays."),
    as_json: AsJson = False,
) -> None:
    """List the people and the music in recordings, with their minutes and a sample of each."""
    workspace = Workspace()
    with TerminalProgress() as terminal:
        folder = out or workspace.results / secrets.token_hex(8)
        found = find_people(workspace, paths, out=folder, track=track, **terminal.callbacks)
    print_result(found, [*map(describe_person, found)] or ["Nobody is heard."], as_json)


@contextmanager
def with_presets(
    kind: type[T], given: dict[str, Any], preset: str | None, save_as: str | None
) -> Iterator[T]:
    """Yield the options on top of a preset's, and save them once the work has succeeded."""
    start = kind() if preset is None else load_preset(Workspace(), preset)
    if not isinstance(start, kind):
        command = "cover" if kind is ConvertOptions else "convert"
        raise VoicewrightError(f"“{preset}” is a preset for “voicewright {command}”. Use that.")
    options = replace(start, **given)
    if save_as is not None:
        Workspace().preset_path(save_as)  # Refuses a bad name before the work is done.
    yield options
    if save_as is not None:
        store_preset(Workspace(), save_as, options, notify=stderr_console().print)


@with_flags(ConvertOptions, "pitch", "speaker", "device", "sample_rate", "format", *_SOUND)
def say(
    given: dict[str, Any],
    out: Annotated[
        Path, Option(help="The file for the result, such as hello.mp3, or a script's folder.")
    ],
    text: str | None = Argument(None, help="What to say, in quotes."),
    voice: str | None = Option(None, help="The name of a trained voice."),
    text_file: Path | None = Option(None, help="Say this file of text or subtitles instead."),
    script: Path | None = Option(
        None, help="Make a file of each row of this CSV or TSV: a name, a line and any voice."
    ),
    speed: float = Option(1.0, help="From 0.5 to 2. 1 is the reader's own.", **number(float)),
    reader: str = Option(
        speech.AUTO, help="A language such as es, a name from “voicewright readers”, or a folder."
    ),
) -> None:
    """Say typed text in a voice. Once a reader is downloaded, this needs no internet."""
    options = ConvertOptions(**given)
    if script and (text or text_file):
        raise VoicewrightError("There is both a text and a script. Give only one of them.")
    if not script and options.format not in (None, out.suffix[1:].lower()):
        raise VoicewrightError("The end of --out chooses the format. --format is for a script.")
    with TerminalProgress() as terminal:
        how: dict[str, Any] = {"reader": reader, "speed": speed, **terminal.callbacks}
        if script:
            speech.say_script(Workspace(), script, voice, out, options, **how)
        elif voice:
            speech.say(Workspace(), text, voice, out, options, text_file=text_file, **how)
        else:
            raise VoicewrightError("No voice is given. Name one with --voice.")


def readers(
    language: str | None = Argument(
        None, help="Such as es. Its readers' licences are then looked up."
    ),
    as_json: AsJson = False,
) -> None:
    """List the readers for “voicewright say”, with their licences."""
    found = speech.list_readers(Workspace(), language)
    lines = (
        f"{each.name}: {each.licence or 'see its MODEL_CARD for the licence'}" for each in found
    )
    print_result(found, lines, as_json)


@with_flags(ConvertOptions, "pitch", "autotune", "backing", "track", "start", "end")
def pitch(
    given: dict[str, Any],
    path: Annotated[Path, Argument(help="A file of speech or singing.")],
    voice: VoiceName,
    as_json: AsJson = False,
) -> None:
    """Show how a conversion would move a clip's pitch, and how it then fits the voice."""
    report = clips.check_pitch(Workspace(), path, voice, ConvertOptions(**given))
    print_result(report, [describe_pitch(report)], as_json)


def presets(
    delete: str | None = Option(None, help="Delete the preset of this name first."),
) -> None:
    """List the saved conversion settings."""
    if delete is not None:
        delete_preset(Workspace(), delete)
    for name in list_presets(Workspace()):
        print(name)


@with_flags(ConvertOptions, *LIVE_OPTIONS)
def live(
    given: dict[str, Any],
    files: list[Path] | None = Argument(None, help="The files for --simulate."),
    voice: str | None = Option(None, help="The name of a trained voice."),
    microphone: str | None = Option(None, "--input", help=f"The microphone. {_DEVICE}"),
    output: str | None = Option(None, help=f"Where it is heard. {_DEVICE}"),
    list_devices: bool = Option(False, "--list-devices", help="Only list the devices."),
    block_ms: int | None = Option(
        None, help="A multiple of 20. By default the shortest that keeps up."
    ),
    simulate: bool = Option(
        False, "--simulate", help="Write the files to --out as they would be heard."
    ),
    out: Path | None = Option(None, help="The folder for --simulate."),
    as_json: AsJson = False,
) -> None:
    """Speak, and be heard in a voice. Ctrl+C ends it."""
    if list_devices:
        devices = sound_card.sound_devices()
        print_result(devices, [*map(_describe, devices)] or ["No device was found."], as_json)
        return
    if voice is None:
        raise VoicewrightError("No voice is given. Name one with --voice.")
    if len({simulate, bool(files), out is not None}) > 1:
        raise VoicewrightError("To try files, give all of this: --simulate FILE... --out FOLDER.")
    workspace, options = Workspace(), ConvertOptions(**given)
    workspace.existing_voice(voice)
    with TerminalProgress() as terminal:
        monitor = terminal.monitor
        if files and out:
            from voicewright._api.conversion import simulation  # Late: it needs torch.

            found = simulation.simulate(
                workspace, files, voice, out.expanduser(), options, block_ms, monitor
            )
            terminal.notify(f"The delay is {found.delay_ms} ms, and the load {found.load:.0%}.")
            print_result(found, map(str, found.files), as_json)
            return
        ends = sound_card.find_device("input", microphone), sound_card.find_device("output", output)
        stream = Stream(workspace, voice, options, LIVE_RATE, block_ms, monitor)
        terminal.notify(f"Live from “{ends[0].name}” to “{ends[1].name}”. Ctrl+C ends it.")
        status = _until_interrupted(stream, *ends, terminal)
    print_result(status, [_figures(status)], as_json)


def _until_interrupted(
    stream: Stream, microphone: SoundDevice, output: SoundDevice, terminal: TerminalProgress
) -> LiveStatus:
    latest = LiveStatus(seconds=0, whole_delay_ms=0, load=0, dropouts=0)

    def show(status: LiveStatus) -> None:
        nonlocal latest
        if int(status.seconds) > int(latest.seconds):
            terminal.report(Progress(stage="Live", fraction=min(1, status.load)), _figures(status))
        latest = status

    interrupted = threading.Event()
    on_interrupt(interrupted.set)
    sound_card.run_live(stream, microphone, output, terminal.notify, show, interrupted.is_set)
    return latest


def _figures(status: LiveStatus) -> str:
    return (
        f"Live for {duration(status.seconds)} · delay {status.whole_delay_ms} ms · "
        f"load {status.load:.0%} · dropouts {status.dropouts:.2%}"
    )


def _describe(device: SoundDevice) -> str:
    line = f"--{device.kind} {device.number}: {device.name}"
    return f"{line} (the default)" if device.is_default else line
