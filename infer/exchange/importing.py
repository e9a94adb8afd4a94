"""Make a voice file from whatever someone was given. Nothing is written until all of it is read."""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from infer.archives import unpack
from infer.conversion import load_voice
from infer.errors import Notify, VoicewrightError
from infer.exchange import rvc, sovits
from infer.exchange.index_file import read_index
from infer.exchange.names import DISCRIMINATOR_PREFIX
from infer.exchange.peer_model import PeerModel, unsupported
from infer.exchange.torch_file import read_torch_file
from infer.full.config import RVC, V1_WIDTH, V2_WIDTH
from infer.full.voice import FullVoice, halved
from infer.options import ImportOptions
from infer.pretrained.catalogue import encoders
from infer.pretrained.encoder_choice import named_encoder
from infer.voice_header import FULL, EncoderSpec, PitchRange, VoiceHeader

_MOST_UNPACKED_BYTES = 5 * 1024**3


def import_files(
    files: Sequence[Path], target: Path, options: ImportOptions, models: Path, notify: Notify
) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        found: list[Path] = []
        for index, file in enumerate(files):
            if file.suffix.lower() == ".zip":
                found += unpack(file, Path(scratch, str(index)), _MOST_UNPACKED_BYTES).values()
            else:
                found.append(file)
        native = _with_suffix(found, ".safetensors")
        if native and not _with_suffix(found, ".pth"):
            voice = load_voice(_only(native, "voices"))
        else:
            voice = _peer_voice(found, options, models, notify)
    if (hz := options.median_pitch_hz) is not None:
        pitches = PitchRange(low_hz=hz, median_hz=hz, high_hz=hz)
        voice = replace(voice, header=replace(voice.header, pitch_range=pitches))
    voice.save(target)


def _peer_voice(
    files: Sequence[Path], options: ImportOptions, models: Path, notify: Notify
) -> FullVoice:
    model = _read_model(files)
    weights, width = model.weights(), model.config.content_width
    if width not in (V1_WIDTH, V2_WIDTH) and options.encoder is None:
        raise unsupported(model.path, f"content features {width} wide")
    index = _choose_index(files)
    vectors = torch.from_numpy(read_index(index, width)) if index else torch.empty(0, width)
    header = VoiceHeader(
        engine=FULL,
        sample_rate=model.sample_rate,
        config=asdict(model.config),
        encoder=_encoder_of(model, options.encoder, models),
        pitch_method=None,
        pitch_range=None,
        steps=model.steps,
        speakers=model.speakers,
    )
    if others := [
        f for f in _with_suffix(files, ".pth", ".pt", ".index") if f not in (model.path, index)
    ]:
        notify(f"Not needed, and left out: {_listed(others)}.")
    if index is None and model.config.family == RVC:
        notify("No .index file came with this voice, so retrieval has no effect on it.")
    return FullVoice(header=header, weights=halved(weights), retrieval_vectors=vectors)


def _read_model(files: Sequence[Path]) -> PeerModel:
    """People share a finished voice beside its training checkpoints; the voice is the one."""
    paths = _with_suffix(files, ".pth") or _with_suffix(files, ".pt")
    if not paths:
        raise VoicewrightError(
            f"There is no voice in {_listed(files) or 'what was given'}; "
            "give its .pth or .safetensors file, or the zip that holds it."
        )
    kinds = {path: _kind(read_torch_file(path)) for path in paths} if len(paths) > 1 else {}
    for wanted in ("voice", "checkpoint"):
        if matching := [path for path, kind in kinds.items() if kind == wanted]:
            paths = [_only(matching, "voices")]
            break
    path, stored = paths[0], read_torch_file(paths[0])
    if (kind := _kind(stored)) == "voice":
        return rvc.read_voice(stored, path)
    if kind == "discriminator":
        raise VoicewrightError(
            f"“{path.name}” is a discriminator, which only training uses; "
            "import the voice's own .pth, or the checkpoint whose name starts with G."
        )
    if kind != "checkpoint":
        raise VoicewrightError(
            f"“{path.name}” is not a voice of RVC, Applio or so-vits-svc; "
            "give the voice's own .pth."
        )
    if sovits.MARKER not in stored["model"]:
        return rvc.read_checkpoint(stored, path)[0]
    configs = [*_with_suffix(files, ".json"), path.with_name("config.json")]
    configs.sort(key=lambda config: "config" not in config.name.lower())
    return sovits.read_checkpoint(stored, path, next(filter(Path.is_file, configs), None))


def _kind(stored: dict[Any, Any]) -> str | None:
    if isinstance(stored.get("weight"), dict):
        return "voice"
    names = [str(name) for name in stored["model"]] if isinstance(stored.get("model"), dict) else []
    if any(name.startswith(DISCRIMINATOR_PREFIX) for name in names):
        return "discriminator"
    return "checkpoint" if any(name.startswith("enc_p.") for name in names) else None


def _choose_index(files: Sequence[Path]) -> Path | None:
    indexes = _with_suffix(files, ".index")
    filled = [path for path in indexes if not path.name.startswith("trained_")] or indexes[:1]
    # RVC links one index under a second name.
    distinct = list({path.stat().st_size: path for path in filled}.values())
    return _only(distinct, "indexes") if distinct else None


def _encoder_of(model: PeerModel, chosen: str | None, models: Path) -> EncoderSpec:
    # A path that a file names is shown but never opened.
    if chosen is None and model.encoder not in encoders():
        raise VoicewrightError(
            f"“{model.path.name}” was trained with its author's own content encoder "
            f"({model.encoder[:120]}); get that folder too, and give it with --encoder."
        )
    spec = named_encoder(chosen or model.encoder, models)
    if model.config.content_width == V1_WIDTH:
        return replace(spec, layers=(model.projected_layer,), projected=True)
    return replace(spec, layers=spec.layers[-1:])


def _with_suffix(files: Sequence[Path], *suffixes: str) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def _only(paths: Sequence[Path], what: str) -> Path:
    if len(paths) > 1:
        raise VoicewrightError(f"There are several {what} ({_listed(paths)}); give only one.")
    return paths[0]


def _listed(paths: Sequence[Path]) -> str:
    return ", ".join(f"“{path.name}”" for path in paths[:5]) + (" and more" if paths[5:] else "")
