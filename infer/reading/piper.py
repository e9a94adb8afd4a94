"""Run Piper as a program of its own, and keep it loaded for the next text.

Piper is GPL, so nothing of it is imported. It takes a line of text, writes a WAV file, and says so.
"""

import atexit
import errno
import json
import os
import re
import subprocess
import threading
from collections import deque
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import soundfile

from infer.audio.waveform import Audio
from infer.pretrained.store import downloads_folder
from infer.reading.readers import config_of
from infer.reading.resources import espeak_data
from runtime.errors import DISK_FULL, VoicewrightError, WriteError
from runtime.files.storage import scratch_folder
from runtime.processes.command import child_environment, detached_options, python_command

SENTENCE_PAUSE_SECONDS = 0.25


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
        self.setting, self.cleanup, model, speed = (
            setting,
            ExitStack(),
            setting.model,
            setting.speed,
        )
        variables = {"PYTHONIOENCODING": "utf-8", "HF_HUB_OFFLINE": "1"}
        variables["ESPEAK_DATA_PATH"] = espeak_data()
        flags: list[object] = ["--model", model, "--no-normalize"]
        flags += [] if setting.speaker is None else ["--speaker", setting.speaker]
        flags += ["--length-scale", settings_of(model)[0] / speed]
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


def settings_of(model: Path) -> tuple[float, str]:
    """Return the reader's own length scale, and the kind of its phonemes."""
    try:
        config = json.loads(config_of(model).read_bytes())
        return float(config.get("inference", {}).get("length_scale", 1)), config.get("phoneme_type")
    except (ValueError, TypeError, AttributeError) as error:
        raise VoicewrightError(
            f"“{config_of(model)}” is damaged. Delete it, and download or copy it again."
        ) from error
