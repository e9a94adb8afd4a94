"""Each control around the conversion changes the audio as its label says."""

import json
import zipfile
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import torch
from scipy import signal
from typer.testing import CliRunner

import voicewright
from infer.audio.notes import pitch_classes
from infer.audio.waveform import Audio
from infer.effects.timbre import shift_formants
from infer.effects.tuning import autotune_notes, pitch_range, transposed
from infer.features.frames import Features
from runtime.messages import Reporter
from tests.helpers.support import loaded, measured_pitch_hz, read_audio, rms, sung, write_audio
from voicewright import ConvertOptions, VoicewrightError
from voicewright._cli import cli


@pytest.fixture
def converted(trained_once):
    def convert(source, **options):
        converter = voicewright.Converter(trained_once, "Ada", ConvertOptions(**options))
        return Audio(*converter.convert_array(source.samples, source.sample_rate))

    return convert


def midi_of(audio):
    """Finer than `measured_pitch_hz`, whose lags are whole samples."""
    return 69 + 12 * np.log2(measured_pitch_hz(audio.resampled(192_000)) / 440)


@pytest.mark.parametrize(
    ("options", "note"),
    [
        ({}, 56.3),
        ({"autotune": "chromatic"}, 56),
        ({"autotune": "C major"}, 57),
        ({"autotune": "C major", "autotune_strength": 0.5}, 56.65),
        ({"autotune": "Bb minor pentatonic"}, 56),
        ({"autotune": "C major", "pitch": 5}, 62),
    ],
)
def test_autotune_acts_on_top_of_the_transposition(converted, options, note):
    source = sung(1, 440 * 2 ** ((56.3 - 69) / 12))
    assert midi_of(converted(source, **{"pitch": 0, **options})) == pytest.approx(note, abs=0.12)


def test_vibrato_does_not_make_autotune_flutter():
    midi = 57.3 + 0.4 * torch.sin(torch.arange(200) * 2 * torch.pi * 5.5 / 100)
    tuned = autotune_notes(440 * 2 ** ((midi - 69) / 12), "chromatic", 1)
    torch.testing.assert_close(tuned[10:-10], torch.full((180,), 220.0))


def features_of(f0_hz):
    ones = torch.ones(len(f0_hz))
    return Features(content=torch.empty(0), f0_hz=f0_hz, voicing=ones, loudness_db=ones)


def melody(median_hz):
    """Notes of 0.4 s, with vibrato."""
    notes = torch.tensor([0, 2, 4, 0, -3, -1, 0] * 3).repeat_interleave(40)
    return features_of(median_hz * 2 ** ((notes + 0.4 * (torch.arange(840) * 0.36).sin()) / 12))


def intonation(median_hz):
    return features_of(median_hz * 2 ** (2.5 * (torch.arange(840) * 0.09).sin() / 12))


@pytest.mark.parametrize(
    ("source", "voice", "semitones"),
    [
        (melody(400), intonation(175), 0),
        (melody(250), intonation(118), 0),
        (melody(400), intonation(118), -12),
        (melody(140), intonation(210), 12),
        (melody(400), melody(220), -12),
        (intonation(210), intonation(118), -12),
    ],
)
def test_people_sing_above_their_speech(trained_once, source, voice, semitones):
    own, warnings = pitch_range(voice), []
    moved = transposed(source, ConvertOptions(pitch="octave"), own)
    assert float(12 * (moved.f0_hz / source.f0_hz).log2().mean()) == pytest.approx(semitones)
    singer, reporter = loaded(trained_once), Reporter(warn=lambda *said: warnings.append(said))
    singer.warn_of(SimpleNamespace(has_music=False), moved, own, reporter)
    assert warnings == []


def test_keys():
    assert pitch_classes("f♯  Minor") == pitch_classes("A major") == [1, 2, 4, 6, 8, 9, 11]
    with pytest.raises(VoicewrightError, match="Give a note and a scale"):
        ConvertOptions(autotune="H dur")


def brightness_hz(audio):
    hz, power = signal.welch(audio.samples, audio.sample_rate)
    return np.average(hz, weights=power)


@pytest.mark.parametrize("semitones", [-4, 4])
def test_formant_shift_moves_a_resonance_that_far(semitones):
    pulses = (np.arange(32_000) % 160 == 0).astype("f")
    vowel = signal.lfilter(*signal.iirpeak(2000, 4, fs=16_000), pulses).astype("f")
    moved = shift_formants(Audio(vowel, 16_000), semitones)
    hz, power = signal.welch(moved.samples, 16_000, nperseg=128, nfft=2048)
    assert hz[power.argmax()] == pytest.approx(2000 * 2 ** (semitones / 12), rel=0.06)
    assert rms(moved.samples) == pytest.approx(rms(vowel), rel=0.15)


def test_formant_shift_leaves_the_pitch_alone(converted):
    low, plain, high = (converted(sung(1, 220), formant_shift=n) for n in (-5, 0, 5))
    assert 1.05 * brightness_hz(low) < brightness_hz(plain) < brightness_hz(high) / 1.05
    assert midi_of(low) == pytest.approx(midi_of(high), abs=0.1)


def test_a_backing_track_keeps_its_channels_rate_and_length(converted, tmp_path):
    tone = 0.2 * np.sin(2 * np.pi * 3000 * np.arange(88_200) / 44_100)
    soundfile.write(backing := tmp_path / "band.flac", np.stack([tone, 0 * tone], 1), 44_100)
    alone = converted(sung(1, 220), pitch="octave", sample_rate=44_100).samples
    mix = converted(sung(1, 220), backing=backing, backing_db=-6)
    assert (mix.sample_rate, mix.samples.shape) == (44_100, (88_200, 2))
    left, right = mix.samples.T
    np.testing.assert_allclose(right, np.pad(alone, (0, 44_100)), atol=1e-3)
    np.testing.assert_allclose(left - right, tone / 2, atol=1e-3)
    backing.write_text("not audio")
    with pytest.raises(VoicewrightError, match=r"backing track “band\.flac” is not audio"):
        converted(sung(1, 220), backing=backing)


def test_a_preview_skips_the_silence_and_is_transposed_like_the_whole(trained_once, tmp_path):
    parts = [np.zeros(48_000, "f"), sung(10, 150).samples, sung(14, 200).samples]
    clip = write_audio(tmp_path / "song.wav", Audio(np.concatenate(parts), 16_000))
    [path] = voicewright.convert(trained_once, clip, "Ada", tmp_path, ConvertOptions(preview=True))
    preview, report = read_audio(path), voicewright.check_pitch(trained_once, clip, "Ada")
    assert (path.name, preview.seconds) == ("song (preview).wav", 10)
    assert rms(preview.samples[:16_000]) > 0.02
    assert report.semitones == pytest.approx(12 * np.log2(220 / 200), abs=0.3)
    assert measured_pitch_hz(preview) == pytest.approx(150 * 2 ** (report.semitones / 12), rel=0.02)


def test_the_seed_gives_another_take_and_retrieval_another_sound(converted):
    usual, again, other, unretrieved = (
        converted(sung(1, 150), **options).samples
        for options in ({}, {}, {"seed": 1}, {"retrieval": 0})
    )
    assert np.array_equal(usual, again)
    assert 0 < rms(usual - other) < 0.2 * rms(usual)
    assert rms(usual - unretrieved) > 0.01 * rms(usual)


def test_presets_and_a_zip_on_the_command_line(trained, recordings, tmp_path):
    def run(*arguments):
        environment = {"VOICEWRIGHT_HOME": str(trained.root)}
        words = list(map(str, arguments))
        return CliRunner().invoke(cli, words, env=environment, catch_exceptions=False).stdout

    clip, name = recordings / "take 0.wav", "Chorus: 高い?"
    common = ("--voice", "Ada", "--out", tmp_path / "out")
    run("convert", clip, *common, "--pitch", -5, "--format", "mp3", "--save-preset", name)
    assert run("presets") == f"{name}\n"
    run(
        "convert",
        recordings,
        *common,
        "--preset",
        name,
        "--format",
        "wav",
        "--zip",
        tmp_path / "a.zip",
    )
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        assert archive.namelist() == [f"take {n}.wav" for n in range(4)]
        assert midi_of(read_audio(archive.open("take 3.wav"))) == pytest.approx(52, abs=0.15)
    assert "down 12 semitones" in run("pitch", clip, "--voice", "Ada", "--pitch", -12)
    assert json.loads(run("pitch", clip, "--voice", "Ada", "--json"))["voice_hz"][1] > 210
    assert run("presets", "--delete", name) == ""


def test_a_preset_holds_the_sound_and_says_what_is_wrong_with_an_edit(workspace):
    options = ConvertOptions(autotune="D minor", formant_shift=2, device="cpu", preview=True)
    voicewright.save_preset(workspace, "a", options)
    assert voicewright.load_preset(workspace, "a") == replace(options, device="auto", preview=False)
    path = workspace.preset_path("a")
    saved = path.read_text()
    for old, new, said in [
        ('"formant_shift": 2.0', '"formant_shift": "up"', "formant shift is the text “up”"),
        ('"formant_shift": 2.0', '"formant_shift": "2"', "formant shift is the text “2”"),
        ('"formant_shift"', '"formants"', "“formants” is not a setting"),
        ('"seed": 0', '"seed": 0.5', "whole number"),
        ('"version":', '"version";', "line 3"),
    ]:
        path.write_text(saved.replace(old, new))
        with pytest.raises(VoicewrightError, match=rf"a\.json.*{said}"):
            voicewright.load_preset(workspace, "a")
    path.write_text(saved.replace('"seed": 0', '"seed": 3.0'))
    assert repr(voicewright.load_preset(workspace, "a").seed) == "3"
    with pytest.raises(VoicewrightError, match="Choose one of: a"):
        voicewright.load_preset(workspace, "b")
