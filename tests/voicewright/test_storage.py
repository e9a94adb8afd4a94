import os
import subprocess
import sys
import time

import pytest

import voicewright as vw
from runtime.files.storage import size_of
from tests.helpers.support import invoke, train_in_process
from voicewright import VoicewrightError
from voicewright._api import results
from voicewright._api.jobs import JOB, Job, JobStatus, ProcessId


def aged(path, days):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.utime(path, (time.time() - 86_400 * days,) * 2)
    return path


def test_what_has_had_its_time_goes_and_nothing_else(trained):
    root, digits = trained.root, "0123456789abcdef"
    running = Job(root / "jobs" / ("a" * 32))
    JOB.write_json(running.folder / "process.json", vars(ProcessId.of(os.getpid())))
    running.write_status(JobStatus(name="Bea"))
    old = [
        f"jobs/{digits * 2}/log.txt",
        f"converted/{digits}/a.wav",
        f"uploads/{digits * 4}/a.wav",
        f"voices/.{digits[:8]}-1-{digits[:12]}.partial",
        "voices/.tmpAb3_x9",
        f"projects/Ada/checkpoints/.{digits[:8]}-1-{digits[:12]}.partial",
        f"projects/Ada/slices/{digits}.safetensors",
        f"projects/Ada/examples/{digits}.safetensors",
    ]
    theirs = ["converted/song.wav", "converted/album/song.wav", "jobs/cv.txt", "voices/.a.partial"]
    staying = [path for path in root.rglob("*") if path.is_file()]
    staying = [aged(path, 400) for path in (*staying, *(root / name for name in theirs))]
    staying.append(aged(root / "converted" / ("f" * 16) / "new.wav", 6))
    going = [aged(root / name, 8) for name in old]
    assert invoke(trained, "voices").exit_code == 0
    assert not any(map(os.path.exists, going)) and all(map(os.path.exists, staying))


def test_results_stay_for_a_week_however_large(trained):
    result = aged(trained.root / "converted" / ("f" * 16) / "long.wav", 0)
    os.truncate(result, 6 * 10**9)
    aged(result, 6)
    vw.storage(trained)
    assert result.exists()


def test_what_a_killed_page_had_not_listed_yet_goes(trained, recordings):
    code = (
        "import sys, voicewright as vw; from pathlib import Path\n"
        "from voicewright._api.results import add_clips, begin_conversion, hold\n"
        "home, files = vw.Workspace(sys.argv[1]), [Path(sys.argv[2])]\n"
        "add_clips(home, hold(home, files))\n"
        "hold(home, files), begin_conversion(home, 'Ada', files)"
    )
    subprocess.run(
        [sys.executable, "-c", code, trained.root, recordings / "take 0.wav"], check=True
    )
    in_use = results.hold(trained, [recordings / "take 1.wav"])
    vw.storage(trained)
    clip = trained.results.joinpath(*results.load_clips(trained).paths)
    assert set(trained.root.glob("converted/**/*.wav")) == {clip, *in_use}


@pytest.mark.parametrize("part", ["slices", "examples"])
def test_a_cache_that_was_overwritten_is_made_again(trained, recordings, part):
    path = next(trained.root.glob(f"projects/Ada/{part}/*.safetensors"))
    stored = path.read_bytes()
    path.write_bytes(stored[: len(stored) // 2].ljust(len(stored), b"\0"))
    train_in_process(trained, recordings, "Ada", steps=41)
    assert path.read_bytes() == stored


def test_a_voice_that_was_overwritten_is_refused(trained):
    (path := trained.voice_path("Ada")).write_bytes(path.read_bytes()[:-1000] + bytes(1000))
    with pytest.raises(VoicewrightError, match="is damaged"):
        vw.Converter(trained, "Ada")


def test_a_preset_under_a_used_name_keeps_the_old_one(workspace):
    said = []
    for pitch in (1, 2, 2, 3):
        vw.save_preset(workspace, "Low", vw.ConvertOptions(pitch=pitch), notify=said.append)
    pitches = {name: vw.load_preset(workspace, name).pitch for name in vw.list_presets(workspace)}
    assert pitches == {"Low": 3, "Low (earlier 1)": 1, "Low (earlier 2)": 2} and len(said) == 2


def test_storage_accounts_for_every_byte(trained, hub):
    (trained.root / "mine.txt").write_text("hello")
    items = vw.storage(trained)
    assert sum(item.bytes for item in items) == size_of(trained.root)
    sizes = {item.kind: item.bytes for item in items if item.voice == "Ada"}
    assert sizes["voice"] == trained.voice_path("Ada").stat().st_size
    assert "training state" in invoke(trained, "storage").stdout


def test_a_project_without_a_voice_is_listed_and_can_be_deleted(trained):
    moved = trained.voice_path("Ada").rename(trained.voice_path("Bea"))
    assert vw.list_unfinished(trained) == [vw.UnfinishedInfo(name="Ada", steps=40, training=False)]
    assert "“Ada” is unfinished" in invoke(trained, "voices").stdout
    with pytest.raises(VoicewrightError, match=r"unfinished\. Choose another name, or delete"):
        vw.import_voice(trained, moved, "Ada")
    vw.delete_voice(trained, "Ada")
    assert vw.import_voice(trained, moved, "Ada").name == "Ada" and not vw.list_unfinished(trained)
