"""Practise converting: turn other people's crops into the person, and hear how like them it is."""

from dataclasses import replace

import torch
from torch import Tensor

from infer.audio.rates import ANALYSIS_HOP, ANALYSIS_RATE
from infer.effects.tuning import pitch_range
from infer.engines.compact import enhance
from infer.engines.compact.network import CompactNetwork
from infer.engines.compact.retrieval import Retrieval
from infer.engines.compact.vocoder import Vocoder
from infer.features.frames import BatchFeatures
from train.dataset.examples import Example
from train.engines.compact.anchor import Anchor
from train.engines.compact.base import load_speaker_network
from train.engines.compact.campplus import CamPlusPlus
from train.engines.compact.config import BASE_FOLDER, OTHERS_FILE, SPEAKER_FILE
from train.engines.compact.likeness import SpeakerLoss, SpeakerMemory
from train.engines.compact.losses import Periodicity
from train.engines.compact.moments import to_analysis_rate
from train.engines.compact.others import Others
from train.loop.compute import Compute

_DRIFT_WEIGHT, _PITCH_WEIGHT = 0.3, 3.0
# The speaker network hears crops of this length: so many in a step, to score, and of the person.
_FRAMES, _MAX_CROPS, _SCORED_CROPS, _PERSON_CROPS = 128, 8, 32, 160


class Practice:
    """Without `retrieval`, and for a singer, the person's own crops are converted instead."""

    def __init__(
        self,
        network: CompactNetwork,
        person: Example,
        retrieval: Retrieval | None,
        campplus: CamPlusPlus | None,
        batch_size: int,
        compute: Compute,
    ) -> None:
        self.network, self.person, self.compute = network, person, compute
        self.frames = min(_FRAMES, person.features.frames)
        self.crops = min(max(1, batch_size // 2), _MAX_CROPS)
        self.pitches = pitch_range(person.features)
        self.others = None
        if retrieval and not (self.pitches and self.pitches.sung):  # Speech is no song.
            self.others = Others.load(BASE_FOLDER / OTHERS_FILE, network, retrieval)
        # The speaker network hears nothing above 8 kHz, so nothing more is rendered for it.
        self.vocoder = Vocoder(network.config.filter_points, network.sample_rate, ANALYSIS_RATE)
        self.vocoder.to(compute.device)
        self.periodicity = Periodicity(ANALYSIS_RATE).to(compute.device)
        starts = person.even_starts(_PERSON_CROPS, self.frames)
        real = person.crops(starts, self.frames, compute.device)
        self.speaker_loss = SpeakerLoss(
            to_analysis_rate(real.audio, self.frames * ANALYSIS_HOP),
            compute.place(load_speaker_network(BASE_FOLDER / SPEAKER_FILE)),
            campplus,
            self.crops,
        )

    def loss(self, anchor: Anchor, memory: SpeakerMemory) -> Tensor:
        drawn = self._draw()
        with self.compute.autocast():
            filters = self.network.filters(drawn.blended)
        converted = self._render(filters, drawn.source)
        return (
            self.speaker_loss.for_training(converted, memory)
            + _DRIFT_WEIGHT * anchor.drift(filters, drawn.blended)
            + _PITCH_WEIGHT * self.periodicity.lost_pitch(converted, drawn.source)
        )

    def distance(self) -> float:
        """Return how unlike the person the network's conversions are."""
        drawn = [self._draw() for _ in range(0, _SCORED_CROPS, self.crops)]
        made = [self._render(self.network.filters(each.blended), each.source) for each in drawn]
        return self.speaker_loss.score(torch.cat(made))

    def _draw(self) -> Others:
        device = self.compute.device
        if self.others:
            drawn = self.others.crops(self.crops, self.frames)
            source, blended = (
                each.apply(lambda t: t.to(device)) for each in (drawn.source, drawn.blended)
            )
        else:
            starts = self.person.random_starts(self.crops, self.frames)
            source = self.person.crops(starts, self.frames, device).features
            blended = replace(source, content=self.network.embed(source.content))
        known_hz = enhance.known_pitch(source.f0_hz, self.pitches)
        return Others(source, replace(blended, f0_hz=known_hz))

    def _render(self, filters: Tensor, source: BatchFeatures) -> Tensor:
        whole = source.apply(lambda t: t.flatten(0, 1))
        corrected = enhance.correct(filters.flatten(0, 1), whole, self.network)
        dry = self.vocoder.crops(corrected.view(filters.shape), source.f0_hz, source.voicing)
        return self.network.room(dry, ANALYSIS_RATE)
