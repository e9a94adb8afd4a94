"""One app serves all of these tests. Each gets an empty data folder, and a new tab."""

import re
import shutil
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest
from playwright.sync_api import expect

from tests.helpers.browsing import PATIENCE_MS, WIDE
from tests.helpers.songs import stock_separator
from tests.helpers.support import serving_page, stock_encoders, sung, wait_until, write_audio
from voicewright import Workspace
from voicewright._api.jobs import Job

MARKUP = "<img src=x onerror=alert(1)>${a}{{b}}"


@pytest.fixture(scope="session")
def app(tmp_path_factory, tiny_encoder, surveyed):
    workspace = Workspace(tmp_path_factory.mktemp("page"))
    stock_encoders(workspace.root / "models", tiny_encoder)
    stock_separator(workspace.root / "models")
    shutil.copy(surveyed, workspace.root)
    with serving_page(workspace, HF_HUB_OFFLINE="1") as url:
        yield SimpleNamespace(url=url, workspace=workspace)


@pytest.fixture
def home(app):
    def is_empty():
        for name in ("voices", "projects", "converted", "jobs", "presets"):
            shutil.rmtree(root / name, ignore_errors=True)
        return not (root / "projects").exists()

    root = app.workspace.root
    wait_until(is_empty)
    (root / "selection.json").unlink(missing_ok=True)
    yield app.workspace
    for job in Job.all(app.workspace):
        with suppress(psutil.Error):
            if job.is_running():
                psutil.Process(job.process().pid).kill()


@pytest.fixture
def ada(home, trained_once):
    for name in ("voices", "projects"):
        shutil.copytree(trained_once.root / name, home.root / name, dirs_exist_ok=True)
    return home


@pytest.fixture
def visit(app, home, browser):
    """Open the page. It may ask no other host for anything, nor run a name, nor raise an error."""
    strays, contexts = [], {}

    def open_tab(locale="en-US"):
        if locale not in contexts:
            context = contexts[locale] = browser.new_context(viewport=WIDE, locale=locale)
            context.route(
                re.compile(f"^(?!{app.url}/)http"),
                lambda route: (strays.append(route.request.url), route.abort()),
            )
            context.set_default_timeout(PATIENCE_MS)
        page = contexts[locale].new_page()
        page.on("dialog", lambda dialog: (strays.append(dialog.message), dialog.dismiss()))
        page.goto(app.url)
        expect(page.locator("#tile-device")).to_contain_text("GB")
        return page

    yield open_tab
    for context in contexts.values():
        for page in context.pages:
            assert page.locator("img[src=x], .toast-body.error").count() == 0
        context.close()
    assert strays == []


@pytest.fixture
def clip(tmp_path):
    return write_audio(tmp_path / "clip.wav", sung(1, 130))
