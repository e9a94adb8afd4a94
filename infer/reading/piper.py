"""Run Piper as a program of its own, and keep it loaded for the next text.

Piper is GPL, so nothing of it is imported. It takes a line of text, writes a WAV file, and says so.
"""

import atexit
import json
import subprocess
import tempfile
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path

import soundfile

from infer.audio.waveform import Audio
from infer.reading.readers import config_of
from runtime.errors import Notify, VoicewrightError
from runtime.extras import Extra
from runtime.processes.command import child_environment, detached_options, python_command

_GPL = "GPL, run as a program of its own"
PIPER = Extra(name="piper", module="piper", package="piper-tts", licence=_GPL)
# What else a reader needs, by the kind of its phonemes.
_HELPERS = {
    "japanese": Extra(name="piper-ja", module="pyopenjtalk", package="piper-tts[ja]", licence=_GPL),
    "pinyin": Extra(name="piper-zh", module="g2pw", package="piper-tts[zh]", licence=_GPL),
    "thai": Extra(name="piper-th", module="tltk", package="piper-tts[th]", licence=_GPL),
}
SENTENCE_PAUSE_SECONDS = 0.25


class _Running:
    def __init__(self, model: Path, speed: float, downloads: Path) -> None:
        self.key, self.folder = (model, speed), tempfile.TemporaryDirectory()
        flags: list[object] = ["--model", model, "--output-dir", self.folder.name, "--no-normalize"]
        flags += ["--length-scale", settings_of(model)[0] / speed]
        flags += ["--sentence-silence", SENTENCE_PAUSE_SECONDS / speed]
        # Without its noise, a text always sounds the same, and a line's length can be planned.
        flags += ["--noise-scale", 0, "--noise-w-scale", 0]
        downloads.mkdir(parents=True, exist_ok=True)
        self.process = subprocess.Popen(
            python_command("piper", *flags),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            cwd=downloads,  # It keeps what some languages need there.
            env=child_environment() | {"PYTHONIOENCODING": "utf-8"},
            encoding="utf-8",
            errors="replace",
            **detached_options(),
        )

    def read(self, line: str) -> Audio:
        assert self.process.stdin and self.process.stderr
        with suppress(OSError):  # If it has ended, its last words say why.
            print(line, file=self.process.stdin, flush=True)
        last = deque(["it gave no reason"], maxlen=1)
        for said in self.process.stderr:
            if said.startswith("INFO:__main__:Wrote "):
                [path] = Path(self.folder.name).iterdir()
                audio = Audio(*soundfile.read(path, dtype="float32"))
                path.unlink()
                return audio
            last.append(said.strip()[:200])
        raise VoicewrightError(
            f"The reader “{self.key[0].stem}” failed at “{line[:40]}” ({last[0]}). Choose a reader "
            "of the text's language, or download this one again."
        )

    def close(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:
            pass  # This closes its pipes.
        self.folder.cleanup()


_running: list[_Running] = []
_turn = threading.RLock()


def require_helper(model: Path, notify: Notify) -> None:
    if helper := _HELPERS.get(settings_of(model)[1]):
        helper.require(notify)


def read_line(line: str, model: Path, speed: float, downloads: Path) -> Audio:
    with _turn:
        if not (
            _running and _running[0].key == (model, speed) and _running[0].process.poll() is None
        ):
            close_piper()
            _running.append(_Running(model, speed, downloads))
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
