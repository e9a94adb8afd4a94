"""The page's server as programs see it: the named endpoints, and what stays private."""

import socket

import httpx
import pytest
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from tests.helpers.support import (
    measured_pitch_hz,
    read_audio,
    serving_page,
    sung,
    wait_until,
    write_audio,
)
from voicewright import VoicewrightError
from voicewright._server.middleware import Access


def test_the_endpoints_and_what_they_keep_back(trained, hub, tmp_path):
    clip = handle_file(write_audio(tmp_path / "clip.wav", sung(1, 130)))
    with serving_page(trained) as url:
        client = Client(url, verbose=False, analytics_enabled=False, download_files=tmp_path)
        named = client.view_api(return_format="dict")["named_endpoints"]
        assert set(named) == {"/train", "/status", "/stop", "/convert"}
        job = client.predict([clip], "Ada", {"minutes": 10, "add": True}, api_name="/train")
        wait_until(lambda: client.predict(job, api_name="/status")["progress"]["step"])
        result = client.predict(clip, "Ada", {"pitch": "octave"}, api_name="/convert")
        assert measured_pitch_hz(read_audio(result)) == pytest.approx(260, rel=0.02)
        assert client.predict(job, api_name="/status")["state"] == "running"
        client.predict(job, api_name="/stop")
        wait_until(lambda: client.predict(job, api_name="/status")["state"] == "stopped")

        with pytest.raises(AppError, match="no voice named “Bea”"):
            client.predict(clip, "Bea", api_name="/convert")
        with pytest.raises(AppError, match="Give the options as an object"):
            client.predict(clip, "Ada", {"backing": clip["path"]}, api_name="/convert")
        with httpx.Client(base_url=url, trust_env=False) as web:
            [made] = trained.root.glob("converted/*/clip.wav")
            assert web.get(f"/gradio_api/file={made}").status_code == 200
            sample = next(trained.root.glob("projects/Ada/history/*.wav"))
            for private in (trained.voice_path("Ada"), sample, clip["path"]):
                assert web.get(f"/gradio_api/file={private}").status_code == 403
            assert "only its own results" in web.get(f"/gradio_api/file={hub.url}/a").text
            assert web.get("/", headers={"Host": "elsewhere.test"}).status_code == 403
            assert web.get("/config").json()["analytics_enabled"] is False


def test_a_password_guards_the_page(workspace):
    with (
        serving_page(workspace, VOICEWRIGHT_PASSWORD="sésame") as url,
        httpx.Client(base_url=url, trust_env=False) as web,
    ):
        for password, status in (("wrong", 401), ("sésame", 200)):
            web.post("/login", data={"username": "me", "password": password})
            assert web.get("/config").status_code == status


def test_another_address_needs_a_password_or_an_opt_out():
    with pytest.raises(VoicewrightError, match="--no-password"):
        Access(host="0.0.0.0")
    assert not Access(host="0.0.0.0", password="a").is_private
    assert not Access(host="0.0.0.0", open_to_all=True).is_private
    assert Access(host="::1").is_private


def test_the_page_starts_behind_a_socks_proxy(workspace):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        address = f"socks://127.0.0.1:{proxy.getsockname()[1]}/"
        with serving_page(workspace, ALL_PROXY=address) as url:
            assert "Voicewright" in httpx.get(url, trust_env=False).text
