"""Build the one player, at the foot of the window. No list holds one, so none can interrupt it."""

import secrets
from pathlib import Path

from voicewright._language import _
from voicewright._page.studio import Action, Studio
from voicewright._page.widgets import markup


def add_player(studio: Studio) -> None:
    studio.html(lambda view: view.tab.playing, "player", "player", close=stop)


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
