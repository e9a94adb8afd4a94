"""Run the manual's examples as they are written, except that training is brief."""

import shutil
from pathlib import Path

import pytest

import voicewright
from tests.helpers import formula
from tests.helpers.manual import PAGES, commands_in, programs_in
from tests.helpers.songs import duet, song, stock_separator
from tests.helpers.support import (
    TINY_STEPS,
    invoke,
    read_audio,
    serving_page,
    sung,
    wait_until,
    write_audio,
)
from tests.helpers.talk import conversation
from voicewright._api.jobs import Job

WITH_COMMANDS = [page for page, text in PAGES.items() if commands_in(text)]


@pytest.fixture
def home(trained, recordings, tmp_path, monkeypatch):
    """The voices and files that the examples name."""
    monkeypatch.setenv("VOICEWRIGHT_HOME", str(trained.root))
    monkeypatch.chdir(shutil.copytree(recordings, tmp_path / "user" / "my-recordings").parent)
    for seed, name in enumerate(["speech", "vocals", "band", "more-recordings/new"], 10):
        write_audio(Path(f"{name}.wav"), sung(3, 200, seed=seed))
    write_audio(Path("long-take.wav"), sung(18, 200))
    write_audio(Path("interview.wav"), conversation().audio)
    Path("labels.txt").write_text("1\t2\t+2\n")
    write_audio(Path("song.mp3"), song(2))
    write_audio(Path("duet.mp3"), duet())
    Path("film.srt").write_text("1\n00:00:01,000 --> 00:00:03,000\nYes.\n")
    Path("lines.csv").write_text("name,line\nyes,Yes.\n")
    stock_separator(trained.models)
    shutil.copy(formula.INDEX, "added_Bea_v2.index")
    voicewright.import_voice(
        trained, formula.saved(Path("Bea.pth"), formula.tiny_voice_file()), "Cleo"
    )
    return trained


@pytest.mark.parametrize("page", WITH_COMMANDS)
def test_the_commands(home, reader, page):
    for number, arguments in enumerate(commands_in(PAGES[page]), 1):
        if arguments[0] == "train":
            arguments += ["--steps", TINY_STEPS + number, "--keep", "last"]
        if arguments[0] == "live" and "--simulate" not in arguments:
            arguments += ["--help"]  # Only parsed, because test_live.py has the sound card.
        done = invoke(home, *arguments)
        assert done.exit_code == 0 and done.output, (arguments, done.output, done.exception)
        if "--out" in arguments:
            assert Path(arguments[arguments.index("--out") + 1]).exists(), arguments


def test_the_programs(home, reader, capsys):
    training, converting, calling = programs_in(PAGES["docs/reference/api.md"])
    exec(training.replace("minutes=5", f"steps={TINY_STEPS + 1}"), names := {})
    exec(converting, names)
    assert names["result"].exists() and len(names["paths"]) == 2
    assert len(names["converted"]) == 3 * names["converted_rate"]
    assert len(names["heard"]) == names["stream"].block_samples
    with serving_page(home) as url:
        [speaking] = programs_in(PAGES["docs/guide/other-programs.md"])
        exec(speaking.replace("http://127.0.0.1:7860", url.rstrip("/")), {})
        assert read_audio("morning.mp3").seconds > 0.5
        exec(calling.replace("http://127.0.0.1:7860", url), names)
        assert capsys.readouterr().out.endswith("running\n")
        names["client"].predict(names["job"], api_name="/stop")
        wait_until(lambda: not Job.running(home))
