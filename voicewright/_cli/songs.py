"""These commands separate and cover songs, and list their singers and notes."""

import re
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from infer.lead.report import SongReport
from infer.options import SEPARATION_OPTIONS, CoverOptions
from infer.tts.lines import clock
from runtime.messages import VoicewrightError
from voicewright._api.conversion import songs
from voicewright._api.workspace import Workspace
from voicewright._cli.conversion import Out, Preset, SavePreset, by_person, with_presets
from voicewright._cli.terminal import AsJson, TerminalProgress, print_result, with_flags
from voicewright._wording import describe_person, describe_song

Songs = Annotated[list[Path], Argument(help="Files, folders or zips of songs.")]


@with_flags(CoverOptions, *SEPARATION_OPTIONS)
def separate(given: dict[str, Any], paths: Songs, out: Out) -> None:
    """Split songs into “OUT/<input stem> (vocals).wav” and “(backing).wav”."""
    with TerminalProgress() as terminal:
        songs.separate(Workspace(), paths, out, **given, **terminal.callbacks)


@with_flags(CoverOptions)
def cover(
    given: dict[str, Any],
    paths: Songs,
    out: Out,
    voice: str | None = Option(None, help="The name of a trained voice."),
    person: list[str] | None = Option(
        None, help="Convert only this singer: a number, or such as 2=Ada. You can repeat this."
    ),
    person_octave: list[str] | None = Option(
        None, help="Move one singer by octaves, such as 2=-1. You can repeat this."
    ),
    spans: Path | None = Option(
        None, help="Convert only the spans in this file of Audacity's labels."
    ),
    note: list[str] | None = Option(
        None, help="Tune the note at this time, or set it: 1:23.4=F#4. You can repeat this."
    ),
    preset: Preset = None,
    save_preset: SavePreset = None,
) -> None:
    """Sing finished songs in a voice, with their own band, as OUT/<input stem>.wav."""
    presetting = with_presets(CoverOptions, given, preset, save_preset)
    with presetting as options, TerminalProgress() as terminal:
        songs.cover(
            Workspace(),
            paths,
            voice,
            out,
            options,
            people=by_person(person, "--person", "2 or as 2=Ada"),
            octaves=_octaves(person_octave),
            spans=spans,
            notes=_notes(note or []),
            **terminal.callbacks,
        )


def _octaves(typed: list[str] | None) -> dict[int, int]:
    octaves = {}
    for number, value in (by_person(typed, "--person-octave", "2=-1") or {}).items():
        if not re.fullmatch(r"[+-]?\d{1,9}", whole := (value or "").replace("−", "-")):
            raise VoicewrightError(
                f"Person {number} has no whole number of octaves. Give one, as in {number}=-1."
            )
        octaves[number] = int(whole)
    return octaves


def _notes(typed: list[str]) -> dict[str, str | None]:
    wanted: dict[str, str | None] = {}
    for time, _, name in (each.partition("=") for each in typed):
        if not time.strip() or time in wanted:
            raise VoicewrightError("Give each --note its own time, as 1:23.4 or as 1:23.4=F#4.")
        wanted[time] = name.strip() or None
    return wanted


@with_flags(CoverOptions, "separator", "device", "track")
def notes(
    given: dict[str, Any],
    path: Annotated[Path, Argument(help="A song.")],
    out: Path | None = Option(None, help="The folder for a sample of each singer."),
    as_json: AsJson = False,
) -> None:
    """List a song's lead singers, and each note with its time and how far off it is."""
    workspace = Workspace()
    with TerminalProgress() as terminal:
        folder = out or workspace.results / secrets.token_hex(8)
        report = songs.check_song(workspace, path, out=folder, **given, **terminal.callbacks)
    print_result(report, _lines(report), as_json)


def _lines(report: SongReport) -> Iterator[str]:
    for note in report.notes:
        who = f"  person {note.singer}" if report.singers[1:] else ""
        time = f"{clock(note.start, 2):>8}  {note.end - note.start:5.2f} s"
        yield f"{time}  {note.name:<3} {note.cents:+3d} cents{who}"
    yield from map(describe_person, report.singers)
    yield describe_song(report)
