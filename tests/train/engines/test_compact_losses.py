"""What Compact's losses can tell apart, and what training does without CAM++."""

import os
import shutil
from dataclasses import replace

import pytest
import torch

import voicewright
from infer.audio.read import decode
from infer.engines.compact.voice import CompactVoice
from infer.engines.retrieval import PooledRetrieval
from infer.engines.vocoder import HARMONIC, NOISE, Vocoder
from infer.features.frames import Features
from infer.pretrained.catalogue import CAMPPLUS, catalogue
from runtime.bundled import ASSETS
from runtime.messages import Monitor
from tests.helpers.hub import folder_of
from tests.helpers.speaker_model import FILE, exported, stock_speaker_model, tiny_speaker_model
from tests.helpers.support import train_in_process
from tests.train.engines.test_compact_base import from_base
from train.engines.compact import engine
from train.engines.compact.campplus import CamPlusPlus, OnnxGraph
from train.engines.compact.engine import Compact
from train.engines.compact.practice import Others
from train.engines.compact.speaker_loss import SpeakerLoss, SpeakerMemory
from train.engines.losses import Periodicity, ReconstructionLoss
from train.engines.speaker_network import load_speaker_network
from train.loop.budget import Budget
from train.loop.compute import Compute
from train.planning.trial import synthetic_trainer

CPU = torch.device("cpu")


@pytest.mark.parametrize("rate", [16_000, 40_000, 48_000])
@pytest.mark.parametrize("f0_hz", [70, 220, 700])
def test_the_reported_error_tells_pulses_from_air_of_the_same_power(rate, f0_hz):
    torch.manual_seed(0)
    ones, vocoder = torch.ones(4, 64), Vocoder(16, rate)
    given = Features(content=ones, f0_hz=f0_hz * ones, voicing=ones, loudness_db=0 * ones)
    buzzing = torch.tensor([-3.0, -9.0])[:, None].repeat(4, 64, 1, 16)
    airy = buzzing.clone()
    airy[..., HARMONIC, 8:], airy[..., NOISE, 8:] = -9, -3
    real, *made = (vocoder.crops(each, given.f0_hz, ones) for each in (airy, airy, buzzing))
    right, wrong = (ReconstructionLoss(rate)(each, real, given) for each in made)
    assert wrong.periodicity > 3 * right.periodicity
    assert wrong.reported > right.reported + 0.2


def test_an_onnx_graph_gives_the_values_and_gradients_of_its_network(tmp_path):
    bands = torch.randn(3, 230, 80, requires_grad=True)
    networks = OnnxGraph(stock_speaker_model(tmp_path), CPU), tiny_speaker_model()
    made, wanted = (each(bands) for each in networks)
    torch.testing.assert_close(made, wanted)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), bands) for each in (made, wanted)))


@pytest.fixture(scope="module")
def speech():
    """Crops of a synthetic speaker, and of the same speaker made a fifth larger."""
    files = (ASSETS / "demo" / "synthetic-voice").glob("*.ogg")
    audio = decode(max(files, key=lambda file: file.stat().st_size), print)
    crops = []
    for rate in (16_000, 19_200):
        samples = torch.from_numpy(audio.resampled(rate).samples[:])
        crops.append(samples.unfold(0, 20_480, 20_480)[:16])
    return crops


def test_the_speaker_loss_knows_a_person_and_leads_towards_them(speech, tmp_path):
    person, other = speech
    network = load_speaker_network(engine.BASE_FOLDER / engine.SPEAKER_FILE)
    loss = SpeakerLoss(person[::2], network, None, 4)
    assert loss.score(person[1::2]) < 0.8 * loss.score(other[1::2])

    loss = SpeakerLoss(person, network, CamPlusPlus(stock_speaker_model(tmp_path), CPU), 4)
    made = other.clone().requires_grad_()
    [slope] = torch.autograd.grad(loss.for_training(made, SpeakerMemory()), made)
    with torch.no_grad():
        assert loss.score(made - 1e-3 * made.norm() * slope / slope.norm()) < loss.score(made)


def test_other_peoples_content_is_retrieved_and_put_at_the_voices_pitch():
    torch.manual_seed(0)
    network = from_base()
    network.median_f0_hz.fill_(300)
    retrieval = PooledRetrieval(torch.randn(40, 192), torch.zeros(40, 2), 0.3)
    others = Others.load(engine.BASE_FOLDER / engine.OTHERS_FILE, network, retrieval)
    drawn = others.crops(64, 128)
    assert len(others.source.content) > 100 and drawn.blended.content.shape == (64, 64, 192)
    assert drawn.source.f0_hz[drawn.source.voicing > 0.5].median() == pytest.approx(300, rel=0.05)
    assert not drawn.blended.content.allclose(drawn.source.content)


def notices_of_training(workspace, recordings, steps):
    notices = []
    train_in_process(workspace, recordings, "v", Monitor(notify=notices.append), steps=steps)
    [voice] = voicewright.list_voices(workspace)
    said = [each for each in notices if "without CAM++" in each]
    assert bool(said) == voice.lacks_campplus
    return said


def test_a_voice_without_campplus_says_so_until_it_is_trained_with_it(workspace, recordings, hub):
    models = workspace.models
    shutil.rmtree(models / CAMPPLUS)
    assert "huggingface.co/csukuangfj" in notices_of_training(workspace, recordings, 1)[0]

    hub.files[folder_of(catalogue()[CAMPPLUS].sources[0].repo) + FILE] = exported()
    assert "tomorrow" in notices_of_training(workspace, [], 2)[0]
    os.utime(models / f".{CAMPPLUS}-failed", (0, 0))
    assert not notices_of_training(workspace, [], 3)


def test_a_damaged_speaker_model_is_named_and_training_goes_on(workspace, recordings):
    (path := workspace.models / CAMPPLUS / FILE).write_bytes(exported()[:500])
    assert str(path) in notices_of_training(workspace, recordings, 1)[0]


def test_training_gives_a_voice_its_room(trained_once):
    assert CompactVoice.load(trained_once.voice_path("Ada")).network.room.taps.any()


def test_a_conversion_that_has_lost_its_pitch_is_noticed():
    torch.manual_seed(0)
    ones, vocoder = torch.ones(2, 64), Vocoder(16, 16_000)
    given = Features(content=ones, f0_hz=130 * ones, voicing=ones, loudness_db=0 * ones)
    clear = torch.tensor([-3.0, -6.0])[:, None].repeat(2, 64, 1, 16)
    made = (vocoder.crops(each, given.f0_hz, ones) for each in (clear, clear.flip(2)))
    sung, whispered = (Periodicity(16_000).lost_pitch(each, given) for each in made)
    assert sung == 0 and whispered > 0.6


def test_each_run_rebuilds_first_and_then_converts_against_a_still_anchor():
    trainer = synthetic_trainer(Compact().size(None, 16_000), Compute(), 2)

    def moves(budget):
        parts = (trainer.anchor.average.head.weight, trainer.memory.mean)
        before = [each.clone() for each in parts]
        assert trainer.step(budget)
        return [not each.equal(old) for each, old in zip(parts, before, strict=True)]

    run = Budget(seed=0, step=200, first_step=200, last_step=300)
    # A checkpoint of an earlier release has no anchor, even in the middle of a run.
    trainer.network.head.weight.data += 0.01
    assert moves(replace(run, step=250)) == [True, True]
    assert moves(replace(run, step=251)) == [False, True]
    assert moves(run) == [True, False]
