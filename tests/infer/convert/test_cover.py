from unittest import mock

import numpy as np
import pytest

import voicewright
from benchmarks.takes import as_played, write_video
from infer import separation
from infer.audio.waveform import Audio
from infer.convert.singing import Casting
from infer.effects.dynamics import lufs
from infer.effects.key_shift import shift_key
from infer.effects.mix import add_reverb
from infer.separation import without_bleed
from tests.helpers.songs import BELL_HZ, RATE, band, song, stock_separator
from tests.helpers.support import invoke, measured_pitch_hz, on_disk, read_audio, rms, write_audio
from voicewright import CoverOptions, VoicewrightError


@pytest.fixture
def covered(trained, tmp_path):
    stock_separator(trained.root / "models")

    def run(path, notify=print, **options):
        chosen = CoverOptions(**options)
        return voicewright.cover(trained, path, "Ada", tmp_path / "out", chosen, notify=notify)[0]

    return run


def loudness(audio):
    return lufs(audio.samples, audio.sample_rate)


def strongest_hz(samples, above_hz=0):
    hz = np.fft.rfftfreq(len(samples), 1 / RATE)
    return hz[(np.abs(np.fft.rfft(samples)) * (hz > above_hz)).argmax()]


def pitch_of(path):
    audio = read_audio(path)
    return measured_pitch_hz(Audio(audio.samples.mean(axis=1), audio.sample_rate))


@pytest.mark.parametrize(("rate", "sides"), [(48_000, [0, 1]), (22_050, 0)])
def test_a_cover_keeps_the_songs_form_key_and_levels(covered, tmp_path, rate, sides):
    given = Audio(song(3, 165, rate).samples[:, sides], rate)
    done = covered(write_audio(tmp_path / "song.flac", given), stems=True)
    names = [done.cover.name, done.converted_vocals.name]
    assert names == ["song.wav", "song (converted vocals).wav"]
    made, old, new = map(read_audio, (done.cover, done.vocals, done.converted_vocals))
    assert (made.samples.shape, made.sample_rate) == ((3 * rate, 2), rate)
    assert loudness(made) == pytest.approx(loudness(given), abs=0.5)
    assert loudness(new) == pytest.approx(loudness(old), abs=0.5)
    assert pitch_of(done.converted_vocals) == pytest.approx(165, rel=0.02)
    assert done.suggested_key_shift == 5


def test_surround_sound_keeps_its_loudness_and_its_sides(covered, tmp_path):
    six = np.zeros((3 * RATE, 6), np.float32)
    six[:, [0, 5]], six[:, 2] = band(3), (song().samples - band(3))[:, 0]
    made = read_audio(covered(write_audio(tmp_path / "song.wav", Audio(six, RATE))).cover)
    assert loudness(made) == pytest.approx(loudness(Audio(six, RATE)), abs=0.5)
    bell = np.abs(np.fft.rfft(made.samples, axis=0))[3 * BELL_HZ]
    assert bell[1] > 30 * bell[0]


def test_another_voice_or_mix_gets_its_own_files(covered, tmp_path):
    path = write_audio(tmp_path / "song.wav", song(1))
    first, dry, again = (covered(path, stems=True, reverb=each) for each in (0.2, 0, 0.2))
    assert first == again and dry.converted_vocals.name == "song (2) (converted vocals).wav"


def test_a_stem_that_was_overwritten_is_made_again(covered, trained, tmp_path):
    path = write_audio(tmp_path / "song.wav", song(1))
    before = covered(path).cover.read_bytes()
    for stem in trained.root.glob("stems/*"):
        stored = stem.read_bytes()
        stem.write_bytes(stored[: len(stored) // 2].ljust(len(stored), b"\0"))
    assert covered(path).cover.read_bytes() == before


def test_a_key_shift_moves_the_voice_and_the_band(covered, tmp_path):
    done = covered(write_audio(tmp_path / "song.wav", song()), key_shift=-3, stems=True)
    made = read_audio(done.cover).samples
    assert len(made) == 3 * RATE
    assert strongest_hz(made[:, 1], 4500) == pytest.approx(BELL_HZ * 2 ** (-3 / 12), rel=0.002)
    assert pitch_of(done.converted_vocals) == pytest.approx(200 * 2 ** (-3 / 12), rel=0.02)


def test_a_new_mix_or_tuning_repeats_only_what_it_changes(covered, tmp_path):
    path = write_audio(tmp_path / "song.wav", song(2))
    with (
        mock.patch.object(separation, "vocals_of", wraps=separation.vocals_of) as separating,
        mock.patch.object(Casting, "sing", autospec=True, side_effect=Casting.sing) as singing,
    ):
        first = read_audio(covered(path).cover).samples
        softer = read_audio(covered(path, vocal_db=-6, reverb=0).cover).samples
        assert (separating.call_count, singing.call_count) == (1, 1)
        covered(path, autotune="C major")
        assert (separating.call_count, singing.call_count) == (1, 2)
        covered(write_audio(path, song(2, 240)))
        assert separating.call_count == 2
    rest = slice(RATE - 1000, RATE + 1000)
    assert rms(softer[rest]) / rms(softer) > 1.1 * rms(first[rest]) / rms(first)


def test_a_long_song_on_the_disk_gives_the_same_cover(covered, tmp_path):
    held = read_audio(covered(write_audio(tmp_path / "a.wav", song(2)), key_shift=1).cover)
    with on_disk():
        spooled = read_audio(covered(write_audio(tmp_path / "b.aiff", song(2)), key_shift=1).cover)
    assert rms(spooled.samples - held.samples) < 0.01 * rms(held.samples)


def test_a_video_is_covered_as_sound_or_as_a_video(covered, tmp_path):
    video = write_video(tmp_path / "clip.mkv", [song(2, rate=16_000).samples[:, 0]], codec="flac")
    assert read_audio(covered(video).cover).seconds == pytest.approx(2, abs=0.02)
    kept = covered(video, like_source=True).cover
    assert kept.suffix == ".mkv" and len(as_played(kept)) == len(as_played(video))


def test_an_instrumental_and_a_damaged_file_get_a_sentence(covered, trained, tmp_path):
    instrumental, said = write_audio(tmp_path / "in" / "band.wav", Audio(band(2), RATE)), []
    (tmp_path / "in" / "broken.mp3").write_text("not audio")
    with pytest.raises(VoicewrightError, match="no song that can be used"):
        covered(tmp_path / "in", said.append)
    assert "“band.wav” has no singing to cover" in said[0] and "“broken.mp3” is not" in said[1]
    done = invoke(trained, "separate", instrumental, "--out", tmp_path / "stems")
    assert "seems to have no singing" in done.stderr and len(done.stdout.splitlines()) == 2


def test_a_leak_is_silenced_and_a_note_is_not():
    voice, leak = song(4).samples - band(4), 0.05 * band(4)
    voice[2 * RATE :] = 0
    kept = without_bleed(Audio(voice + leak, RATE), Audio(voice + band(4), RATE)).samples
    assert not kept[5 * RATE // 2 :].any() and rms(kept - voice) < 0.05 * rms(voice)
    assert without_bleed(Audio(leak, RATE), Audio(band(4), RATE)) is None


@pytest.mark.parametrize("semitones", [-12, -1, 5])
def test_a_shifted_band_keeps_its_tempo_level_and_sides(semitones):
    music = band(8) * (np.arange(8 * RATE) // RATE % 2)[:, None].astype("f")
    moved = shift_key(Audio(music, RATE), semitones).samples[:]
    assert strongest_hz(moved[:, 1]) == pytest.approx(BELL_HZ * 2 ** (semitones / 12), rel=0.002)
    levels = [np.square(x).reshape(8, 10, -1, 2)[:, 1:-1].mean((1, 2)) for x in (music, moved)]
    assert levels[1] == pytest.approx(levels[0], abs=5e-4)


def test_reverb_follows_the_sound_and_dies_away():
    burst = np.zeros((3 * RATE, 2), np.float32)
    burst[RATE : RATE + 2000] = np.random.default_rng(0).normal(0, 0.1, (2000, 1))
    room = add_reverb(Audio(burst, RATE), 0.5).samples[:] - burst
    before, early, late = map(rms, np.split(room, 3))
    assert before < 1e-6 < 10 * late < early and np.corrcoef(room.T)[0, 1] < 0.3
