"""Full's narrow preset: its base, and the voices that start from it."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import voicewright as vw
from benchmarks.takes import RATE, note
from infer.audio.read import decode
from infer.audio.waveform import Audio
from infer.engines.full.config import FullConfig
from infer.engines.full.synthesis import Synthesiser
from infer.engines.full.voice import why_not_blendable
from runtime.files import tensor_file
from runtime.hardware.plan import Plan
from runtime.messages import Monitor
from runtime.validation import parse
from tests.helpers.support import (
    converted,
    loaded,
    measured_pitch_hz,
    on_disk,
    read_audio,
    rms,
    sung,
    tasks_in_process,
    train_in_process,
    write_audio,
)
from train.base import full as making
from train.engines.full.engine import BASE_FILE, BASE_RATE, FullTraining, checked_settings
from train.engines.full.gan import Gan
from train.engines.protocol import BASE
from train.loop.compute import Compute
from voicewright._api.first_run import judge_fidelity
from voicewright._api.training import DEMO_CLIP, DEMO_RECORDINGS


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Its voice comes from choosing Full on a processor, with nothing downloaded."""
    workspace, notices = vw.Workspace(tmp_path_factory.mktemp("narrow")), []
    monitor = Monitor(notify=notices.append)
    train_in_process(workspace, DEMO_RECORDINGS, "Ada", monitor, engine="full", steps=3)
    assert any("would take" in each and "preset narrow" in each for each in notices)
    return workspace


def test_the_base_is_small_credited_and_well_into_its_adversarial_phase():
    header = tensor_file.read_header(BASE_FILE, BASE)
    training = checked_settings("narrow", BASE_RATE, has_base=False)["training"]
    assert BASE_FILE.stat().st_size < 25e6 and "CC BY 4.0" in header["credit"]
    assert header["steps"] == training["default_steps"] >= training["mel_only_steps"] + 3000


def test_the_hardware_check_says_why_full_is_narrow_unless_v2_was_chosen(home):
    with tasks_in_process():
        left_open, chosen = (
            vw.check_hardware(home, vw.TrainOptions(device="cpu", **options), trial=False)
            for options in ({"engine": "full"}, {"preset": "v2"})
        )
    assert (left_open.preset, chosen.preset) == ("narrow", "v2")
    assert "preset narrow" in left_open.text and "narrow" not in chosen.text


def test_three_steps_from_the_base_keep_a_clips_melody_and_cannot_go_to_rvc(home, tmp_path):
    source = decode(DEMO_CLIP, print)
    assert "follows" in judge_fidelity(source, converted(loaded(home), source, pitch=0))
    with pytest.raises(vw.VoicewrightError, match="it is a narrow voice"):
        vw.export_voice(home, "Ada", tmp_path, format="rvc")


def test_chunks_join_exactly(home):
    clip = decode(DEMO_CLIP, print)
    whole = converted(loaded(home), clip).samples[:]
    with on_disk():
        chunked = converted(loaded(home, chunk=0.2), clip).samples[:]
    assert rms(chunked - whole) < 1e-4 * rms(whole)


def test_an_offset_that_marks_the_speaker_does_not_reach_the_network(home):
    voice, options = loaded(home), vw.ConvertOptions()
    clip = voice.extractor(options).features(decode(DEMO_CLIP, print).on_grid(16_000)[:])
    synthesiser = Synthesiser(voice.voice, options, voice.device)
    plain, other = (
        synthesiser.frames(synthesiser.inputs(each), slice(None)).content
        for each in (clip, replace(clip, content=clip.content[:] + 1))
    )
    assert (other - plain).square().mean().sqrt() < 0.5


def test_it_streams_a_note_at_its_pitch_and_without_gaps(home):
    options = vw.ConvertOptions(device="cpu", pitch=0)
    stream = vw.Converter(home, "Ada", options).stream(16_000, block_ms=80)
    blocks = sung(2.4, 190).samples.reshape(-1, stream.block_samples)
    made = np.concatenate([*map(stream.process, blocks)])[16_000:]
    assert measured_pitch_hz(Audio(made, 16_000)) == pytest.approx(190, rel=0.03)
    assert rms(made) > 0.01


def test_a_note_far_above_the_voice_keeps_its_pitch(home):
    made = converted(loaded(home), Audio(note(1047, 1), RATE), pitch=0).on_grid(RATE)[:]
    spectrum = np.abs(np.fft.rfft(made, RATE))
    assert spectrum.argmax() == pytest.approx(1047, rel=0.03)


def test_a_voice_stored_before_a_setting_existed_blends_with_a_new_one(home):
    new = loaded(home).voice
    config = {name: value for name, value in new.header.config.items() if name != "predicts_pitch"}
    assert config != new.header.config
    assert why_not_blendable(new, replace(new, header=replace(new.header, config=config))) is None


def test_the_held_out_error_hears_a_buzz_where_the_spectrum_is_right():
    settings, compute = checked_settings("narrow", BASE_RATE), Compute.of(Plan())
    config = FullConfig(**settings["network"], content_width=8)
    gan = Gan(config, parse(FullTraining, settings["training"]), BASE_RATE, compute)
    vocoder, f0_hz = gan.generator.source.vocoder, torch.full((4, 100), 100.0)

    def sound(harmonic_share):
        gains = 0.05 * torch.tensor([harmonic_share, 1 - harmonic_share]).sqrt()
        filters = gains.log()[:, None].expand(4, 100, 2, config.filter_points)
        return vocoder.crops(filters, f0_hz, torch.ones_like(f0_hz))

    torch.manual_seed(0)
    alike, buzzing = (gan.errors(sound(share), sound(0.4), f0_hz) for share in (0.4, 0.999))
    assert buzzing.reported - alike.reported > 0.2 + abs(buzzing.mel - alike.mel) / 2


@pytest.mark.parametrize("options", [{"base": "none"}, {"use_pitch": False}])
def test_without_the_base_it_says_so_and_learns(workspace, hub, recordings, tmp_path, options):
    errors, notices = [], []
    monitor = Monitor(report=lambda p: errors.append(p.heldout_error), notify=notices.append)
    options |= {"preset": "narrow", "steps": 30, "batch_size": 2}
    train_in_process(workspace, recordings, "v", monitor, **options)
    errors = list(filter(None, errors))
    assert errors[-1] < 0.85 * errors[0]
    assert any("starts from nothing" in notice for notice in notices)
    [result] = vw.convert(workspace, recordings / "take 0.wav", "v", tmp_path / "out")
    assert rms(read_audio(result).samples) > 0.01
    with pytest.raises(vw.VoicewrightError, match="engine full and cannot change to compact"):
        train_in_process(workspace, [], "v", engine="compact")


def test_the_command_makes_a_base_and_resumes_into_the_adversarial_phase(tmp_path):
    speech, out = tmp_path / "speech", tmp_path / "base.safetensors"
    write_audio(speech / "librispeech" / "1-1.flac", sung(7, 120))
    write_audio(speech / "dataset-voice-kerstin" / "verified" / "a.flac", sung(7, 170, 48_000))

    def made(steps):
        options = ["--steps", steps, "--mel-only-steps", 2, "--batch-size", 2, "--out", out]
        making.main(list(map(str, [speech, tmp_path / "work", *options])))
        header, tensors = tensor_file.read(out, BASE)
        return header["steps"], {name: each.clone() for name, each in tensors.items()}

    (_, first), (_, warm), (steps, last) = made(1), made(2), made(30)
    critic = "discriminator.0.out.bias"
    assert first[critic].equal(warm[critic]) and not warm[critic].equal(last[critic])
    assert steps == 30 and len(last["generator.speakers.weight"]) == 4
