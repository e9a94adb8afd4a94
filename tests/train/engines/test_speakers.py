"""One Full voice of several speakers."""

import zipfile

import pytest
import torch

import voicewright as vw
from infer.engines.loading import read_voice
from tests.helpers.support import sung, train_in_process, write_audio
from train.dataset.examples import Corpus

PITCHES = {"Ann": 260, "Bob": 110}
QUICK = {"preset": "narrow", "batch_size": 4}


@pytest.fixture
def choir(tmp_path):
    for name, hz in PITCHES.items():
        for seed in range(2):
            write_audio(tmp_path / "choir" / name / f"day {seed}" / "a.wav", sung(2, hz, seed=seed))
    return tmp_path / "choir"


def test_each_subfolder_gets_its_own_row_pitch_and_retrieval(workspace, choir, tmp_path):
    train_in_process(workspace, choir, "v", speakers=True, steps=1, **QUICK)
    first = read_voice(workspace.voice_path("v")).weights["speakers.weight"]
    write_audio(more := tmp_path / "later" / "Bob" / "b.wav", sung(2, 110, seed=9))
    train_in_process(workspace, more, "v", add=True, steps=6, keep="last", **QUICK)
    voice, clip = (
        read_voice(workspace.voice_path("v")),
        write_audio(tmp_path / "c.wav", sung(1, 150)),
    )
    assert voice.header.speakers == {"Ann": 0, "Bob": 1}
    assert (voice.weights["speakers.weight"] != first).any(dim=1).all()
    own = [len(voice.retrieval(torch.device("cpu"), row).vectors) for row in range(2)]
    assert min(own) > 0 and sum(own) == len(voice.retrieval_vectors)
    for name, hz in PITCHES.items():
        report = vw.check_pitch(workspace, clip, "v", vw.ConvertOptions(speaker=name.lower()))
        assert report.voice_hz[1] == pytest.approx(hz, rel=0.03)
    stranger = write_audio(tmp_path / "Cy" / "c.wav", sung(2, 150))
    with pytest.raises(vw.VoicewrightError, match="none of this voice's speakers"):
        train_in_process(workspace, stranger, "v", add=True, steps=7)


def test_a_zip_has_speakers_too_and_a_loose_file_is_refused(workspace, choir, tmp_path):
    with zipfile.ZipFile(packed := tmp_path / "choir.zip", "w") as archive:
        for path in choir.rglob("*.wav"):
            archive.write(path, path.relative_to(choir))
    train_in_process(workspace, packed, "v", speakers=True, steps=1, **QUICK)
    assert vw.list_voices(workspace)[0].speakers == ("Ann", "Bob")
    write_audio(choir / "loose.wav", sung(1, 200))
    with pytest.raises(vw.VoicewrightError, match=r"“loose\.wav” is in no speaker's folder"):
        train_in_process(workspace, choir, "w", speakers=True, steps=1, **QUICK)


def test_no_crop_holds_two_speakers():
    corpus = Corpus(training=None, heldout=None, speaker_edges=torch.tensor([0, 100, 160, 300]))
    starts, rows = corpus.by_speaker(torch.arange(0, 260, 2), 40)
    edges = corpus.speaker_edges
    assert (starts >= edges[rows]).all() and (starts + 40 <= edges[rows + 1]).all()
    assert set(rows.tolist()) == {0, 1, 2}
