"""Practise converting: turn other people's crops into the person, and hear how like them it is."""

import copy
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from infer.audio.grid import ANALYSIS_HOP, ANALYSIS_RATE, FRAMES_PER_CONTENT, VOICED
from infer.effects.tuning import pitch_range
from infer.engines.compact import enhance
from infer.engines.compact.network import CompactNetwork
from infer.engines.compact.voice import embed_clip
from infer.engines.retrieval import Retrieval
from infer.engines.room import zero_what_is_missing
from infer.engines.vocoder import Vocoder
from infer.features.frames import TRACKS, Features
from infer.options import ConvertOptions
from train.dataset.examples import Example
from train.engines.compact.base import first_layer
from train.engines.compact.campplus import CamPlusPlus
from train.engines.compact.engine import BASE_FILE, BASE_FOLDER, OTHERS_FILE, SPEAKER_FILE
from train.engines.compact.speaker_loss import SpeakerLoss, SpeakerMemory
from train.engines.losses import Periodicity
from train.engines.protocol import read_part
from train.engines.speaker_network import load_speaker_network, to_analysis_rate
from train.loop.compute import Compute

_RENEWAL, _FLUTTER_WEIGHT = 0.02, 9.0

# The clips take turns: most get a file's retrieval, and some the weaker one of a live stream.
_AMOUNTS = (ConvertOptions.retrieval, ConvertOptions.retrieval, 0.45)

_DRIFT_WEIGHT, _PITCH_WEIGHT = 0.3, 3.0
# The speaker network hears crops of this length: so many in a step, to score, and of the person.
_FRAMES, _MAX_CROPS, _SCORED_CROPS, _PERSON_CROPS = 128, 8, 32, 160


class Anchor(nn.Module):
    """This is a running average of the network, which stands still once the speaker loss joins.

    Left alone, that loss finds sounds that please a speaker network and no listener.
    """

    def __init__(self, network: CompactNetwork) -> None:
        super().__init__()
        self.average = copy.deepcopy(network).requires_grad_(False)
        self.is_set = nn.Buffer(torch.tensor(0.0))
        self.register_load_state_dict_pre_hook(zero_what_is_missing)

    def follow(self, network: CompactNetwork, steps_taken: int) -> None:
        share = max(_RENEWAL, 1 / (steps_taken + 1)) if self.is_set else 1.0
        average = self.average.state_dict()
        for name, weight in network.state_dict().items():
            average[name].lerp_(weight, share)
        self.is_set.fill_(1)

    def drift(self, filters: Tensor, embedded: Features) -> Tensor:
        """Count quick changes more, since a flutter is less natural than a steady difference."""
        change = filters - self.average.filters(embedded)
        return change.abs().mean() + _FLUTTER_WEIGHT * change.diff(dim=1).abs().mean()


@dataclass(frozen=True)
class Others:
    """These are [clips, frames] as conversion has them before and after its retrieval."""

    source: Features
    blended: Features

    @staticmethod
    @torch.no_grad()
    def load(path: Path, network: CompactNetwork, retrieval: Retrieval) -> "Others | None":
        """Return None if the content is another encoder's than the network's."""
        stored, sources, blends = read_part(path), [], []
        decoder, mean = stored["decoder"].float(), network.content_mean.cpu()
        if len(mean) == len(decoder):  # These are the student's features.
            decoder = decoder @ first_layer(BASE_FILE).T
        if decoder.shape[1] != len(mean):
            return None
        for index, codes in enumerate(stored["codes"]):
            tracks = {name: stored[name][index].float() for name in TRACKS}
            own_hz = tracks["f0_hz"][tracks["voicing"] >= VOICED].median()
            tracks["f0_hz"] *= float(network.median_f0_hz) / own_hz
            clip = Features(content=(codes.float() @ decoder + mean).numpy(), **tracks)
            amount = _AMOUNTS[index % len(_AMOUNTS)]
            sources.append(embed_clip(clip, network, retrieval, amount).cut(0, clip.frames))
            blends.append(retrieval.blend(sources[-1], amount, network.config.finish))
        return Others(Features.stack(sources), Features.stack(blends))

    def crops(self, count: int, frames: int) -> "Others":
        clips, length = self.source.f0_hz.shape
        chosen = torch.randint(clips, (count, 1))
        starts = torch.randint((length - frames) // FRAMES_PER_CONTENT + 1, (count, 1))

        def cut(tensor: Tensor) -> Tensor:
            step = length // tensor.shape[1]
            return tensor[
                chosen, starts * FRAMES_PER_CONTENT // step + torch.arange(frames // step)
            ]

        return replace(self, source=self.source.apply(cut), blended=self.blended.apply(cut))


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

    def _render(self, filters: Tensor, source: Features) -> Tensor:
        whole = source.apply(lambda t: t.flatten(0, 1))
        corrected = enhance.correct(filters.flatten(0, 1), whole, self.network)
        dry = self.vocoder.crops(corrected.view(filters.shape), source.f0_hz, source.voicing)
        return self.network.room(dry, ANALYSIS_RATE)
