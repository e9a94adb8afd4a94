import subprocess

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import voicewright
from benchmarks import covers, mixes
from benchmarks.separator import make_separator
from infer.audio.waveform import Audio
from infer.kernels.graph import Graph
from infer.separation import BINS, HOP, TILE_FRAMES, WINDOW, Spleeter, vocals_of
from tests.helpers.published import publish
from tests.helpers.songs import RATE, band, song, stock_separator, tiny_htdemucs
from tests.helpers.support import SHARED, lacking, read_audio, rms, write_audio
from voicewright import VoicewrightError


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    try:
        make_separator(folder := tmp_path_factory.mktemp("spleeter"))
    except subprocess.CalledProcessError:
        lacking("the test copy of Spleeter cannot be downloaded")
    return Spleeter(folder / "vocals.fp16.onnx", folder / "accompaniment.fp16.onnx")


def test_real_weights_separate_as_well_as_the_reference(real, tmp_path):
    cases = [(*covers.true_stems(tmp_path), 4.6)]
    if mixes.MUSIC.exists() and SHARED.exists():
        own = mixes.mixes(SHARED / "voices" / "singing", "alone", 0)
        cases += [(x.lead, x.whole, db) for db, x in zip((8.5, 11.3), own, strict=False)]
    for voice, mix, reference_db in cases:
        assert covers.sdr(voice, vocals_of(Audio(mix, RATE), real).samples[:]) > reference_db - 0.5


def test_chunks_equal_one_transform_of_the_whole(real):
    mix = song(15).samples
    mix *= 0.15 / rms(mix)
    window, whole = torch.hann_window(WINDOW), F.pad(torch.from_numpy(mix).T, (0, 2 * HOP))
    spectrum = torch.stft(whole, WINDOW, HOP, None, window, True, "constant", return_complex=True)
    tiles = spectrum.mT.abs().split(TILE_FRAMES, dim=1)
    mask = torch.cat([real.mask(tile) for tile in tiles], dim=1).mT
    expected = torch.istft(spectrum * mask, WINDOW, HOP, None, window, length=len(mix)).T.numpy()
    assert len(tiles) == 2 and rms(expected) > 1e-3
    assert np.abs(vocals_of(Audio(mix, RATE), real).samples[:] - expected).max() < 1e-4


@pytest.mark.parametrize("shape", [[2, None], [None, 2]])
def test_the_order_of_the_axes_is_read_from_the_file(tmp_path, shape):
    for name, sides in (("left", [1, 0]), ("right", [0, 1])):
        graph, sides = Graph(), np.array(sides, "f").reshape(*(n or 1 for n in shape), 1, 1)
        kept = graph.add("Mul", "x", sides)
        (tmp_path / name).write_bytes(graph.serialise({"x": [*shape, TILE_FRAMES, BINS]}, [kept]))
    mix = song(1)
    vocals = vocals_of(mix, Spleeter(tmp_path / "left", tmp_path / "right")).samples[:]
    assert rms(vocals - mix.samples * [1, 0]) < 0.01 * rms(mix.samples)


@pytest.mark.parametrize(("rate", "sides"), [(44_100, [0, 1]), (48_000, [0, 1]), (22_050, 0)])
def test_the_stems_add_up_to_the_song(workspace, hub, tmp_path, rate, sides):
    publish(hub, "spleeter")
    given = Audio(song(2, rate=rate).samples[:, sides], rate)
    path = write_audio(tmp_path / "my.song.wav", given, subtype="FLOAT")
    [done] = voicewright.separate(workspace, path, tmp_path / "out")
    assert [done.vocals.name, done.backing.name] == [
        "my.song (vocals).wav",
        "my.song (backing).wav",
    ]
    vocals, backing = map(read_audio, (done.vocals, done.backing))
    assert vocals.sample_rate == rate
    assert np.abs(vocals.samples + backing.samples - given.samples).max() < 1e-6
    assert rms(backing.samples - band(2, rate)[:, sides]) < 0.003


def test_htdemucs_shows_its_terms_first_and_runs_through_its_package(workspace, hub, tmp_path):
    publish(hub, "htdemucs")
    path, said = write_audio(tmp_path / "song.wav", song(2.2), subtype="FLOAT"), []
    [done] = voicewright.separate(
        *(workspace, path, tmp_path / "out"),
        separator="htdemucs",
        notify=lambda words: said.append((words, [each.method for each in hub.requests])),
    )
    assert "only for scientific purposes" in said[0][0] and "GET" not in said[0][1]
    vocals, backing = (read_audio(each).samples for each in (done.vocals, done.backing))
    assert rms(vocals) > 1e-4 and np.abs(vocals + backing - song(2.2).samples).max() < 1e-5


def test_a_wrong_separator_is_named(workspace, tmp_path):
    path, models = write_audio(tmp_path / "song.wav", song(1)), workspace.root / "models"
    (stock_separator(models) / "vocals.fp16.onnx").write_text("cut short")
    (models / "htdemucs").mkdir()
    (models / "htdemucs" / "955717e8.safetensors").write_bytes(tiny_htdemucs("builtins.dict"))
    for separator, words in (
        (tmp_path, "is not a separator"),
        ("spleeter", r"vocals\.fp16\.onnx” is damaged"),
        ("htdemucs", "is not HTDemucs"),
    ):
        with pytest.raises(VoicewrightError, match=words):
            voicewright.separate(workspace, path, tmp_path / "out", separator=separator)
