"""Save, load, list and delete presets, which are named sets of conversion options."""

from contextlib import suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from infer.options import ConvertOptions
from runtime.files.storage import Format, write_together
from runtime.messages import Message, Notify, VoicewrightError
from voicewright._api.workspace import Workspace, log, tidy_name

PRESET = Format("preset", 3, "Undo the last edit, or save the preset again")
# With what is added, so many letters of any script still make a name.
_KEPT_LETTERS = 36
# These belong to one computer, one song or one voice, and not to a sound.
NOT_IN_PRESETS = {"device", "backend", "chunk_seconds", "speaker"}
NOT_IN_PRESETS |= {"backing", "preview", "track", "start", "end"}


def list_presets(workspace: Workspace) -> list[str]:
    """Return the names of the saved presets."""
    return list(workspace.preset_paths())


def save_preset(
    workspace: Workspace, name: str, options: ConvertOptions, *, notify: Notify = log.warning
) -> None:
    """Save the options as a preset. Other settings under that name are kept under a new one."""
    path, stored = workspace.preset_path(name), _storable(asdict(options))
    if path.exists() and not _holds(workspace, name, stored):
        names = (f"{tidy_name(name)[:_KEPT_LETTERS]} (earlier {number})" for number in count(1))
        earlier = next(each for each in names if not workspace.preset_path(each).exists())
        write_together({workspace.preset_path(earlier): path.read_bytes()})
        notify(Message("The preset that had this name is kept as “{name}”.", name=earlier))
    PRESET.write_json(path, {"options": stored})


def load_preset(workspace: Workspace, name: str) -> ConvertOptions:
    """Return a preset's options. Those that presets do not store have their defaults."""
    path = _existing(workspace, name)
    stored = PRESET.read_json(path)
    try:
        return ConvertOptions(**_storable(stored["options"]))
    except VoicewrightError as error:
        raise VoicewrightError(f"In “{path}”: {error}") from error
    except (AttributeError, KeyError, TypeError) as error:
        raise PRESET.damaged(path) from error


def delete_preset(workspace: Workspace, name: str) -> None:
    """Delete the preset of that name."""
    _existing(workspace, name).unlink()


def _holds(workspace: Workspace, name: str, stored: dict[str, Any]) -> bool:
    with suppress(VoicewrightError):
        return _storable(asdict(load_preset(workspace, name))) == stored
    return False


def _storable(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in NOT_IN_PRESETS}


def _existing(workspace: Workspace, name: str) -> Path:
    known = workspace.preset_paths()
    if path := known.get(tidy_name(name)):
        return path
    hint = f"Choose one of: {', '.join(known)}" if known else "Save one first"
    raise VoicewrightError(f"There is no preset named “{name}”. {hint}.")
