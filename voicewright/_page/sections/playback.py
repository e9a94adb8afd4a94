"""Build the list of results, and the one player, whose files the browser can fetch.

No list holds a player, so none can interrupt it. A project's own files are never served.
"""

import secrets
import shutil
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path, PurePath

from babel.dates import format_skeleton

from runtime.files.lazy_array import spooling_in
from runtime.files.storage import remove
from runtime.messages import VoicewrightError
from train.project.record import Project
from voicewright._api.workspace import Workspace
from voicewright._language import _, current_language, translate
from voicewright._page import results
from voicewright._page.controller import Action, Controller, View
from voicewright._page.results import Conversion, Result
from voicewright._page.widgets import markup

# The message area of the work that makes results.
CONVERSION = "conversion"

PLAYED_SECONDS = 120
_BROWSERS_PLAY = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a")


def add_results(controller: Controller) -> None:
    controller.html(_results, "results", "results", hear=hear, delete=_delete)
    controller.messages("results", lambda view: ())


def _results(view: View) -> str:
    rows = [row for each in results.list_conversions(view.workspace) for row in _rows(view, each)]
    empty = _("Results appear here, to compare with the original and to download.")
    kept = "" if view.host.is_public or not rows else markup.hint(_("Results are kept for a week."))
    return markup.rows(rows, empty) + kept


def _rows(view: View, conversion: Conversion) -> Iterator[str]:
    def link(words: str, path: str, file_name: str) -> str:
        url = view.host.url_of(view.workspace.results / path)
        return markup.download(words, url, file_name)

    made = datetime.fromtimestamp(conversion.time)
    when = format_skeleton("MMMd", made, locale=current_language()) + made.strftime(", %H:%M")
    if conversion.archive:
        title = _("{count} clips → {voice}", count=len(conversion.results), voice=conversion.voice)
        yield markup.row(
            title, when, "", link(_("Download all"), conversion.archive, "converted.zip")
        )
    for result in conversion.results:
        path, title, buttons = PurePath(result.after), _title(conversion, result), ""
        if result.before:
            buttons = markup.play(
                _("Before"), "hear", result.before, _("Before: {title}", title=title)
            )
        if conversion.voice:
            buttons += markup.play(
                _("After"), "hear", result.after, _("After: {title}", title=title)
            )
            buttons += link(
                _("Download"), result.after, f"{path.stem} ({conversion.voice}){path.suffix}"
            )
        buttons += markup.cross("delete", result.after, _("Delete {name}", name=title))
        detail = " · ".join(filter(None, [*map(translate, conversion.settings), when]))
        yield markup.row(title, detail, "", f'<div class="vw-actions">{buttons}</div>', "result")
        for name, stem in result.stems.items():
            play = markup.play("", "hear", stem, f"{translate(name).capitalize()}: {title}")
            yield markup.row(
                translate(name).capitalize(),
                "",
                play,
                link(_("Download"), stem, PurePath(stem).name),
                "stem",
            )


def _title(conversion: Conversion, result: Result) -> str:
    if conversion.voice:
        return f"{PurePath(result.after).stem} → {conversion.voice}"
    return PurePath(result.before or result.after).stem


def hear(action: Action) -> None:
    """Play a clip or a result. The browser names it, so it must be one that the lists hold."""
    titles = {
        path: (PurePath(path).name, "") for path in results.load_clips(action.workspace).paths
    }
    for conversion in results.list_conversions(action.workspace):
        for result in conversion.results:
            title, group = _title(conversion, result), result.after
            titles[result.after] = _("After: {title}", title=title), group
            titles[result.before or ""] = (
                _("Before: {title}", title=PurePath(result.before or "").stem),
                group,
            )
            for name, stem in result.stems.items():
                titles[stem] = f"{translate(name).capitalize()}: {title}", group
    if action.target and action.target in titles:
        path = clip_to_play(action.workspace, action.workspace.results / action.target)
        play(action, path, *titles[action.target])


def _delete(action: Action) -> None:
    results.delete_result(action.workspace, action.target)
    action.tasks.say(CONVERSION, action.voice, None)


def add_player(controller: Controller) -> None:
    controller.html(lambda view: view.tab.playing, "player", "player", close=stop)


def play(action: Action, path: Path, title: str, group: str = "", picture: str = "") -> None:
    """Play a file among the results. Sounds of one `group` are versions of the same performance."""
    # A new address makes the browser start again, even for the same file.
    url, words = f"{action.host.url_of(path)}?{secrets.token_hex(4)}", markup.text(title)
    action.tab.playing = (
        f'<section class="vw-player" aria-label="{markup.text(_("Player"))}"><b>{words}</b>'
        f'<audio controls autoplay controlslist="nodownload" src="{markup.text(url)}" '
        f'aria-label="{words}" data-group="{markup.text(group)}" data-what="{words}"></audio>'
        f"{picture}{markup.cross('close', '', _('Close the player'))}</section>"
    )


def stop(action: Action) -> None:
    action.tab.playing = ""


def recording_to_play(workspace: Workspace, name: str, recording_id: str) -> Path:
    """Return the start of a recording as training hears it: cleaned, and with short pauses."""
    from infer.audio.write import write_audio  # Late: the page starts without the audio packages.
    from train.dataset.slices import read_joined

    folder = workspace.project_folder(name)
    found = [each for each in Project.load(folder).recordings if each.id == recording_id]
    if not found:
        raise VoicewrightError(_("That recording is no longer part of this voice."))
    whole = read_joined(folder, found[0])
    start = whole.part(0, PLAYED_SECONDS * whole.sample_rate)
    return _in_place_of_the_last(workspace, lambda path: write_audio(path, start))


def sample_to_play(workspace: Workspace, sample: Path | None) -> Path:
    if sample is None or not sample.exists():
        raise VoicewrightError(_("That sample has made room for newer ones. Choose another."))
    return _in_place_of_the_last(workspace, lambda path: shutil.copyfile(sample, path))


def clip_to_play(workspace: Workspace, clip: Path) -> Path:
    """Return a clip among the results, or its sound in a form that browsers play."""
    if clip.suffix.lower() in _BROWSERS_PLAY:
        return clip
    from infer.audio.read import read_recording
    from infer.audio.write import write_audio

    with spooling_in(workspace.results):
        audio = read_recording(clip).audio
        return _in_place_of_the_last(workspace, lambda path: write_audio(path, audio))


def forget_played(workspace: Workspace) -> None:
    remove(workspace.played)


def _in_place_of_the_last(workspace: Workspace, write: Callable[[Path], object]) -> Path:
    forget_played(workspace)
    workspace.played.mkdir(parents=True, exist_ok=True)
    write(path := workspace.played / f"{secrets.token_hex(8)}.wav")
    return path
