"""Stored files. Those in samples/ were written by released versions: never regenerate them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import voicewright
from infer.convert.stems import read_stem
from infer.engines.compact.voice import CompactVoice, Synthesiser
from infer.engines.full import synthesis as full
from infer.engines.full.voice import FullVoice
from infer.engines.loading import read_voice
from infer.features.frames import Features
from infer.pretrained.store import WeightStore
from runtime.bundled import ROOT, read_config
from runtime.files import tensor_file
from runtime.files.storage import atomic_path
from runtime.hardware.machine import Device
from runtime.messages import Monitor, explain
from runtime.processes.probe import HARDWARE
from runtime.validation import parse
from tests.helpers.support import converted, loaded, measured_pitch_hz, sung, train_in_process
from train.dataset.slices import read_slices
from train.planning.plan import Trial
from train.project.history import SNAPSHOT, History, snapshot_path, snapshot_steps
from train.project.record import Project, holds_draft, load_verdicts
from train.project.versions import load_versions
from voicewright import ConvertOptions, VoicewrightError, Workspace
from voicewright._api import results
from voicewright._api.jobs import Job
from voicewright._api.presets import read_preset
from voicewright._api.storage import tidy
from voicewright._api.timeline import go_back, timeline
from voicewright._api.uploads import WAITING, join_waiting, load_intake
from voicewright._page import voice_state as state

SAMPLES = Path(__file__).parent / "samples"
# The samples hold no speaker model, so their training asks the hub for one.
pytestmark = pytest.mark.usefixtures("hub")


@pytest.fixture
def version_1(tmp_path):
    return Workspace(shutil.copytree(SAMPLES / "version-1", tmp_path / "version-1"))


def test_a_version_1_voice_sounds_the_same(version_1):
    stored = load_file(SAMPLES / "version-1-synthesis.safetensors")
    expected = stored.pop("audio")
    synthesiser = Synthesiser(
        CompactVoice.load(version_1.voice_path("sample")), torch.device("cpu")
    )
    audio = torch.from_numpy(synthesiser.synthesise(Features(**stored), 0.8))
    assert (audio - expected).norm() < 0.02 * expected.norm()


def test_a_version_1_project_resumes(version_1):
    folder = version_1.project_folder("sample")
    [recording] = Project.load(folder).recordings
    assert read_slices(folder, recording)[0].seconds == pytest.approx(recording.seconds)
    run = train_in_process(version_1, [], "sample", steps=31)
    assert (run.first_step, run.step) == (30, 31)


def test_a_version_1_job_opens(version_1):
    job = next(Job.all(version_1), None)
    assert job.request().options.steps == 30
    assert voicewright.job_status(version_1, job.id).state == "done"


@pytest.fixture
def version_2(tmp_path):
    return Workspace(shutil.copytree(SAMPLES / "version-2", tmp_path / "version-2"))


def test_a_version_2_full_voice_sounds_the_same(version_2):
    stored = load_file(SAMPLES / "version-2-synthesis.safetensors")
    expected, voice = stored.pop("audio"), FullVoice.load(version_2.voice_path("sample"))
    synthesiser = full.Synthesiser(voice, ConvertOptions(), torch.device("cpu"))
    audio = torch.from_numpy(synthesiser.synthesise(full.FrameInputs(**stored))[:])
    assert (audio - expected).norm() < 1e-3 * expected.norm()


def test_a_version_2_data_folder_opens_whole(version_2, monkeypatch):
    job = next(Job.all(version_2), None)
    assert (job.request().options.preset, job.status().state) == ("narrow", "done")
    monkeypatch.chdir(version_2.root)
    assert WeightStore(version_2.root / "models").find("rmvpe") == Path("install")
    results = HARDWARE.read_json(version_2.root / "hardware.json")["results"]
    assert Device(**results.pop("probe")["devices"][0]).kind == "cpu"
    assert [parse(Trial, each).measured.batch_size for each in results.values()] == [1]
    run = train_in_process(version_2, [], "sample", steps=3)
    assert (run.first_step, run.step) == (2, 3)


def test_a_version_3_data_folder_opens_whole(tmp_path):
    workspace = Workspace(shutil.copytree(SAMPLES / "version-3", tmp_path / "version-3"))
    request = next(Job.all(workspace), None).request()
    assert (request.stage, request.options.keep) == ("index", "last")
    assert Project.load(workspace.project_folder("sample")).cleaning.high_pass_hz == 80
    preset = ConvertOptions(pitch=3, autotune="D minor", format="mp3")
    assert voicewright.load_preset(workspace, "sample") == preset
    train_in_process(workspace, [], "sample", steps=3)
    history = voicewright.training_history(workspace, "sample")
    assert [each.step for each in history if each.sample and each.own_sample] == [2, 3]


@pytest.mark.parametrize("sample", [f"version-{number}" for number in (4, 5, 7, 9, 10)])
def test_a_later_compact_voice_sounds_the_same_and_resumes(tmp_path, sample):
    workspace = Workspace(shutil.copytree(SAMPLES / sample, tmp_path / sample))
    stored = load_file(SAMPLES / f"{sample}-synthesis.safetensors")
    expected, voice = stored.pop("audio"), CompactVoice.load(workspace.voice_path("sample"))
    audio = Synthesiser(voice, torch.device("cpu")).synthesise(Features(**stored), 0.8)
    assert (torch.from_numpy(audio) - expected).norm() < 0.002 * expected.norm()
    steps = voice.header.steps
    assert train_in_process(workspace, [], "sample", steps=steps + 1).first_step == steps
    resumed = CompactVoice.load(workspace.voice_path("sample"))
    assert resumed.network.config == voice.network.config


def test_a_version_2_preset_opens():
    preset = ConvertOptions(denoise_db=12, like_source=True, keep_folders=True, format="wav")
    assert voicewright.load_preset(Workspace(SAMPLES / "version-6"), "sample") == preset


def test_a_stored_past_opens_whole(tmp_path, tiny_encoder):
    workspace = Workspace(shutil.copytree(SAMPLES / "version-6", tmp_path / "version-6"))
    assert [each.name for each in voicewright.list_recordings(workspace, "sample")] == ["first.wav"]
    [version] = voicewright.list_versions(workspace, "sample")
    assert (version.step, version.recordings) == (3, ("second.wav",))
    assert History.load(workspace.project_folder("sample")).restored_at == 3
    chosen = voicewright.restore_voice(workspace, "sample", step=3).path
    chosen = {name: tensor.clone() for name, tensor in load_file(chosen).items()}
    restored = voicewright.restore_voice(workspace, "sample", version=version.number).path
    torch.testing.assert_close(load_file(restored), chosen, atol=0, rtol=0)
    assert read_voice(restored).header.steps == 3
    shutil.copytree(tiny_encoder, workspace.root / "models" / "contentvec")
    assert train_in_process(workspace, [], "sample", steps=4).first_step == 3


def test_snapshots_of_the_earlier_format_become_whole_voice_files(tmp_path):
    folder = shutil.copytree(SAMPLES / "version-6" / "projects" / "sample", tmp_path / "sample")
    for step in snapshot_steps(folder):
        older = folder / "history" / f"voice-{step}.safetensors"
        fields, tensors = tensor_file.read(older, SNAPSHOT)
        tensors |= load_file(older.with_stem(f"vectors-{fields['vectors']}"))
        tensors = {name: tensor.clone() for name, tensor in tensors.items()}
        torch.testing.assert_close(load_file(snapshot_path(folder, step)), tensors, atol=0, rtol=0)
        assert read_voice(snapshot_path(folder, step)).header.steps == step
    left = sorted(path.stem for path in folder.glob("history/*.safetensors"))
    assert left == ["step-2", "step-3"]


def test_what_the_page_stored_opens():
    workspace = Workspace(SAMPLES / "version-6")
    assert state.last_selected(workspace) == "sample"
    assert state.state_of(workspace, *state.summaries(workspace)).is_reviewed
    [clip], [done] = results.load_clips(workspace).paths, results.list_conversions(workspace)
    assert clip.endswith("clip.wav") and (done.voice, len(done.results)) == ("sample", 1)


def test_a_stored_cover_and_stem_open():
    workspace = Workspace(SAMPLES / "version-8")
    [done] = results.list_conversions(workspace)
    assert done.results[0].stems["vocals"].endswith("song (vocals).wav")
    stem = read_stem(next(workspace.root.glob("stems/*.safetensors")))
    assert (stem.audio.seconds, len(stem.warnings)) == (0.02, 1)


def test_a_version_9_data_folder_opens_whole(tmp_path):
    workspace = Workspace(shutil.copytree(SAMPLES / "version-9", tmp_path / "version-9"))
    header = read_voice(voicewright.restore_voice(workspace, "sample", step=30).path).header
    assert header.pooled and header.encoder.fingerprint and header.pitch_range.sung
    assert History.load(workspace.project_folder("sample")).sampled[30]
    assert voicewright.load_preset(workspace, "sample") == ConvertOptions(like_source=True)
    assert read_stem(next(workspace.root.glob("stems/*"))).singer.sung

    assert voicewright.restore_voice(workspace, "draft") is None
    join_waiting(workspace, "draft", Monitor())
    names = [each.name for each in voicewright.list_recordings(workspace, "draft")]
    assert names == ["Microphone take.wav", "b.wav"]
    assert Project.load(workspace.project_folder("draft")).cleaning.high_pass_hz == 80


def test_a_version_11_data_folder_opens_whole_with_its_messages_ids(tmp_path):
    workspace = Workspace(shutil.copytree(SAMPLES / "version-11", tmp_path / "version-11"))
    folder, job = workspace.project_folder("sample"), next(Job.all(workspace))
    [recording], [done] = Project.load(folder).recordings, results.list_conversions(workspace)
    assert recording.flaws[0].values["problem"].values == {"share": "45%"}
    assert read_slices(folder, recording)[0].seconds == pytest.approx(recording.seconds)
    assert load_verdicts(folder) == {recording.digest: ()}
    assert job.status().message.id == "“{name}” is ready after {count} steps."
    assert done.settings[0].id == "step {step}"
    [(problem, _)] = read_stem(next(workspace.stems.iterdir())).warnings
    assert problem.id.startswith("seems to hold music")
    probe = HARDWARE.read_json(workspace.root / "hardware.json")["results"]["probe"]
    assert parse(Device, probe["devices"][0]).kind == "cpu"
    assert read_voice(snapshot_path(folder, 121)).header.steps == 121
    assert train_in_process(workspace, [], "sample", steps=122).first_step == 121


def test_a_version_12_history_and_what_the_page_stored_open():
    workspace = Workspace(SAMPLES / "version-12")
    history = History.load(folder := workspace.project_folder("sample"))
    [run], [recording] = history.runs, voicewright.list_recordings(workspace, "sample")
    assert (run.after_step, run.has_gained, recording.in_voice) == (121, True, True)
    assert run.unseen[0].startswith(recording.id) and history.inherited == run.seen
    assert load_intake(folder).remarks[0].id == "Skipped: {reason}"
    assert results.load_clips(workspace).attached["backing"].endswith("band.wav")
    [done] = results.list_conversions(workspace)
    assert (done.semitones, done.voice_is_deleted, done.results[0].source) == (2, True, "band.wav")
    assert voicewright.load_preset(workspace, "cover") == voicewright.CoverOptions(reverb=0.5)
    assert read_preset(workspace, "text").reading == {"reader": "es", "speed": 1.5}


def test_a_version_13_draft_converts_and_gives_way_to_training(tmp_path):
    workspace = Workspace(shutil.copytree(SAMPLES / "version-13", tmp_path / "version-13"))
    assert holds_draft(workspace.project_paths("sample"))
    made = converted(loaded(workspace, "sample"), sung(1, 130))
    assert measured_pitch_hz(made) == pytest.approx(220, rel=0.03)
    train_in_process(workspace, [], "sample", steps=1)
    assert not voicewright.list_voices(workspace)[0].is_draft


def test_a_version_14_choice_of_person_card_and_spans_open(tmp_path):
    workspace = Workspace(shutil.copytree(SAMPLES / "version-14", tmp_path / "version-14"))
    card = voicewright.voice_card(workspace, "shared")
    assert (card.author, card.terms, card.likeness) == ("An author", "No ads.", 0.75)
    assert card.sample.startswith(b"OggS")
    assert [each.chosen for each in voicewright.choose_person(workspace, "sample")] == [False, True]
    her, him = voicewright.list_recordings(workspace, "sample")
    assert (her.seconds, him.seconds) == (0, 2)
    folder = workspace.project_folder("sample")
    assert len(load_verdicts(folder)) == 2
    assert load_versions(folder)[0].recordings[0].selection.whole_seconds == 2
    assert next(Job.all(workspace)).request().options.person == "2"
    [waiting] = folder.glob("waiting/*/waiting.json")
    assert WAITING.load(voicewright.TrainOptions, waiting).person == "all"
    clips = results.load_clips(workspace)
    assert (clips.people[0].number, clips.cast, clips.spans[0].text) == (1, {1: ""}, "Yes.")


def test_a_version_15_song_and_preset_open():
    workspace = Workspace(SAMPLES / "version-15")
    clips = results.load_clips(workspace)
    assert (clips.song.notes[0].name, clips.octaves, clips.corrections) == (
        "A3",
        {1: -1},
        {0: "B3"},
    )
    assert voicewright.load_preset(workspace, "cover") == voicewright.CoverOptions(harmony_db=-6)


def test_a_version_16_narrow_voice_sounds_the_same_and_resumes(tmp_path):
    workspace = Workspace(shutil.copytree(SAMPLES / "version-16", tmp_path / "version-16"))
    stored = load_file(SAMPLES / "version-16-synthesis.safetensors")
    expected, voice = stored.pop("audio"), FullVoice.load(workspace.voice_path("sample"))
    synthesiser = full.Synthesiser(voice, ConvertOptions(), torch.device("cpu"))
    clip = Features(**stored | {"content": stored["content"].numpy()})
    audio = torch.from_numpy(synthesiser.synthesise(synthesiser.inputs(clip))[:])
    assert (audio - expected).norm() < 1e-3 * expected.norm()
    assert train_in_process(workspace, [], "sample", steps=4).first_step == 3


def test_an_earlier_history_is_listed_whole_and_each_entry_can_be_used(tmp_path):
    workspace = Workspace(shutil.copytree(SAMPLES / "version-6", tmp_path / "version-6"))
    entries = timeline(workspace, "sample")
    lists = [[r.name for r in each.recordings] for each in entries if hasattr(each, "recordings")]
    assert sorted(lists) == [["first.wav"], ["second.wav"]] and len(entries) >= 4
    for entry in (each for each in entries if not each.in_use):
        go_back(workspace, "sample", entry.id)
        in_use = (each for each in timeline(workspace, "sample") if each.in_use)
        assert entry.step in [each.step for each in in_use if type(each) is type(entry)]


@pytest.mark.parametrize("number", range(1, 6))
def test_an_earlier_voice_survives_tidying_and_can_be_restored_after_training(tmp_path, number):
    workspace = Workspace(shutil.copytree(SAMPLES / f"version-{number}", tmp_path / "home"))
    stored = [path for path in workspace.root.glob("projects/**/*") if path.is_file()]
    for path in stored:
        os.utime(path, (0, 0))
    tidy(workspace)
    assert all(path.exists() for path in stored)
    [voice], listed = (
        voicewright.list_voices(workspace),
        voicewright.list_recordings(workspace, "sample"),
    )
    before = voice.path.read_bytes()
    train_in_process(workspace, [], "sample", steps=voice.steps + 1, keep="last")
    assert voice.path.read_bytes() != before
    voicewright.restore_voice(workspace, "sample")
    assert voice.path.read_bytes() == before
    assert voicewright.list_recordings(workspace, "sample") == listed and listed[0].in_voice


def rewrite_header(path, change):
    raw = path.read_bytes()
    metadata = json.loads(raw[8 : 8 + int.from_bytes(raw[:8], "little")])["__metadata__"]
    header = json.loads(metadata["voicewright"]) | change
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    save_file(tensors, path, {"voicewright": json.dumps(header)})


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 99}, "newer Voicewright"),
        ({"engine": "other"}, "Update Voicewright"),
        ({"format": "voicewright-checkpoint"}, "not a Voicewright voice"),
        ({"encoder": {"name": "../elsewhere", "layers": [1]}}, "is damaged"),
        ({"config": {}}, "is damaged"),
        ({"config": {"finish": {"voiced_noise_cut": 1}}}, "is damaged"),
        ({"sample_rate": 0}, "is damaged"),
    ],
)
def test_a_voice_that_cannot_be_used_says_why(version_1, change, words):
    rewrite_header(version_1.voice_path("sample"), change)
    with pytest.raises(VoicewrightError, match=words):
        read_voice(version_1.voice_path("sample"))


def test_one_damaged_voice_does_not_hide_the_others(version_1):
    version_1.voice_path("cut").write_bytes(version_1.voice_path("sample").read_bytes()[:-50])
    notices = []
    assert [v.name for v in voicewright.list_voices(version_1, notify=notices.append)] == ["sample"]
    assert "cut.safetensors" in notices[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_open_as_notepad_saves_them(version_1, monkeypatch, encoding):
    folder, config = (
        version_1.project_folder("sample"),
        version_1.root / "configs" / "compact.toml",
    )
    before = Project.load(folder), read_config("compact")
    shutil.copytree(ROOT / "configs", config.parent)
    for path in (folder / "project.json", config):
        path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    monkeypatch.setattr("runtime.bundled.ROOT", version_1.root)
    assert (Project.load(folder), read_config("compact")) == before
    config.write_text("[network")
    with pytest.raises(VoicewrightError, match=r"compact\.toml.*Undo the last edit"):
        read_config("compact")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError) as raised, atomic_path(tmp_path / "file") as temporary:
        temporary.write_text("half")
        raise OSError(28, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    assert "disk is full" in explain(raised.value, "")


@given(st.from_regex(r"[a-zé録./\\:*?%<>]{1,12}", fullmatch=True) | st.sampled_from(["CON", ".."]))
def test_any_name_is_one_portable_file_and_comes_back_unchanged(tmp_path_factory, name):
    workspace = Workspace(tmp_path_factory.mktemp("names"))
    assert workspace.project_folder(name).resolve().parent == workspace.root / "projects"
    path = workspace.voice_path(name)
    assert not set(path.name) & set("\\:*?<>") and path.stem != "CON"
    path.parent.mkdir()
    path.touch()
    assert workspace.voice_paths() == {name: path}


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("voicewright._cli, train.pipeline, train.dataset.intake", "torch gradio"),
        ("infer.convert.batch, infer.convert.songs", "transformers onnx scipy.signal librosa"),
        (
            "train.fit, train.planning.trial, train.engines.compact.trainer",
            "av soundfile soxr scipy librosa transformers swift_f0 huggingface_hub gradio",
        ),
    ],
)
def test_light_modules_stay_light(modules, unwanted):
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert not set(loaded.split()) & set(unwanted.split())
