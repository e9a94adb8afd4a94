import io
import threading
import zipfile
from dataclasses import replace

import av
import numpy as np
import pytest

import voicewright as vw
from runtime.files.archives import packed
from runtime.messages import Monitor
from tests.helpers.support import read_audio, sung, write_audio
from voicewright._api import results
from voicewright._page.sections.playback import clip_to_play


def zipped(workspace, chosen=None):
    return zipfile.ZipFile(io.BytesIO(b"".join(packed(results.files_to_pack(workspace, chosen)))))


@pytest.fixture
def clips(tmp_path):
    return [write_audio(tmp_path / f"{name}.wav", sung(1, 130)) for name in "abc"]


def test_any_set_downloads_together(page, trained, clips):
    page.drop("clip-drop", *clips).press("Convert 3").press("Tick a").press("Tick c")
    assert page["results-together"].startswith("Download 2 ticked results")
    archive = zipped(trained, page.ticket.chosen)
    assert archive.namelist() == ["a (Ada).wav", "c (Ada).wav"] and archive.testzip() is None
    assert read_audio(archive.open("c (Ada).wav")).seconds == 1


def test_covers_name_their_source_voice_and_key_and_come_with_their_stems(page, trained, hit):
    page.drop("clip-drop", hit).set("Kind of job", "cover").press("Cover in").press("Cover in")
    page.set("Key shift (semitones)", 2).press("Cover in")
    assert page.rows("results")[0].startswith("hit → Ada hit.wav · WAV · cover · +2 semitones")
    names = zipped(trained).namelist()
    assert len(set(names)) == 12 and "hit (Ada, +2, converted vocals).wav" in names
    assert [link.attributes["download"] for link in page.markup("results").links[:8]] == names[:8]


def test_deleting_a_result_during_its_batch_harms_no_other(page, trained, clips, monkeypatch):
    add_result, may_go_on = results.add_result, threading.Event()
    monkeypatch.setattr(results, "add_result", lambda *a: (add_result(*a), may_go_on.wait(60))[0])
    page.drop("clip-drop", *clips).press("Convert 3", wait=False)
    page.settle(lambda: page.rows("results")).press("Delete a → Ada", wait=False)
    may_go_on.set()
    assert page.settle()["conversion-message"] == "3 clips converted."
    assert zipped(trained).namelist() == ["b (Ada).wav", "c (Ada).wav"]
    page.press("Tick b").press("Tick c").press("Delete the ticked").press("Delete them")
    assert not list(trained.results.glob("*/list.json"))


def test_a_deleted_voices_results_do_not_follow_its_namesake(page, trained, clip):
    vw.import_voice(trained, trained.voice_path("Ada"), "Bea")
    page.settle().press("Bea").drop("clip-drop", clip).press("Convert into")
    vw.rename_voice(trained, "Bea", "Cy")
    vw.delete_voice(trained, "Cy")
    vw.import_voice(trained, trained.voice_path("Ada"), "Cy")
    vw.rename_voice(trained, "Cy", "Di")
    assert page.settle().rows("results")[0].startswith("clip → Cy (deleted)")


def test_the_next_step_is_to_listen_only_if_there_is_a_result(page, clip, tmp_path):
    (broken := tmp_path / "broken.wav").write_text("not audio")
    assert "listen" not in page.drop("clip-drop", broken).press("Convert into")["about"]
    assert "listen" in page.drop("clip-drop", clip).press("Convert into")["about"]
    assert "listen" not in page.press("Delete clip → Ada")["about"]


def test_a_zip_offers_no_play_button_and_its_results_name_their_sources(page, clips, tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "all.zip", "w") as zip_file:
        zip_file.write(clips[0], "one/a.wav")
    assert [b.text for b in page.drop("clip-drop", archive).markup("clips").buttons] == ["×"]
    assert page.press("Convert into").rows("results")[0].startswith("a → Ada a.wav · ")


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "alac"), ("a.wav", "adpcm_ms")])
def test_what_browsers_cannot_play_is_decoded_for_them(workspace, tmp_path, name, codec):
    samples = (sung(1, 200).samples * 32767).astype(np.int16)[None]
    with av.open(str(tmp_path / name), "w") as container:
        track = container.add_stream(codec, 16_000, layout="mono")
        (frame := av.AudioFrame.from_ndarray(samples, "s16", "mono")).rate = 16_000
        container.mux([*track.encode(frame), *track.encode()])
    path = clip_to_play(workspace, tmp_path / name)
    assert path.parent == workspace.played and read_audio(path).seconds == pytest.approx(1, abs=0.2)


def test_a_wait_for_another_conversion_is_said_and_can_be_cancelled(page, clip):
    with page.drop("clip-drop", clip).host.converting([], Monitor()):
        page.press("Convert into", wait=False)
        page.settle(lambda: "Waiting for its turn, as number 1" in page["conversion-progress"])
        assert page.press("Cancel")["conversion-message"] == "Cancelled."
    assert not page.rows("results")


def test_every_result_is_listed(page, trained, clip):
    conversion, [held] = results.begin_conversion(trained, "Ada", [clip])
    done = results.Result(before=None, after=f"{conversion.folder}/source-0/{held.name}")
    results.save_conversion(trained, replace(conversion, results=(done,) * 101))
    assert len(page.settle().rows("results")) == 101


def test_the_questions_own_cancel_still_stops_a_deletion_that_waits(page, trained, clip):
    with page.drop("clip-drop", clip).host.converting([], Monitor()):
        page.press("Convert into", wait=False).press("Delete this voice", wait=False)
        cancel = next(each for each in page.buttons() if each[0] == "Cancel")
        page.press("Delete for good", wait=False).settle(lambda: "waiting" in page["voice-message"])
        page.click(cancel, wait=False)
    assert page.settle().rows("results") and trained.voice_names() == ["Ada"]


def test_a_result_names_what_sets_it_apart(page, clip):
    page.drop("clip-drop", clip).drop("backing", clip).set("Formant shift", 4)
    assert "the key is kept" in page["pitch-hint"]
    [row] = page.set("Convert from", "0.5").press("Convert into").rows("results")
    assert "Convert from: 0.5 · Formant shift: 4 · Backing track, to mix in: clip.wav" in row
