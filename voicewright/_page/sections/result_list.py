"""Build the list of results, each with its original and its stems, to play and to download."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import PurePath

from babel.dates import format_skeleton

from voicewright._language import _, current_language, translate
from voicewright._page import results
from voicewright._page.controller import Action, Controller, View
from voicewright._page.results import Conversion, Result
from voicewright._page.sections import player
from voicewright._page.sections.player import clip_to_play
from voicewright._page.widgets import markup

# The message area of the work that makes results.
CONVERSION = "conversion"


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
        player.play(action, path, *titles[action.target])


def _delete(action: Action) -> None:
    results.delete_result(action.workspace, action.target)
    action.tasks.say(CONVERSION, action.voice, None)
