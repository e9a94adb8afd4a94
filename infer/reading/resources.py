"""Give Piper what a reader needs beside its model, so that Piper itself never goes online."""

import importlib.util
import shutil
import tarfile
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path, PurePosixPath

from infer.pretrained.catalogue import Entry, Source
from infer.pretrained.store import WeightStore, downloads_folder
from runtime.errors import VoicewrightError
from runtime.extras import Extra
from runtime.files.leftovers import remove, remove_partials
from runtime.files.storage import scratch_folder

_GPL = "GPL, run as a program of its own"
PIPER = Extra(name="piper", module="piper", package="piper-tts", licence=_GPL)
_PINYIN = "pinyin"
# What else a reader needs, by the kind of its phonemes.
_HELPERS = {
    "japanese": Extra(name="piper-ja", module="pyopenjtalk", package="piper-tts[ja]", licence=_GPL),
    _PINYIN: Extra(name="piper-zh", module="g2pw", package="piper-tts[zh]", licence=_GPL),
    "thai": Extra(name="piper-th", module="tltk", package="piper-tts[th]", licence=_GPL),
}
# Piper looks for these two in its working folder, under the names of their own folders.
G2PW = Entry(
    name="g2pw",
    title="g2pW",
    folder="g2pW",
    files=("g2pw.tar.gz",),
    sources=(
        Source(repo="rhasspy/piper-checkpoints", folder="zh/zh_CN/_resources", kind="dataset"),
    ),
    installed_as=(),
)
TOKENIZER = Entry(
    name="tokenizer",
    title="BERT's Chinese vocabulary",
    folder="bert-base-chinese",
    files=("tokenizer_config.json", "vocab.txt"),
    sources=(Source(repo="google-bert/bert-base-chinese"),),
    installed_as=(),
)


def provide_for(phoneme_type: str, store: WeightStore) -> None:
    if helper := _HELPERS.get(phoneme_type):
        helper.require(store.monitor.notify)
    if phoneme_type == _PINYIN:
        fetch_pinyin_files(store)


def fetch_pinyin_files(store: WeightStore) -> None:
    def unpack(folder: Path) -> None:
        path = store.fetch_entry(G2PW) / G2PW.files[0]
        try:
            with tarfile.open(path) as archive:
                for member in archive:
                    if member.isfile() and (packed := archive.extractfile(member)):
                        with (folder / PurePosixPath(member.name).name).open("wb") as file:
                            shutil.copyfileobj(packed, file)
        except (tarfile.TarError, EOFError) as error:
            raise VoicewrightError(f"“{path}” is damaged. Delete it, and try again.") from error

    def copy(folder: Path) -> None:
        for file in TOKENIZER.files:
            shutil.copyfile(store.fetch_entry(TOKENIZER) / file, folder / file)

    _fill_once(G2PW.folder, "g2pw.onnx", unpack)
    _fill_once(TOKENIZER.folder, TOKENIZER.files[-1], copy)


def espeak_data() -> str:
    """Copy eSpeak's data into Piper's working folder, and return its path from there.

    eSpeak cannot open the package's own copy if that path is long, or on Windows not ASCII.
    """
    package, name = importlib.util.find_spec(PIPER.module), "espeak-ng-data"
    assert package and package.origin
    own, folder = Path(package.origin).with_name(name), f"piper-{metadata.version(PIPER.package)}"
    _fill_once(folder, name, lambda copy: shutil.copytree(own, copy / name))
    return folder


def _fill_once(name: str, proof: str, fill: Callable[[Path], object]) -> None:
    """Make a folder beside the downloads as a whole, unless it holds the file `proof`."""
    if ((folder := downloads_folder() / name) / proof).exists():
        return
    remove_partials(folder.parent)
    remove(folder)
    with scratch_folder(folder.parent) as staged:
        fill(staged)
        with suppress(OSError):  # Another process has made it meanwhile.
            staged.rename(folder)
