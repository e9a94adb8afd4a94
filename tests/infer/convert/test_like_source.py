"""A result keeps its source's kind, tags, shape and room."""

from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
from scipy import signal

import voicewright
from benchmarks.takes import RATE, as_played, in_turn, level_db, note, write_video
from infer.audio import video
from infer.audio.formats import OUTPUT_FORMATS
from infer.audio.read import Origin, Picture, read_recording
from infer.audio.sources import CONVERTED_TAG, Mark, is_tagged
from infer.audio.waveform import Audio
from infer.audio.write import encode_audio
from tests.helpers.songs import song, stock_separator
from tests.helpers.support import read_audio, rms, sung, write_audio
from voicewright import ConvertOptions, CoverOptions

TAGS = {"title": "Zoë's song", "artist": "The Two", "comment": "Take 3"}


@pytest.fixture
def convert(trained_once, tmp_path):
    def run(source, **options):
        chosen = ConvertOptions(device="cpu", pitch=0, **options)
        return voicewright.convert(trained_once, source, "Ada", tmp_path / "out", chosen)[0]

    return run


def cover_art():
    """A PNG of noise, which is far larger than the tags beside it."""
    codec = av.CodecContext.create("png", "w")
    codec.width, codec.height, codec.pix_fmt = 64, 64, "rgb24"
    pixels = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    [packet] = [*codec.encode(av.VideoFrame.from_ndarray(pixels)), *codec.encode(None)]
    return Picture(codec="png", width=64, height=64, content=bytes(packet))


class OwnTags(Mark):
    def added_to(self, own):
        return TAGS

    def with_checksum(self, tags, name, written):
        return tags


@pytest.mark.parametrize("format", OUTPUT_FORMATS)
def test_a_cover_keeps_the_songs_format_tags_and_picture(trained, tmp_path, format):
    stock_separator(trained.root / "models")
    source, like = tmp_path / f"hit.{format}", Origin(picture=cover_art())
    encode_audio(source, song(1, rate=48_000), OUTPUT_FORMATS[format], OwnTags("", ""), like=like)
    given = trained, source, "Ada", tmp_path / "out", CoverOptions(like_source=True)
    [done], [again] = voicewright.cover(*given), voicewright.cover(*given)
    assert done.cover == again.cover == tmp_path / "out" / source.name and is_tagged(done.cover)
    before, after = (read_recording(each).origin for each in (source, done.cover))
    tags = {name.lower(): value for name, value in after.tags.items()}
    assert tags.items() >= (TAGS | {"comment": f"{CONVERTED_TAG}\nTake 3"}).items()
    assert after.decoder == before.decoder
    assert after.picture == (None if format == "wav" else like.picture)


@pytest.mark.parametrize(("seconds", "channels"), [(0.3, 1), (3, 6)])
def test_ogg_vorbis_has_the_sources_length_and_channels(convert, tmp_path, seconds, channels):
    gains = np.arange(1, channels + 1, dtype="f") / channels
    source = write_audio(
        tmp_path / "a.wav", Audio(sung(seconds, 200).samples[:, None] * gains, RATE)
    )
    result = convert(source, like_source=True, format="ogg")
    info, made = soundfile.info(result), read_recording(result).unmixed.samples[:]
    assert (info.subtype, info.frames) == ("VORBIS", seconds * RATE)
    assert made.std(axis=0) / made.std(axis=0).max() == pytest.approx(gains, abs=0.03)
    assert convert(result, like_source=True).suffix == ".ogg"
    assert (
        convert(result, like_source=True, format="wav").suffix == convert(result).suffix == ".wav"
    )


@pytest.mark.parametrize("name", ["a.mkv", "a.webm", "a.mp4", "a.mov"])
def test_a_picture_keeps_the_shape_that_its_container_states(convert, tmp_path, name):
    codec = "libopus" if name == "a.webm" else "aac"
    square = write_video(tmp_path / f"square{name}", [note(200, 1)], codec=codec)
    options = video._MATROSKA_OPTIONS if (is_matroska := name in ("a.mkv", "a.webm")) else {}
    with av.open(square) as old, av.open(wide := tmp_path / name, "w", options=options) as new:
        copies = [new.add_stream_from_template(each, opaque=True) for each in old.streams]
        copies[0].codec_context.sample_aspect_ratio = Fraction(3, 2)
        copies[0].metadata["title"] = "Camera" + video._PADDING * is_matroska
        for packet in (each for each in old.demux() if each.size):
            packet.stream = copies[packet.stream.index]
            new.mux(packet)
    if is_matroska:
        video._set_display_sizes(wide, [(96, 64)])
    for path in (wide, convert(wide, like_source=True)):
        with av.open(path) as container:
            picture = container.streams.video[0]
            assert picture.sample_aspect_ratio == Fraction(3, 2)
            assert not is_matroska or picture.metadata["title"] == "Camera"
            assert len(list(container.decode(picture))) == 10


def test_a_broadcasts_aac_comes_back_in_its_video(convert, tmp_path):
    # FFmpeg's writer makes LATM only of AAC as Matroska holds it.
    sources = [av.open(write_video(tmp_path / name, [note(200, 1)])) for name in ("b.ts", "b.mkv")]
    with av.open(broadcast := tmp_path / "a.ts", "w", options={"mpegts_flags": "latm"}) as new:
        streams = [each.streams[index] for index, each in enumerate(sources)]
        copies = [new.add_stream_from_template(each, opaque=True) for each in streams]
        for stream, copy in zip(streams, copies, strict=True):
            for packet in (each for each in stream.container.demux(stream) if each.size):
                packet.stream = copy
                new.mux(packet)
    assert read_recording(broadcast).origin.decoder == "aac_latm"
    result = convert(broadcast, like_source=True)
    assert result.suffix == ".ts" and rms(as_played(result)) > 0.01


def test_the_room_goes_on_inside_a_span(convert, tmp_path):
    line, places = in_turn([note(200, 0.6) for _ in range(4)], 0.8)
    hiss = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(0, 1e-3, (2, len(line))))
    hum = 2e-3 * np.sin(2 * np.pi * 120 * np.arange(len(line)) / RATE)
    source = write_audio(tmp_path / "a.wav", Audio((line + hum + hiss * [[1], [0.4]]).T, RATE))
    span = {"start": places[1].start / RATE - 0.2, "end": places[2].stop / RATE + 0.2}
    before, after = (read_audio(each).samples for each in (source, convert(source, **span)))
    pause = slice(places[1].stop + RATE // 10, places[2].start - RATE // 10)
    assert not np.allclose(before[pause], after[pause], atol=1e-3)
    for band in ((60, 200), (300, 1500), (2000, 7000)):
        passed = signal.butter(4, band, "bandpass", fs=RATE, output="sos")
        for side in range(2):
            old, new = (signal.sosfilt(passed, each[pause, side]) for each in (before, after))
            assert level_db(new) == pytest.approx(level_db(old), abs=3)


def test_a_span_of_a_note_without_pauses_gets_no_noise(convert, tmp_path):
    source = write_audio(tmp_path / "a.wav", Audio(note(200, 2), RATE))
    alone = write_audio(tmp_path / "b.wav", Audio(note(200, 2)[RATE // 2 : -RATE // 2], RATE))
    spanned = read_audio(convert(source, start=0.5, end=1.5)).samples[RATE // 2 : -RATE // 2]
    assert (
        np.abs(spanned - read_audio(convert(alone, sample_rate=RATE)).samples)[200:-200].max()
        < 1e-3
    )
