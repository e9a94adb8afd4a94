"""Run Piper as a program of its own, with all that it needs, so that it never goes online.

Piper is GPL, so nothing of it is imported. It takes a line of text, writes a WAV file, and says so.
"""

import atexit
import errno
import importlib.util
import json
import os
import re
import shutil
import subprocess
import tarfile
import threading
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import soundfile

from infer.audio.waveform import Audio
from infer.pretrained.catalogue import Entry, Source
from infer.pretrained.store import WeightStore, downloads_folder
from infer.tts.voices import config_of
from runtime.bundled import Extra
from runtime.files.storage import remove, remove_partials, scratch_folder
from runtime.messages import DISK_FULL, DamagedDownload, VoicewrightError, WriteError
from runtime.processes.parent import child_environment, detached_options, python_command

SENTENCE_PAUSE_SECONDS = 0.25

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
)
TOKENIZER = Entry(
    name="tokenizer",
    title="BERT's Chinese vocabulary",
    folder="bert-base-chinese",
    files=("tokenizer_config.json", "vocab.txt"),
    sources=(Source(repo="google-bert/bert-base-chinese"),),
)


@dataclass(frozen=True, kw_only=True)
class Setting:
    """Piper has to start again when any of this changes."""

    model: Path
    speaker: int | None
    speed: float
    # A folder that is tidied, in which each line lies for a moment.
    scratch: Path


class _Running:
    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.cleanup = ExitStack()
        model = setting.model
        speed = setting.speed
        variables = {"PYTHONIOENCODING": "utf-8", "HF_HUB_OFFLINE": "1"}
        variables["ESPEAK_DATA_PATH"] = espeak_data()
        flags: list[object] = ["--model", model, "--no-normalize"]
        flags += [] if setting.speaker is None else ["--speaker", setting.speaker]
        flags += ["--length-scale", settings_of(model).length_scale / speed]
        flags += ["--sentence-silence", SENTENCE_PAUSE_SECONDS / speed]
        # Without its noise, a text always sounds the same, and a line's length can be planned.
        flags += ["--noise-scale", 0, "--noise-w-scale", 0]
        self.folder = self.cleanup.enter_context(scratch_folder(setting.scratch))
        self.process = subprocess.Popen(
            python_command("piper", *flags, "--output-dir", self.folder),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd=downloads_folder(),
            env=child_environment() | variables,
            encoding="utf-8",
            errors="replace",
            **detached_options(),
        )

    def serves(self, setting: Setting) -> bool:
        return self.setting == setting and self.process.poll() is None and self.folder.exists()

    def read(self, line: str) -> Audio:
        assert self.process.stdin and self.process.stderr
        with suppress(OSError):  # If it has ended, its last words say why.
            print(line, file=self.process.stdin, flush=True)
        last = deque(["it gave no reason"], maxlen=1)
        for said in self.process.stderr:
            if said.startswith("INFO:__main__:Wrote "):
                [path] = self.folder.iterdir()
                audio = Audio(*soundfile.read(path, dtype="float32"))
                path.unlink()
                return audio
            last.append(said.strip()[:200])
        stated = re.match(r"OSError: \[Errno (\d+)\]", last[0])
        if stated and (number := int(stated[1])) in (*DISK_FULL, errno.EFBIG):
            raise WriteError(self.setting.scratch, OSError(number, os.strerror(number)))
        raise VoicewrightError(
            f"The reader “{self.setting.model.stem}” failed at “{line[:40]}” ({last[0]}). Choose a "
            "reader of the text's language, or download this one again."
        )

    def close(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:
            pass  # This closes its pipes.
        self.cleanup.close()


_running: list[_Running] = []
_turn = threading.RLock()


def read_line(line: str, setting: Setting) -> Audio:
    with _turn:
        if not (_running and _running[0].serves(setting)):
            close_piper()
            _running.append(_Running(setting))
        try:
            return _running[0].read(line)
        except BaseException:  # Its answer would be taken for that of the next line.
            close_piper()
            raise


@atexit.register
def close_piper() -> None:
    with _turn:
        while _running:
            _running.pop().close()


class Settings(NamedTuple):
    length_scale: float
    phoneme_type: str
    language: str


def settings_of(model: Path) -> Settings:
    try:
        config = json.loads(config_of(model).read_bytes())
        language = config.get("language", {}).get("code") or config.get("espeak", {}).get("voice")
        return Settings(
            float(config.get("inference", {}).get("length_scale", 1)),
            config.get("phoneme_type"),
            re.split("[-_]", language or "")[0],
        )
    except (ValueError, TypeError, AttributeError) as error:
        raise DamagedDownload(config_of(model)) from error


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
            raise DamagedDownload(path) from error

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
