import random

import pytest
from huggingface_hub import constants

from infer.pretrained.store import DownloadFailed, WeightStore
from infer.progress import Monitor, Stopped
from tests.hub import RVC_REPO
from tests.support import run_command
from voicewright import Workspace

BODY = random.Random(0).randbytes(1_000_000)
URL = RVC_REPO + "rmvpe.pt"


@pytest.fixture(autouse=True)
def stocked(hub):
    hub.files[URL] = BODY


def fetched(tmp_path, **monitor):
    return WeightStore(tmp_path, Monitor(**monitor)).rmvpe().read_bytes()


def test_progress_is_shown_and_an_old_hash_locks_nobody_out(tmp_path):
    reports, notices = [], []
    assert fetched(tmp_path, report=reports.append, notify=notices.append) == BODY
    assert "Downloading RMVPE" in reports[0].stage
    assert 0 < reports[0].fraction < reports[-1].fraction == 1
    assert "“rmvpe.pt” differs from the version that RVC listed" in notices[0]


def test_a_breaking_connection_is_resumed(hub, tmp_path):
    hub.tamper = lambda body: body[:300_000]
    assert fetched(tmp_path) == BODY
    assert [start for _, start in hub.requests] == [0, 300_000, 600_000, 900_000]


@pytest.mark.parametrize("change", ["nothing", "the file", "the server"])
def test_a_stopped_download_goes_on_later(hub, tmp_path, change):
    with pytest.raises(Stopped):
        fetched(tmp_path, should_stop=lambda: True)
    assert WeightStore(tmp_path).find("rmvpe") is None
    hub.files[URL] = BODY[::-1] if change == "the file" else BODY
    hub.has_ranges = change != "the server"
    assert fetched(tmp_path) == hub.files[URL]
    assert (hub.requests[-1][1] > 0) == (change == "nothing")


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"tamper": lambda body: b"x" + body[1:]}, "keeps arriving damaged"),
        ({"tamper": lambda body: b""}, "connection keeps breaking"),
        ({"content_type": "text/html"}, "sign-in page"),
    ],
)
def test_a_bad_download_is_not_kept(hub, tmp_path, fault, words):
    vars(hub).update(fault)
    with pytest.raises(DownloadFailed, match=f"{words}.*swiftf0 needs no download"):
        fetched(tmp_path)
    assert WeightStore(tmp_path).find("rmvpe") is None


def test_the_next_source_is_tried(hub, tmp_path):
    hub.files = {"/IAHispano/Applio/resolve/main/Resources/predictors/rmvpe.pt": BODY}
    assert fetched(tmp_path, notify=pytest.fail) == BODY


def test_offline_mode_asks_nobody(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert not WeightStore(tmp_path).can_fetch("rmvpe")
    with pytest.raises(DownloadFailed, match="HF_HUB_OFFLINE is set"):
        fetched(tmp_path)
    assert not hub.requests


def test_the_command_follows_hf_endpoint(hub, tmp_path):
    result = run_command(Workspace(tmp_path), "weights", "--download", "rmvpe")
    assert result.returncode == 0, result.stderr
    assert "Downloading RMVPE" in result.stderr
    hub.disconnect()
    assert fetched(tmp_path) == BODY
