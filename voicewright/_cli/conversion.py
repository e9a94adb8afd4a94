"""These commands convert clips, songs and text, and list what goes with that."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from infer.options import ConvertOptions, CoverOptions
from voicewright._api.conversion import clips, songs, speech
from voicewright._api.presets import delete_preset, list_presets, load_preset
from voicewright._api.presets import save_preset as store_preset
from voicewright._api.workspace import Workspace
from voicewright._cli.flags import AsJson, VoiceName, number, with_flags
from voicewright._cli.terminal import TerminalProgress, print_result, stderr_console
from voicewright._wording import describe_pitch

Songs = Annotated[list[Path], Argument(help="Files, folders or zips of songs.")]
Out = Annotated[Path, Option(help="The folder for the results.")]


@with_flags(ConvertOptions)
def convert(
    given: dict[str, Any],
    paths: Annotated[list[Path], Argument(help="Files or folders of speech or singing.")],
    voice: VoiceName,
    out: Out,
    preset: Annotated[str | None, Option(help="Start from these saved settings.")] = None,
    save_preset: Annotated[str | None, Option(help="Save these settings under this name.")] = None,
    zip_to: Annotated[
        Path | None, Option("--zip", help="Also pack the results into this file.")
    ] = None,
) -> None:
    """Convert audio into a voice, as OUT/<input stem>.wav."""
    start = ConvertOptions() if preset is None else load_preset(Workspace(), preset)
    options = replace(start, **given)
    if save_preset is not None:
        Workspace().preset_path(save_preset)  # Refuses a bad name before the work is done.
    with TerminalProgress() as terminal:
        clips.convert(Workspace(), paths, voice, out, options, zip_to=zip_to, **terminal.callbacks)
    if save_preset is not None:
        store_preset(Workspace(), save_preset, options, notify=stderr_console().print)


@with_flags(CoverOptions, "separator", "device", "track", "keep_folders")
def separate(given: dict[str, Any], paths: Songs, out: Out) -> None:
    """Split songs into “OUT/<input stem> (vocals).wav” and “(backing).wav”."""
    with TerminalProgress() as terminal:
        songs.separate(Workspace(), paths, out, **given, **terminal.callbacks)


@with_flags(CoverOptions)
def cover(given: dict[str, Any], paths: Songs, voice: VoiceName, out: Out) -> None:
    """Sing finished songs in a voice, with their own band, as OUT/<input stem>.wav."""
    with TerminalProgress() as terminal:
        songs.cover(Workspace(), paths, voice, out, CoverOptions(**given), **terminal.callbacks)


@with_flags(
    ConvertOptions,
    "pitch",
    "retrieval",
    "formant_shift",
    "breathiness",
    "intonation",
    "speaker",
    "device",
    "sample_rate",
)
def say(
    given: dict[str, Any],
    voice: VoiceName,
    out: Annotated[Path, Option(help="The file for the result, such as hello.wav or hello.mp3.")],
    text: Annotated[str | None, Argument(help="What to say, in quotes.")] = None,
    text_file: Annotated[
        Path | None, Option(help="Say this file of text instead, or these subtitles (.srt).")
    ] = None,
    speed: Annotated[
        float, Option(help="From 0.5 to 2. 1 is the reader's own.", **number(float))
    ] = 1.0,
    reader: Annotated[
        str, Option(help="A language such as es, a name from “voicewright readers”, or a folder.")
    ] = speech.AUTO,
) -> None:
    """Say typed text in a voice. Once a reader is downloaded, this needs no internet."""
    with TerminalProgress() as terminal:
        written = speech.say(
            *(Workspace(), text, voice, out, ConvertOptions(**given)),
            text_file=text_file,
            reader=reader,
            speed=speed,
            notify=terminal.notify,
            on_progress=terminal.report,
        )
    print(written)


def readers(
    language: Annotated[
        str | None, Argument(help="Such as es. Its readers' licences are then looked up.")
    ] = None,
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
    delete: Annotated[str | None, Option(help="Delete the preset of this name first.")] = None,
) -> None:
    """List the saved conversion settings."""
    if delete is not None:
        delete_preset(Workspace(), delete)
    for name in list_presets(Workspace()):
        print(name)
