"""Put something to hear where the page can fetch it. A project's own files are never served."""

import secrets
import shutil
from collections.abc import Callable
from pathlib import Path

from runtime.errors import VoicewrightError
from runtime.files.leftovers import remove
from runtime.files.rows import spooling_in
from train.project.record import Project
from voicewright._api.workspace import Workspace, heard_folder, project_folder, results_folder

PLAYED_SECONDS = 120
_BROWSERS_PLAY = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a")


def recording_to_hear(workspace: Workspace, name: str, recording_id: str) -> Path:
    """Return the start of a recording as training hears it: cleaned, and with short pauses."""
    from infer.audio.write import write_audio  # Late: the page starts without the audio packages.
    from train.dataset.slices import read_joined

    folder = project_folder(workspace, name)
    found = [each for each in Project.load(folder).recordings if each.id == recording_id]
    if not found:
        raise VoicewrightError("That recording is no longer part of this voice.")
    whole = read_joined(folder, found[0])
    start = whole.part(0, PLAYED_SECONDS * whole.sample_rate)
    return _in_place_of_the_last(workspace, lambda path: write_audio(path, start))


def sample_to_hear(workspace: Workspace, sample: Path | None) -> Path:
    if sample is None or not sample.exists():
        raise VoicewrightError("That sample has made room for newer ones. Choose another.")
    return _in_place_of_the_last(workspace, lambda path: shutil.copyfile(sample, path))


def clip_to_hear(workspace: Workspace, clip: Path) -> Path:
    """Return a clip among the results, or its sound in a form that browsers play."""
    if clip.suffix.lower() in _BROWSERS_PLAY:
        return clip
    from infer.audio.read import read_recording
    from infer.audio.write import write_audio

    with spooling_in(results_folder(workspace)):
        audio = read_recording(clip).audio
        return _in_place_of_the_last(workspace, lambda path: write_audio(path, audio))


def forget_heard(workspace: Workspace) -> None:
    remove(heard_folder(workspace))


def _in_place_of_the_last(workspace: Workspace, write: Callable[[Path], object]) -> Path:
    forget_heard(workspace)
    heard_folder(workspace).mkdir(parents=True, exist_ok=True)
    write(path := heard_folder(workspace) / f"{secrets.token_hex(8)}.wav")
    return path
