"""Whatever is pressed, in any order, the page says nothing that the disk contradicts."""

import random
import re
from pathlib import Path
from urllib.parse import unquote

import pytest

import voicewright as vw
from infer.voice import VOICE
from runtime.files import tensor_file
from tests.helpers.support import sung, write_audio
from train.project.record import Project
from voicewright._api import results

# These take minutes, or need a download.
SLOW = ("Try the demo", "Run the self-test", "Try this plan", "Only the", "Say it", "Use its")
HISS = "Reduce hiss by (dB)"


class Walk:
    def __init__(self, page, hit, seed):
        self.page, self.workspace, self.hit = page, page.host.workspace, hit
        self.draw, self.pressed = random.Random(seed), set()
        # Each voice file's checksum, and the recordings that the training which made it could see.
        self.could_see = {}
        self.remember()

    def file(self):
        path = self.hit.with_name(f"{self.draw.getrandbits(24):x}.wav")
        if self.draw.random() < 0.2:
            path.write_text("not audio")
            return path
        return write_audio(path, sung(1, 200, seed=self.draw.randrange(4)))

    def step(self):
        page, choose = self.page, self.draw.choice
        actions = [self.press] * 14 + [page.reload, self.train, self.train, self.command]
        actions += [
            lambda: page.find("recordings-drop") and page.drop("recordings-drop", self.file()),
            lambda: page.drop("clip-drop", choose([self.hit, self.file()])),
            lambda: page.set("Kind of job", choose(["clip", "cover", "separation"])),
            lambda: page.set("name", choose(["Ada", "Bea", "Cy"]), "submit"),
            lambda: page.find(HISS) and page.set(HISS, choose([0, 6])),
        ]
        choose(actions)()
        page.settle()
        self.remember()

    def press(self):
        """Each kind of button is as likely as any other, however many rows have it."""
        kinds = {}
        for button in self.page.buttons():
            if not button[0].startswith((*SLOW, "Train", "Resume")):
                kinds.setdefault((button[1], button[2].get("action")), []).append(button)
        weights = [1 if kind in self.pressed else 4 for kind in kinds]
        [kind] = self.draw.choices(list(kinds), weights)
        self.pressed.add(kind)
        self.page.click(self.draw.choice(kinds[kind]))

    def train(self):
        page = self.page.set("Minutes", "0.0001")
        if page["train"].startswith("Train for"):
            path = self.workspace.voice_path(name := self.shown())
            page.set("name", name)  # A name that was refused may still be in the box.
            before = path.exists() and path.read_bytes()
            page.set("Checkpoint to keep", self.draw.choice(["best", "last"])).press("Train for")
            said = page["training-status"]
            assert ("has not changed" in said) == (path.read_bytes() == before), said
            assert re.search(f"(changed|only the index of) “{name}”|“{name}” is ready", said)

    def command(self):
        """Change the disk behind the page's back."""
        if voices := vw.list_voices(self.workspace):
            voice, name = self.draw.choice(voices), f"Copy {self.draw.getrandbits(16)}"
            if self.draw.random() < 0.5:
                vw.import_voice(self.workspace, voice.path, name)
            else:
                vw.rename_voice(self.workspace, voice.name, name)

    def shown(self):
        buttons = self.page.markup("voices").buttons
        return next(b for b in buttons if "aria-current" in b.attributes).attributes["data-target"]

    def remember(self):
        for folder in self.workspace.project_folders().values():
            project = Project.load(folder)
            files = sorted(folder.glob("history/step-*"), key=lambda path: int(path.stem[5:]))
            seen = set()
            for path in files:
                listed = seen | {each.id for each in project.recordings}
                seen = self.could_see.setdefault(weights_in(path), listed)

    def check(self):
        page, workspace, name = self.page, self.workspace, self.shown()
        voices = {each.name: each for each in vw.list_voices(workspace)}
        listed = {b.attributes["data-target"]: b.text for b in page.markup("voices").buttons}
        assert listed.keys() - {""} == set(workspace.voice_names())
        assert {n for n, text in listed.items() if re.search("Ready|Imported", text)} == set(voices)
        everything = " ".join(str(value) for value in page.values.values())
        assert "Something unexpected" not in everything and "Cancelling" not in everything
        self.check_results(voices)
        assert (page.ticket.live[0] == name) == (name in voices) or not name
        if name in workspace.project_folders():
            self.check_voice(name, voices.get(name))

    def check_results(self, voices):
        page, conversions = self.page, results.list_conversions(self.workspace)
        shown = [r.text for r in page.markup("results").rows if r.attributes["class"] == "result"]
        assert len(shown) == sum(len(each.results) for each in conversions)
        for voice in re.findall(r"→ (Copy \d+|\w+) (?!\(deleted\)|\d)", " ".join(shown)):
            assert voice in voices
        for link in page.markup("results").links:
            assert Path(unquote(link.attributes["href"].partition("=")[2])).is_file()
        assert "listen to the result" not in page["about"] or shown
        if page.find("clips"):
            assert len(page.rows("clips")) == len(results.load_clips(self.workspace).paths)

    def check_voice(self, name, voice):
        page, folder = self.page, self.workspace.project_folder(name)
        project, rows = Project.load(folder), page.rows("recordings-list")
        own = [row for row in rows if "Removed" not in row]
        assert sorted(row.partition(".wav")[0] for row in own) == sorted(
            each.name.removesuffix(".wav") for each in project.recordings
        )
        for label, _, event in page.buttons():
            if event.get("action") == "back":
                assert list(folder.glob(f"slices/{event['target_id']}*")), label
        in_use = [row for row in page.rows("history") if "In use" in row]
        for row in (row for row in in_use if not row.startswith("Step")):
            assert row.startswith(f"{len(project.recordings)} recording")
        if voice and project.spec:
            [step] = re.findall(r"Step (\d+)", " ".join(in_use))
            assert weights_in(folder / f"history/step-{step}.safetensors") == weights_in(voice.path)
            assert f"step {step}" in page["about"]
            for each in project.recordings:
                row = next(row for row in own if row.startswith(each.name))
                assert (
                    "not trained on yet" in row or each.id in self.could_see[weights_in(voice.path)]
                )


def weights_in(voice):
    return tensor_file.read(voice, VOICE)[1]["network.head.weight"].numpy().tobytes()


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.nightly) for seed in range(2, 12))]
)
def test_the_page_never_contradicts_the_disk(page, hit, seed):
    walk = Walk(page, hit, seed)
    for _ in range(80):
        walk.step()
        walk.check()
    assert len(walk.pressed) >= 12
