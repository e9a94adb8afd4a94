"""No file that we write for others holds the frames of the recordings."""

import shutil

import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional as F

import voicewright
from infer.engines.loading import read_voice
from infer.engines.pooling import VECTORS
from runtime.bundled import ROOT
from tests.helpers.support import train_in_process
from voicewright import Workspace


def earlier(tmp_path, number):
    sample = ROOT / "tests" / "samples" / f"version-{number}"
    workspace = Workspace(shutil.copytree(sample, tmp_path / "home"))
    return workspace, load_file(workspace.voice_path("sample"))[VECTORS].clone()


def holds_any(path, frames):
    vectors = load_file(path).get(VECTORS, frames[:0]).float()
    if vectors.shape[1] != frames.shape[1]:
        return False
    distinct = frames.float()[F.pairwise_distance(frames, frames.roll(1, 0)) > 0.01]
    return bool((vectors[:, None] == distinct).all(dim=2).any())


@pytest.mark.parametrize("number", [1, 2, 6, 7])
def test_an_earlier_voice_stays_whole_and_its_export_is_pooled_once(tmp_path, number):
    workspace, frames = earlier(tmp_path, number)
    before = (own := workspace.voice_path("sample")).read_bytes()
    [shared] = voicewright.export_voice(workspace, "sample", tmp_path / "out")
    assert own.read_bytes() == before and holds_any(own, frames) and not holds_any(shared, frames)
    assert voicewright.export_voice(workspace, "sample", tmp_path / "out") == [shared]

    voicewright.import_voice(workspace, shared, "again")
    [again] = voicewright.export_voice(workspace, "again", tmp_path / "out")
    assert again.read_bytes() == shared.read_bytes()
    stored, exported = load_file(own), load_file(shared)
    assert all(each.equal(exported[n]) for n, each in stored.items() if "retrieval" not in n)


def test_a_blend_of_earlier_voices_is_pooled(tmp_path):
    workspace, frames = earlier(tmp_path, 2)
    blend = voicewright.blend_voices(workspace, "sample", "sample", "both")
    assert not holds_any(blend.path, frames) and len(load_file(blend.path)[VECTORS])


@pytest.mark.parametrize("number", [2, 7])
def test_training_writes_no_frames(tmp_path, number):
    workspace, frames = earlier(tmp_path, number)
    [info] = voicewright.list_voices(workspace)
    train_in_process(workspace, [], "sample", steps=info.steps + 1, keep="last")
    voice = read_voice(info.path)
    assert voice.header.pooled and 0 < len(voice.retrieval_vectors) <= len(frames) / 6


def test_a_recording_deleted_for_good_leaves_no_frames_in_an_earlier_voice_or_its_past(tmp_path):
    workspace, frames = earlier(tmp_path, 6)
    steps = [each.step for each in voicewright.training_history(workspace, "sample")]
    assert sum(holds_any(path, frames) for path in workspace.root.rglob("*.safetensors")) > 1
    voicewright.remove_recording(workspace, "sample", "first.wav", now=True)
    assert not any(holds_any(path, frames) for path in workspace.root.rglob("*.safetensors"))
    assert read_voice(workspace.voice_path("sample")).header.pooled
    restored = voicewright.restore_voice(workspace, "sample", step=steps[-1])
    assert read_voice(restored.path).retrieval_vectors.dtype == torch.float16
