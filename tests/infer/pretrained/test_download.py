import random
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from infer.pretrained.catalogue import catalogue
from infer.pretrained.store import DownloadFailed, NotOffered, WeightStore
from runtime.messages import Monitor, Stopped
from tests.helpers.hub import RVC_REPO, folder_of, serving
from tests.helpers.published import publish
from tests.helpers.support import run_command
from voicewright import Workspace

BODY = random.Random(0).randbytes(1_000_000)
URL = RVC_REPO + "rmvpe.pt"
REPO = "lj1995/VoiceConversionWebUI"


@pytest.fixture(autouse=True)
def stocked(hub):
    hub.files[URL] = BODY


def fetched(tmp_path, **monitor):
    return WeightStore(tmp_path, Monitor(**monitor)).rmvpe().read_bytes()


def starts(hub):
    return [request.start for request in hub.requests if request.method == "GET"]


def test_progress_is_shown(tmp_path):
    reports = []
    assert fetched(tmp_path, report=reports.append) == BODY
    assert (reports[-1].stage, reports[-1].fraction) == ("Downloading RMVPE (rmvpe.pt, 1 MB)", 1)


def test_only_a_file_with_the_listed_hash_is_kept(hub, tmp_path):
    hub.listed["rmvpe.pt"] = hub.sha256(BODY[::-1])
    with pytest.raises(DownloadFailed, match=r"“rmvpe\.pt” is not the file that was published"):
        fetched(tmp_path)
    assert not [path for path in tmp_path.rglob("*rmvpe*") if path.stat().st_size]
    hub.files[folder_of("IAHispano/Applio") + "Resources/predictors/rmvpe.pt"] = BODY[::-1]
    assert fetched(tmp_path) == BODY[::-1]


def test_the_separators_are_pinned_and_the_catalogues_hashes_are_in_force(hub, tmp_path):
    for name in ("spleeter", "htdemucs"):
        publish(hub, name)
        refused = run_command(Workspace(tmp_path), "weights", "--download", name)
        assert "is not the file that was published" in refused.stderr
        assert len(catalogue()[name].sources[0].revisions) == 2


def test_a_breaking_connection_is_resumed(hub, tmp_path):
    hub.tamper = lambda body: body[:300_000]
    assert fetched(tmp_path) == BODY
    assert starts(hub) == [0, 2**18, 2 * 2**18, 3 * 2**18]


@pytest.mark.parametrize("change", ["nothing", "the file", "the server"])
def test_a_stopped_download_goes_on_later(hub, tmp_path, change):
    reports = []

    def has_begun():
        return 0 < reports[-1].fraction < 1

    def stalling(body):
        time.sleep(1 if starts(hub)[-1] else 0)
        return body[:300_000]

    hub.tamper = stalling
    with pytest.raises(Stopped):
        fetched(tmp_path, report=reports.append, should_stop=has_begun)
    assert WeightStore(tmp_path).find("rmvpe") is None
    hub.files[URL] = BODY[::-1] if change == "the file" else BODY
    hub.has_ranges, hub.tamper = change != "the server", lambda body: body
    assert fetched(tmp_path) == hub.files[URL]
    assert (starts(hub)[-1] > 0) == (change == "nothing")
    assert not list(tmp_path.rglob("*.unfinished"))


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"tamper": lambda body: b"x" + body[1:]}, "keeps arriving damaged"),
        ({"tamper": lambda body: b""}, "connection keeps breaking"),
        ({"files": {URL: b"\n<!DOCTYPE html><title>Hotel</title>"}}, "sign-in page"),
        ({"refusal": lambda request: 429}, "answered 429, which means that it is busy"),
    ],
)
def test_a_bad_download_is_not_kept_nor_taken_for_a_refusal(hub, tmp_path, fault, words):
    vars(hub).update(fault)
    with pytest.raises(DownloadFailed, match=f"{words}.*swiftf0 needs no download") as raised:
        fetched(tmp_path)
    assert WeightStore(tmp_path).find("rmvpe") is None
    assert not isinstance(raised.value, NotOffered)
    assert WeightStore(tmp_path).can_fetch("rmvpe")


@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_busy_hub_is_asked_again(hub, tmp_path, method, status):
    answers = [status] * 2
    hub.refusal = lambda request: request.method == method and answers and answers.pop()
    assert fetched(tmp_path) == BODY and not answers


def test_the_wait_for_a_busy_hub_is_shown_and_can_be_stopped(hub, tmp_path, monkeypatch):
    waits, reports = [], []
    clock = SimpleNamespace(sleep=lambda seconds: (waits.append(seconds), time.sleep(2)))
    monkeypatch.setattr("huggingface_hub.utils._http.time", clock)
    hub.refusal, hub.retry_after = lambda request: 429, 240
    with pytest.raises(Stopped):
        fetched(
            tmp_path,
            report=reports.append,
            should_stop=lambda: bool(waits) and "Waiting for the busy" in reports[-1].stage,
        )
    assert waits == [241]


def test_the_token_is_sent_and_an_expired_one_locks_nobody_out(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    folder = WeightStore(tmp_path).fetch("rmvpe")
    assert {request.token for request in hub.requests} == {"Bearer hf_made_up"}
    (folder / "rmvpe.pt").unlink()
    hub.refusal, notices = lambda request: request.token and 401, []
    assert fetched(tmp_path, notify=notices.append) == BODY
    assert "refused your Hugging Face token" in notices[0]


def test_the_pinned_commit_comes_before_the_main_branch(hub, tmp_path):
    hub.files[f"/{REPO}/resolve/main/rmvpe.pt"] = b"newer"
    assert "/main/" not in URL and fetched(tmp_path) == BODY
    WeightStore(tmp_path).rmvpe().unlink()
    del hub.files[URL]
    assert fetched(tmp_path) == b"newer"


def test_the_next_source_is_tried(hub, tmp_path):
    hub.files = {folder_of("IAHispano/Applio") + "Resources/predictors/rmvpe.pt": BODY}
    assert fetched(tmp_path) == BODY


def test_a_virus_scanner_may_hold_the_new_file(tmp_path, monkeypatch):
    real_replace, refusals = Path.replace, [PermissionError(13, "It is in use")] * 50

    def replace(source, target):
        if refusals:
            raise refusals.pop()
        return real_replace(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    assert fetched(tmp_path) == BODY and not refusals


@pytest.mark.parametrize(
    "place",
    [
        f"assets/voicewright/{REPO}",
        f"hub/models--{REPO.replace('/', '--')}/snapshots/{'1' * 40}",
        f"hub/models--{REPO.replace('/', '--')}/snapshots/{RVC_REPO.split('/')[-2]}",
    ],
)
def test_what_earlier_versions_and_other_programs_downloaded_is_found(hub, tmp_path, place):
    (folder := tmp_path / "cache" / place).mkdir(parents=True)
    (folder / "rmvpe.pt").write_bytes(b"earlier")
    (references := folder.parents[1] / "refs").mkdir()
    (references / "main").write_text("1" * 40)
    assert fetched(tmp_path) == b"earlier" and not hub.requests


def test_offline_mode_asks_nobody(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert not WeightStore(tmp_path).can_fetch("rmvpe")
    with pytest.raises(DownloadFailed, match="HF_HUB_OFFLINE is set"):
        fetched(tmp_path)
    assert not hub.requests


def test_the_command_follows_hf_endpoint_through_a_proxy(hub, tmp_path):
    with serving() as proxy:
        folder = folder_of("IAHispano/Applio") + "Resources/embedders/spin-v2/"
        proxy.files = {folder + file: BODY for file in catalogue()["spin-v2"].files}
        arguments = ("weights", "--download", "spin-v2")
        result = run_command(Workspace(tmp_path), *arguments, http_proxy=proxy.url, no_proxy="")
    assert result.returncode == 0, result.stderr
    assert "Downloading SPIN v2" in result.stderr and not hub.requests
    hub.disconnect()
    assert (WeightStore(tmp_path).fetch("spin-v2") / "config.json").read_bytes() == BODY
