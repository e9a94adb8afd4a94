"""Random sequences of everything that writes or deletes, among a user's own files."""

import random
import shutil
from contextlib import suppress

import pytest

import voicewright as vw
from infer.audio.grid import FRAME_RATE
from infer.convert.stems import read_stem
from tests.helpers.songs import song, stock_separator
from tests.helpers.support import sung, train_in_process, write_audio
from train.project.record import last_step
from voicewright import VoicewrightError
from voicewright._api.jobs import JOB, JobRequest
from voicewright._page import voice_state as state
from voicewright._page.sections import playback

NAMES = ("Ada", "Bea", "song")
SOURCES = ("song.wav", "song.flac", "him/song.flac", "him/a.wav")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class User:
    def __init__(self, workspace, home, seed):
        self.workspace, self.home, self.draw = workspace, home, random.Random(seed)
        for index, name in enumerate((*SOURCES, "song (2).wav")):
            write_audio(home / name, sung(0.8, 150 + 40 * index, seed=index))
        for name in ("Ada.safetensors", "Bea.safetensors", "all.zip", "him/song.wav"):
            (home / name).write_text(f"my own {name}")
        self.hit = write_audio(home / "band" / "song.wav", song(1))
        self.backup = shutil.copy(workspace.voice_paths()["Ada"], home / "backup.safetensors")
        stock_separator(workspace.root / "models")
        # Their own files, and every result and export since. No later action may change one.
        self.files = contents(home)
        # Every voice and every recording that each name has held.
        self.past, self.recorded = {}, {}
        self.remember()

    def remember(self):
        for name, content in self.voices().items():
            self.past.setdefault(name, set()).add(content)
        for name in self.workspace.voice_names():
            self.recorded.setdefault(name, set()).update(self.recordings(name))

    def voices(self):
        return {name: path.read_bytes() for name, path in self.workspace.voice_paths().items()}

    def recordings(self, name):
        return {each.id for each in vw.list_recordings(self.workspace, name)}

    def folder(self):
        return self.draw.choice([self.home, self.home / "him"])

    def source(self):
        return self.home / self.draw.choice(SOURCES)

    def keep(self, *written):
        for path in written:
            self.files.setdefault(path, path.read_bytes())

    def add(self, name):
        """Add a take that has no other copy, and listen to it."""
        take = sung(0.8, 200, seed=self.draw.randrange(10**6))
        [added] = vw.add_recordings(
            self.workspace, name, path := write_audio(self.home / "t.wav", take)
        )
        path.unlink()
        playback.recording_to_play(self.workspace, name, added.id)

    def train(self, name):
        steps = last_step(self.workspace.project_folder(name)) + 1
        files = self.draw.choice([[], self.source(), self.source()])
        options = {"add": self.draw.random() < 0.3, "keep": self.draw.choice(["best", "last"])}
        train_in_process(self.workspace, files, name, steps=steps, **options)
        # What a job leaves, if the endpoint has started it.
        upload = write_audio(
            self.workspace.root / f"uploads/{self.draw.getrandbits(160):040x}/a.wav", sung(0.3, 200)
        )
        request = JobRequest(workspace="", name=name, recordings=[str(upload)], options={})
        JOB.write_json(
            self.workspace.root / f"jobs/{self.draw.getrandbits(128):032x}/request.json",
            vars(request),
        )

    def import_(self, name):
        vw.import_voice(self.workspace, self.backup, name)

    def rename(self, name):
        vw.rename_voice(self.workspace, name, new := self.draw.choice(NAMES))
        for held in (self.past, self.recorded):
            held[new] = held.pop(name) | held.get(new, set())

    def delete(self, name):
        vw.delete_voice(self.workspace, name)
        own, recorded = self.past.pop(name, set()), self.recorded.pop(name)
        own -= set().union(*self.past.values())
        recorded -= set().union(*self.recorded.values())
        for path, content in contents(self.workspace.root).items():
            assert content not in own and not any(each in path.name for each in recorded)
            assert f'": "{name}"'.encode() not in content, path

    def restore(self, name):
        steps = [each.step for each in vw.training_history(self.workspace, name)]
        vw.restore_voice(self.workspace, name, step=self.draw.choice([None, None, *steps]))

    def export(self, name):
        self.keep(*vw.export_voice(self.workspace, name, self.folder()))
        vw.export_voice(self.workspace, name, self.workspace.export)
        state.remember_selected(self.workspace, name)

    def convert(self, name):
        options, zipped = vw.ConvertOptions(pitch=self.draw.choice([0, 2])), self.home / "all.zip"
        self.keep(
            *vw.convert(self.workspace, self.source(), name, self.home, options, zip_to=zipped)
        )

    def cover(self, name):
        options = vw.CoverOptions(reverb=self.draw.choice([0, 0.2]), stems=True)
        vw.cover(self.workspace, self.hit, name, self.folder(), options, on_file=self.keep)


@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_lost_and_what_is_deleted_is_gone(trained, tmp_path, seed):
    user, done = User(trained, tmp_path / "mine", seed), set()
    actions = [user.import_, user.rename, user.export, user.convert, user.train, user.restore] * 3
    actions += [user.add, user.add, user.cover, user.convert, user.train] * 2
    for action in user.draw.sample([*actions, user.delete, user.delete], 30):
        existing = [] if action in (user.import_, user.add) else trained.voice_names()
        with suppress(VoicewrightError):
            action(user.draw.choice([*NAMES, *existing * 4]))
            done.add(action)
        assert {path: path.read_bytes() for path in user.files} == user.files
        user.remember()
        assert user.past.keys() == user.voices().keys()
    assert len(done) >= 7

    for name, recorded in user.recorded.items():
        voices, recordings = {user.voices().get(name)}, user.recordings(name)
        for version in vw.list_versions(trained, name):
            vw.restore_voice(trained, name, version=version.number)
            voices.add(user.voices().get(name))
            recordings |= user.recordings(name)
        assert (voices, recordings) == (user.past.get(name, {None}), recorded)

    for name in trained.voice_names():
        user.delete(name)
    left = {path.relative_to(trained.root).parts[0] for path in contents(trained.root)}
    assert left <= {"models", "hardware.json", ".hardware.lock", "stems"}
    # What was heard in the song may stay, and so may its vocals. Only converted ones are in mono.
    stems = [read_stem(path).audio for path in trained.root.glob("stems/*")]
    assert all(each.channels > 1 or each.sample_rate == FRAME_RATE for each in stems)
