"""The staged Space, started here with a Space's variables. ZeroGPU is simulated."""

import hashlib
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
import yaml
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError
from playwright.sync_api import expect
from websockets.sync.client import connect

import voicewright
from deploy.space import publishing_commands, stage
from infer.audio.waveform import Audio
from runtime.bundled import ROOT
from tests.helpers.browsing import (
    PATIENCE_MS,
    WIDE,
    download,
    download_result,
    drop,
    photograph,
    playing,
    press,
    ticket_of,
    unfold,
)
from tests.helpers.framing import framed
from tests.helpers.songs import song, stock_separator
from tests.helpers.support import read_audio, rms, stock_encoders, sung, wait_until, write_audio
from voicewright._server.space.middleware import COOKIE
from voicewright._server.space.visitors import Visitors

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="a Space runs on Linux")
LIMITS = {"uploads_mb = 300": "uploads_mb = 6", "clips_minutes = 6": "clips_minutes = 0.2"}
LIMITS |= {"live_minutes = 3": "live_minutes = 0.05", "file_mb = 100": "file_mb = 4"}


@pytest.fixture(scope="module")
def space(tmp_path_factory, tiny_encoder, surveyed):
    with staged_space(tmp_path_factory, tiny_encoder, surveyed) as started:
        yield started


@contextmanager
def staged_space(tmp_path_factory, tiny_encoder, surveyed, **more):
    folder, home = tmp_path_factory.mktemp("space"), tmp_path_factory.mktemp("disk")
    stage(folder)
    limits = folder / "configs" / "space.toml"
    for usual, low in LIMITS.items():
        limits.write_text(limits.read_text().replace(usual, low))
    stock_encoders(home / "models", tiny_encoder)
    stock_separator(home / "models")
    shutil.copy(surveyed, home)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    variables = {
        "SPACE_ID": "someone/voicewright",
        "SYSTEM": "spaces",
        "GRADIO_SERVER_NAME": "127.0.0.1",
        "GRADIO_SERVER_PORT": port,
        "VOICEWRIGHT_HOME": str(home),
        "HF_HUB_OFFLINE": "1",
        **more,
    }
    command, url = [sys.executable, "app.py"], f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | variables, stdout=subprocess.PIPE
    ) as server:
        try:
            assert any(url.encode() in line for line in server.stdout)
            yield SimpleNamespace(url=url, folder=folder, home=home)
        finally:
            server.terminate()


@contextmanager
def client_of(space, downloads, token=None):
    """A `gradio_client`, and a plain one that is the same visitor."""
    client = Client(
        space.url,
        verbose=False,
        analytics_enabled=False,
        download_files=downloads,
        httpx_kwargs={"timeout": PATIENCE_MS / 1000, "cookies": {COOKIE: token} if token else {}},
    )
    with httpx.Client(base_url=space.url, cookies=client.cookies, trust_env=False) as web:
        yield client, web
    client.close()


def test_the_front_matter_and_the_limits(space, recordings, tmp_path):
    settings = yaml.safe_load((space.folder / "README.md").read_text().split("---")[1])
    assert (settings["sdk"], settings["python_version"]) == ("gradio", "3.12")
    assert re.fullmatch(r"6\.\d+\.\d+", settings["sdk_version"])
    assert (space.folder / settings["app_file"]).exists()
    take = handle_file(next(recordings.iterdir()))
    with client_of(space, tmp_path) as (client, web):
        for options, words in (
            ({"minutes": 6}, "at most 5 minutes"),
            ({"steps": 10**6}, "at most 5 minutes"),
            ({"engine": "full"}, "only Compact"),
            ({"encoder": str(space.home)}, "Give the options as an object"),
        ):
            with pytest.raises(AppError, match=words):
                client.predict([take], "Ada", options, api_name="/train")
        long = handle_file(write_audio(tmp_path / "long.wav", sung(13, 200)))
        with pytest.raises(AppError, match=r"at most 10 clips and 0\.2 minutes"):
            client.predict(long, "Ada", api_name="/convert")
        refused = web.post("/gradio_api/upload", files={"files": ("a.wav", bytes(6_100_000))})
        assert refused.status_code == 413 and "may upload 6 MB" in refused.text
        assert not re.search("Folder of RVC|Run the self-test", web.get("/config").text)


def check_the_calls_of_programs(space, page, folder):
    page.get_by_label("Typed text or").check()
    page.get_by_text("For other programs").click()
    [key] = re.findall("[0-9a-f]{32}", page.locator("#program-key").inner_text())
    page.get_by_label("Speech or singing").check()
    short, long = (write_audio(folder / "a.wav", sung(n, 130)).read_bytes() for n in (1, 13))
    headers = {"authorization": f"Bearer {key}"}
    with httpx.Client(
        base_url=f"{space.url}/v1", headers=headers, trust_env=False, timeout=60
    ) as web:
        assert [each["id"] for each in web.get("audio/voices").json()["data"]] == ["Ada"]
        assert web.get("models", headers={"authorization": "Bearer " + "0" * 32}).status_code == 401
        for voice, clip, status in (
            ("Ada", short, 200),
            ("Bea", short, 404),
            ("Ada", long, 400),
            ("Ada", bytes(4_100_000), 413),
        ):
            assert web.post(f"audio/conversion?voice={voice}", content=clip).status_code == status
        for model, text, words in (
            ("pt", "Sim.", "only the readers"),
            ("en", "Yes. " * 99, "0.2 minutes"),
        ):
            assert (
                words
                in web.post(
                    "audio/speech", json={"model": model, "voice": "Ada", "input": text}
                ).text
            )


def test_two_visitors_each_train_and_convert_and_see_only_their_own(
    space, browser, recordings, tmp_path
):
    pages = [browser.new_context(viewport=WIDE).new_page() for _ in range(2)]
    takes, names, asked = sorted(recordings.iterdir()), ("Ada", "Bea"), []
    for page, name, take in zip(pages, names, takes, strict=False):
        page.set_default_timeout(PATIENCE_MS)
        page.route(re.compile(f"^(?!{space.url}/)http"), lambda route: route.abort())
        page.on(
            "request", lambda request: asked.append(f"{request.url} {request.post_data_buffer}")
        )
        page.goto(space.url)
        expect(page.locator("#tile-device")).to_contain_text("Processor")
        expect(page.locator("#host-notice")).to_contain_text("its disk is temporary")
        drop(page, "#recordings-drop", take)
        page.get_by_label("Voice name").fill(name)
        page.get_by_label("Minutes", exact=True).fill("5" if name == "Ada" else "0.2")
        page.locator("#train").click()
        expect(page.locator("#stop")).to_be_visible()
    ada, bea = pages
    token_of = [page.context.cookies()[0]["value"] for page in pages]
    job_of_ada = sorted(space.home.glob("visitors/*/jobs/*"), key=lambda job: job.name)[-2]
    with client_of(space, tmp_path) as (third, _), pytest.raises(AppError, match="busy training"):
        third.predict([handle_file(takes[2])], "Cy", api_name="/train")

    expect(bea.locator("#training-status")).to_contain_text("“Bea” is ready")
    expect(bea.locator("#stop")).to_be_hidden()
    with client_of(space, tmp_path, token_of[1]) as (as_bea, _):
        for endpoint in ("/status", "/stop"):
            with pytest.raises(AppError, match="There is no job"):
                as_bea.predict(job_of_ada.name, api_name=endpoint)
    assert not (job_of_ada / "stop").exists()
    ada.reload()
    expect(ada.locator("#training-status")).to_contain_text(re.compile(r"step \d+"))
    ada.locator("#stop").click()
    for page, name, other in zip(pages, names, names[::-1], strict=True):
        clip = write_audio(tmp_path / f"{name}.wav", sung(1, 130, seed=len(asked)))
        drop(page, "#clip-drop", clip)
        press(page, f"Convert into “{name}”")
        assert rms(download_result(page).samples) > 0.01
        assert other not in page.locator("body").inner_text()
        assert str(space.home) not in page.content() + "".join(asked)
    photograph(ada, "space")
    check_the_calls_of_programs(space, ada, tmp_path)

    press(ada, "Export the voice, to keep or share")
    links = [ada.locator(f"{place} a[download]") for place in ("#voice-message", "#results")]
    voice = shutil.copy(download(ada, links[0]), tmp_path / "kept.safetensors")
    assert voicewright.import_voice(voicewright.Workspace(tmp_path), voice, "Kept").steps > 0
    for link in (each.evaluate("link => link.href") for each in links):
        assert (ada.request.get(link).status, bea.request.get(link).status) == (200, 403)
    stored = job_of_ada.parents[1] / "voices" / "Ada.safetensors"
    with client_of(space, tmp_path, token_of[1]) as (as_bea, _):
        with pytest.raises(AppError, match=r"no voice named “Ada”\. Choose one of: “Bea”"):
            as_bea.predict(handle_file(takes[0]), "Ada", api_name="/convert")
        before = stored.read_bytes()
        job = as_bea.predict([handle_file(takes[3])], "Ada", {"minutes": 0.01}, api_name="/train")
        wait_until(lambda: as_bea.predict(job, api_name="/status")["state"] == "done")
        assert stored.read_bytes() == before


def test_the_endpoints_release_uploads_and_say_their_limits_in_words(space, trained_once, tmp_path):
    def clip(seconds, seed=0):
        audio = Audio(np.tile(sung(1, 130, seed=seed).samples, seconds), 16_000)
        return handle_file(write_audio(tmp_path / f"{seconds}-{seed}.wav", audio))

    with owner_of_a_voice(space, trained_once, tmp_path) as (client, _):
        for seed in range(3):  # Together, they are over the limit for uploads.
            result = client.predict(clip(80, seed), "Ada", {"preview": True}, api_name="/convert")
            assert read_audio(result).seconds == 10
        client.headers["accept-language"] = "es"
        for files, words in (
            ([], "No hay grabaciones"),
            ([clip(130)], "«130-0.wav» supera los 4 MB"),
            ([clip(100, 1), clip(100, 2)], "puede subir 6 MB"),
        ):
            with pytest.raises(AppError, match=words):
                client.predict(files, "Bea", api_name="/train")
        own = space.home / "visitors" / folder_of(client)
        assert not list(own.glob("projects/*")) and not list(own.glob("converted/*/source-*"))


def test_a_shared_address_works_for_the_next_visitor(space, browser):
    with browser.new_page() as page:
        page.goto(f"{space.url}/?cookie-check=1&__theme=dark")
        expect(page.locator("#host-notice")).to_contain_text("shared demo")
        assert page.url == f"{space.url}/?__theme=dark"


def test_limits_are_said_in_words_and_making_room_breaks_nothing(space, browser, tmp_path):
    def drop_bytes(*sizes):
        files = [{"name": f"{n}.wav", "mimeType": "audio/wav", "buffer": bytes(n)} for n in sizes]
        page.locator("#clip-drop input[type=file]").set_input_files(files)

    with browser.new_page(viewport=WIDE) as page:
        page.goto(space.url)
        expect(page.locator("#tile-device")).to_contain_text("Processor")
        drop_bytes(4_000_001)
        expect(page.locator("#convert")).to_contain_text("“4000001.wav” is over the 4 MB")
        drop_bytes(3_500_000, 3_500_001)
        expect(page.locator("#conversion-message")).to_contain_text("may upload 6 MB at once")
        unfold(page, "Span, track")
        drop(page, "#backing", write_audio(tmp_path / "band.wav", sung(1, 100)))
        expect(page.locator("#backing-file")).to_contain_text("band.wav")
        press(page, "Make room…")
        press(page, "Delete them")
        expect(page.locator("#backing-file")).to_be_empty()
        drop(page, "#clip-drop", write_audio(tmp_path / "hit.wav", song(1)))
        page.get_by_label("Only separate").check()
        press(page, "Separate")
        expect(page.locator("#results .stem")).to_have_count(2)
        expect(page.locator(".toast-body")).to_have_count(0)


def bring_back(frame, voice):
    unfold(frame, "Import a voice")
    drop(frame, "#import-files", voice)
    expect(frame.locator("#voices")).to_contain_text("AdaImported")


@pytest.mark.nightly
def test_in_a_cross_site_frame_results_and_voices_download(space, browser, trained_once, tmp_path):
    voice = trained_once.voice_path("Ada")
    with framed(browser, space.url, tmp_path) as (page, frame):
        bring_back(frame, voice)
        drop(frame, "#clip-drop", write_audio(tmp_path / "long.wav", sung(13, 130)))
        press(frame, "Convert into “Ada”")
        expect(frame.locator("#conversion-message")).to_contain_text("at most 10 clips and 0.2")
        press(frame, "Preview 10 s")
        assert read_audio(download(page, frame.locator("#results a[download]"))).seconds == 10
        press(frame, "After: long (preview) → Ada")
        assert playing(frame) == 10
        press(frame, "Export the voice, to keep or share")
        exported = download(page, frame.locator("#voice-message a[download]"))
        assert exported.read_bytes() == voice.read_bytes()

        frame.get_by_label("A song with music").check()
        press(frame, "Cover in “Ada”")
        expect(frame.locator("#conversion-message")).to_contain_text("at most 10 clips and 0.2")
        drop(frame, "#clip-drop", write_audio(tmp_path / "hit.wav", song(2)))
        expect(frame.locator("#clips")).to_contain_text("hit.wav")
        press(frame, "Cover in “Ada”")
        press(frame, "Backing: hit → Ada")
        expect(frame.locator("#player b")).to_contain_text("Backing")
        assert playing(frame) == 2

        with connect(address := socket_of(space, frame), proxy=None) as first:
            assert "stream" in first.recv(120)
            with connect(address, proxy=None) as second:
                assert "Another visitor is live" in second.recv(120)
            assert any("Your turn is over" in news for news in first)


def test_two_visitors_each_see_their_own_language(space, browser):
    pages = [browser.new_context(locale=locale).new_page() for locale in ("es", "zh-CN")]
    for page in pages:
        page.route(re.compile(f"^(?!{space.url}/)http"), lambda route: route.abort())
        page.goto(space.url)
    for page, words in zip(pages, (("Nueva voz", "compartida"), ("新建声音", "共享")), strict=True):
        press(page, words[0])
        expect(page.locator("#host-notice")).to_contain_text(words[1])
    expect(pages[0].locator("body")).not_to_contain_text("声音")


def socket_of(space, frame):
    return f"{space.url.replace('http', 'ws')}/live?rate=16000&ticket={ticket_of(frame)}"


def test_a_frame_without_a_cookie_says_so_once(space, browser, tmp_path):
    with framed(browser, space.url, tmp_path, drops_cookies=True) as (_, frame):
        expect(frame.get_by_role("link")).to_have_text("Open it in a tab of its own")
        assert frame.locator("script").count() == 0


def test_a_password_works_in_a_frame(browser, tmp_path_factory, tiny_encoder, surveyed, tmp_path):
    starting = staged_space(tmp_path_factory, tiny_encoder, surveyed, VOICEWRIGHT_PASSWORD="sésame")
    with starting as space, framed(browser, space.url, tmp_path) as (_, frame):
        frame.locator("input[type=password]").fill("sésame")
        press(frame, "Login")
        expect(frame.locator("#voices")).to_contain_text("New voice")


@pytest.mark.nightly
def test_ten_visitors_at_once_get_a_result_or_are_told_to_wait(space, recordings, tmp_path):
    def visit(number):
        take = handle_file(write_audio(tmp_path / f"{number}.wav", sung(3, 220, seed=number)))
        with client_of(space, tmp_path) as (client, _):
            try:
                job = client.predict([take], "Mine", {"minutes": 0.02}, api_name="/train")
            except AppError as error:
                return str(error)
            wait_until(lambda: client.predict(job, api_name="/status")["state"] == "done")
            return read_audio(client.predict(take, "Mine", api_name="/convert")).seconds

    with ThreadPoolExecutor(10) as crowd:
        outcomes = list(crowd.map(visit, range(10)))
    assert 2 <= outcomes.count(3) < 10
    assert all(outcome == 3 or "This Space is busy" in outcome for outcome in outcomes)


@contextmanager
def owner_of_a_voice(space, trained, downloads):
    with client_of(space, downloads) as (client, web):
        voices = space.home / "visitors" / folder_of(client) / "voices"
        shutil.copytree(trained.root / "voices", voices)
        yield client, web


def folder_of(client):
    return "of-" + hashlib.sha256(client.cookies[COOKIE].encode()).hexdigest()[:32]


def test_ten_conversions_at_once_get_a_result_or_are_told_to_wait(space, trained_once, tmp_path):
    clip = handle_file(write_audio(tmp_path / "clip.wav", sung(10, 130)))

    def visit(number):
        with owner_of_a_voice(space, trained_once, tmp_path) as (client, _):
            try:
                return read_audio(client.predict(clip, "Ada", api_name="/convert")).seconds
            except AppError as error:
                return str(error)

    with ThreadPoolExecutor(10) as crowd:
        outcomes = list(crowd.map(visit, range(10)))
    assert outcomes.count(10) >= 4
    assert all(outcome == 10 or "This Space is busy" in outcome for outcome in outcomes)


@pytest.mark.nightly
def test_a_call_is_told_that_it_waits_and_can_be_cancelled(space, trained_once, tmp_path):
    def stage(call):
        return "".join(each.desc or "" for each in call.status().progress_data or ())

    clip = handle_file(write_audio(tmp_path / "clip.wav", sung(10, 1000)))
    with ExitStack() as stack:
        clients = [
            stack.enter_context(owner_of_a_voice(space, trained_once, tmp_path))[0]
            for _ in range(4)
        ]
        slow = {"pitch_method": "harvest"}
        calls = [client.submit(clip, "Ada", slow, api_name="/convert") for client in clients]
        [last] = wait_until(lambda: [call for call in calls if "as number 3" in stage(call)], 60)
        last.cancel()
        assert all(call.result() for call in calls if call is not last)
        own = space.home / "visitors" / folder_of(clients[calls.index(last)])
        assert not list(own.glob("converted/*"))


def test_a_stranger_gets_nothing_even_with_the_address(space, trained_once, tmp_path):
    clip = handle_file(write_audio(tmp_path / "secret.wav", sung(1, 130)))
    with (
        owner_of_a_voice(space, trained_once, False) as (owner, as_owner),
        client_of(space, tmp_path) as (stranger, web),
    ):
        result = owner.predict(clip, "Ada", api_name="/convert")
        assert str(space.home) not in str(result)
        assert as_owner.get(result["url"]).status_code == 200
        voice = result["path"].partition("converted")[0] + "voices/Ada.safetensors"
        assert as_owner.get(f"/gradio_api/file={voice}").status_code == 403
        for refused in (
            web.get(result["url"]),
            web.get(f"/gradio_api/queue/data?session_hash={owner.session_hash}"),
            web.post("/gradio_api/call/convert", json={"data": [result, "Ada", None, None]}),
            httpx.get(result["url"], trust_env=False),
        ):
            assert refused.status_code == 403
        with pytest.raises(AppError, match="Train one first"):
            stranger.predict(clip, "Ada", api_name="/convert")
        job = owner.predict([clip], "Bea", api_name="/train")
        with pytest.raises(AppError, match="There is no job"):
            stranger.predict(job, api_name="/stop")
        owner.predict(job, api_name="/stop")
        wait_until(lambda: owner.predict(job, api_name="/status")["state"] == "stopped")


def test_files_go_once_their_last_owner_has_left(workspace):
    visitors = Visitors(workspace)
    leaving, staying = map(visitors.seen, "ab")
    own, shared = (visitors.folder / name / "take.wav" for name in ("own", "shared"))
    for path in (own, shared):
        write_audio(path, sung(0.1, 200))
    leaving.uploads.update([own, shared])
    staying.uploads.update([shared])
    for visitor in (leaving, staying):
        visitors.set_up(visitor)
    visitors.sweep(time.time() + 59 * 60)
    assert own.exists() and leaving.workspace.root.exists()
    staying.last_seen += 30 * 60
    visitors.sweep(time.time() + 61 * 60)
    assert set(visitors.folder.iterdir()) == {shared.parent, staying.workspace.root}
    assert (workspace.root / "models" / "contentvec" / "config.json").exists()


class FreeAccount(BaseHTTPRequestHandler):
    """The hub's API, as far as `hf` needs it, for an account that may only have ZeroGPU."""

    def do_POST(self):
        body, state = self.rfile.read(int(self.headers["Content-Length"])), self.server.state
        status, answer = 200, {}
        if self.path == "/api/repos/create":
            is_free = json.loads(body).get("hardware") == "zero-a10g"
            status, state["exists"] = 200 if is_free else 402, state.get("exists") or is_free
            answer = {"url": f"{self.server.url}/spaces/YOU/SPACE"}
        elif "/preupload/" in self.path:
            plain = {"uploadMode": "regular", "shouldIgnore": False}
            answer = {"files": [{"path": f["path"], **plain} for f in json.loads(body)["files"]]}
        elif "/commit/" in self.path:
            state["files"] = [json.loads(line)["value"].get("path") for line in body.splitlines()]
            answer = {"commitUrl": f"{self.server.url}/spaces/YOU/SPACE/commit/1", "commitOid": "1"}
        self.answer(status, answer)

    def do_GET(self):
        self.answer(200 if self.server.state.get("exists") else 404, {"id": "YOU/SPACE"})

    def answer(self, status, content):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *arguments):
        pass


def test_the_documented_commands_publish_a_space_on_a_simulated_free_account(tmp_path):
    commands, manual = publishing_commands("FOLDER", True), ROOT / "docs" / "guide" / "space.md"
    assert all(line in manual.read_text("utf-8") for line in [*commands, "FOLDER --zero-gpu"])
    stage(tmp_path / "FOLDER", zero_gpu=True)
    needed = (tmp_path / "FOLDER" / "requirements.txt").read_text().split()
    assert {"torch==2.11.0", "torchaudio==2.11.0", "spaces", "pyworld==0.3.5"} <= set(needed)
    with HTTPServer(("127.0.0.1", 0), FreeAccount) as hub:
        hub.url, hub.state = f"http://127.0.0.1:{hub.server_port}", {}
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        variables = os.environ | {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "cache")}
        variables |= {"HF_TOKEN": "hf_made_up", "HF_HUB_DISABLE_XET": "1"}
        variables |= {"HF_HUB_DISABLE_UPDATE_CHECK": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}

        def succeeds(command):
            words = [sys.executable, "-m", "huggingface_hub.cli.hf", *shlex.split(command)[1:]]
            return subprocess.run(words, cwd=tmp_path, env=variables).returncode == 0

        outcomes = list(map(succeeds, [commands[1], *commands]))
        hub.shutdown()
    assert outcomes == [False, True, True]  # An upload alone is refused.
    assert {"README.md", "app.py", "configs/space.toml"} <= set(hub.state["files"])
