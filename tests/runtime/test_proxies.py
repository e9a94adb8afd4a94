"""Windows and macOS are simulated: their settings count only while no variable names a proxy."""

import os
from urllib.request import getproxies_environment

import pytest

from runtime import environment


@pytest.fixture
def system(monkeypatch):
    settings = {}
    kept = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
    monkeypatch.setattr(os, "environ", kept)
    monkeypatch.setattr(
        environment, "getproxies", lambda: getproxies_environment() or dict(settings)
    )
    return settings


def test_the_page_keeps_the_systems_proxy_for_downloads(system):
    system["https"] = "http://127.0.0.1:7890"
    environment.bypass_proxy_for("localhost")
    assert environment.getproxies() == {"https": "http://127.0.0.1:7890", "no": "localhost"}


def test_the_users_own_exceptions_stay(system):
    os.environ.update(NO_PROXY="studio.test", HTTPS_PROXY="http://127.0.0.1:1")
    environment.bypass_proxy_for("localhost")
    assert environment.getproxies() == {
        "https": "http://127.0.0.1:1",
        "no": "studio.test,localhost",
    }


def test_the_socks_proxy_of_windows_is_spelt_as_the_libraries_need(system):
    system.update(socks="socks://127.0.0.1:1080", https="socks4://127.0.0.1:1080")
    environment.fix_socks_proxy()
    assert environment.getproxies()["https"] == "socks5://127.0.0.1:1080"
