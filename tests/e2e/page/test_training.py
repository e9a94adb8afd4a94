"""From an empty page to a voice, and the hardware panel."""

import re
import subprocess
import sys

import psutil
import pytest
from playwright.sync_api import expect

import voicewright as vw
from tests.e2e.page.conftest import MARKUP
from tests.helpers.browsing import (
    NARROW,
    button,
    choose,
    download_result,
    drop,
    photograph,
    playing,
    press,
    rows,
    unfold,
)
from tests.helpers.support import (
    TINY_STEPS,
    measured_pitch_hz,
    sung,
    train_in_process,
    wait_until,
    write_audio,
)
from train.engines.compact.trainer import CompactTrainer
from voicewright._api.jobs import JOB, Job, JobStatus, ProcessId

STEPPING = re.compile(r"step \d+.* left")


def stop_at_first_step(page):
    expect(page.locator("#training-status")).to_contain_text(STEPPING)
    page.locator("#stop").click()


@pytest.mark.nightly
def test_two_drops_a_name_and_two_clicks(visit, home, recordings, clip):
    page = visit()
    drop(page, "#recordings-drop", *recordings.iterdir())
    page.get_by_label("Voice name").fill(name := f"Zoë {MARKUP}")
    page.get_by_label("Minutes", exact=True).fill("0.15")  # Only to keep this test short.
    page.locator("#train").dblclick()
    drop(page, "#clip-drop", clip)
    expect(page.locator("#training-status")).to_contain_text(f"“{name}” is ready")
    page.locator("#convert-button").dblclick()
    assert measured_pitch_hz(download_result(page)) == pytest.approx(220, rel=0.03)
    expect(rows(page, "#results")).to_have_text([re.compile(f"clip → {re.escape(name)}")])
    expect(page.locator("#stages li.done")).to_have_count(4)
    expect(page.locator(".vw-note.failed")).to_have_count(0)
    assert len(list(Job.all(home))) == 1 and len(vw.list_recordings(home, name)) == 4
    assert not list(home.root.glob("uploads/*/*"))
    photograph(page, "finished")
    page.set_viewport_size(NARROW)
    assert page.evaluate("document.documentElement.scrollWidth") == NARROW["width"]


@pytest.mark.nightly
def test_the_main_job_by_keyboard_alone_on_a_narrow_screen(visit, home, recordings, clip):
    def tab_to(selector):
        for _ in range(80):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    def pick(zone, files):
        tab_to(f"{zone} button")
        assert page.locator(zone).evaluate("zone => getComputedStyle(zone).outlineStyle") == "solid"
        with page.expect_file_chooser() as chooser:
            page.keyboard.press("Enter")
        chooser.value.set_files(files)

    page = visit()
    page.set_viewport_size(NARROW)
    page.on("filechooser", lambda chooser: None)  # Or Playwright may miss the first one.
    tab_to("#name input")
    page.keyboard.type("Ada")
    expect(page.get_by_role("listbox")).to_have_count(0)
    pick("#recordings-drop", list(recordings.iterdir()))
    expect(rows(page, "#recordings-list")).to_have_count(4)
    tab_to("#train")
    page.keyboard.press("Enter")
    expect(page.locator("#training-status")).to_contain_text(STEPPING)
    tab_to("#stop")
    page.keyboard.press("Enter")
    pick("#clip-drop", [clip])
    expect(page.locator("#convert-button")).to_be_enabled()
    tab_to("#convert-button")
    page.keyboard.press("Enter")
    expect(rows(page, "#results")).to_have_count(1)
    tab_to("#results a[download]")
    with page.expect_download() as started:
        page.keyboard.press("Enter")
    assert started.value.suggested_filename == "clip (Ada).wav"
    assert page.evaluate("document.documentElement.scrollWidth") == NARROW["width"]


@pytest.mark.nightly
def test_resuming_trains_on_what_the_list_shows(visit, ada, tmp_path):
    page = visit()
    press(page, "Train for 5 min more")
    expect(page.locator("#training-status")).to_contain_text(STEPPING)
    page.reload()
    expect(page.locator("#stages li.running")).to_contain_text("Training")
    photograph(page, "training")
    stop_at_first_step(page)
    drop(page, "#recordings-drop", write_audio(tmp_path / "new.wav", sung(2, 220, seed=9)))
    expect(rows(page, "#recordings-list")).to_have_count(5)
    press(page, "Remove take 1.wav")
    expect(rows(page, "#recordings-list").last).to_contain_text("take 1.wavRemoved")
    unfold(page, "Training options")
    choose(page, "Checkpoint to keep", "last")
    press(page, re.compile(r"^Resume for 4 min.*, with 1 new recording"))
    stop_at_first_step(page)
    expect(page.locator("#training-status")).to_contain_text("Stopped at step")
    trained_on = [each.name for each in vw.list_recordings(ada, "Ada") if each.in_voice]
    assert trained_on == ["take 0.wav", "take 2.wav", "take 3.wav", "new.wav"]
    press(page, f"Play Step {TINY_STEPS}")
    assert playing(page) > 1


@pytest.fixture
def job_of(home):
    """Plant jobs as the command line starts them, with a process that only waits."""
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:

        def plant(number, name, **status):
            job = Job(home.root / "jobs" / f"{number:032x}")
            job.write_status(JobStatus(name=name, **status))
            JOB.write_json(job.folder / "process.json", vars(ProcessId.of(process.pid)))
            return job

        yield plant
        process.kill()


def test_the_first_of_two_jobs_is_seen_and_stopped_and_its_death_is_told(visit, ada, job_of):
    first = job_of(1, "Ada")
    job_of(2, "Bea", state="done")
    page = visit()
    page.locator("#stop").click()
    expect(page.locator("#stop")).to_have_text("Stopping…")
    assert first.stop_asked()
    psutil.Process(first.process().pid).kill()
    expect(page.locator("#training-status")).to_contain_text("Training was killed")
    photograph(page, "failed")
    press(page, "Remove take 1.wav")
    expect(page.locator("#training-status")).to_be_empty()


def test_the_checkpoint_in_use_stays_in_sight_and_keeps_the_focus(visit, ada, monkeypatch):
    monkeypatch.setattr(CompactTrainer, "checkpoint_seconds", 0)
    train_in_process(ada, [], "Ada", steps=TINY_STEPS + 8, keep="last")
    page, kept = visit(), "#history .kept"
    button(page, f"Use this one: Step {TINY_STEPS}").press("Enter")
    expect(page.locator(kept)).to_contain_text(f"Step {TINY_STEPS}")
    expect(page.locator(f"{kept} button")).to_be_focused()
    page.locator("#history .vw-rows").evaluate(
        "list => { list.scrollIntoView(); list.scrollTo(0, 0); }"
    )
    expect(page.locator(kept)).to_be_in_viewport(ratio=0.9)


def test_a_new_checkpoint_does_not_interrupt_the_player(visit, ada):
    page = visit()
    press(page, f"Play Step {TINY_STEPS}")
    playing(page)
    audio = page.locator("#player audio")
    audio.evaluate("a => { a.pause(); a.currentTime = 1; }")
    train_in_process(ada, [], "Ada", steps=TINY_STEPS + 1)
    expect(rows(page, "#history")).to_have_count(2)
    assert audio.evaluate("a => a.currentTime") == 1


@pytest.mark.nightly
def test_each_choice_can_be_changed_and_tried(visit):
    page = visit()
    choose(page, "Batch size", "2")
    expect(page.locator("#tile-batch_size")).to_have_text("Batch size2You chose it.")
    unfold(page, "More settings")
    expect(page.locator("#hardware-report textarea")).to_have_value(re.compile("not been tried"))
    press(page, "Try this plan again")
    report = re.compile("Batch size: 2.*Training takes", re.DOTALL)
    expect(page.locator("#hardware-report textarea")).to_have_value(report)
    choose(page, "Backend", "native")
    expect(button(page, re.compile(r"^More settings.*\(Backend: native\)"))).to_be_visible()


@pytest.mark.nightly
def test_the_self_test_reports_a_failure(visit, home):
    page, config = visit(), home.root / "models" / "wav2vec2" / "config.json"
    whole, status = config.read_bytes(), page.locator("#selftest-message")
    config.write_text("{}")
    try:
        unfold(page, "More settings")
        press(page, "Run the self-test")
        expect(button(page, "Run the self-test")).to_be_disabled()
        expect(status).to_contain_text(re.compile("The self-test failed.*is damaged"))
    finally:
        config.write_bytes(whole)
    expect(button(page, "Run the self-test")).to_be_enabled()


@pytest.mark.nightly
def test_the_self_test_passes(visit, home):
    page = visit()
    status = page.locator("#selftest-message")
    unfold(page, "More settings")
    press(page, "Run the self-test")
    expect(status).to_contain_text(re.compile("The self-test passed.*Full: skipped"))
    expect(status.locator("textarea")).to_have_value(re.compile("of its melody"))
    assert vw.list_voices(home) == []


@pytest.mark.nightly
def test_the_demo_button_trains_and_converts(visit, home):
    page = visit()
    page.get_by_label("Minutes", exact=True).fill("0.02")
    press(page, "Try the demo")
    expect(page.locator("#training-status")).to_contain_text("“Demo (synthetic)” is ready")
    assert download_result(page).seconds > 5
    assert wait_until(lambda: vw.list_recordings(home, "Demo (synthetic)"))
