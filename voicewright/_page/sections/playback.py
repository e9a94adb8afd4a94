"""Build the one player, and make the files that it plays.

No list holds a player, so none can interrupt it. A project's own files are never served.
"""

import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from infer.options import ConvertOptions
from runtime.files.lazy_array import spooling_in
from runtime.files.storage import remove, scratch_folder
from runtime.messages import Monitor, Stopped, VoicewrightError
from train.project.versions import held_recordings
from voicewright._api.conversion.runner import run_batch
from voicewright._api.workspace import Workspace
from voicewright._language import _
from voicewright._page.controller import Action, Controller, View
from voicewright._page.widgets import markup

PLAYED_SECONDS = 120
# The codecs that every browser plays, by the file's extension.
_BROWSERS_PLAY = {
    ".wav": ("pcm_s16le", "pcm_s24le", "pcm_f32le"),
    ".flac": ("flac",),
    ".mp3": ("mp3", "mp3float"),
}


def add_player(controller: Controller) -> None:
    controller.html(_player, "player", "player", close=stop)


def _player(view: View) -> str:
    playing = view.tab.playing
    return playing[0] if playing and playing[1].exists() else ""


def play(action: Action, path: Path, title: str, group: str = "", picture: str = "") -> None:
    """Play a file among the results. Sounds of one `group` are versions of the same performance."""
    # A new address makes the browser start again, even for the same file.
    url, words = f"{action.host.url_of(path)}?{secrets.token_hex(4)}", markup.text(title)
    player = (
        f'<section class="vw-player" aria-label="{markup.text(_("Player"))}"><b>{words}</b>'
        f'<audio controls autoplay controlslist="nodownload" src="{markup.text(url)}" '
        f'aria-label="{words}" data-group="{markup.text(group)}" data-what="{words}"></audio>'
        f"{picture}{markup.cross('close', '', _('Close the player'))}</section>"
    )
    action.tab.playing = player, path


def stop(action: Action) -> None:
    action.tab.playing = None


def recording_to_play(workspace: Workspace, name: str, recording_id: str) -> Path:
    """Return the start of a recording as training hears it: cleaned, and with short pauses."""
    from infer.audio.write import write_audio  # Late: the page starts without the audio packages.
    from train.dataset.slices import read_joined

    folder = workspace.project_folder(name)
    found = [each for each in held_recordings(folder).values() if each.id == recording_id]
    if not found:
        raise VoicewrightError(_("That recording is no longer part of this voice."))
    whole = read_joined(folder, found[0])
    start = whole.part(0, PLAYED_SECONDS * whole.sample_rate)
    return _in_place_of_the_last(workspace, lambda path: write_audio(path, start))


def sample_to_play(workspace: Workspace, sample: Path | None) -> Path:
    if sample is None or not sample.exists():
        raise VoicewrightError(_("That sample has made room for newer ones. Choose another."))
    return _in_place_of_the_last(workspace, lambda path: shutil.copyfile(sample, path))


def conversion_to_play(
    workspace: Workspace, voice: Path, clip: Path, options: ConvertOptions, monitor: Monitor
) -> Path:
    """Return a clip as a voice file of the history says it."""
    from infer.convert.clips import ClipBatch  # Late: it needs torch.

    with scratch_folder(workspace.root) as out:
        batch = ClipBatch(
            voice=voice, files=(clip,), out=out, models=workspace.models, options=options
        )
        if not (done := run_batch(workspace, batch, monitor)):
            raise Stopped
        return sample_to_play(workspace, done[0].result)


def clip_to_play(workspace: Workspace, clip: Path) -> Path:
    """Return a clip among the results, or its sound in a form that browsers play."""
    from infer.audio.container import NOT_AUDIO, opened  # Late, as above.
    from infer.audio.read import read_recording
    from infer.audio.write import write_audio

    with suppress(*NOT_AUDIO, IndexError), opened(clip) as container:
        codec = container.streams.audio[0].codec_context
        if codec.name in _BROWSERS_PLAY.get(clip.suffix.lower(), ()) and codec.channels <= 2:
            return clip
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
