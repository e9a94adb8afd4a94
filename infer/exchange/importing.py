"""Make a voice file from whatever someone was given. Nothing is written until all of it is read."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from infer.engines.full.config import RVC, V1_WIDTH, V2_WIDTH
from infer.engines.full.voice import FullVoice, to_float16
from infer.engines.loading import read_voice
from infer.exchange import foreign_voice, rvc, sovits
from infer.exchange.foreign_voice import DISCRIMINATOR_PREFIX, ForeignVoice, StatedEncoder
from infer.exchange.index import read_index
from infer.options import FULL, PITCH_METHODS, ImportOptions
from infer.pretrained.catalogue import RMVPE
from infer.pretrained.foreign import read_torch_file
from infer.pretrained.store import WeightStore
from infer.voice import PitchRange, VoiceHeader
from runtime.files.archives import unpack
from runtime.files.storage import read_settings, scratch_folder
from runtime.files.tensor_file import HEADER_KEY
from runtime.messages import Message, Notify, VoicewrightError

# Where Applio's training folder and w-okada's voice changer note a voice's encoder.
_NOTES = ("model_info.json", "params.json")
_EMPTY_INDEX = re.compile(r"^trained_|trained_IVF")
_MAX_UNPACKED_BYTES = 5 * 1024**3

_VOICE, _CHECKPOINT, _DISCRIMINATOR = "voice", "checkpoint", "discriminator"
# How RVC, Applio and ddPn08's trainer end the name of an epoch, and how checkpoints are named.
_EPOCH_ENDINGS = re.compile(
    r"(?:_e(\d+)(?:_s\d+)?|_(\d+)e(?:_\d+s)?(?:_best_epoch)?|(?<=^G)_(\d+))$"
)
_VOICES = Message("voices")
_ARCHIVE = Message(
    "is a kind of archive that Voicewright cannot open; unpack it, and give the files in it"
)
_ONNX = Message(
    "is an ONNX export, which Voicewright cannot run; ask its author for the voice's .pth"
)
_OTHER_FILES = {".onnx": _ONNX, ".rar": _ARCHIVE, ".7z": _ARCHIVE}


def import_files(
    files: Sequence[Path], target: Path, options: ImportOptions, models: Path, notify: Notify
) -> None:
    with scratch_folder(target.parent) as scratch:
        found: list[Path] = []
        for index, file in enumerate(files):
            if file.suffix.lower() == ".zip":
                found += unpack(file, scratch / str(index), _MAX_UNPACKED_BYTES).values()
            else:
                found.append(file)
        native = list(filter(_is_native, found))
        if native and not _ending_in(found, ".pth"):
            voice: Any = read_voice(_only_one(native, _VOICES))
        else:
            voice = _foreign_voice(found, options, models, notify)
    if (hz := options.median_pitch_hz) is not None:
        pitches = PitchRange(low_hz=hz, median_hz=hz, high_hz=hz)
        voice = replace(voice, header=replace(voice.header, pitch_range=pitches, speaker_ranges=()))
    if voice.header.pitch_method is None:
        method = RMVPE if WeightStore(models).find(RMVPE) else PITCH_METHODS[0]
        voice = replace(voice, header=replace(voice.header, pitch_method=method))
    voice.save(target)


def _foreign_voice(
    files: Sequence[Path], options: ImportOptions, models: Path, notify: Notify
) -> FullVoice:
    model = _read_model(_find_voice(files, notify), files)
    weights, width = model.weights(), model.config.content_width
    if width not in (V1_WIDTH, V2_WIDTH) and options.encoder is None:
        raise foreign_voice.unsupported(model.path, f"content features {width} wide")
    index = _choose_index(files)
    vectors = _read_vectors(index, model, notify)
    stated = model.encoder if model.encoder != StatedEncoder() else _read_encoder_notes(files)
    header = VoiceHeader(
        engine=FULL,
        sample_rate=model.sample_rate,
        config=asdict(model.config),
        encoder=stated.spec(width, options.encoder, model.path, models),
        pitch_method=None,
        pitch_range=None,
        steps=model.steps,
        speakers=model.speakers,
        pooled=0 < len(vectors) == model.pooled_rows,
    )
    related = _ending_in(files, ".pth", ".pt", ".safetensors", ".onnx", ".index")
    if others := [file for file in related if file not in (model.path, index)]:
        notify(Message("Not needed, and left out: {names}.", names=_quote_names(others)))
    return FullVoice(header=header, weights=to_float16(weights), retrieval_vectors=vectors)


def _read_model(path: Path, files: Sequence[Path]) -> ForeignVoice:
    stored = _read_stored(path)
    if (kind := _kind_of(stored)) == _VOICE:
        return rvc.read_voice(stored, path)
    if kind == _DISCRIMINATOR:
        raise VoicewrightError(
            "“{name}” is a discriminator, which only training uses; import the voice's own .pth, "
            "or the checkpoint whose name starts with G.",
            name=path.name,
        )
    if kind != _CHECKPOINT:
        raise VoicewrightError(
            "“{name}” is not a voice of RVC, Applio, so-vits-svc or Voicewright; give the voice's "
            "own file.",
            name=path.name,
        )
    if sovits.MARKER not in stored["model"]:
        return rvc.read_checkpoint(stored, path)[0]
    configs = [*_ending_in(files, ".json"), path.with_name("config.json")]
    configs.sort(key=lambda config: "config" not in config.name.lower())
    return sovits.read_checkpoint(stored, path, next(filter(Path.is_file, configs), None))


def _choose_index(files: Sequence[Path]) -> Path | None:
    indexes = _ending_in(files, ".index")
    filled = [path for path in indexes if not _EMPTY_INDEX.search(path.name)] or indexes[:1]
    # RVC links one index under a second name.
    distinct = list({path.stat().st_size: path for path in filled}.values())
    return _only_one(distinct, Message("indexes")) if distinct else None


def _read_vectors(index: Path | None, model: ForeignVoice, notify: Notify) -> Tensor:
    width = model.config.content_width
    if index is None:
        if model.config.family == RVC:
            notify(
                Message("No .index file came with this voice, so retrieval has no effect on it.")
            )
        return torch.empty(0, width)
    if len(vectors := read_index(index, width)) == 0:
        notify(
            Message(
                "“{name}” holds no vectors, so retrieval has no effect on this voice. The index "
                "that does has a name that starts with “added”; ask the voice's author for it.",
                name=index.name,
            )
        )
    return torch.from_numpy(vectors).reshape(-1, width)


def _read_encoder_notes(files: Sequence[Path]) -> StatedEncoder:
    for path in (file for file in files if file.name.lower() in _NOTES):
        try:
            return StatedEncoder.read(json.loads(read_settings(path)))
        except (AttributeError, ValueError, RecursionError) as error:
            raise VoicewrightError(
                "“{name}”, which may name this voice's encoder, is damaged; "
                "get it again, or import the voice without it.",
                name=path.name,
            ) from error
    return StatedEncoder()


@dataclass(frozen=True)
class _Candidate:
    path: Path
    kind: str | None
    # The file's name without its epoch.
    voice: str
    epoch: float


def _is_native(path: Path) -> bool:
    """Tell whether a file is ours. A damaged one counts, so that our reader reports the damage."""
    if path.suffix.lower() != ".safetensors":
        return False
    with suppress(SafetensorError), safe_open(path, "np") as file:
        return HEADER_KEY in (file.metadata() or {})
    return True


def _find_voice(files: Sequence[Path], notify: Notify) -> Path:
    """Pick the finished voice, which people often share beside earlier epochs and checkpoints."""
    pickled = _ending_in(files, ".pth")
    twins = {path.stem for path in pickled}
    converted = [f for f in _ending_in(files, ".safetensors") if f.stem not in twins]
    paths = [*pickled, *(f for f in converted if not _is_native(f))] or _ending_in(files, ".pt")
    if not paths:
        for other in _ending_in(files, *_OTHER_FILES):
            problem = _OTHER_FILES[other.suffix.lower()]
            raise VoicewrightError("“{name}” {problem}.", name=other.name, problem=problem)
        raise VoicewrightError(
            "There is no voice in {names}; give its .pth or .safetensors file, or the zip that "
            "holds it.",
            names=_quote_names(files) or Message("what was given"),
        )
    candidates = list(map(_candidate, paths)) if len(paths) > 1 else []
    for kind in (_VOICE, _CHECKPOINT):
        if matching := [each for each in candidates if each.kind == kind]:
            return _last_epoch(matching, notify)
    return paths[0]


def _read_stored(path: Path) -> dict[Any, Any]:
    """Return a .pth's contents, or the same from deiteris's safetensors copy of one."""
    if path.suffix.lower() != ".safetensors":
        return read_torch_file(path)
    with safe_open(path, "pt") as file:
        fields = {key: _from_text(text) for key, text in (file.metadata() or {}).items()}
        names = list(file.keys()) if "config" in fields else []
        # Copies, because Windows cannot delete a file that is still mapped.
        weights = {name: file.get_tensor(name).clone() for name in names}
    return fields | {"weight": weights or None}


def _kind_of(stored: dict[Any, Any]) -> str | None:
    if isinstance(stored.get("weight"), dict):
        return _VOICE
    names = [str(name) for name in stored["model"]] if isinstance(stored.get("model"), dict) else []
    if any(name.startswith(DISCRIMINATOR_PREFIX) for name in names):
        return _DISCRIMINATOR
    return _CHECKPOINT if any(name.startswith("enc_p.") for name in names) else None


def _ending_in(files: Sequence[Path], *suffixes: str) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def _only_one(paths: Sequence[Path], what: str) -> Path:
    if len(paths) > 1:
        raise VoicewrightError(
            "There are several {what} ({names}); give only one.",
            what=what,
            names=_quote_names(paths),
        )
    return paths[0]


def _quote_names(paths: Sequence[Path]) -> str:
    return ", ".join(f"“{path.name}”" for path in paths[:5]) + (", …" if paths[5:] else "")


def _from_text(text: str) -> Any:
    """Parse deiteris's metadata, which has lists as JSON and all else as Python prints it."""
    with suppress(ValueError, RecursionError):
        return json.loads(text.lower() if text in ("True", "False") else text)
    return text


def _candidate(path: Path) -> _Candidate:
    stored, stem = _read_stored(path), path.stem
    kind = _kind_of(stored)
    if named := _EPOCH_ENDINGS.search(stem):
        return _Candidate(path, kind, stem[: named.start()], int(named[named.lastindex or 0]))
    stated = re.fullmatch(r"(\d{1,9})(epoch)?", str(stored.get("epoch") or stored.get("info")))
    if stated is None:  # The finished voice has the plain name.
        return _Candidate(path, kind, stem, math.inf)
    # "Singer-2" is another voice, unless the file says that it is the second epoch.
    return _Candidate(path, kind, stem.removesuffix(f"-{stated[1]}"), int(stated[1]))


def _last_epoch(candidates: Sequence[_Candidate], notify: Notify) -> Path:
    paths = [each.path for each in candidates]
    # One name in two folders is more likely two people than two epochs.
    has_namesakes = len({path.name for path in paths}) < len(paths)
    if len(paths) == 1 or has_namesakes or len({c.voice.casefold() for c in candidates}) > 1:
        return _only_one(paths, _VOICES)
    chosen = max(candidates, key=lambda each: each.epoch).path
    notify(
        Message(
            "There are {count} epochs of this voice, and the last one is used: “{name}”. To use "
            "another, import that file alone.",
            count=len(paths),
            name=chosen.name,
        )
    )
    return chosen
