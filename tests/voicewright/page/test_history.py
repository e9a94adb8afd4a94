import re

import pytest

import voicewright as vw
from tests.helpers.support import TINY_STEPS, train_in_process
from tests.voicewright.page.conftest import played, train
from train.project import history
from train.project.history import History
from train.project.versions import identity_of

FIRST = f"Step {TINY_STEPS}"


def held_out(workspace):
    [found] = (each for each in vw.list_recordings(workspace, "Ada") if each.held_out)
    return found.name


def row_of(page, start, place="recordings-list"):
    return next(row for row in page.rows(place) if row.startswith(start))


def test_a_run_without_a_gain_says_so_and_adds_no_entry(page, trained, harmful):
    before, rows = trained.voice_path("Ada").read_bytes(), page["history"]
    train(page)
    assert "has not changed “Ada”" in page["training-status"]
    assert trained.voice_path("Ada").read_bytes() == before and not vw.list_versions(trained, "Ada")
    listed, _, spare = page["history"].partition(" Checkpoints that did not beat the voice (1)")
    assert rows.startswith(listed) and f"Step {TINY_STEPS + 1}" in spare


def test_a_run_without_a_gain_does_not_hide_the_real_earlier_version(trained, request):
    first = identity_of(trained.voice_path("Ada"))
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 1, keep="last")
    request.getfixturevalue("harmful")
    vw.restore_voice(trained, "Ada", step=TINY_STEPS)
    vw.restore_voice(trained, "Ada")
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 3)
    assert identity_of(vw.restore_voice(trained, "Ada").path) == first


def test_a_full_voice_is_not_rewritten_without_a_gain(workspace, take, request):
    train_in_process(workspace, take, "Ada", steps=2, preset="narrow")
    before = workspace.voice_path("Ada").read_bytes()
    request.getfixturevalue("monkeypatch").setattr(
        "train.loop.budget.Budget.lr_factor", lambda *given: 100
    )
    train_in_process(workspace, [], "Ada", steps=3)
    assert workspace.voice_path("Ada").read_bytes() == before


def test_a_recording_counts_only_once_the_weights_in_use_have_seen_it(page, take, harmful):
    train(page.drop("recordings-drop", take))
    assert re.search("only the index.*not learnt from “new.wav”", page["training-status"])
    assert "not trained on yet" in row_of(page, "new.wav")
    page.press(f"Use this one: Step {TINY_STEPS + 1}")
    assert "not trained on yet" not in row_of(page, "new.wav")
    page.press(f"Use this one: {FIRST}")
    assert "not trained on yet" in row_of(page, "new.wav")


def test_a_removed_recording_is_said_to_stay_in_the_weights(page, trained):
    name = next(each.name for each in vw.list_recordings(trained, "Ada") if not each.held_out)
    train(page.press(f"Remove {name}"), "last")
    assert "the voice has learnt from it" in row_of(page, name)


def test_without_unseen_audio_nothing_is_scored(page, trained):
    train(page.press(f"Remove {held_out(trained)}"))
    assert "nothing is left to score it on" in page["training-status"]
    assert "error" not in page["history"] + page["curves"].lower()
    assert "In use" in row_of(page, f"Step {TINY_STEPS + 1}", "history")


def test_a_new_recording_gives_both_sides_a_score_on_audio_that_neither_has_seen(trained, take):
    [added], left_out = vw.add_recordings(trained, "Ada", take), held_out(trained)
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 1, keep="last")
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 2, keep="last")
    assert held_out(trained) in (left_out, added.name)
    before = {each.step: each.heldout_error for each in vw.training_history(trained, "Ada")}
    vw.remove_recording(trained, "Ada", held_out(trained))
    take.write_bytes(take.read_bytes()[:-2] + b"\1\1")
    [other] = vw.add_recordings(trained, "Ada", take)
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 3)
    [name] = History.load(trained.project_folder("Ada")).scored_on
    scores = {each.step: each.heldout_error for each in vw.training_history(trained, "Ada")}
    assert name.startswith(other.id) and scores[TINY_STEPS + 2] not in (
        None,
        before[TINY_STEPS + 2],
    )
    assert None in scores.values()


@pytest.mark.parametrize("name", ["take 1.wav", "new.wav"])
def test_a_removed_recording_can_be_put_back(page, take, name):
    before = sorted(page.drop("recordings-drop", take).rows("recordings-list"))
    assert "Removed" in row_of(page.press(f"Remove {name}"), name)
    assert sorted(page.press(f"Put {name} back").rows("recordings-list")) == before


def test_an_earlier_list_of_recordings_can_be_used_and_left_again(page, trained, take):
    voice = trained.voice_path("Ada").read_bytes()
    page.drop("recordings-drop", take)
    assert row_of(page, "5 recordings", "history") == "5 recordings added “new.wav” In use"
    for count in (4, 5):
        page.press(f"Use this one: {count} recordings")
        assert len(vw.list_recordings(trained, "Ada")) == count
    assert trained.voice_path("Ada").read_bytes() == voice


def test_a_version_without_a_checkpoint_is_heard_and_used(page, trained):
    first = trained.voice_path("Ada").read_bytes()
    train(page, "last")
    history.drop_snapshot(trained.project_folder("Ada"), TINY_STEPS)
    assert "the voice until" in row_of(page.reload(), FIRST, "history")
    assert (
        played(page.press(f"Play {FIRST}")).seconds == played(page.press("Play the real")).seconds
    )
    page.press(f"Use this one: {FIRST}")
    assert trained.voice_path("Ada").read_bytes() == first
    assert ["In use" in row for row in page.rows("history")] == [False, True]


def test_choosing_a_checkpoint_keeps_the_scores(page):
    curve = train(page, "last")["curves"]
    assert page.press(f"Use this one: {FIRST}")["curves"] == curve
    assert page["history"].count("error") == 2


def test_what_the_chosen_weights_have_not_seen_can_score_them_again(trained, take):
    left_out, [added] = held_out(trained), vw.add_recordings(trained, "Ada", take)
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 1, keep="last")
    assert held_out(trained) == left_out
    vw.restore_voice(trained, "Ada", step=TINY_STEPS)
    vw.remove_recording(trained, "Ada", left_out)
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 2, keep="last")
    assert held_out(trained) == added.name
    assert not vw.list_recordings(trained, "Ada", removed=True)[0].in_voice
    vw.restore_voice(trained, "Ada", step=TINY_STEPS + 1)
    train_in_process(trained, [], "Ada", steps=TINY_STEPS + 3)
    assert {each.heldout_error for each in vw.training_history(trained, "Ada")} == {None}
