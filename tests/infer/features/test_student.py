"""The shipped student stands in for wav2vec 2.0, in files and in streams."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from infer.audio.read import decode
from infer.features.content import load_content_encoder
from infer.features.encoder import HOP
from infer.features.student import load_student
from infer.live.content import ContentStream
from infer.pretrained.store import DownloadFailed, WeightStore
from infer.voice import STUDENT
from tests.helpers.support import lacking
from train.engines.compact.base import first_layer, read_base_header
from train.engines.compact.engine import BASE_FILE
from voicewright import VoicewrightError
from voicewright._api.training import DEMO_CLIP


@pytest.fixture(scope="module")
def speech():
    return decode(DEMO_CLIP, print).for_analysis()[0][: 300 * HOP]


def missed(made, wanted):
    made, wanted = (np.asarray(each, "f") for each in (made, wanted))
    return (made - wanted).var(axis=0).sum() / wanted.var(axis=0).sum()


def test_it_hears_what_the_base_hears_in_its_teacher(speech, tmp_path):
    spec, store = read_base_header(BASE_FILE).encoder, WeightStore(tmp_path)
    try:
        teacher = load_content_encoder(spec, True, store, torch.device("cpu"))
    except DownloadFailed as error:
        lacking(str(error))
    wanted = teacher.encode(speech)[:].astype("f") @ first_layer(BASE_FILE).numpy().T
    made = load_student(STUDENT).encode(speech)[:]
    assert missed(made, wanted) < 0.25
    assert missed(made, wanted) < min(missed(made[1:], wanted[:-1]), missed(made[:-1], wanted[1:]))


@torch.no_grad()
def test_a_stream_gives_nearly_a_files_features(speech):
    student = load_student(STUDENT)
    stream = ContentStream(student.network, 4, student.projection)
    made = torch.cat([stream.push(block)[:2] for block in torch.from_numpy(speech).split(2 * HOP)])
    assert missed(made[4:], student.encode(speech)[:-4]) < 0.1


def test_stored_voices_need_these_very_weights():
    """Another student needs another name, and this one has to stay beside it."""
    assert load_student(replace(STUDENT, fingerprint="e99359bf"))
    with pytest.raises(VoicewrightError, match="another student encoder"):
        load_student(replace(STUDENT, fingerprint="00000000"))
