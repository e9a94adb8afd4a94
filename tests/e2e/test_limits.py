"""Real commands under a cap on memory and on the size of files, and in a bare locale."""

import struct
import subprocess
import sys

import numpy as np
import pytest
import soundfile

import voicewright
from tests.helpers import formula
from tests.helpers.support import environment, run_command, sung, write_audio
from tests.test_formats import rewrite_header

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It uses Linux's limits.")
# The caps are set once the libraries are loaded. The time is the processor's, so load is no matter.
CAPPED = """
import resource, sys, psutil, voicewright as vw, infer.convert.songs, infer.exchange.importing
process, ws, (folder, *voices) = psutil.Process(), vw.Workspace(), sys.argv[1:]
resource.setrlimit(resource.RLIMIT_DATA, (process.memory_info().data + 500 * 10**6,) * 2)
resource.setrlimit(resource.RLIMIT_FSIZE, (50 * 10**6,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (int(sum(process.cpu_times()[:2])) + 30,) * 2)
calls = [lambda v=v: vw.convert(ws, f"{folder}/a.wav", v, f"{folder}/out") for v in voices]
calls += [lambda: vw.convert(ws, f"{folder}/bomb.flac", "Ada", f"{folder}/out", notify=sys.exit)]
calls += [lambda: vw.import_voice(ws, [f"{folder}/v.pth", f"{folder}/added.index"], "new")]
for call in calls:
    try:
        print("accepted", call())
    except (vw.VoicewrightError, SystemExit) as error:
        print(error)
"""


def test_files_that_state_too_much_are_refused_before_anything_is_built(trained, tmp_path):
    ada = voicewright.list_voices(trained)[0].path
    sizes = {"content_width": 16, "channels": 192, "frame_blocks": 2, "filter_points": 128}
    changes = {
        "“content_blocks” is wrong": {"config": sizes | {"content_blocks": 10**6}},
        "larger network than it": {"config": sizes | {"content_blocks": 32, "channels": 8192}},
        "layers are from 1 to 48": {"encoder": {"name": "contentvec", "layers": [100_000]}},
        "reads layer 40": {"encoder": {"name": "contentvec", "layers": [40]}},
    }
    for number, change in enumerate(changes.values()):
        (path := trained.voice_path(str(number))).write_bytes(ada.read_bytes())
        rewrite_header(path, change)
    write_audio(tmp_path / "a.wav", sung(0.5, 200))
    with soundfile.SoundFile(tmp_path / "bomb.flac", "w", 192_000, 8) as file:
        for _ in range(100):
            file.write(np.zeros((192_000, 8), np.int16))
    formula.saved(tmp_path / "v.pth", formula.tiny_voice_file())
    index = bytearray(formula.INDEX.read_bytes())
    struct.pack_into("<q", index, 8, 10**8)  # The count of vectors.
    (tmp_path / "added.index").write_bytes(index)
    command = [sys.executable, "-P", "-c", CAPPED, tmp_path, *map(str, range(len(changes)))]
    lines = subprocess.check_output(command, env=environment(trained), text=True).splitlines()
    expected = [*changes, "“bomb.flac” would decode to more than", "“added.index” is cut"]
    assert [words in line for words, line in zip(expected, lines, strict=True)] == [True] * 6, lines


@pytest.mark.parametrize("format", ["native", "rvc"])
def test_a_chinese_name_is_exported_in_a_bare_locale(workspace, tmp_path, format):
    voice = formula.saved(tmp_path / "v.pth", formula.tiny_voice_file())
    [usual] = voicewright.export_voice(
        workspace, voicewright.import_voice(workspace, voice, "歌手").name, tmp_path, format=format
    )
    bare = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = run_command(workspace, "export", "歌手", "--out", tmp_path, "--format", format, **bare)
    assert done.stdout.strip() == str(usual), done.stderr
