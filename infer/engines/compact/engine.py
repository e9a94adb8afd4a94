"""Convert into a Compact voice: a whole clip, or block by block."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from infer.audio.grid import ANALYSIS_RATE, FRAMES_PER_CONTENT, Samples
from infer.audio.loudness import ACTIVE_DB, levelling_gain
from infer.audio.waveform import Audio
from infer.effects.timbre import without_noise
from infer.effects.tuning import transposed
from infer.engines.base import LoadedVoice
from infer.engines.compact import adapter as adapters
from infer.engines.compact import enhance
from infer.engines.compact.voice import CompactVoice, Synthesiser
from infer.engines.retrieval import MEMORY, RENEWAL, RunningMap, running_trust
from infer.engines.room import ROOM_FRAMES
from infer.engines.vocoder import WINDOW_HOPS, frame_phase
from infer.features.analysis import analyse
from infer.features.frames import Features
from infer.live.analysis import PAST_FRAMES, last, slide
from infer.live.running_mean import RunningMean, speaker_mean
from infer.live.stream import Blocks, VoiceStream
from infer.options import ConvertOptions
from infer.voice import STUDENT
from runtime.messages import UNREPORTED, Reporter

_IGNORED_OPTIONS = ("protect", "loudness_mix", "fill_pitch_gaps")

_PAST = PAST_FRAMES // FRAMES_PER_CONTENT
# In content frames: the block and the look-ahead together, and the least look-ahead. An encoder
# that has not learnt to stream needs more to keep the words.
_STUDENT, _ADAPTED, _PLAIN = (7, 4), (9, 4), (14, 14)
# Streamed content is less sure, so retrieval more often pulls it to a wrong sound.
_STUDENT_SHARE, _RETRIEVAL_SHARE = 0.8, 0.55


class LoadedCompact(LoadedVoice):
    voice: CompactVoice
    voice_class, streams_on_card = CompactVoice, False

    def convert(
        self,
        audio: Audio,
        options: ConvertOptions,
        reporter: Reporter = UNREPORTED,
        bends: Samples | None = None,
    ) -> Audio:
        extractor, (analysing, synthesising) = self.extractor(options), reporter.split([6, 1])
        audio = without_noise(audio, options.denoise_db)
        source = Audio(audio.without_rumble().on_grid(ANALYSIS_RATE), ANALYSIS_RATE)
        levelled = source.scaled(levelling_gain(source.samples)).samples
        analysis = analyse(levelled, extractor.tracker, extractor.encoder, analysing)
        moved = transposed(analysis.features, options, self.header.pitch_range, bends)
        self.warn_of(analysis, moved, self.header.pitch_range, reporter)
        synthesiser = Synthesiser(self.voice, self.device, self.plan.chunk_seconds, options.seed)
        sound = synthesiser.synthesise(moved, options.retrieval, synthesising, options.breathiness)
        rate = self.header.sample_rate
        rendered = Audio(sound, rate).with_length(audio.length_at(rate))
        return self.finish(rendered, source.samples, analysis, options)

    def stream(self, options: ConvertOptions, blocks: Blocks) -> VoiceStream:
        self.check(options)
        return CompactStream(self, options, blocks)

    def notices(self, options: ConvertOptions) -> Iterator[str]:
        for name in options.changed():
            if name in _IGNORED_OPTIONS:
                yield f"“{name.replace('_', ' ')}” has no effect on a Compact voice."


class CompactStream(VoiceStream):
    """Each frame's filters and pitch are fixed once, and the same pulses and noise go on through
    every block. So the blocks join as the chunks of a file do, with no cross-fade.
    """

    uses_all_threads = False

    def __init__(self, loaded: LoadedCompact, options: ConvertOptions, blocks: Blocks) -> None:
        voice, block = loaded.voice, blocks.content_frames
        self.network, self.retrieval = voice.network, voice.retrieval
        self.adapter = adapters.adapter_for(voice.header.encoder, self.network.config.content_width)
        is_student = voice.header.encoder == STUDENT
        delay, ahead = _STUDENT if is_student else _ADAPTED if self.adapter else _PLAIN
        self.retrieval_share = _STUDENT_SHARE if is_student else _RETRIEVAL_SHARE
        provisional = max(delay - block, ahead)
        super().__init__(voice.header, blocks, provisional)
        self.synthesiser = Synthesiser(voice, loaded.device)
        self.vocoder = self.synthesiser.vocoder
        layers = self.adapter.header.layers if self.adapter else ()
        self.content = loaded.content_stream(provisional, layers)
        prior = self.adapter.mean if self.adapter else self.network.content_mean
        self.speaker = speaker_mean(prior)
        self.streamed = prior.expand(adapters.PAST_FRAMES, -1)
        channels = self.network.config.channels
        self.settled = torch.zeros(_PAST, channels)
        self.settled_db = torch.full((PAST_FRAMES,), -70.0)
        self.map = RunningMap(self.retrieval, self.synthesiser.enhancement)
        self.spectrum = RunningMean(torch.zeros_like(voice.mean_spectrum), 0, MEMORY)
        self.unbalanced: list[tuple[Tensor, Tensor]] = []
        self.correction = torch.zeros_like(voice.mean_spectrum)

        frames = self.frames + 2 * WINDOW_HOPS
        self.filters = torch.full((frames, 2, len(self.vocoder.to_bins)), -20.0)
        self.f0_hz, self.voicing = torch.full((frames,), 150.0), torch.zeros(frames)
        self.draws = torch.Generator().manual_seed(options.seed % 2**63)
        self.noise, self.phase = torch.zeros(frames * self.vocoder.hop), 0.0
        self.dry = torch.zeros((ROOM_FRAMES + self.frames) * self.vocoder.hop)

    def render(self, samples: Tensor, tracks: Features, options: ConvertOptions) -> Samples:
        active = tracks.loudness_db[PAST_FRAMES::FRAMES_PER_CONTENT] > ACTIVE_DB
        embedded = self._embed(self.content.push(samples), active[: self.block])
        self.map.add(embedded[: self.block][active[: self.block]], options.retrieval)
        if self.synthesiser.enhancement.keeps_voicing:
            tracks = replace(tracks, f0_hz=enhance.hold_pitch(tracks.f0_hz, tracks.voicing))
        whole = replace(tracks, content=torch.cat([self.settled, embedded @ self.map.matrix]))
        fresh, settings = whole.cut(PAST_FRAMES, tracks.frames), self.synthesiser.enhancement
        blended = self.retrieval.blend(fresh, self.retrieval_share * options.retrieval, settings)
        source = whole.cut(0, tracks.frames)
        given = replace(
            source,
            content=torch.cat([self.settled, blended.content]),
            loudness_db=torch.cat([self.settled_db, blended.loudness_db]),
        )
        self.settled = slide(self.settled, blended.content[: self.block])
        self.settled_db = slide(self.settled_db, blended.loudness_db[: self.frames])
        filters = self.synthesiser.filters_for(given, source, options.breathiness) + self.correction
        sound = self._vocode(self.synthesiser.widened(filters, source.voicing), tracks)
        self._renew_balance(sound, active[: self.block])
        return sound.numpy()

    def _embed(self, streamed: Tensor, active: Tensor) -> Tensor:
        """Return the provisional frames and the block, without the speaker's own mean."""
        count = self.provisional + self.block
        streamed = last(torch.cat([self.speaker.value.expand(count, -1), streamed]), count)
        self.speaker.add_rows(streamed[: self.block][active])
        if self.adapter:
            window = torch.cat([self.streamed, streamed])
            self.streamed = slide(self.streamed, streamed[: self.block])
            centred = last(self.adapter(window[None], self.speaker.value[None])[0], count)
        else:
            centred = streamed - self.speaker.value
        return self.network.embed(centred + self.network.content_mean)

    def _renew_balance(self, sound: Tensor, active: Tensor) -> None:
        self.unbalanced.append((sound, active.repeat_interleave(FRAMES_PER_CONTENT)))
        if len(self.unbalanced) * self.block < RENEWAL:
            return
        sound, chosen = map(torch.cat, zip(*self.unbalanced, strict=True))
        self.unbalanced.clear()
        if count := int(chosen.sum()) / FRAMES_PER_CONTENT:
            heard = enhance.mean_spectrum(self.vocoder, sound, chosen)[: len(self.correction)]
            self.spectrum.add(count * heard / self.correction.exp(), count)
            self.correction = running_trust(self.spectrum) * self.synthesiser.balance(
                self.spectrum.value
            )

    def _vocode(self, filters: Tensor, tracks: Features) -> Tensor:
        """Render the block with a window's length to each side, and keep the block."""
        frames, hop = self.frames, self.vocoder.hop
        start = PAST_FRAMES - WINDOW_HOPS

        def carried(old: Tensor, new: Tensor, fixed: int) -> Tensor:
            return torch.cat([old[frames : frames + fixed], new[start + fixed : start + len(old)]])

        # What the last block has heard of a frame, through half a window or a whole one, must stay.
        self.filters = carried(self.filters, filters, WINDOW_HOPS * 3 // 2)
        self.voicing = carried(self.voicing, tracks.voicing, WINDOW_HOPS * 3 // 2)
        self.f0_hz = carried(self.f0_hz, tracks.f0_hz, 2 * WINDOW_HOPS)
        self.noise = slide(self.noise, torch.randn(frames * hop, generator=self.draws))
        phase = (frame_phase(self.f0_hz) + self.phase).frac()
        self.phase = float(phase[frames])
        given = self.filters, self.f0_hz, self.voicing, phase, self.noise
        sound = self.vocoder(*(each[None] for each in given))[0]
        self.dry = slide(self.dry, sound[WINDOW_HOPS * hop :][: frames * hop])
        return last(self.network.room(self.dry, self.vocoder.sample_rate), frames * hop)
