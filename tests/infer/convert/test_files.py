"""Results among the user's own files, and batches with bad members."""

import os
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import av
import pytest

import voicewright
from infer.audio import write
from infer.audio.formats import OUTPUT_FORMATS
from infer.audio.sources import CONVERTED_TAG, Mark, is_tagged
from runtime.files.storage import partial_name
from runtime.files.user_files import write_result
from tests.helpers.support import on_disk, sung, write_audio
from voicewright import ConvertOptions, VoicewrightError

CLIP, MARK = sung(0.4, 200), Mark(CONVERTED_TAG, "recipe")


@pytest.fixture
def convert(trained_once):
    def run(sources, out, zip_to=None, **options):
        run.notices = []
        chosen = ConvertOptions(**options)
        written = voicewright.convert(
            trained_once, sources, "Ada", out, chosen, notify=run.notices.append, zip_to=zip_to
        )
        return [path.name for path in written]

    return run


def remux(path, change=lambda packet: packet, **tags):
    """Save the file again as an editor does, which keeps its tags."""
    copy = path.with_stem("copy")
    with av.open(str(path)) as source, av.open(str(copy), "w") as target:
        track = source.streams.audio[0]
        stream = target.add_stream_from_template(track)
        target.metadata.update(source.metadata | track.metadata | tags)
        for packet in [each for each in source.demux(track) if each.size][change(slice(None))]:
            packet.stream = stream
            target.mux(packet)
    copy.replace(path)


def test_a_master_beside_its_mp3_stays(convert, tmp_path):
    master = write_audio(tmp_path / "song.wav", CLIP, subtype="PCM_24")
    source, before = write_audio(tmp_path / "song.mp3", CLIP), master.read_bytes()
    assert convert(source, tmp_path) == ["song (2).wav"]
    assert "“song.wav” is taken" in convert.notices[0]
    assert convert(source, tmp_path) == ["song (2).wav"]
    assert "“song (2).wav” was an earlier conversion, and is replaced" in convert.notices[1]
    assert master.read_bytes() == before


@pytest.mark.parametrize("format", OUTPUT_FORMATS)
@pytest.mark.parametrize("edit", [{"title": "Mine"}, {"change": lambda _: slice(1, None)}])
def test_a_result_that_was_edited_is_the_users(tmp_path, format, edit):
    write.encode_audio(path := tmp_path / f"a.{format}", sung(1, 200), OUTPUT_FORMATS[format], MARK)
    assert MARK.is_on(path)
    remux(path, **edit)
    assert is_tagged(path) and not MARK.is_on(path)


def test_only_a_result_of_the_same_source_voice_and_settings_is_replaced(trained, tmp_path):
    def name_for(source, voice="Ada", **options):
        return voicewright.convert(trained, source, voice, out, ConvertOptions(**options))[0].name

    first, second = (write_audio(tmp_path / f"act{n}/001.wav", sung(0.4, 200 * n)) for n in (1, 2))
    out, ada = tmp_path / "out", voicewright.list_voices(trained)[0].path
    voicewright.import_voice(trained, ada, "Bea", voicewright.ImportOptions(median_pitch_hz=150))
    for _ in range(2):
        names = [
            name_for(first),
            name_for(second),
            name_for(first, "Bea"),
            name_for(first, pitch=1),
        ]
        assert names == ["001.wav", "001 (2).wav", "001 (3).wav", "001 (4).wav"]
    assert name_for(first, device="cpu", chunk_seconds=1) == "001.wav"
    assert name_for(write_audio(first, sung(0.5, 200))) == "001 (5).wav"


def test_threads_that_finish_together_get_a_name_each(tmp_path):
    together = threading.Barrier(8)

    def save(number):
        def write_and_wait(path):
            path.write_text(str(number))
            together.wait()

        return write_result(tmp_path / "a.wav", write_and_wait, lambda *_: False, (), print)

    with ThreadPoolExecutor(8) as pool:
        assert [int(path.read_text()) for path in pool.map(save, range(8))] == list(range(8))


@pytest.mark.parametrize("kind", ["folder", "dead link", "link to a result", "read-only", "empty"])
def test_nothing_else_of_that_name_is_replaced(convert, tmp_path, kind):
    source, out = write_audio(tmp_path / "a.flac", CLIP), tmp_path / "out"
    convert(source, out)
    if kind == "read-only":
        (out / "a.wav").chmod(0o444)
    else:
        moved = (out / "a.wav").rename(tmp_path / "moved.wav")
        {
            "folder": (out / "a.wav").mkdir,
            "dead link": lambda: (out / "a.wav").symlink_to("gone"),
            "link to a result": lambda: (out / "a.wav").symlink_to(moved),
            "empty": (out / "a.wav").touch,
        }[kind]()
    assert convert(source, out) == ["a (2).wav"]


def test_only_our_own_unchanged_zip_is_replaced(convert, tmp_path):
    source, archive = write_audio(tmp_path / "a.flac", CLIP), tmp_path / "all.zip"
    for _ in range(2):
        convert(source, tmp_path / "out", archive)
    assert [path.name for path in tmp_path.glob("*.zip")] == ["all.zip"]
    before = archive.read_bytes()
    convert(source, tmp_path / "other", archive, pitch=3)
    assert archive.read_bytes() == before
    (tmp_path / "all (2).zip").unlink()
    with zipfile.ZipFile(archive, "a") as packed:
        packed.writestr("lyrics.txt", "la")
    before = archive.read_bytes()
    convert(source, tmp_path / "out", archive)
    assert archive.read_bytes() == before and "all (2).zip" in convert.notices[-1]


def test_results_are_not_taken_for_sources(convert, tmp_path, trained_once):
    source = write_audio(tmp_path / "a.flac", CLIP)
    for out in ("converted", "converted", "other", ".", "."):
        assert convert(tmp_path, tmp_path / out, tmp_path / "all.zip") == ["a.wav"]
    assert convert([source, tmp_path / "a.wav"], tmp_path) == [
        "a.wav"
    ]  # As a shell's * gives them.
    assert [each.path for each in voicewright.check(trained_once, tmp_path).files] == [source]
    with zipfile.ZipFile(tmp_path / "mine.zip", "w") as packed:
        packed.write(source, "a.flac")
        packed.write(tmp_path / "a.wav", "converted/a.wav")
    assert convert(tmp_path / "mine.zip", tmp_path / "third") == ["a.wav"]
    # Asked for by name, or alone, a result can be converted again.
    assert convert(tmp_path / "a.wav", tmp_path) == ["a (2).wav"]
    assert convert(tmp_path / "other", tmp_path / "again") == ["a.wav"]
    with pytest.raises(VoicewrightError, match="no audio to convert"):
        convert(tmp_path / "other", tmp_path / "other")


@pytest.mark.skipif(sys.platform != "linux", reason="Other disks refuse such names.")
def test_odd_names_and_dead_links_do_not_stop_a_batch(convert, tmp_path):
    source = write_audio(tmp_path / "in" / "good.wav", CLIP)
    latin = os.fsdecode(b"caf\xe9")
    for name in ("é" * 127, f"{latin}.wav"):
        source.with_name(name).write_bytes(source.read_bytes())
    source.with_name("dead.wav").symlink_to("gone")
    source.with_name("loop.wav").symlink_to("loop.wav")
    with zipfile.ZipFile(source.with_name("more.zip"), "w") as packed:
        packed.write(source, f"deep/{'x' * 400}.wav")
        packed.writestr("notes.txt", "not audio")
    names = convert(source.parent, tmp_path / latin, tmp_path / "all.zip")
    assert names == [f"{latin}.wav", "good.wav", f"{'x' * 251}.wav", f"{'é' * 125}.wav"]
    assert sum("is a link to a file that is gone" in each for each in convert.notices) == 2
    assert len(zipfile.ZipFile(tmp_path / "all.zip").namelist()) == 4
    assert len(list((tmp_path / latin).iterdir())) == 4


def test_an_array_that_is_ragged_or_finds_no_room_gets_a_sentence(trained, small_files):
    converter = voicewright.Converter(trained, "Ada")
    with pytest.raises(VoicewrightError, match="rows of equal length"):
        converter.convert_array([[0.0], [0.0, 0.0]], 16_000)
    small_files(10_000)
    with on_disk(), pytest.raises(VoicewrightError, match="cannot be written"):
        converter.convert_array(CLIP.samples, CLIP.sample_rate)
    assert not list(trained.root.glob(".*.partial"))


def test_a_result_that_the_disk_refuses_is_named(convert, tmp_path, small_files):
    long, short = (
        write_audio(tmp_path / "a.wav", sung(3, 200)),
        write_audio(tmp_path / "b.wav", CLIP),
    )
    convert(short, out := tmp_path / "out")
    small_files(40_000)
    try:
        assert convert([long, short], out) == ["b.wav"]
        with pytest.raises(VoicewrightError, match=r"a\.wav” cannot be written.*larger than"):
            convert(long, out)
    finally:
        small_files(None)
    assert [path.name for path in out.iterdir()] == ["b.wav"]


@pytest.mark.skipif(sys.platform != "linux", reason="It needs /dev/full.")
@pytest.mark.parametrize("format", OUTPUT_FORMATS)
def test_a_full_disk_is_called_that(convert, tmp_path, monkeypatch, format):
    source, out = write_audio(tmp_path / "a.wav", CLIP), tmp_path / "out"
    out.mkdir()
    (out / "full").symlink_to("/dev/full")
    monkeypatch.setattr("runtime.files.storage.partial_name", lambda: "full")
    with pytest.raises(VoicewrightError, match=rf"a\.{format}” .* the disk is full. Free"):
        convert(source, out, format=format)


def test_a_killed_write_is_cleared_away_and_a_running_one_is_not(convert, tmp_path):
    code = "from runtime.files.storage import partial_name; print(partial_name())"
    dead = subprocess.check_output([sys.executable, "-c", code], text=True).strip()
    names = [dead, partial_name(), ".mine.partial"]
    for name in names:
        (tmp_path / name).touch()
    convert(write_audio(tmp_path / "a.flac", CLIP), tmp_path)
    assert [(tmp_path / name).exists() for name in names] == [False, True, True]
