"""Build the library of results: each can be compared with its source, downloaded and deleted."""

from collections.abc import Iterator
from pathlib import PurePath

from voicewright._api import results
from voicewright._api.results import Conversion, Result
from voicewright._language import _, ngettext, translate
from voicewright._page.controller import Action, Controller, View
from voicewright._page.sections import playback
from voicewright._page.widgets import markup
from voicewright._wording import describe_time

# The message area of the work that makes results.
CONVERSION = "conversion"
_ZIP = "results.zip"


def add_results(controller: Controller) -> None:
    controller.html(_results, "results", "results", hear=hear, delete=_delete, tick=_tick)
    controller.html(_together, "results-together", "results", clear=_clear, ask=_ask)
    controller.messages("results", None, delete=_delete_ticked)


def _results(view: View) -> str:
    rows = [row for each in view.conversions for row in _rows(view, each)]
    empty = _("Results appear here, to compare with the original and to download.")
    return markup.rows(rows, empty)


def _together(view: View) -> str:
    listed = [r.after for each in view.conversions for r in each.results]
    if not listed:
        return ""
    address, buttons = f"results.zip?ticket={view.ticket.secret}", ""
    if count := len(view.ticket.chosen.intersection(listed)):
        words = ngettext("Download {count} ticked result", "Download {count} ticked results", count)
        buttons = markup.download(words, f"{address}&ticked=1", _ZIP)
        buttons += markup.button(_("Delete…"), "ask", label=_("Delete the ticked results"))
        buttons += markup.button(_("Untick all"), "clear")
    else:
        buttons = markup.download(_("Download all"), address, _ZIP)
    kept = "" if view.host.is_public else markup.hint(_("Results are kept for a week."))
    return f'<div class="vw-actions">{buttons}{kept}</div>'


def _rows(view: View, conversion: Conversion) -> Iterator[str]:
    when = describe_time(conversion.time)
    for result in conversion.results:
        title, after, buttons = _title(conversion, result), result.after, ""
        links = {
            path: markup.download(_("Download"), view.host.url_of(view.workspace.results / path), n)
            for path, n in results.downloads_of(conversion, result).items()
        }
        if result.before:
            label = _("Before: {title}", title=title)
            buttons = markup.play(_("Before"), "hear", result.before, label)
        if conversion.voice:
            buttons += markup.play(_("After"), "hear", after, _("After: {title}", title=title))
            buttons += links[after]
        buttons += markup.cross("delete", after, _("Delete {name}", name=title))
        source = result.source or PurePath(result.before or "").name
        detail = " · ".join(filter(None, [source, *map(translate, conversion.settings), when]))
        label = _("Tick {name}", name=title)
        tick = markup.tick("tick", after, label, after in view.ticket.chosen)
        yield markup.row(title, detail, tick, f'<div class="vw-actions">{buttons}</div>', "result")
        for name, stem in result.stems.items():
            play = markup.play("", "hear", stem, f"{translate(name).capitalize()}: {title}")
            yield markup.row(translate(name).capitalize(), "", play, links[stem], "stem")


def _title(conversion: Conversion, result: Result) -> str:
    title, voice = results.title_of(conversion, result), conversion.voice
    if conversion.voice_is_deleted:
        voice = _("{voice} (deleted)", voice=voice)
    return f"{title} → {voice}" if voice else title


def hear(action: Action) -> None:
    """Play a clip or a result. The browser names it, so it must be one that the lists hold."""
    titles = {
        path: (PurePath(path).name, "") for path in results.load_clips(action.workspace).paths
    }
    for conversion in results.list_conversions(action.workspace):
        for result in conversion.results:
            title, group = _title(conversion, result), result.after
            titles[result.after] = _("After: {title}", title=title), group
            if before := result.before:
                titles[before] = _("Before: {title}", title=PurePath(before).stem), group
            for name, stem in result.stems.items():
                titles[stem] = f"{translate(name).capitalize()}: {title}", group
    if action.target in titles:
        path = playback.clip_to_play(action.workspace, action.workspace.results / action.target)
        playback.play(action, path, *titles[action.target])


def _tick(action: Action) -> None:
    with action.tasks.lock:
        action.ticket.chosen ^= {action.target}


def _clear(action: Action) -> None:
    action.ticket.chosen = frozenset()


def _ask(action: Action) -> str:
    return markup.question(_("Delete the ticked results?"), _("Delete them"), "delete")


def _delete_ticked(action: Action) -> None:
    _delete(action, action.ticket.chosen)


def _delete(action: Action, afters: frozenset[str] | None = None) -> None:
    with action.tasks.lock:
        is_converting = bool(action.tasks.working(CONVERSION))
        going = {action.target} if afters is None else afters
        results.delete_results(action.workspace, going, is_converting)
        action.ticket.chosen -= going
    action.tasks.say(CONVERSION, action.voice, None)
