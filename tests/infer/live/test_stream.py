import json

import numpy as np
import pytest
import torch
from scipy import signal

import voicewright
from benchmarks.takes import delay_ms
from infer.audio.read import decode
from infer.audio.waveform import Audio
from infer.engines.compact.adapter import adapter_for
from infer.features.hubert import load_quantised
from infer.live.content import ContentStream
from infer.live.stream import DELAY_MS, Resampler
from infer.pretrained.store import DownloadFailed, WeightStore
from infer.voice import EncoderSpec
from runtime.messages import Monitor
from tests.helpers import formula
from tests.helpers.support import (
    invoke,
    lacking,
    measured_pitch_hz,
    read_audio,
    rms,
    sung,
    tasks_in_process,
    write_audio,
)
from voicewright import Converter, ConvertOptions, Stream, VoicewrightError
from voicewright._api.training import DEMO_CLIP

RATE = 16_000


@pytest.fixture
def voices(trained, wide_encoder, tmp_path):
    """Ada is a Compact voice, and the others are imported."""
    options = voicewright.ImportOptions(encoder=str(wide_encoder), median_pitch_hz=200)
    rvc = [formula.saved(tmp_path / "rvc.pth", formula.tiny_voice_file())]
    for name, files in (("RVC", rvc), ("so-vits", formula.tiny_sovits_files(tmp_path))):
        voicewright.import_voice(trained, files, name, options)
    return trained


def stream_of(workspace, voice="Ada", block_ms=80, **options):
    chosen = ConvertOptions(device="cpu", **options)
    return Converter(workspace, voice, chosen).stream(RATE, block_ms=block_ms)


def through(stream, samples):
    whole = samples[: len(samples) - len(samples) % stream.block_samples]
    return np.concatenate([*map(stream.process, whole.reshape(-1, stream.block_samples))])


def held(seconds, f0_hz=200):
    times = np.arange(round(seconds * RATE)) / RATE
    return sum(0.1 / n * np.sin(2 * np.pi * n * f0_hz * times) for n in range(1, 12)).astype("f")


def pitch_of(samples):
    return measured_pitch_hz(Audio(samples, RATE))


@pytest.mark.parametrize("voice", ["Ada", "RVC", "so-vits"])
def test_a_sound_comes_out_when_it_says_and_owes_nothing_to_later_ones(voices, voice):
    stream, first = stream_of(voices, voice), sung(2, 200).samples
    same = 16 * stream.block_samples
    second = np.concatenate([first[:same], 3 * sung(1, 310).samples[4000:]])
    made, other = through(stream, first), through(stream_of(voices, voice), second)
    assert rms(made[:same]) > 0.01 and np.array_equal(made[:same], other[:same])
    assert not np.allclose(made[same:], other[same : len(made)], atol=1e-3)
    if voice == "Ada":  # The others' weights are made up, so their level follows nothing.
        lag = stream.look_ahead_ms * RATE // 1000
        assert abs(delay_ms(first[: len(made) - lag], made[lag:])) <= 15
    assert stream.delay_ms == stream.look_ahead_ms + 80 and stream.load > 0


@pytest.mark.parametrize("voice", ["Ada", "RVC", "so-vits"])
def test_the_joins_of_blocks_leave_no_clicks(voices, voice):
    stream = stream_of(voices, voice, pitch=0)
    made = through(stream, held(3, 193))
    # A join is delayed by the resampler. What a predictor misses there would be heard as a click.
    windows = np.lib.stride_tricks.sliding_window_view(made[RATE:], 33)
    missed = windows[:, -1] - windows[:, :-1] @ np.linalg.lstsq(windows[:, :-1], windows[:, -1])[0]
    place = (
        np.arange(len(missed)) + RATE + 32 - DELAY_MS * RATE // 1000 + 4
    ) % stream.block_samples
    assert rms(made[RATE:]) > 0.01 and rms(missed[place < 8]) < 1.5 * rms(missed)


def test_the_pitch_and_the_voice_change_while_it_runs(voices):
    stream = stream_of(voices)
    assert pitch_of(through(stream, held(1.6, 130))[RATE:]) == pytest.approx(220, rel=0.03)
    stream.change(options=ConvertOptions(pitch=12))
    assert pitch_of(through(stream, held(1.6, 130))[RATE:]) == pytest.approx(260, rel=0.02)
    with pytest.raises(VoicewrightError, match="no voice named"):
        stream.change("Nobody")
    voicewright.import_voice(voices, voicewright.list_voices(voices)[0].path, "Twin")
    stream.change("Twin")
    levels = np.square(through(stream, held(1.6, 130))).reshape(-1, 1280).mean(axis=1)
    assert levels.min() > 0.2 * np.median(levels)


def test_the_automatic_shift_leaves_a_phrases_melody_alone(trained):
    phrase = np.concatenate([held(0.8, 130), held(1.6, 146)])
    made = through(stream_of(trained), phrase)
    assert pitch_of(made[-RATE // 2 :]) / pitch_of(made[8000:15000]) == pytest.approx(1.123, 0.02)


@pytest.mark.parametrize("gain", [0.03, 2])
def test_the_level_is_the_speakers_and_a_quiet_room_stays_silent(trained, gain):
    stream, speech = stream_of(trained), gain * sung(3, 200).samples
    made = through(stream, speech)
    assert 20 * np.log10(rms(made[RATE:]) / rms(speech[RATE:])) == pytest.approx(0, abs=2)
    room = np.random.default_rng(0).normal(0, 2e-4 * gain, 2 * RATE)
    assert not through(stream, room)[RATE:].any()


@pytest.mark.parametrize("gains", [(5, 0.06), (0.06, 3)])
def test_a_shout_and_soft_words_each_keep_their_level(trained, gains):
    first, second = ((gain * sung(2, 200).samples).clip(-1, 1) for gain in gains)
    made = through(stream_of(trained), np.concatenate([first, second]))[-2 * RATE :]
    assert 20 * np.log10(rms(made[RATE // 4 :]) / rms(second)) == pytest.approx(0, abs=2.5)


def test_only_a_full_voice_takes_a_card_and_it_falls_back(voices, simulate, monkeypatch):
    simulate(kind="cuda", capability=8.6, gflops=20_000)
    chosen, said = [], []

    def failing(plan):
        chosen.append(plan.device)
        if plan.device == "cuda":
            raise RuntimeError("CUDA error: device-side assert triggered")
        return torch.device("cpu")

    monkeypatch.setattr("infer.engines.base.activate", failing)
    for voice, devices in (("Ada", {"cpu"}), ("RVC", {"cuda", "cpu"})):
        with tasks_in_process():
            stream = Stream(voices, voice, ConvertOptions(), RATE, 80, Monitor(notify=said.append))
        assert set(chosen) == devices and rms(through(stream, held(1))) > 0.001
    assert "moves to the processor" in said[-1]


def test_bad_blocks_and_settings_get_a_sentence(trained):
    said = []
    converter = Converter(trained, "Ada", notify=said.append)
    stream = converter.stream(RATE, ConvertOptions(formant_shift=2), block_ms=40)
    assert said == ["“formant shift” has no effect live."]
    for block in (np.zeros(5), np.zeros((640, 2)), np.zeros(640, np.int16)):
        with pytest.raises(VoicewrightError, match="Give 640 floats"):
            stream.process(block)
    with pytest.raises(VoicewrightError, match="rows of equal length"):
        stream.process([[0.0], [0.0, 0.0]])
    stream.process(np.full(640, np.nan))
    assert rms(through(stream, held(1))) > 0.01
    for settings in ({"sample_rate": 11_025}, {"block_ms": 50}):
        with pytest.raises(VoicewrightError, match="Give a multiple of"):
            converter.stream(**settings)


@pytest.mark.parametrize(
    ("work_ms", "block_ms"), [(10, 40), (18, 60), (41, 80), (100, 240), (480, 800), (900, None)]
)
def test_the_trial_takes_the_shortest_block_that_keeps_up(trained, monkeypatch, work_ms, block_ms):
    monkeypatch.setattr("infer.live.stream.load_of", lambda stream, _: work_ms / 20 / stream.block)
    if block_ms:
        assert stream_of(trained, block_ms=None).block_samples == block_ms * RATE // 1000
    else:
        with pytest.raises(VoicewrightError, match=r"cannot keep up with “Ada”.*and start again"):
            stream_of(trained, block_ms=None)


def test_a_simulation_leaves_the_delay_in(trained, tmp_path):
    source = write_audio(tmp_path / "take.flac", sung(2, 130))
    done = invoke(
        trained, "live", "--voice", "Ada", "--simulate", source, "--out", tmp_path, "--json"
    )
    report, heard = json.loads(done.stdout), read_audio(tmp_path / "take.wav").resampled(RATE)
    assert heard.seconds == pytest.approx(2 + report["delay_ms"] / 1000) and report["load"] > 0
    assert abs(delay_ms(sung(2, 130).samples, heard.samples[-2 * RATE :])) <= 15


@pytest.mark.parametrize(("rate", "wanted"), [(48_000, 16_000), (16_000, 44_100), (16_000, 16_000)])
def test_resampling_in_blocks_only_delays_a_tone(rate, wanted):
    resampler, tone = Resampler(rate, wanted), np.sin(2000 * np.arange(rate) / rate).astype("f")
    made = np.concatenate([*map(resampler.push, tone.reshape(25, -1))])
    expected = np.sin(2000 * (np.arange(wanted) / wanted - DELAY_MS / 1000))
    assert np.abs(made - expected)[wanted // 100 :].max() < 0.005


def test_kept_keys_and_values_stand_in_for_the_past(trained):
    """With one layer they do not depend on the future, so only the last frames can be compared."""
    encoder, _ = load_quantised(trained.models / "wav2vec2", (1,), 1)
    samples = torch.from_numpy(signal.lfilter([1], [1, -0.85], held(1)).astype("f"))
    streams = ContentStream(encoder, provisional=6), ContentStream(encoder, provisional=50)
    short, whole = ([each.push(block) for block in samples.split(1600)][-1] for each in streams)
    assert (len(short), len(whole)) == (11, 50)
    assert (short - whole[-11:]).norm() < 0.01 * short.norm()


def test_the_adapter_brings_streamed_features_nearer_to_those_of_a_file(tmp_path):
    try:
        folder = WeightStore(tmp_path).encoder_folder("wav2vec2")
    except DownloadFailed as error:
        lacking(str(error))
    speech = decode(DEMO_CLIP, print).for_analysis()[0][: 4 * RATE]
    adapter = adapter_for(EncoderSpec(name="wav2vec2", layers=(4, 10)), 2 * 768)
    encoder, _ = load_quantised(folder, adapter.header.layers, 1)
    wanted = adapter.own_of(encoder.features(torch.from_numpy(np.pad(speech, (120, 200)))))
    stream = ContentStream(encoder, provisional=5)
    windows = [stream.push(block) for block in torch.from_numpy(speech).split(4 * 320)][1:]
    settled = torch.cat([each[-9:-5] for each in windows[1:]])
    mean, errors = settled.mean(dim=0), []
    for n in range(3, len(windows)):
        window = torch.cat([settled[4 * n - 10 : 4 * n - 4], windows[n]])
        truth = (wanted - wanted.mean(dim=0))[4 * n - 1 : 4 * n + 3]
        guesses = adapter(window[None], mean[None])[0], adapter.own_of(window - mean)
        errors.append([float((each[6:10] - truth).square().sum()) for each in guesses])
    adapted, plain = np.sum(errors, axis=0)
    assert adapted < 0.85 * plain
