"""Speak in a Full voice, block by block.

Each frame's latent and pitch are fixed once, and the decoder gets all the context that it can
reach. So the blocks join as the chunks of a file do, with no cross-fade.
"""

import math

import numpy as np
import torch
from torch import Tensor

from infer.audio.rates import FRAME_RATE, FRAMES_PER_CONTENT, VOICED, Samples
from infer.engines.full.config import SOVITS
from infer.engines.full.synthesis import PRIOR, SOURCE, FrameInputs, Synthesiser
from infer.engines.full.voice import FullVoice
from infer.features.frames import ClipFeatures
from infer.live.content import ContentStream, LoadEncoder
from infer.live.listening import PAST_FRAMES
from infer.live.running import last, slide
from infer.options import ConvertOptions

# The content frames that the encoder and the prior hear after a frame, before it is fixed.
_PROVISIONAL = 10


class FullRenderer:
    uses_all_threads = True

    def __init__(
        self,
        voice: FullVoice,
        options: ConvertOptions,
        block: int,
        load: LoadEncoder,
        device: torch.device,
    ) -> None:
        self.synthesiser, self.config = Synthesiser(voice, options, device), voice.config
        self.block, self.provisional, rate = block, _PROVISIONAL, voice.header.sample_rate
        encoder, self.project = load(voice.header.encoder.layers)
        self.content = ContentStream(encoder, _PROVISIONAL)
        self.settled = torch.zeros(
            PAST_FRAMES // FRAMES_PER_CONTENT, voice.header.config["content_width"]
        )
        # The network's frames for each of ours: so-vits-svc has about 86 a second.
        self.pace = rate / (FRAME_RATE * self.config.hop)
        self.reach = self.synthesiser.network.decoder.context_frames
        waiting = math.ceil((self.reach + 1) / self.pace / FRAMES_PER_CONTENT)
        self.ahead_frames = FRAMES_PER_CONTENT * (_PROVISIONAL + waiting)
        self.block_samples = block * FRAMES_PER_CONTENT * rate // FRAME_RATE
        self.sound = np.zeros(waiting * FRAMES_PER_CONTENT * rate // FRAME_RATE, np.float32)
        # The number of our frames and of the network's that are fixed, and the latest of those.
        self.heard, self.fixed = 0, 0
        self.latent, self.f0_hz = (
            torch.zeros(self.reach, self.config.latent_channels),
            torch.zeros(self.reach),
        )
        self.phase = self.synthesiser.noise.phase_offsets(self.synthesiser.network.sines)[None]

    def push(self, samples: Tensor, tracks: ClipFeatures, options: ConvertOptions) -> Samples:
        """Take a levelled block and the listener's tracks, transposed. Return a block of sound."""
        self.synthesiser.options, count = options, _PROVISIONAL + self.block
        fresh = self.project(self.content.push(samples))
        fresh = last(torch.cat([fresh[:1].expand(count, -1), fresh]), count)
        self._fix(torch.cat([self.settled, fresh]), tracks)
        self.settled = slide(self.settled, fresh[: self.block])
        if len(self.latent) > 2 * self.reach:
            self.sound = np.concatenate([self.sound, self._decode()])
        done, self.sound = np.split(self.sound, [self.block_samples])
        return done

    def _fix(self, content: Tensor, tracks: ClipFeatures) -> None:
        """Draw the latent of the network's frames that lie in the block that has just settled."""
        origin, self.heard = self.heard - PAST_FRAMES, self.heard + self.block * FRAMES_PER_CONTENT
        first, stop = (math.ceil(n * self.pace) for n in (origin, origin + tracks.frames - 1))
        at = (torch.arange(first, stop, dtype=torch.float64) / self.pace - origin).clamp(min=0)
        nearest = at.round().long()
        voiced = tracks.voicing[nearest] >= VOICED
        bridges_gaps = self.config.family == SOVITS or self.synthesiser.options.fill_pitch_gaps
        inputs = FrameInputs(
            content=content,
            content_rows=at.long() // FRAMES_PER_CONTENT,
            f0_hz=tracks.f0_hz[nearest] * (voiced | bridges_gaps),
            voiced=voiced,
            volume=0.1 * 10 ** (tracks.loudness_db[nearest] / 20),
        )
        synthesiser, shifted = (
            self.synthesiser,
            slice(first + 2 * PAST_FRAMES, stop + 2 * PAST_FRAMES),
        )
        noise = synthesiser.noise.white(PRIOR, shifted, self.config.latent_channels)
        frames = synthesiser.frames(inputs, slice(None))
        latent = synthesiser.network.latent(
            frames, synthesiser.speaker, noise.T[None].to(synthesiser.device)
        )
        start, self.fixed = self.fixed, math.ceil(self.heard * self.pace)
        new = slice(start - first, self.fixed - first)
        self.latent = torch.cat([self.latent, latent[0, :, new].T.cpu()])
        self.f0_hz = torch.cat([self.f0_hz, inputs.f0_hz[new]])

    def _decode(self) -> Samples:
        synthesiser, network, hop = self.synthesiser, self.synthesiser.network, self.config.hop
        count, device = len(self.latent) - 2 * self.reach, synthesiser.device
        frames = slice(self.fixed + self.reach - len(self.latent), self.fixed + self.reach)
        noise = synthesiser.noise.white(SOURCE, frames, hop * network.sines).reshape(
            1, -1, network.sines
        )
        phase = network.source.frame_phase(self.f0_hz[None], self.phase) if network.source else None
        sound = network.render(
            *(self.latent.T[None].to(device), self.f0_hz[None].to(device), synthesiser.speaker),
            *(noise.to(device), None if phase is None else phase.to(device)),
            slice(self.reach, self.reach + count),
        )
        self.phase = self.phase if phase is None else phase[:, count].double()
        self.latent, self.f0_hz = self.latent[count:], self.f0_hz[count:]
        return np.asarray(sound[0].cpu().numpy())
