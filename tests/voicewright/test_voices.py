from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import signal

import voicewright
from infer.engines.full.voice import FullVoice
from tests.helpers import formula
from tests.helpers.support import (
    TINY_STEPS,
    converted,
    invoke,
    loaded,
    sung,
    train_in_process,
    write_audio,
)
from train.project.record import lock_project
from voicewright import ImportOptions, VoicewrightError


def names(workspace):
    return [voice.name for voice in voicewright.list_voices(workspace)]


def add_rvc_voice(workspace, name, hz, scale=1, **shape):
    stored = formula.tiny_voice_file(**shape)
    stored["weight"] = {key: scale * tensor for key, tensor in stored["weight"].items()}
    files = [formula.saved(workspace.root / "v.pth", stored), formula.INDEX]
    voicewright.import_voice(workspace, files, name, ImportOptions(median_pitch_hz=hz))
    return FullVoice.load(workspace.voice_path(name))


def test_an_imported_voices_pitch_method_is_settled_at_import(trained, hub):
    before = add_rvc_voice(trained, "a", 100).header
    formula.saved(trained.root / "models" / "rmvpe" / "rmvpe.pt", {})
    after, voice = add_rvc_voice(trained, "b", 100).header, loaded(trained, "a")
    methods = []
    for voice.header in (before, after, replace(before, pitch_method=None)):
        methods.append(voice._own_pitch_method())
    assert methods == ["swiftf0", "rmvpe", "swiftf0"]


def test_a_renamed_voice_keeps_its_training_and_replaces_nothing(trained):
    add_rvc_voice(trained, "Bea", 200)
    with pytest.raises(VoicewrightError, match="already a voice named “Bea”"):
        voicewright.rename_voice(trained, "Ada", "Bea")
    voicewright.rename_voice(trained, "Ada", "../Zoë?")
    assert sorted(names(trained)) == ["../Zoë?", "Bea"]
    assert train_in_process(trained, [], "../Zoë?", steps=TINY_STEPS + 1).first_step == TINY_STEPS


def test_deleting_asks_first_and_waits_for_training(trained):
    def answer(words):
        return invoke(trained, "delete", "Ada", input=words)

    folder = trained.project_folder("Ada")
    with lock_project(folder):
        assert "being trained" in str(answer("y\n").exception)
    assert answer("n\n").exit_code != 0 and names(trained) == ["Ada"]
    assert answer("y\n").exit_code == 0 and names(trained) == [] and not folder.exists()
    assert "no voice named" in str(answer("y\n").exception)


def test_a_blend_lies_between_its_voices(trained):
    first, second = add_rvc_voice(trained, "a", 100), add_rvc_voice(trained, "b", 400, scale=0.5)
    info = voicewright.blend_voices(trained, "a", "b", "mix", share=0.25)
    assert info.median_pitch_hz == pytest.approx(141.4)
    blend = FullVoice.load(info.path)
    expected = {n: 0.75 * t + 0.25 * second.weights[n] for n, t in first.weights.items()}
    torch.testing.assert_close(blend.weights, expected, atol=1e-3, rtol=2e-3)
    assert len(blend.retrieval_vectors) == len(first.pooled().retrieval_vectors)
    add_rvc_voice(trained, "flat", 100, pitched=False)
    for other, why in (("Ada", "one is a Compact voice"), ("flat", "their networks differ")):
        with pytest.raises(VoicewrightError, match=why):
            voicewright.blend_voices(trained, "a", other, "bad")


@pytest.mark.parametrize("rate", [None, 24_000])
def test_compact_voices_of_one_base_blend_at_any_rates(trained, tmp_path, rate):
    low = write_audio(tmp_path / "low" / "a.wav", sung(6, 110, 24_000 if rate else 16_000, seed=5))
    train_in_process(trained, low, "Bob", steps=20, sample_rate=rate)

    def spectrum_db(name):
        made = converted(loaded(trained, name), sung(1, 160), pitch=0).resampled(16_000)
        return 10 * np.log10(signal.welch(made.samples, nperseg=64)[1][1:28])

    ada, bob = spectrum_db("Ada"), spectrum_db("Bob")
    ways = []
    for share in (0, 0.5, 1):
        info = voicewright.blend_voices(trained, "Ada", "Bob", f"mix {share}", share=share)
        assert info.median_pitch_hz == pytest.approx(220 / 2**share, rel=0.02)
        ways.append((spectrum_db(info.name) - ada) @ (bob - ada) / np.square(bob - ada).sum())
    assert ways[::2] == pytest.approx([0, 1], abs=0.2) and 0.2 < ways[1] < 0.8


def test_compact_voices_of_other_bases_are_not_blended(trained, recordings):
    train_in_process(trained, recordings, "bare", steps=1, engine="compact", base="none")
    with pytest.raises(VoicewrightError, match="did not begin from the same base"):
        voicewright.blend_voices(trained, "Ada", "bare", "bad")
