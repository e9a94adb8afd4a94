"""Make a voice file from whatever someone was given. Nothing is written until all of it is read."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from infer.engines import FULL
from infer.engines.full.config import RVC, V1_WIDTH, V2_WIDTH
from infer.engines.full.voice import FullVoice, to_float16
from infer.engines.registry import load_voice
from infer.exchange import rvc, sovits, voice_files
from infer.exchange.foreign_voice import ForeignVoice, unsupported
from infer.exchange.index import read_index
from infer.exchange.stated_encoder import StatedEncoder
from infer.exchange.voice_files import find_voice, is_native, only_one, quote_names, with_suffix
from infer.options import PITCH_METHODS, ImportOptions
from infer.pretrained.catalogue import RMVPE
from infer.pretrained.store import WeightStore
from infer.voice import PitchRange, VoiceHeader
from runtime.errors import Notify, VoicewrightError
from runtime.files.archives import unpack
from runtime.files.storage import read_settings, scratch_folder

# Where Applio's training folder and w-okada's voice changer note a voice's encoder.
_NOTES = ("model_info.json", "params.json")
_EMPTY_INDEX = re.compile(r"^trained_|trained_IVF")
_MAX_UNPACKED_BYTES = 5 * 1024**3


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
        native = list(filter(is_native, found))
        if native and not with_suffix(found, ".pth"):
            voice: Any = load_voice(only_one(native, "voices"))
        else:
            voice = _foreign_voice(found, options, models, notify)
    if (hz := options.median_pitch_hz) is not None:
        pitches = PitchRange(low_hz=hz, median_hz=hz, high_hz=hz)
        voice = replace(voice, header=replace(voice.header, pitch_range=pitches))
    if voice.header.pitch_method is None:
        method = RMVPE if WeightStore(models).find(RMVPE) else PITCH_METHODS[0]
        voice = replace(voice, header=replace(voice.header, pitch_method=method))
    voice.save(target)


def _foreign_voice(
    files: Sequence[Path], options: ImportOptions, models: Path, notify: Notify
) -> FullVoice:
    model = _read_model(find_voice(files, notify), files)
    weights, width = model.weights(), model.config.content_width
    if width not in (V1_WIDTH, V2_WIDTH) and options.encoder is None:
        raise unsupported(model.path, f"content features {width} wide")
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
    related = with_suffix(files, ".pth", ".pt", ".safetensors", ".onnx", ".index")
    if others := [file for file in related if file not in (model.path, index)]:
        notify(f"Not needed, and left out: {quote_names(others)}.")
    return FullVoice(header=header, weights=to_float16(weights), retrieval_vectors=vectors)


def _read_model(path: Path, files: Sequence[Path]) -> ForeignVoice:
    stored = voice_files.read_stored(path)
    if (kind := voice_files.kind_of(stored)) == voice_files.VOICE:
        return rvc.read_voice(stored, path)
    if kind == voice_files.DISCRIMINATOR:
        raise VoicewrightError(
            f"“{path.name}” is a discriminator, which only training uses; "
            "import the voice's own .pth, or the checkpoint whose name starts with G."
        )
    if kind != voice_files.CHECKPOINT:
        raise VoicewrightError(
            f"“{path.name}” is not a voice of RVC, Applio, so-vits-svc or Voicewright; "
            "give the voice's own file."
        )
    if sovits.MARKER not in stored["model"]:
        return rvc.read_checkpoint(stored, path)[0]
    configs = [*with_suffix(files, ".json"), path.with_name("config.json")]
    configs.sort(key=lambda config: "config" not in config.name.lower())
    return sovits.read_checkpoint(stored, path, next(filter(Path.is_file, configs), None))


def _choose_index(files: Sequence[Path]) -> Path | None:
    indexes = with_suffix(files, ".index")
    filled = [path for path in indexes if not _EMPTY_INDEX.search(path.name)] or indexes[:1]
    # RVC links one index under a second name.
    distinct = list({path.stat().st_size: path for path in filled}.values())
    return only_one(distinct, "indexes") if distinct else None


def _read_vectors(index: Path | None, model: ForeignVoice, notify: Notify) -> Tensor:
    width = model.config.content_width
    if index is None:
        if model.config.family == RVC:
            notify("No .index file came with this voice, so retrieval has no effect on it.")
        return torch.empty(0, width)
    if len(vectors := read_index(index, width)) == 0:
        notify(
            f"“{index.name}” holds no vectors, so retrieval has no effect on this voice. The index "
            "that does has a name that starts with “added”; ask the voice's author for it."
        )
    return torch.from_numpy(vectors).reshape(-1, width)


def _read_encoder_notes(files: Sequence[Path]) -> StatedEncoder:
    for path in (file for file in files if file.name.lower() in _NOTES):
        try:
            return StatedEncoder.read(json.loads(read_settings(path)))
        except (AttributeError, ValueError, RecursionError) as error:
            raise VoicewrightError(
                f"“{path.name}”, which may name this voice's encoder, is damaged; "
                "get it again, or import the voice without it."
            ) from error
    return StatedEncoder()
