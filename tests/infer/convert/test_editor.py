"""A result drops back into the editor that its source came from."""

import zipfile

import av
import numpy as np
import pytest
import soundfile

import voicewright
from benchmarks.takes import RATE, as_played, delay_ms, in_turn, level_db, middle, note, write_video
from infer.audio.waveform import Audio
from infer.effects.dynamics import lufs
from tests.helpers.support import invoke, measured_pitch_hz, on_disk, read_audio, sung, write_audio
from voicewright import ConvertOptions, VoicewrightError

LINE, PLACES = in_turn([note(200, seconds) for seconds in (0.4, 0.6, 0.5)], 0.25)


@pytest.fixture
def convert(trained_once, tmp_path):
    def run(sources, zip_to=None, **options):
        run.notices, chosen = [], ConvertOptions(device="cpu", pitch=0, **options)
        given = {"notify": run.notices.append, "zip_to": zip_to}
        return voicewright.convert(trained_once, sources, "Ada", tmp_path / "out", chosen, **given)

    return run


def packets(path, **stream):
    with av.open(str(path)) as container:
        return [(bytes(p), p.pts * p.time_base) for p in container.demux(**stream) if p.size]


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "aac"),
        ("a.MOV", "pcm_s24le"),
        ("a.mkv", "aac"),
        ("a.webm", "libopus"),
        ("a.ts", "ac3"),
    ],
)
def test_sound_keeps_its_time_and_the_picture_its_packets(convert, tmp_path, name, codec):
    video = write_video(tmp_path / name, [LINE], 0.5, codec, lost=(1.2, 1.35))
    [sound], [copy] = convert(video), convert(video, like_source=True)
    assert (sound.name, copy.name, convert.notices) == ("a.wav", name, [])
    before = as_played(video)
    for after in map(as_played, (sound, copy)):
        for half in (slice(0, 21_000), slice(21_000, None)):
            assert abs(delay_ms(before[half], after[half])) <= 10
    assert [data for data, _ in packets(copy, video=0)] == [d for d, _ in packets(video, video=0)]
    with av.open(str(video)) as old, av.open(str(copy)) as new:
        old, new = (each.streams.audio[0].codec_context for each in (old, new))
        assert (new.name, new.sample_rate, new.channels) == (old.name, 48_000, 2)
    assert (convert(video, like_source=True) == [copy]) == (name != "a.ts")  # It holds no tags.


def test_the_default_track_is_converted_and_another_can_be_chosen(convert, tmp_path):
    video = write_video(tmp_path / "a.mkv", [note(150, 1), note(250, 1)], codec="flac", default=1)
    assert measured_pitch_hz(read_audio(*convert(video))) == pytest.approx(250, rel=0.03)
    assert "has 2 sound tracks, and track 2 is converted" in convert.notices[0]
    [copy] = convert(video, track=1, like_source=True)
    assert measured_pitch_hz(Audio(as_played(copy), RATE)) == pytest.approx(150, rel=0.03)
    assert packets(copy, audio=1) == packets(video, audio=1)
    assert packets(copy, audio=0) != packets(video, audio=0)
    assert measured_pitch_hz(read_audio(*convert(copy))) == pytest.approx(250, rel=0.03)
    with pytest.raises(VoicewrightError, match="no audio to convert"):
        convert(video, track=3)
    assert convert.notices == ["Skipped: “a.mkv” has no sound track 3. Choose a track from 1 to 2."]


def test_a_video_beside_its_source_or_of_a_rare_kind_costs_nothing(convert, tmp_path):
    (tmp_path / "out").mkdir()
    before = (video := write_video(tmp_path / "out" / "a.mp4", [LINE])).read_bytes()
    assert convert(video, like_source=True)[0].name == "a (2).mp4"
    assert video.read_bytes() == before
    assert convert(write_video(tmp_path / "b.nut", [LINE]), like_source=True)[0].name == "b.wav"
    assert "cannot be copied, so only its sound is saved" in convert.notices[0]


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels"),
    [
        ("a.wav", "PCM_24", 48_000, 2),
        ("a.wav", "FLOAT", 44_100, 6),
        ("a.wav", "PCM_U8", 11_025, 1),
        ("a.flac", "PCM_24", 96_000, 2),
    ],
)
def test_the_source_s_form_and_loudness(convert, tmp_path, name, subtype, rate, channels):
    source = Audio(sung(1, 200, rate).samples[:, None].repeat(channels, 1), rate)
    path = write_audio(tmp_path / name, source, subtype=subtype)
    for like_source in (False, True):
        [result] = convert(path, like_source=like_source, format=path.suffix[1:])
        info, audio = soundfile.info(result), read_audio(result)
        wanted = (subtype, rate, channels) if like_source else ("PCM_16", 32_000, 1)
        assert (info.subtype, info.samplerate, info.channels) == wanted
        assert lufs(audio.samples, audio.sample_rate) == pytest.approx(
            lufs(source.samples, rate), abs=1
        )
    assert info.frames == rate


def test_a_format_with_too_few_channels_says_so(convert, tmp_path):
    path = write_audio(tmp_path / "a.wav", Audio(LINE[:, None].repeat(6, 1), RATE))
    assert read_audio(*convert(path, like_source=True, format="mp3")).channels == 1
    assert "has 6 channels, too many for mp3" in convert.notices[0]


@pytest.mark.parametrize("gains", [[(1, 0), (0, 0.03), (1, 0)], [(1, 1), (1, -1), (1, 1)]])
def test_no_channel_s_sound_is_lost_and_each_stays_on_its_side(convert, tmp_path, gains):
    source = np.zeros((len(LINE), 2), "f")
    for place, pair in zip(PLACES, gains, strict=True):
        source[place] = LINE[place, None] * pair
    path = write_audio(tmp_path / "a.wav", Audio(source, RATE), subtype="FLOAT")
    with on_disk():
        result = read_audio(*convert(path, like_source=True)).samples
    for place in map(middle, PLACES):
        for before, after in zip(source[place].T, result[place].T, strict=True):
            assert max(level_db(after), -70) == pytest.approx(max(level_db(before), -70), abs=2)


def test_a_channel_with_only_room_tone_is_named(convert, tmp_path):
    hiss = 0.003 * np.random.default_rng(0).standard_normal(len(LINE))
    convert(write_audio(tmp_path / "a.wav", Audio(np.c_[LINE, hiss], RATE)))
    assert "faint, steady sound on channel 2" in convert.notices[0]


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
def test_around_a_span_every_sample_stays(convert, tmp_path, subtype):
    samples = sung(3, 200, 44_100).samples[:, None] * [1, 0.5]
    samples[5] = -1
    path = write_audio(tmp_path / "a.wav", Audio(samples, 44_100), subtype=subtype)
    before, after = (
        read_audio(each).samples for each in (path, *convert(path, start="0:01", end=2))
    )
    changed = np.flatnonzero((before != after).any(axis=1))
    assert changed[0] >= 44_100 and changed[-1] < 88_200 and len(changed) > 30_000
    assert level_db(after[44_100:88_200]) == pytest.approx(level_db(before[44_100:88_200]), abs=1.5)
    assert read_audio(*convert(path, start=2, end=99)).samples.shape == before.shape
    assert read_audio(*convert(path, start=2.5, preview=True)).seconds == pytest.approx(0.5)
    with pytest.raises(VoicewrightError):
        convert(path, start=3.5)
    assert "is 3.0 seconds long, so it has no sound in that span" in convert.notices[0]


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [(83.5, 83.5), (" 1:23.5", 83.5), ("01:01:23", 3683), ("90s", 90), ("", None), (1e-7, 1e-7)],
)
def test_times_as_people_type_them(typed, seconds):
    assert ConvertOptions(start=typed).start == seconds


@pytest.mark.parametrize(
    "options", [{"start": "1,5"}, {"end": -1}, {"start": "nan"}, {"start": 2, "end": "0:02"}]
)
def test_a_wrong_time_says_what_to_give(options):
    with pytest.raises(VoicewrightError, match="Give "):
        ConvertOptions(**options)


def test_a_tree_is_kept(trained_once, convert, tmp_path):
    play, tree = tmp_path / "play", ["act1/001.wav", "act2/a/001.wav"]
    files = [write_audio(play / name, sung(0.3, 200)) for name in tree]
    with zipfile.ZipFile(archive := tmp_path / "play.zip", "w") as packed:
        for file, name in zip(files, tree, strict=True):
            packed.write(file, name)
    for given in (play, files, [play / "act1", play / "act1" / ".." / "act2"], archive):
        written = convert(given, keep_folders=True, zip_to=tmp_path / "all.zip")
        assert written == [tmp_path / "out" / name for name in tree]
        assert zipfile.ZipFile(tmp_path / "all.zip").namelist() == tree
    (out := tmp_path / "blocked").mkdir()
    (out / "act1").write_text("mine")
    done = invoke(trained_once, "convert", play, "--voice", "Ada", "--out", out, "--keep-folders")
    assert "Skipped" in done.output and (out / tree[1]).exists()
    assert (out / "act1").read_text() == "mine"
