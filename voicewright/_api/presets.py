"""Save, load, list and delete presets, which are named sets of conversion options."""

from contextlib import suppress
from dataclasses import asdict, fields
from itertools import count
from pathlib import Path
from typing import Any

from infer.options import ConvertOptions
from runtime.errors import Notify, VoicewrightError
from runtime.files.storage import Format, write_together
from voicewright._api.workspace import Workspace, log, preset_path, preset_paths, tidy_name

PRESET = Format("preset", 3, "Undo the last edit, or save the preset again")
# With what is added, so many letters of any script still make a name.
_KEPT_LETTERS = 36
# These belong to one computer, one song or one voice, and not to a sound.
NOT_IN_PRESETS = (
    "device",
    "backend",
    "chunk_seconds",
    "backing",
    "preview",
    "speaker",
    "track",
    "start",
    "end",
)


def list_presets(workspace: Workspace) -> list[str]:
    """Return the names of the saved presets."""
    return list(preset_paths(workspace))


def save_preset(
    workspace: Workspace, name: str, options: ConvertOptions, *, notify: Notify = log.warning
) -> None:
    """Save the options as a preset. Other settings under that name are kept under a new one."""
    path, stored = preset_path(workspace, name), _storable(asdict(options))
    if path.exists() and not _holds(workspace, name, stored):
        names = (f"{tidy_name(name)[:_KEPT_LETTERS]} (earlier {number})" for number in count(1))
        earlier = next(each for each in names if not preset_path(workspace, each).exists())
        write_together({preset_path(workspace, earlier): path.read_bytes()})
        notify(f"The preset that had this name is kept as “{earlier}”.")
    PRESET.write_json(path, {"options": stored})


def load_preset(workspace: Workspace, name: str) -> ConvertOptions:
    """Return a preset's options. Those that presets do not store have their defaults."""
    path = _existing(workspace, name)
    stored = PRESET.read_json(path)
    try:
        known = {field.name for field in fields(ConvertOptions)}
        if unknown := stored["options"].keys() - known:
            raise VoicewrightError(f"“{min(unknown)}” is not a setting. Correct or remove it.")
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
    known = preset_paths(workspace)
    if path := known.get(tidy_name(name)):
        return path
    cure = f"Choose one of: {', '.join(known)}" if known else "Save one first"
    raise VoicewrightError(f"There is no preset named “{name}”. {cure}.")
