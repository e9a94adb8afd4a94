"""Make the base of Full's narrow preset, with the trainer that every Full voice uses.

Give it the folders that `python -m train.base` takes. It resumes from WORK.
"""

import argparse
import functools
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch.nn import functional as F

from infer.voice import STUDENT
from runtime.hardware.plan import CUDNN, DEVICE_KINDS, FP32, PRECISIONS, Plan
from runtime.messages import Monitor
from train.base.takes import CREDIT, Person, base_extractor, example_at, find_people, on_every_core
from train.dataset.examples import Corpus, Example, load_corpus, write_examples
from train.engines.full.base import write_base
from train.engines.full.engine import BASE_FILE, BASE_RATE, checked_settings
from train.engines.full.trainer import FullTrainer
from train.loop.budget import Budget
from train.loop.compute import Compute
from train.loop.loop import train_loop
from train.loop.trainer import latest_checkpoint, restore, save_checkpoint
from train.options import NARROW
from train.project.history import Point

# At another speed, a person is a larger or a smaller one. The fastest reach a singer's notes.
_OTHER_SPEEDS = (0.84, 1.1, 0.9, 1.18, 0.92, 1.13, 1.45)
_FASTEST_HEARD = 1.2
# A long reader counts as several people, each with their own speeds.
_SECONDS, _LONG_SECONDS, _LONG_PARTS = 13, 60, 6
_TAKE_SECONDS = 13


def write_takes(person: Person, work: Path) -> dict[str, str]:
    """Return the speaker of each of a person's takes by its file, after making the missing ones."""
    speech = person.speech(BASE_RATE, _LONG_SECONDS if person.is_full_band else _SECONDS)
    extractor, draws = base_extractor(work, STUDENT, torch.device("cpu")), Random(person.name)
    speeds, speakers = (1, draws.choice(_OTHER_SPEEDS)), dict[str, str]()
    count = max(1, len(speech) // (_TAKE_SECONDS * BASE_RATE))
    for index, part in enumerate(np.array_split(speech, count)):
        paths = {s: work / "takes" / f"{person.name}-{s:g}-{index}.safetensors" for s in speeds}
        speakers |= {str(path): f"{person.name}-{speed:g}" for speed, path in paths.items()}
        if all(path.exists() for path in paths.values()):
            continue
        takes = {speed: example_at(speed, part, BASE_RATE, extractor) for speed in speeds}
        heard = [take for speed, take in takes.items() if speed <= _FASTEST_HEARD]
        for speed, take in takes.items():
            swapped = with_content_of(draws.choice(heard), take)
            write_examples(paths[speed], swapped, [swapped.features.frames])
    return speakers


def with_content_of(other: Example, take: Example) -> Example:
    """Give a take the content of the same words at another speed, which cannot tell its size."""
    content = torch.as_tensor(other.features.content[:]).float().T[None]
    stretched = F.interpolate(content, len(take.features.content), mode="linear")[0].T
    return Example(take.audio, replace(take.features, content=stretched.half().numpy().copy()))


def prepare_corpus(people: list[Person], work: Path, crop_frames: int) -> Corpus:
    longest_first = [
        replace(person, name=f"{person.name}-{part}", files=person.files[part::_LONG_PARTS])
        for person in people
        if person.is_full_band
        for part in range(min(_LONG_PARTS, len(person.files)))
    ]
    longest_first += [person for person in people if not person.is_full_band]
    takes = on_every_core(functools.partial(write_takes, work=work), longest_first)
    speakers = {file: name for own in takes for file, name in own.items()}
    numbers = {name: row for row, name in enumerate(sorted(set(speakers.values())))}
    rows = {file: numbers[name] for file, name in speakers.items()}
    corpus = load_corpus(speakers, crop_frames, print, rows=rows)
    # In memory, so that no step waits for the files.
    return replace(Corpus.of(corpus.tensors()), unseen=corpus.unseen)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m train.base.full", description=__doc__)
    settings = checked_settings(NARROW, BASE_RATE, has_base=False)
    training = settings["training"]
    parser.add_argument("speech", type=Path, help="the folder with the corpora")
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=training["default_steps"])
    parser.add_argument("--mel-only-steps", type=int, default=training["mel_only_steps"])
    parser.add_argument("--batch-size", type=int, default=training["batch_size"])
    parser.add_argument("--device", choices=DEVICE_KINDS, default="cpu")
    parser.add_argument("--precision", choices=PRECISIONS, default=FP32)
    parser.add_argument("--out", type=Path, default=BASE_FILE)
    given = parser.parse_args(arguments)
    training |= {"batch_size": given.batch_size, "mel_only_steps": given.mel_only_steps}
    settings["network"]["has_rooms"] = False  # Each person has too little speech to show theirs.
    corpus = prepare_corpus(find_people(given.speech), given.work, training["crop_frames"])

    torch.manual_seed(0)
    plan = Plan(device=given.device, backend=CUDNN, precision=given.precision)
    trainer, budget = FullTrainer(settings, corpus, Compute.of(plan)), Budget(seed=0)
    if checkpoint := latest_checkpoint(given.work, print):
        restore(trainer, checkpoint.tensors)
        budget = checkpoint.budget

    def save(state: Budget) -> None:
        save_checkpoint(given.work, state, settings, trainer)

    def report(point: Point) -> bool:
        print(point, flush=True)
        return False

    budget = replace(budget, last_step=given.steps)
    budget = train_loop(trainer, budget, save, Monitor(notify=print), report)
    write_base(given.out, trainer.gan, budget.step, CREDIT)


if __name__ == "__main__":
    main()
