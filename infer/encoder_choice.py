"""Which content encoder a voice uses, and where its files are."""

import hashlib
import shutil
import tempfile
from pathlib import Path

from infer.content import read_encoder_config
from infer.errors import Notify, VoicewrightError
from infer.voice_header import EncoderSpec
from infer.weights import DownloadFailed, encoder_catalogue, fetch_encoder, placed_by_hand

PREFERRED, FALLBACK = "contentvec", "wav2vec2"
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")


def choose_encoder(choice: str, models: Path, notify: Notify) -> EncoderSpec:
    """Settle the encoder of a new voice. This is the only place that may fall back."""
    if choice != "auto":
        return named_encoder(choice, models)
    catalogue = encoder_catalogue()
    try:
        fetch_encoder(catalogue[PREFERRED], models, notify)
        return named_encoder(PREFERRED, models)
    except DownloadFailed:
        fetch_encoder(catalogue[FALLBACK], models, notify)
    notify(
        f"{catalogue[PREFERRED].title} could not be downloaded, so this voice uses "
        f"{catalogue[FALLBACK].title} instead, which works best for English."
    )
    return named_encoder(FALLBACK, models)


def named_encoder(choice: str, models: Path) -> EncoderSpec:
    """A catalogue name, or a folder of the user's, which is copied in so that it stays at hand."""
    catalogue = encoder_catalogue()
    if choice in catalogue:
        return EncoderSpec(name=choice, layers=catalogue[choice].layers)
    folder = Path(choice).expanduser()
    weights = next((folder / name for name in _WEIGHT_FILES if (folder / name).is_file()), None)
    if weights is None or not (folder / "config.json").is_file():
        raise VoicewrightError(
            f"“{choice}” is not a content encoder. Choose auto, {', '.join(catalogue)}, or a "
            f"folder that holds config.json and {' or '.join(_WEIGHT_FILES)}."
        )
    last_layer = read_encoder_config(folder).num_hidden_layers
    with weights.open("rb") as file:
        name = f"custom-{hashlib.file_digest(file, 'sha256').hexdigest()[:12]}"
    if not (models / name).is_dir():
        models.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=models) as scratch:
            staged = Path(scratch, name)
            staged.mkdir()
            for source in (weights, folder / "config.json"):
                shutil.copyfile(source, staged / source.name)
            staged.rename(models / name)
    return EncoderSpec(name=name, layers=(last_layer,))


def encoder_folder(spec: EncoderSpec, models: Path, notify: Notify) -> Path:
    """The files of exactly this encoder: a voice sounds wrong with any other."""
    if entry := encoder_catalogue().get(spec.name):
        return fetch_encoder(entry, models, notify)
    if folder := placed_by_hand(spec.name, models):
        return folder
    raise VoicewrightError(
        f"This voice needs the content encoder that it was trained with. Copy the folder "
        f"models/{spec.name} from the computer that trained it into “{models}”."
    )
