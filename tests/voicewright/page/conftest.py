"""These tests use the page without a browser. Those in tests/e2e/page need one."""

import shutil

import pytest

from tests.helpers.page import Page, jobs_in_threads
from tests.helpers.songs import song, stock_separator
from tests.helpers.support import read_audio, sung, write_audio
from voicewright._page.host import Host
from voicewright._page.layout import build_page


@pytest.fixture(scope="session")
def built():
    """One page, which each test points at its own workspace."""
    return (host := Host(None)), build_page(host)


@pytest.fixture
def page(built, trained, surveyed):
    host, blocks = built
    host.shared = trained
    shutil.copy(surveyed, trained.root)
    with jobs_in_threads():
        yield (page := Page(host, blocks))
        page.settle()


@pytest.fixture
def clip(tmp_path):
    return write_audio(tmp_path / "clip.wav", sung(1, 130))


@pytest.fixture
def hit(trained, tmp_path):
    stock_separator(trained.root / "models")
    return write_audio(tmp_path / "hit.wav", song(1))


@pytest.fixture
def take(tmp_path):
    return write_audio(tmp_path / "new.wav", sung(3, 220, seed=11))


@pytest.fixture
def harmful(monkeypatch):
    """Training at this rate really makes a voice worse."""
    monkeypatch.setattr("train.loop.budget.Budget.lr_factor", lambda *given: 20)


def train(page, keep="auto"):
    return page.set("Minutes", "0.0001").set("Checkpoint to keep", keep).press("Train for")


def played(page):
    return read_audio(page.tab.playing[1])
