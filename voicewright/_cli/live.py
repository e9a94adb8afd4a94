"""This command converts a microphone's sound as it comes, or shows how files would sound then."""

import threading
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from infer.options import LIVE_OPTIONS, ConvertOptions
from runtime.messages import VoicewrightError
from runtime.progress import Monitor, Progress, duration, on_interrupt
from voicewright._api.conversion.live import LIVE_RATE, Stream
from voicewright._api.workspace import Workspace
from voicewright._cli import sound_card
from voicewright._cli.flags import AsJson, with_flags
from voicewright._cli.sound_card import LiveStatus, SoundDevice
from voicewright._cli.terminal import TerminalProgress, print_result

_DEVICE = "Its number, or a part of its name. By default the system's own."


@with_flags(ConvertOptions, *LIVE_OPTIONS)
def live(
    given: dict[str, Any],
    files: Annotated[list[Path] | None, Argument(help="The files for --simulate.")] = None,
    voice: Annotated[str | None, Option(help="The name of a trained voice.")] = None,
    microphone: Annotated[str | None, Option("--input", help=f"The microphone. {_DEVICE}")] = None,
    output: Annotated[str | None, Option(help=f"Where it is heard. {_DEVICE}")] = None,
    list_devices: Annotated[bool, Option("--list-devices", help="Only list the devices.")] = False,
    block_ms: Annotated[
        int | None, Option(help="A multiple of 20. By default the shortest that keeps up.")
    ] = None,
    simulate: Annotated[
        bool, Option("--simulate", help="Write the files to --out as they would be heard.")
    ] = False,
    out: Annotated[Path | None, Option(help="The folder for --simulate.")] = None,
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
        monitor = Monitor(report=terminal.report, notify=terminal.notify)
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
    return f"--{device.kind} {device.number}: {device.name}{' (the default)' * device.is_default}"
