"""Save, load, list and delete presets, which are named settings for one kind of job."""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from infer.options import ConvertOptions, CoverOptions
from runtime.files.storage import Format, write_together
from runtime.messages import Message, Notify, VoicewrightError
from voicewright._api.workspace import Workspace, log, tidy_name

PRESET = Format("preset", 5, "Undo the last edit, or save the preset again")
CLIP, COVER, SEPARATION, TEXT = "clip", "cover", "separation", "text"
OPTIONS_OF: dict[str, type[ConvertOptions | CoverOptions]] = {
    CLIP: ConvertOptions,
    COVER: CoverOptions,
    SEPARATION: CoverOptions,
    TEXT: ConvertOptions,
}
# With what is added, so many letters of any script still make a name.
_KEPT_LETTERS = 36
# These belong to one computer, one song or one voice, and not to a sound.
NOT_IN_PRESETS = {"device", "backend", "chunk_seconds", "speaker"}
NOT_IN_PRESETS |= {"backing", "preview", "track", "start", "end"}


@dataclass(frozen=True)
class Preset:
    job: str
    options: ConvertOptions | CoverOptions
    # For typed text: the reader and the speed.
    reading: dict[str, str | float] = field(default_factory=dict)

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"options": _storable(asdict(self.options))}


def list_presets(workspace: Workspace) -> list[str]:
    """Return the names of the saved presets."""
    return list(workspace.preset_paths())


def save_preset(
    workspace: Workspace,
    name: str,
    options: ConvertOptions | CoverOptions,
    *,
    notify: Notify = log.warning,
) -> None:
    """Save the options as a preset. Other settings under that name are kept under a new one."""
    job = COVER if isinstance(options, CoverOptions) else CLIP
    write_preset(workspace, name, Preset(job, options), notify)


def write_preset(workspace: Workspace, name: str, preset: Preset, notify: Notify) -> None:
    path = workspace.preset_path(name)
    if path.exists() and not _holds(workspace, name, preset):
        names = (f"{tidy_name(name)[:_KEPT_LETTERS]} (earlier {number})" for number in count(1))
        earlier = next(each for each in names if not workspace.preset_path(each).exists())
        write_together({workspace.preset_path(earlier): path.read_bytes()})
        notify(Message("The preset that had this name is kept as “{name}”.", name=earlier))
    PRESET.write_json(path, preset.stored())


def load_preset(workspace: Workspace, name: str) -> ConvertOptions | CoverOptions:
    """Return a preset's options. Those that presets do not store have their defaults."""
    return read_preset(workspace, name).options


def read_preset(workspace: Workspace, name: str) -> Preset:
    path = _existing(workspace, name)
    stored: dict[str, Any] = {"job": CLIP, "reading": {}} | PRESET.read_json(path)
    reading = PRESET.build(dict[str, str | float], stored["reading"], path)
    try:
        options = OPTIONS_OF[stored["job"]](**_storable(stored["options"]))
    except VoicewrightError as error:
        raise VoicewrightError(f"In “{path}”: {error}") from error
    except (AttributeError, KeyError, TypeError) as error:
        raise PRESET.damaged(path) from error
    return Preset(stored["job"], options, reading)


def delete_preset(workspace: Workspace, name: str) -> None:
    """Delete the preset of that name."""
    _existing(workspace, name).unlink()


def _holds(workspace: Workspace, name: str, preset: Preset) -> bool:
    with suppress(VoicewrightError):
        return read_preset(workspace, name).stored() == preset.stored()
    return False


def _storable(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in NOT_IN_PRESETS}


def _existing(workspace: Workspace, name: str) -> Path:
    known = workspace.preset_paths()
    if path := known.get(tidy_name(name)):
        return path
    hint = f"Choose one of: {', '.join(known)}" if known else "Save one first"
    raise VoicewrightError(f"There is no preset named “{name}”. {hint}.")
