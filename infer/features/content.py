"""Choose the content encoder for a new voice, and load the one that a voice was trained with."""

import functools
import os
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import torch

from infer.features import hubert
from infer.features.encoder import ContentEncoder
from infer.features.hubert import WEIGHT_FILES, HubertEncoder, read_encoder_config
from infer.features.student import load_student
from infer.pretrained.catalogue import CONTENTVEC, WAV2VEC2, encoders
from infer.pretrained.store import WeightStore
from infer.voice import STUDENT, EncoderSpec
from runtime.files.storage import sha256_of
from runtime.messages import VoicewrightError

_hubert = functools.lru_cache(maxsize=1)(HubertEncoder)
unload_encoder = _hubert.cache_clear


def load_content_encoder(
    spec: EncoderSpec, centred: bool, store: WeightStore, device: torch.device
) -> ContentEncoder:
    """Return exactly this encoder. It stays loaded, since the page converts clip after clip."""
    if spec == STUDENT:
        return load_student(spec)
    folder = store.encoder_folder(spec.name)
    encoder = _hubert(folder, spec, centred, device, store.quantised)
    check_fingerprint(spec, encoder.fingerprint, folder)
    return encoder


def feature_width(spec: EncoderSpec, store: WeightStore) -> int:
    if spec == STUDENT:
        return load_student(spec).width
    folder = store.encoder_folder(spec.name)
    if spec.projected:
        return len(hubert.read_projection(folder)[0])
    return read_encoder_config(folder).hidden_size * len(spec.layers)


def choose_encoder(choice: str, store: WeightStore) -> EncoderSpec:
    """Return the encoder for a new voice, once it is on this computer. "auto" is RVC's."""
    if choice == "auto":
        choice = CONTENTVEC
        store.fetch(
            choice, f"To give this voice another encoder for good, add --encoder {WAV2VEC2}."
        )
    return resolve_encoder(choice, store.models)


def with_fingerprint(spec: EncoderSpec, store: WeightStore) -> EncoderSpec:
    if spec == STUDENT:
        found = load_student(spec).fingerprint
    else:
        model = hubert.load_up_to(max(spec.layers), store.encoder_folder(spec.name))
        found = hubert.fingerprint_of(model)
    return replace(spec, fingerprint=found)


def check_fingerprint(spec: EncoderSpec, found: str, folder: Path) -> None:
    if spec.fingerprint not in (None, found):
        raise VoicewrightError(
            f"The content encoder in “{folder}” has other weights than those that this voice was "
            "trained with. Move that folder away, or put the voice's own encoder there."
        )


def resolve_encoder(choice: str, models: Path) -> EncoderSpec:
    """Resolve a catalogue name or a user's folder, which is copied so that it stays at hand."""
    if choice.lower() == STUDENT.name:
        return STUDENT
    if entry := encoders().get(choice if os.path.isdir(choice) else choice.lower()):
        return EncoderSpec(name=entry.name, layers=entry.layers)
    folder = Path(choice).expanduser()
    weights = next((folder / name for name in WEIGHT_FILES if (folder / name).is_file()), None)
    if weights is None or not (folder / "config.json").is_file():
        raise VoicewrightError(
            f"“{choice}” is not a content encoder. Choose auto, {', '.join(encoders())}, or a "
            f"folder that holds config.json and {' or '.join(WEIGHT_FILES)}. To use the files of "
            "an RVC or Applio install, run “voicewright weights --from FOLDER”."
        )
    last_layer = read_encoder_config(folder).num_hidden_layers
    name = f"custom-{sha256_of(weights)[:12]}"
    if not (models / name).is_dir():
        models.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".tmp", dir=models) as scratch:
            staged = Path(scratch, name)
            staged.mkdir()
            for source in (weights, folder / "config.json"):
                shutil.copyfile(source, staged / source.name)
            staged.rename(models / name)
    return EncoderSpec(name=name, layers=(last_layer,))
