import json
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest

from infer.convert.clips import ClipBatch
from runtime.files.storage import DamagedFile
from runtime.processes.task import pack_task, parse_task
from runtime.validation import options_of, to_json
from train.project.history import HISTORY, History
from voicewright import ConvertOptions, ImportOptions, TrainOptions, VoicewrightError


@pytest.mark.parametrize(
    ("kind", "given", "words"),
    [
        (TrainOptions, {"steps": 2.5}, "number of steps is 2.5. Give a whole number"),
        (TrainOptions, {"minutes": "5"}, "minutes is the text “5”. Give a number"),
        (TrainOptions, {"add": "perhaps"}, "Give true or false"),
        (TrainOptions, {"encoder": 3}, "encoder is 3. Give text"),
        (TrainOptions, {"gpus": None}, "from 1 to 64"),
        (ConvertOptions, {"retrieval": float("nan")}, "from 0 to 1"),
        (ConvertOptions, {"format": ["wav"]}, "Give text"),
        (ImportOptions, {"median_pitch_hz": 20}, "from 50 to 1400"),
    ],
)
def test_a_wrong_option_is_named_with_what_to_give(kind, given, words):
    with pytest.raises(VoicewrightError, match=words):
        kind(**given)


def test_options_get_their_own_types():
    given = TrainOptions(steps=np.int64(5), encoder=Path("mine"), add="false", sample_rate=16e3)
    plain = TrainOptions(steps=5, encoder="mine", add=False, sample_rate=16_000)
    assert to_json(given) == to_json(plain)
    assert ConvertOptions(retrieval=np.float32(0.5), speaker=np.int64(2)).speaker == 2


@pytest.mark.parametrize("kind", [TrainOptions, ConvertOptions, ImportOptions])
def test_help_describes_every_option(kind):
    for field in fields(kind):
        assert f"{field.name}: {options_of(kind)[field.name].help}" in kind.__doc__


def test_stored_json_of_the_wrong_type_is_damaged(tmp_path):
    HISTORY.write_json(tmp_path / "history" / "history.json", {"points": [], "since_step": [1]})
    with pytest.raises(DamagedFile, match=r"history\.json” is damaged"):
        History.load(tmp_path)


def test_a_task_crosses_to_a_child_unchanged_even_with_a_name_that_is_not_utf_8():
    odd = Path("caf\udce9.wav")
    options = ConvertOptions(backing=odd, speaker="7", pitch=3)
    task = ClipBatch(files=(odd,), voice=odd, out=odd, models=odd, options=options)
    assert parse_task(json.loads(to_json(pack_task(task)))) == task
