"""Build the one player, and put what it plays where the browser can fetch it.

No list holds a player, so none can interrupt it. A project's own files are never served.
"""

import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

from runtime.files.lazy_array import spooling_in
from runtime.files.leftovers import remove
from runtime.messages import VoicewrightError
from train.project.record import Project
from voicewright._api.workspace import Workspace
from voicewright._language import _
from voicewright._page.controller import Action, Controller
from voicewright._page.widgets import markup

PLAYED_SECONDS = 120
_BROWSERS_PLAY = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a")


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
        raise VoicewrightError("That recording is no longer part of this voice.")
    whole = read_joined(folder, found[0])
    start = whole.part(0, PLAYED_SECONDS * whole.sample_rate)
    return _in_place_of_the_last(workspace, lambda path: write_audio(path, start))


def sample_to_play(workspace: Workspace, sample: Path | None) -> Path:
    if sample is None or not sample.exists():
        raise VoicewrightError("That sample has made room for newer ones. Choose another.")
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
