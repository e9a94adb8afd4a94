"""Use the page without a browser: its own components and handlers, with Gradio's events played."""

import copy
import inspect
import os
import secrets
import shutil
import time
from collections import defaultdict
from contextlib import contextmanager
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import gradio as gr

from tests.helpers.support import tasks_in_process
from voicewright._api import jobs
from voicewright._api.worker import Worker
from voicewright._page.tab import Tab


class Element(HTMLParser):
    """This is the text of some markup, with its rows, buttons and links."""

    def __init__(self, markup):
        super().__init__()
        self.text, self.rows, self.buttons, self.links, self._open = "", [], [], [], []
        self.feed(markup or "")

    def handle_starttag(self, tag, attributes):
        listed = {"li": self.rows, "button": self.buttons, "a": self.links}.get(tag)
        self.handle_data(" ")
        if listed is not None:
            listed.append(item := SimpleNamespace(tag=tag, text="", attributes=dict(attributes)))
            self._open.append(item)

    def handle_endtag(self, tag):
        if self._open and self._open[-1].tag == tag:
            item = self._open.pop()
            item.text = " ".join(item.text.split())

    def handle_data(self, data):
        for item in (self, *self._open):
            item.text += data


@contextmanager
def jobs_in_threads():
    """Run each job's worker in this process, which spares it the seconds of a start."""

    def start(command, **options):
        job = jobs.Job(Path(command[-1]))
        return SimpleNamespace(pid=os.getpid(), wait=lambda: Worker(job).run())

    stand_in = SimpleNamespace(Popen=start, DEVNULL=None)
    with mock.patch.object(jobs, "subprocess", stand_in), tasks_in_process():
        yield


class Page:
    """This is one tab. Like a user, it can reach only what is shown and enabled."""

    def __init__(self, host, blocks):
        self.host, self.blocks = host, blocks
        self.reload()

    def reload(self):
        self.components = list(self.blocks.blocks.values())
        self.values = {c: copy.deepcopy(getattr(c, "value", None)) for c in self.components}
        self.updates, self.news = defaultdict(dict), None
        self._fire(self.blocks, "load")
        return self.settle()

    @property
    def tab(self):
        return next(each for each in self.values.values() if isinstance(each, Tab))

    @property
    def ticket(self):
        return self.tab.ticket

    def settle(self, until=None):
        """Ask for news as page.js does, until all work has ended or the condition holds."""
        deadline = time.monotonic() + 120
        while True:
            is_busy = bool(self.ticket.tasks.pending or jobs.Job.running(self.host.workspace))
            if (news := self.ticket.news()) != self.news:
                self.news = news
                self._fire(self.find("news")[0], "click")
            elif until() if until else not is_busy:
                return self
            assert time.monotonic() < deadline, "the page never settled"
            time.sleep(0.02 * is_busy)

    def get(self, component, name):
        return self.updates[component].get(name, getattr(component, name, None))

    def is_shown(self, component):
        parent = getattr(component, "parent", None)
        return self.get(component, "visible") in (True, None) and (
            not parent or self.is_shown(parent)
        )

    def find(self, name):
        """Return the shown components with that id or label."""
        named = (c for c in self.components if name in (c.elem_id, getattr(c, "label", None)))
        return [each for each in named if self.is_shown(each)]

    def __getitem__(self, name):
        """Return a control's value, or the text of some markup."""
        value = self.values[component := self.find(name)[0]]
        return " ".join(Element(value).text.split()) if isinstance(component, gr.HTML) else value

    def markup(self, elem_id):
        return Element(self.values[self.find(elem_id)[0]])

    def rows(self, elem_id):
        return [each.text for each in self.markup(elem_id).rows]

    def fold(self, title):
        return self.get(self.find(title)[0], "label")

    def set(self, name, value, event="change"):
        self.values[component := self.find(name)[0]] = value
        self._fire(component, event)
        return self.settle(lambda: True)

    def drop(self, zone, *paths, wait=True):
        [box] = self.find(zone)
        uploads = [self.host.cache / secrets.token_hex(20) / path.name for path in paths]
        for path, upload in zip(paths, uploads, strict=True):
            upload.parent.mkdir(parents=True)
            shutil.copy(path, upload)
        names = list(map(str, uploads))
        self.values[box] = names if box.file_count == "multiple" else names[0]
        self._fire(box, "upload")
        return self.settle(None if wait else lambda: True)

    def buttons(self):
        """Return each button that can be pressed, by its name, with what pressing it sends."""
        found = []
        for each in filter(self.is_shown, self.components):
            if isinstance(each, gr.Button) and self.get(each, "interactive"):
                found.append((self.values[each], each, {}))
            for button in Element(self.values[each]).buttons if isinstance(each, gr.HTML) else ():
                if "data-action" in (given := button.attributes) and "disabled" not in given:
                    event = {"action": given["data-action"], "target_id": given["data-target"]}
                    found.append((given.get("aria-label") or button.text, each, event))
        return found

    def press(self, start, wait=True):
        """Press the first button whose name starts so."""
        found = [each for each in self.buttons() if each[0].startswith(start)]
        assert found, f"no “{start}” among {[name for name, *_ in self.buttons()]}"
        return self.click(found[0], wait)

    def click(self, button, wait=True):
        self._fire(button[1], "click", SimpleNamespace(**button[2]))
        return self.settle(None if wait else lambda: True)

    def _fire(self, component, event, data=None):
        changed = {}
        for each in self.blocks.fns.values():
            if (component._id, event) in each.targets:
                given = {c: self._sent(c) for c in each.inputs}
                arguments = [given] if each.inputs_as_dict else list(given.values())
                answer = each.fn(*arguments, *[data] * each.collects_event_data)
                for part in answer if inspect.isgenerator(answer) else [answer]:
                    changed |= dict.fromkeys(self._apply(part, each.outputs))
        # Gradio answers only the last of the changes that come together.
        by_handlers = {
            tuple(n for n, f in self.blocks.fns.items() if (each._id, "change") in f.targets): each
            for each in changed
        }
        for each in (each for handlers, each in by_handlers.items() if handlers):
            self._fire(each, "change")

    def _sent(self, component):
        value = self.values[component]
        return component.preprocess(value) if isinstance(component, gr.Slider) else value

    def _apply(self, answer, outputs):
        if answer == gr.skip():
            return
        if not (isinstance(answer, dict) and "__type__" not in answer):
            answer = dict(zip(outputs, answer if outputs[1:] else [answer], strict=True))
        for component, update in answer.items():
            assert component in outputs
            is_update = isinstance(update, dict) and "__type__" in update
            self.updates[component] |= (update := update if is_update else {"value": update})
            if update.get("value", self.values[component]) != self.values[component]:
                self.values[component] = update["value"]
                yield component
