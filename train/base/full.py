"""Make the base of Full's narrow preset, with the trainer that every Full voice uses.

Give it the folders that `python -m train.base` takes. It resumes from WORK.
"""

import argparse
import functools
import zlib
from dataclasses import replace
from pathlib import Path

import torch

from infer.voice import STUDENT
from runtime.hardware.plan import CUDNN, DEVICE_KINDS, FP32, PRECISIONS, Plan
from runtime.messages import Monitor
from train.base.takes import CREDIT, Person, base_extractor, find_people, on_every_core, write_take
from train.dataset.examples import Corpus, load_corpus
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
_OTHER_SPEEDS = ((0.84, 1.08, 1.2), (0.92, 1.13, 1.4), (0.88, 0.95, 1.1), (0.8, 1.06, 1.6))
_SECONDS, _LONG_SECONDS = 15, 900
_TAKE_SECONDS = 30


def write_takes(person: Person, work: Path) -> dict[str, str]:
    """Return the speaker of each of a person's takes by its file, after making the missing ones."""
    seconds = _LONG_SECONDS if person.is_full_band else _SECONDS
    speech, speakers = person.speech(BASE_RATE, seconds), {}
    extractor = base_extractor(work, STUDENT, torch.device("cpu"))
    count = max(1, len(speech) // (_TAKE_SECONDS * BASE_RATE))
    others = _OTHER_SPEEDS[zlib.crc32(person.name.encode()) % len(_OTHER_SPEEDS)]
    for speed in (1, *others):
        for index in range(count):
            path = work / "takes" / f"{person.name}-{speed:g}-{index}.safetensors"
            speakers[str(path)] = f"{person.name}-{speed:g}"
            if not path.exists():
                part = speech[len(speech) * index // count : len(speech) * (index + 1) // count]
                write_take(part, BASE_RATE, speed, extractor, path)
    return speakers


def prepare_corpus(people: list[Person], work: Path, crop_frames: int) -> Corpus:
    longest_first = sorted(people, key=lambda person: not person.is_full_band)
    takes = on_every_core(functools.partial(write_takes, work=work), longest_first)
    speakers = {file: name for own in takes for file, name in own.items()}
    numbers = {name: row for row, name in enumerate(sorted(set(speakers.values())))}
    rows = {file: numbers[name] for file, name in speakers.items()}
    corpus = load_corpus(speakers, crop_frames, print, rows=rows)
    # A card would spend most of its time waiting for the files.
    return replace(Corpus.of(corpus.tensors()), unseen=corpus.unseen)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m train.base.full", description=__doc__)
    settings = checked_settings(NARROW, BASE_RATE, has_base=False)
    training = settings["training"]
    parser.add_argument("speech", type=Path, help="the folder with the corpora")
    parser.add_argument("work", type=Path)
    parser.add_argument("--steps", type=int, default=training["default_steps"])
    parser.add_argument("--mel-only-steps", type=int, default=training["mel_only_steps"])
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--device", choices=DEVICE_KINDS, default="cpu")
    parser.add_argument("--precision", choices=PRECISIONS, default=FP32)
    parser.add_argument("--out", type=Path, default=BASE_FILE)
    given = parser.parse_args(arguments)
    training |= {"batch_size": given.batch_size, "mel_only_steps": given.mel_only_steps}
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
