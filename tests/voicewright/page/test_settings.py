import re

import pytest

import voicewright as vw
from benchmarks.takes import RATE, as_played, note, write_video
from infer.audio.waveform import Audio
from tests.helpers import formula
from tests.helpers.support import invoke, measured_pitch_hz, read_audio, sung, write_audio
from tests.voicewright.page.conftest import played, train
from train.project.record import Project
from voicewright._api import results

JOB = "Kind of job"
SETTINGS = {
    "cover": {"Key shift (semitones)": 2, "Vocal level (dB)": -3, "Reverb": 0.5, "Octave": -1},
    "separation": {"File format": "mp3", "Separator": "htdemucs"},
    "text": {"Reader": "es", "Speed": 1.5, "Pitch": "semitones", "Semitones": 3},
    "clip": {"Autotune key": "D", "Scale": "minor", "Breathiness": 0.5, "Pitch": "octave"}
    | {"The voice's own intonation": 1},
}


def newest(workspace):
    return workspace.results / results.list_conversions(workspace)[0].results[0].after


@pytest.mark.parametrize("job", SETTINGS)
def test_a_preset_holds_the_job_and_its_settings(page, job):
    for label, value in ({JOB: job} | SETTINGS[job]).items():
        page.set(label, value)
    page.set("Save these settings as a preset", "Mine").press("Save the preset")
    page.reload().set(JOB, "cover" if job == "clip" else "clip").press("Use the preset Mine")
    assert {label: page[label] for label in (JOB, *SETTINGS[job])} == {JOB: job} | SETTINGS[job]


def test_a_covers_preset_is_for_the_cover_command(trained, hit, tmp_path):
    arguments = [hit, "--voice", "Ada", "--out", tmp_path / "out"]
    assert (
        invoke(trained, "cover", *arguments, "--reverb", 0.5, "--save-preset", "Hall").exit_code
        == 0
    )
    assert vw.load_preset(trained, "Hall") == vw.CoverOptions(reverb=0.5)
    refused = invoke(trained, "convert", *arguments, "--preset", "Hall").exception
    assert "a preset for “voicewright cover”" in str(refused)
    assert "is replaced" in invoke(trained, "cover", *arguments, "--preset", "Hall").stderr


def test_a_text_neither_shows_nor_gets_the_backing_track(page, trained, reader, tmp_path):
    page.drop("backing", write_audio(tmp_path / "band.wav", sung(9, 100)))
    assert "band.wav" in page.reload().fold("Span, track and backing")
    page.set("Convert from", "0:05").set(JOB, "text").set("Text to say", "Good morning.")
    assert not page.find("backing-file") and not page.find("Convert from")
    page.press("Say it as")
    assert read_audio(newest(trained)).seconds < 3
    said = page.values[page.find("conversion-message")[0]]
    assert "public domain" in said and "warn" not in said


def test_a_separation_gets_its_format_and_shows_no_sound_options(page, trained, hit):
    page.drop("clip-drop", hit).set("Formant shift", 2).set(JOB, "separation")
    page.set("File format", "mp3").press("Separate")
    assert not page.find("Formant shift") and "Formant" not in page.fold(
        "Sound options and presets"
    )
    assert {path.suffix for path in results.files_to_pack(trained, None).values()} == {".mp3"}


def test_each_engine_shows_only_its_own_options(page, trained, tmp_path):
    assert page.find("Breathiness") and not page.find("Protect consonants")
    page.drop("import-files", formula.saved(tmp_path / "Old.pth", formula.tiny_voice_file()))
    assert page.find("Protect consonants") and not page.find("Breathiness")


@pytest.mark.parametrize(
    ("label", "name", "value"),
    [("Reduce hiss by (dB)", "denoise_db", 24), ("Pauses are below (dB)", "silence_db", -30)],
)
def test_the_cleaning_in_force_is_shown_after_a_reload(
    page, trained, take, clip, label, name, value
):
    page.set(label, value).drop("recordings-drop", take).reload()
    assert page[label] == value and str(value) in page.fold("Cleaning options")
    page.set(label, "auto").drop("recordings-drop", clip)
    assert not getattr(Project.load(trained.project_folder("Ada")).cleaning, name)


def test_a_clip_for_the_checkpoints_is_shown_for_as_long_as_it_is_used(page, trained, clip):
    train(page.drop("sample-clip", clip), "last").press("Remove clip.wav")
    assert "a clip that you gave earlier" in page.reload()["own-clip"]
    page.press("Delete that clip")
    assert not any(each.own_sample for each in vw.training_history(trained, "Ada"))


def test_what_was_chosen_for_a_new_voice_is_not_applied_to_a_started_one(page):
    page.press("New voice").set("Engine", "full").set("Sample rate", 48_000)
    assert "You chose it. Full would take" in page["tile-engine"]
    train(page.press("Ada"), "last")
    assert not page.find("Engine") and "“Ada” is ready" in page["training-status"]


def test_a_refused_training_leaves_a_voice_ready(page, trained):
    with pytest.raises(vw.VoicewrightError):
        vw.train(trained, [], "Ada", vw.TrainOptions(engine="full"))
    assert "cannot change to full" in page.settle()["training-status"]
    assert page["voices"] == "Ada Ready · Compact" and "Next: drop a clip" in page["about"]


def test_live_gets_the_sound_options_and_survives_an_empty_box(page):
    page.set("Live pitch", "semitones").set("Live semitones", None)
    page.set("Likeness (index rate)", 0.4).set("Formant shift", 3)
    assert page.ticket.live == ("Ada", vw.ConvertOptions(pitch=0, retrieval=0.4))
    assert "(index rate): 0.4" in page["live-settings"] and "Formant" not in page["live-settings"]


def test_the_wait_covers_preparing_and_the_minutes(page):
    page.press("New voice")
    assert re.search("the wait is about .* to prepare and 2 min to train", page["wait"])
    assert "20 min to train" in page.set("Minutes", "20")["wait"]
    assert "to download" not in page.set("Engine", "full")["wait"]
    assert "small preset narrow" in page["tile-engine"]
    assert re.search(r"to download \d00 MB", page.set("Size of Full", "v2")["wait"])


def test_a_span_of_a_videos_other_track_comes_back_as_a_video(page, trained, tmp_path):
    video = write_video(tmp_path / "take.mkv", [note(130, 2), note(160, 2)], codec="flac")
    page.drop("clip-drop", video).set("Same form as the source", True)
    page.set("Convert from", "0:01").set("Sound track", 2).press("Convert into")
    halves = as_played(newest(trained), 1)[: 2 * RATE].reshape(2, -1)
    assert [measured_pitch_hz(Audio(x, RATE)) for x in halves] == pytest.approx([160, 220], 0.03)
    assert played(page.press("After: take → Ada")).seconds == 2


def test_a_script_lists_each_row_under_its_own_voice(page, trained, reader, tmp_path):
    vw.blend_voices(trained, "Ada", "Ada", "Bea")
    (script := tmp_path / "game.csv").write_text("hi,Yes.\nbye,No.,Bea\nlost,No.,Cleo\n")
    page.set(JOB, "text").drop("text-file", script).press("Say it as")
    assert sorted(results.files_to_pack(trained, None)) == ["bye (Bea).wav", "hi (Ada).wav"]
    said = page["conversion-message"]
    assert "2 clips converted" in said and "Row 3, “lost”" in said


def test_an_empty_text_is_refused_and_a_file_takes_the_place_of_the_box(page, reader, tmp_path):
    assert "has no words" in page.set(JOB, "text").press("Say it as")["conversion-message"]
    (script := tmp_path / "script.txt").write_text("Good morning!")
    page.set("Text to say", "Forgotten.").drop("text-file", script).press("Say it as")
    assert not page.find("Text to say") and played(page.press("Before: script")).seconds > 0.5
