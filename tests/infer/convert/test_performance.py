"""A result is the same performance, in either engine."""

import shutil

import numpy as np
import pytest
import torch
from scipy import signal
from torchaudio.functional import loudness

import voicewright
from benchmarks.takes import RATE, at_level, in_turn, level_db, middle, note, room, whispered
from infer.audio.waveform import Audio
from infer.features import background
from infer.features.analysis import contour_of
from tests.helpers import formula
from tests.helpers.support import measured_pitch_hz, read_audio, sung, write_audio
from voicewright import Converter, ConvertOptions, ImportOptions, Workspace
from voicewright._api.training import DEMO_CLIP

SPEECH = at_level(read_audio(DEMO_CLIP).resampled(RATE).samples[: 2 * RATE], -20)
# The toy voice knows only 220 Hz, and rings there so strongly that it would drown 110 Hz.
NOTES_HZ = (40, 49, 55, 131, 220, 440, 784, 1047, 1400, 1760, 2100)


@pytest.fixture(scope="module")
def imported(tmp_path_factory, wide_encoder):
    workspace = Workspace(folder := tmp_path_factory.mktemp("imported"))
    shutil.copytree(wide_encoder, workspace.models / "contentvec")
    files = [formula.saved(folder / "v2.pth", formula.tiny_voice_file()), formula.INDEX]
    voicewright.import_voice(workspace, files, "Ada", ImportOptions(median_pitch_hz=220))
    return workspace


def converting(workspace):
    def convert(samples, notices=None, **options):
        chosen = ConvertOptions(device="cpu", pitch_method="swiftf0", sample_rate=RATE, **options)
        notify = (notices if notices is not None else []).append
        return Converter(workspace, "Ada", chosen, notify=notify).convert_array(samples, RATE)[0]

    return convert


@pytest.fixture(params=["trained_once", "imported"])
def convert(request):
    return converting(request.getfixturevalue(request.param))


@pytest.fixture
def compact(trained_once):
    return converting(trained_once)


def lufs(samples):
    return float(loudness(torch.tensor(samples, dtype=torch.float32)[None], RATE))


def periodic_share(samples):
    """The share of 50 ms pieces that repeat themselves at a pitch from 60 to 500 Hz."""
    pieces = samples[: len(samples) // 800 * 800].reshape(-1, 800)
    lags = np.array([signal.correlate(each, each)[799:] for each in pieces])
    return np.mean(lags[:, 32:267].max(axis=1) > 0.45 * lags[:, 0])


@pytest.mark.parametrize("retrieval", [0.75, 1])
def test_phrases_keep_their_levels_and_the_whole_its_loudness(convert, retrieval):
    steps_db = np.array([-18, -48, -33])
    source, places = in_turn([at_level(SPEECH[:RATE], each) for each in steps_db], 0.3)
    result = convert(source, retrieval=retrieval)
    assert np.ptp([level_db(result[place]) for place in places] - steps_db) < 2
    assert lufs(result) == pytest.approx(lufs(source), abs=1)


def test_a_hot_take_is_limited_and_its_soft_line_stays_soft(convert):
    hot = 0.99 * np.tanh(at_level(SPEECH, -10))
    source, (loud, soft) = in_turn([hot, 0.1 * hot], 0.3)
    result = convert(source)
    assert lufs(result) == pytest.approx(lufs(source), abs=1)
    assert level_db(result[loud]) - level_db(result[soft]) == pytest.approx(20, abs=2)


def test_every_note_has_its_pitch_and_level(convert):
    source, places = in_turn([note(hz, 0.6) for hz in NOTES_HZ], 0.1)
    result = convert(source, notices := [], pitch=0)
    assert np.ptp([level_db(result[middle(place)]) for place in places]) < 3
    for hz, place in zip(NOTES_HZ, places, strict=True):
        assert abs(cents_off(result[middle(place)], hz)) < 50, hz
    assert ["far below" in notices[0], "far above" in notices[1]] == [True, True]


def cents_off(samples, hz):
    """Find the shortest period that repeats well, once the sharpest detail is smoothed away."""
    fine = signal.resample_poly(samples, 4, 1)
    smooth = signal.sosfilt(signal.butter(2, 3 * hz, fs=4 * RATE, output="sos"), fine)
    lags = signal.correlate(smooth, smooth)[len(fine) - 1 :][: round(2.2 * 4 * RATE / hz)]
    peaks, found = signal.find_peaks(lags, height=0.5 * lags[0])
    heights = found["peak_heights"]
    period = peaks[heights > 0.8 * heights.max()][0] if len(peaks) else np.inf
    return 1200 * np.log2(period * hz / (4 * RATE))


def test_a_held_note_is_steady(convert):
    tenths = convert(note(220, 3))[RATE // 5 : -RATE // 5].reshape(-1, RATE // 10)
    assert np.ptp([level_db(each) for each in tenths]) < 2


@pytest.mark.parametrize(("hum_hz", "hiss"), [(120, 0.3), (173, 0)])
def test_hum_is_not_sung(convert, hum_hz, hiss):
    speech, [place] = in_turn([SPEECH], 1)
    source = speech + room(len(speech), hum_hz, -41, hiss)
    result = convert(source, notices := [])
    for pause in (middle(slice(0, place.start)), middle(slice(place.stop, len(source)))):
        assert level_db(result[pause]) < level_db(source[pause])
        assert periodic_share(result[pause]) < 0.1 < 0.9 < periodic_share(source[pause])
    assert not notices


def test_hum_is_followed_into_a_chunk_that_missed_it_but_not_into_a_louder_or_other_note():
    loudness_db = np.repeat([0.0, -20, -20, -20], 10)
    f0_hz, found = np.repeat([50.0, 50, 50, 120], 10), np.repeat([False, True, False, False], 10)
    hum = background._carried_on(found, loudness_db, f0_hz)
    assert hum.tolist() == np.repeat([False, True, True, False], 10).tolist()


def test_hum_is_known_far_from_the_voice():
    speech = np.pad(SPEECH, (RATE, 14 * RATE))
    tracks = contour_of(Audio(speech + room(len(speech), 100, -41), RATE)).tracks
    assert tracks.voicing[100:300].mean() > 0.4 and not tracks.voicing[330:].any()


@pytest.mark.parametrize("loud_hz", [60, 120, 180, 240])
def test_a_soft_steady_note_is_not_taken_for_hum(loud_hz):
    soft, loud = (note(hz, 3, vibrato_cents=0) for hz in (120, loud_hz))
    tracks = contour_of(Audio(np.concatenate([0.1 * soft, loud]), RATE)).tracks
    assert tracks.voicing[20:280].min() > 0.5


def test_a_whisper_stays_a_whisper(convert):
    result = convert(source := whispered(SPEECH))
    assert periodic_share(result) < 0.15
    assert lufs(result) == pytest.approx(lufs(source), abs=1)


def test_denoising_takes_the_noise_out_of_the_level(compact):
    source, (_, soft, _) = in_turn([note(220, 0.6), 0.1 * note(220, 0.6), note(220, 0.6)], 0.5)
    source = source + at_level(np.random.default_rng(0).standard_normal(len(source)), -35)
    plain, cleaned = (level_db(compact(source, denoise_db=db)[middle(soft)]) for db in (0, 20))
    assert cleaned == pytest.approx(-40, abs=3) and plain > -36


def test_with_a_band_the_automatic_pitch_keeps_the_key(trained_once, compact, tmp_path):
    band = write_audio(tmp_path / "band.wav", Audio(np.zeros(RATE, "f"), RATE))
    clip = write_audio(tmp_path / "a.wav", sung(2, 130))
    for preview in (False, True):
        result = compact(sung(2, 130).samples, backing=band, preview=preview)
        assert measured_pitch_hz(Audio(result, RATE)) == pytest.approx(260, rel=0.02)
    report = voicewright.check_pitch(trained_once, clip, "Ada", ConvertOptions(backing=band))
    assert report.semitones == 12


def test_music_gets_a_notice(compact):
    times, draws = np.arange(RATE // 2) / RATE, np.random.default_rng(0)
    chords = [220 * 2 ** (draws.choice(30, 5, replace=False) / 12) for _ in range(8)]
    band = np.concatenate([np.sin(2 * np.pi * hz[:, None] * times).sum(0) for hz in chords])
    compact(np.pad(SPEECH, RATE) + at_level(band, -26), notices := [])
    assert "“the array” seems to hold music" in notices[0]
