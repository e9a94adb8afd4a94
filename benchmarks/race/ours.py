"""Voicewright's entrants. They run the product's own code, as the plan sets it up."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch

import voicewright
from benchmarks.race.entrant import BATCH_SIZE, DISCRIMINATOR, GENERATOR, RATE, Course, Entrant
from infer.audio.grid import FRAME_RATE
from infer.convert.batch import Source
from infer.engines.compact.voice import Synthesiser
from infer.engines.full import synthesis as full
from infer.engines.full.voice import FullVoice
from infer.features import analysis
from infer.features.encoder import ContentEncoder
from tests.helpers import formula
from train.dataset.examples import Corpus, Example
from train.engines.full.recipe import read_base
from train.engines.full.trainer import FullTrainer
from train.loop.budget import Budget
from train.loop.compute import Compute


def _made_up_voice(folder: Path) -> Path:
    formula.imported([formula.saved(folder / "voice.pth", formula.voice_file(GENERATOR))], folder)
    return folder / "voice.safetensors"


class Synthesis(Entrant):
    def __init__(self, course: Course) -> None:
        super().__init__(course)
        # Making up a voice and importing it is no part of synthesis, so its memory must not count.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
            path = other.submit(_made_up_voice, course.scratch).result()
        voice, options = FullVoice.load(path), voicewright.ConvertOptions()
        self.synthesiser = full.Synthesiser(voice, options, self.device, course.plan.chunk_seconds)
        self.inputs = self.synthesiser.inputs(course.features())
        self.watch(self.synthesiser.network, "latent", "prior and flow")

    def work(self) -> None:
        self.synthesiser.synthesise(self.inputs)


class Training(Entrant):
    def __init__(self, course: Course) -> None:
        super().__init__(course)
        files = [
            formula.saved(course.scratch / name, formula.checkpoint(formula.state(name)))
            for name in (GENERATOR, DISCRIMINATOR)
        ]
        formula.state.cache_clear()
        base, features = read_base(*files), course.features()
        base.settings["training"]["batch_size"] = BATCH_SIZE
        example = Example(0.1 * torch.randn(features.frames * RATE // FRAME_RATE), features)
        corpus = Corpus(training=example, heldout=example)
        self.trainer = FullTrainer(base.settings, corpus, Compute.of(course.plan))
        for name, weights in base.weights.items():
            self.trainer.networks[name].load_state_dict(weights)
        gan = self.trainer.gan
        self.watch(gan, "generate", "generator, forward")
        self.watch(gan, "discriminator_loss", "discriminators, forward")
        self.watch(gan, "adversarial_losses", "discriminators again")
        updates = {name: self.timed(f"{name}'s update", each) for name, each in gan.update.items()}
        vars(gan).update(update=updates)

    def work(self) -> None:
        if not self.trainer.step(Budget(seed=0, last_step=1000)):
            raise ArithmeticError("the step was not finite")


class Compact(Entrant):
    """From file to file, with the voice and the encoder loaded."""

    def __init__(self, course: Course) -> None:
        super().__init__(course)
        assert course.voice
        self.workspace = voicewright.Workspace(course.scratch)
        voicewright.import_voice(self.workspace, course.voice, "compact")
        self.work()
        self.watch(Source, "read", "decoding")
        self.watch(analysis, "track_pitch", "pitch")
        self.watch(ContentEncoder, "encode", "encoder")
        self.watch(Synthesiser, "synthesise", "synthesis")

    def work(self) -> None:
        assert self.course.clip
        options = voicewright.ConvertOptions(device=self.course.plan.device)
        voicewright.convert(
            self.workspace, self.course.clip, "compact", self.course.scratch, options
        )
