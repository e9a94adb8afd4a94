"""The manual shows what exists. e2e/test_examples.py runs its examples."""

import ast
import dataclasses
import inspect
import re
from pathlib import Path

import pytest
import typer

import voicewright as vw
from runtime.bundled import ROOT
from tests.helpers.manual import PAGES
from voicewright._api.workspace import Callbacks
from voicewright._cli import cli

API, COMMANDS = PAGES["docs/reference/api.md"], PAGES["docs/reference/commands.md"]
PAGE = typer.main.get_command(cli)
PLAN = PAGES["docs/reference/hardware.md"].split("\n## ")[1]
SECTIONS = {part.partition("\n")[0]: part for part in COMMANDS.split("\n## ")}
OPTIONS = {
    "train": SECTIONS["Training"] + PLAN.replace("--chunk-seconds", ""),
    "convert": SECTIONS["Converting"],
    "cover": SECTIONS["Covers"],
    "live": SECTIONS["Live"],
    "say": SECTIONS["Typed text"],
}


def flags_in(text):
    return set(re.findall(r"(?<=[`\[ ])--[a-z][a-z-]*", text))


def test_each_command_has_the_flags_that_are_shown():
    rows = dict(re.findall(r"^\| `(\w+)(.*?)` \|", COMMANDS, re.M))
    commands = {"voicewright": PAGE, **PAGE.commands}
    assert rows.keys() == commands.keys()
    rows["voicewright"] += PAGES["docs/guide/page.md"]
    for name, command in commands.items():
        taken = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert flags_in(rows[name] + OPTIONS.get(name, "")) <= taken, name


@pytest.mark.parametrize(
    ("kind", "command"),
    [(vw.TrainOptions, "train"), (vw.ConvertOptions, "convert"), (vw.CoverOptions, "cover")],
)
def test_the_options_are_those_of_the_command(kind, command):
    shown = {flag[2:].replace("-", "_") for flag in flags_in(OPTIONS[command])}
    fields = {each.name for each in dataclasses.fields(kind)}
    of_the_call = {"stage", "no_stop_early", "no_pitch", "index_rate", "zip", "save_preset"}
    of_the_call |= {"person_octave", "note"}
    assert shown - of_the_call - {"preset", "person", "spans", "voice"} <= fields <= shown


def test_each_public_name_is_shown():
    assert not [name for name in vw.__all__ if not re.search(rf"`{name}\b", API)]


def test_each_call_takes_what_is_shown():
    calls = re.findall(r"`(\w+)\(([\w\s,*=\".]*)\)`", API)
    assert len(calls) > 35
    for name, listed in calls:
        if name in ("help", "should_stop"):
            continue
        owner = next(each for each in (vw, vw.Converter, vw.Stream) if hasattr(each, name))
        real = dict(inspect.signature(getattr(owner, name)).parameters)
        if name not in ("Converter", "Workspace"):
            del real["workspace" if owner is vw else "self"]
        shown = ast.parse(f"def call({listed}): pass").body[0].args
        positional = [each.arg for each in shown.args]
        assert positional == list(real)[: len(positional)], name
        keywords = real.keys() | (Callbacks.__annotations__ if "callbacks" in real else set())
        assert {each.arg for each in shown.kwonlyargs} <= keywords, name
        for parameter, default in re.findall(r"(\w+)=([^,]+)", listed):
            assert real[parameter].default == ast.literal_eval(default), (name, parameter)


def test_each_type_has_the_fields_that_are_shown():
    types = re.findall(r"^- `([A-Z]\w+)` has (.+)", API, re.M)
    assert len(types) > 15
    for name, words in types:
        kind = getattr(vw, name)
        real = {each.name for each in dataclasses.fields(kind)} | set(vars(kind))
        assert set(re.findall(r"`(\w+)`", words)) <= real, name


def test_each_link_leads_somewhere():
    for page, text in PAGES.items():
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (ROOT / page).parent / (file or Path(page).name)
            assert target.exists(), (page, file)
            if anchor:
                titles = re.findall(r"^#+ (.+)", target.read_text("utf-8"), re.M)
                anchors = [
                    re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in titles
                ]
                assert anchor in [each.replace(" ", "-") for each in anchors], (page, anchor)
