"""Measure a voice for its card, by converting sentences that are in none of its recordings.

The diarisation network is the judge. No voice is trained with it, so none has learnt to please it.
"""

import base64
from dataclasses import replace

import numpy as np

from infer.audio.grid import Samples
from infer.audio.read import read_recording
from infer.audio.waveform import Audio
from infer.audio.write import write_sample
from infer.engines.loading import load_voice
from infer.options import ConvertOptions
from infer.pretrained.store import WeightStore
from infer.speakers.clustering import unit
from infer.speakers.frames import WIDTH, Sounds
from infer.speakers.network import listen
from infer.voice import Card, VoiceHeader, write_with_card
from runtime.bundled import ASSETS
from runtime.files.storage import scratch_folder
from runtime.hardware.plan import Plan
from runtime.messages import Message, Monitor
from train.dataset.slices import some_slices
from train.dataset.speakers import by_speaker
from train.project.record import Project, ProjectPaths, holds_draft, is_imported, slices_path

_READINGS = ASSETS / "demo" / "card"
_HEARD_SECONDS = 120
# The recordings count in stretches of so many frames, so that their own lengths do not matter.
_STRETCH = 40


def complete_card(paths: ProjectPaths, monitor: Monitor) -> Card:
    """Return the card of a locked voice, after making its sample and its measure if it has none.

    Of several speakers, the first stands for the voice.
    """
    if (card := VoiceHeader.read(paths.voice).card).sample:
        return card
    voice = load_voice(paths.voice, WeightStore(paths.models, monitor), Plan())
    readings = sorted(_READINGS.glob("*.ogg"))
    reporters = monitor.reporter(Message("Making the voice's card")).split([1] * len(readings))
    made = [
        voice.convert(read_recording(path).audio, ConvertOptions(), reporter)
        for path, reporter in zip(readings, reporters, strict=True)
    ]
    sample = Audio(np.concatenate([each.samples[:] for each in made]), made[0].sample_rate)
    with scratch_folder(paths.voice.parent) as scratch:
        write_sample(path := scratch / "sample.opus", sample.resampled(48_000))
        packed = base64.b64encode(path.read_bytes()).decode()
    card = replace(card, likeness=likeness(sample, _own_speech(paths)), sample=packed)
    write_with_card(paths.voice, card, paths.voice)
    return card


def likeness(sample: Audio, recordings: list[Audio]) -> float | None:
    """Compare the sample with each stretch of the recordings, and return the mean cosine.

    A blend of two people can be close to their mean, but never to each of them.
    """
    real = np.concatenate([np.zeros((0, WIDTH), "f"), *map(_embeddings, recordings)])
    if len(real) < _STRETCH:
        return None
    stretches = [each.sum(axis=0) for each in np.array_split(real, len(real) // _STRETCH)]
    return round(
        float(np.mean(unit(np.array(stretches)) @ unit(_embeddings(sample).sum(axis=0)))), 3
    )


def _embeddings(audio: Audio) -> Samples:
    rows = listen(audio)[:]
    return np.asarray(rows[Sounds.of(rows).voice, :WIDTH], np.float32)


def _own_speech(paths: ProjectPaths) -> list[Audio]:
    if is_imported(paths):
        return []
    project = Project.load(folder := paths.project)
    made_from = project.recordings if holds_draft(paths) else project.trained_on
    own = next(iter(by_speaker(replace(project, recordings=made_from)).values()), [])
    held = [each for each in own if each.seconds and slices_path(folder, each.digest).exists()]
    return some_slices(folder, held, _HEARD_SECONDS) if held else []
