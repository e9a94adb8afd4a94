"""Typed text, with Piper and one of its real readers."""

import importlib.util
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import voicewright
from infer.audio.waveform import Audio
from infer.convert.silence import Shortened
from infer.tts import piper, timeline
from infer.tts.lines import lines_of_text
from runtime.bundled import Extra
from runtime.environment import LAUNCHER_VARIABLE
from runtime.messages import UNREPORTED
from tests.helpers.support import (
    COMMAND,
    READER,
    environment,
    invoke,
    measured_pitch_hz,
    read_audio,
    rms,
    wait_until,
)
from voicewright import VoicewrightError

TEXT = "The quick brown fox jumps over the lazy dog."


def test_a_text_is_said_at_the_voices_pitch_and_the_chosen_speed(trained, reader, tmp_path):
    (own := tmp_path / "said.flac").write_text("the user's own")
    done = invoke(trained, "say", f"-{TEXT}", "--voice", "Ada", "--out", own)
    assert done.stdout.strip().endswith("said (2).flac") and own.read_text() == "the user's own"
    assert f"“{READER}”. The licence of its recordings is: public domain" in done.stderr
    plain = read_audio(done.stdout.strip())
    assert measured_pitch_hz(plain) == pytest.approx(220, rel=0.2) and 2 < plain.seconds < 4
    slow = voicewright.say(trained, TEXT, "Ada", tmp_path / "a.wav", reader=reader, speed=0.6)
    assert read_audio(slow).seconds > 1.25 * plain.seconds
    assert "piper" not in sys.modules


def test_subtitles_keep_their_times(trained, reader, tmp_path):
    cues = [("01,000", "03,000", "Yes."), ("04,000", "06,000", TEXT), ("07,000", "07,500", TEXT)]
    rows = (f"{n}\n00:00:{a} --> 00:00:{b}\n{text}\n" for n, (a, b, text) in enumerate(cues, 1))
    (film := tmp_path / "film.srt").write_text("\n".join(rows))
    said = []
    out = voicewright.say(
        trained, None, "Ada", tmp_path / "a.wav", text_file=film, notify=said.append
    )
    sound = read_audio(out)
    tenths = np.array_split(sound.samples[: 8 * sound.sample_rate], 80)
    heard = np.flatnonzero([rms(each) > 0.003 for each in tenths])
    starts = heard[np.diff(heard, prepend=-9) > 5]
    assert starts.tolist() == [10, 40, 70] and 55 <= heard[heard < 70].max() <= 60
    assert [words[:18] for words in said if "too long" in words] == ["The line at 0:07.0"]


def test_a_script_gives_a_file_for_each_row_in_its_voice(trained, reader, tmp_path):
    voicewright.blend_voices(trained, "Ada", "Ada", "Bea")
    rows = [
        "name,line,voice",
        "one,Yes.,Ada",
        f"two.ogg,{TEXT},Bea",
        "three,No.,Cleo",
        "four,東京,Ada",
    ]
    (script := tmp_path / "game.csv").write_text("\n".join(rows), "utf-8")
    done = invoke(trained, "say", "--script", script, "--out", tmp_path / "out", "--reader", "en")
    one, two = map(Path, done.stdout.splitlines())
    assert (one.name, two.name) == ("one.wav", "two.ogg") and len([*one.parent.iterdir()]) == 2
    assert read_audio(one).seconds < 1.5 < read_audio(two).seconds
    assert "Row 4, “three”, was not made" in done.stderr and "Row 5, “four”" in done.stderr


def test_long_silence_is_not_converted_and_keeps_its_place():
    tone = np.sin(np.arange(16_000, dtype=np.float32))
    whole = Audio(np.r_[np.zeros(40_000), tone, np.zeros(4_800_000), tone].astype("f"), 16_000)
    short = Shortened(whole)
    assert short.clip.seconds < 4.3
    made = short.restored(short.clip.resampled(32_000)).resampled(16_000)
    assert len(made.samples) == len(whole.samples) and rms(made.samples[:] - whole.samples) < 1e-3


def test_a_text_that_is_too_long_is_refused_before_much_is_read(trained, reader, tmp_path):
    with pytest.raises(VoicewrightError, match="longer than 360 minutes"):
        voicewright.say(trained, "7 " * 99_000, "Ada", tmp_path / "a.wav", speed=0.9)
    read = []

    def slowly(text, rate):
        read.append(text)
        return Audio(np.ones(len(text) * timeline.RATE // 8, np.float32), timeline.RATE)

    with pytest.raises(VoicewrightError, match="longer than 360 minutes"):
        lines = lines_of_text(f"{TEXT} " * 4400)
        timeline.write_speech(tmp_path / "a.wav", lines, slowly, 6 * 3600, UNREPORTED, print)
    assert len(read) < 10


def test_what_cannot_be_said_gets_a_sentence(trained, reader, tmp_path):
    broken = shutil.copytree(reader, tmp_path / "reader", ignore=shutil.ignore_patterns("*.onnx"))
    (broken / f"{READER}.onnx").write_text("cut short")
    (late := tmp_path / "late.srt").write_text("1\n09:00:00,000 --> 09:00:01,000\nHello")
    for text, out, options, words in (
        ("🎉", "a.wav", {}, "no words to read"),
        (TEXT, "a.txt", {}, "no name for the result"),
        (TEXT, "a.wav", {"speed": 9}, "The speed is 9"),
        (TEXT, "a.wav", {"text_file": late}, "Give only one"),
        (None, "a.wav", {"text_file": late}, "longer than 360 minutes"),
        (TEXT, "a.wav", {"reader": broken}, f"“{READER}” failed at"),
    ):
        with pytest.raises(VoicewrightError, match=words):
            voicewright.say(trained, text, "Ada", tmp_path / out, **options)
    assert not list(tmp_path.glob("a.*")) and not list(trained.root.glob("converted/*"))


def test_piper_reads_from_a_folder_that_espeak_cannot_open(reader, tmp_path, monkeypatch):
    (copy := tmp_path / "piper").mkdir()
    for part in Path(importlib.util.find_spec("piper").origin).parent.iterdir():
        if part.name != "espeak-ng-data":
            (copy / part.name).symlink_to(part)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    setting = piper.Setting(model=reader / f"{READER}.onnx", speaker=1, speed=1, scratch=tmp_path)
    assert piper.read_line(TEXT, setting).seconds > 2
    [child] = [each for each in psutil.Process().children() if "piper" in each.cmdline()]
    assert "--speaker 1" in " ".join(child.cmdline())
    piper.close_piper()


def test_a_killed_reading_goes_at_the_next_tidying(trained, reader, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    command = [*COMMAND, "say", TEXT * 200, "--voice", "Ada", "--out", tmp_path / "secret.wav"]
    before = set(trained.root.rglob("*.wav"))
    with subprocess.Popen(command, env=environment(trained, TMPDIR=str(temporary))) as saying:
        wait_until(lambda: len(set(trained.root.rglob("*.wav")) - before) > 1)
        for process in (*psutil.Process(saying.pid).children(), saying):
            process.kill()
    voicewright.storage(trained)
    assert set(trained.root.rglob("*.wav")) == before and not list(temporary.rglob("*.wav"))


@pytest.mark.parametrize("most", [30_000, 400_000])
def test_a_disk_that_refuses_a_line_or_the_reading_is_named(
    trained, reader, tmp_path, small_files, most
):
    piper.espeak_data()
    small_files(most)
    with pytest.raises(VoicewrightError, match="cannot be written, because it is larger"):
        voicewright.say(trained, f"{TEXT}\n" * 6, "Ada", tmp_path / "a.wav")
    piper.close_piper()


def test_the_launcher_installs_an_extra_on_first_use_and_says_so(tmp_path, monkeypatch):
    extra, said = Extra(name="made_up", module="made_up", package="made-up", licence="GPL"), []
    monkeypatch.delenv(LAUNCHER_VARIABLE, raising=False)
    with pytest.raises(VoicewrightError, match="pip install made-up"):
        extra.require(said.append)
    (launcher := tmp_path / "launcher.py").write_text(
        "import sys; open(f'{sys.path[0]}/{sys.argv[2]}.py', 'w')"
    )
    monkeypatch.setenv(LAUNCHER_VARIABLE, str(launcher))
    monkeypatch.syspath_prepend(tmp_path)
    for _ in range(2):
        extra.require(said.append)
    assert said == ["Installing the package made-up (GPL). This happens once."]
