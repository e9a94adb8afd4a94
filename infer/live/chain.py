"""Take blocks through all the steps for one voice: listen, transpose, render, and set the level."""

from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from scipy import signal
from torch import Tensor

from infer.audio.rates import ANALYSIS_RATE, FRAME_RATE, FRAMES_PER_CONTENT, Samples
from infer.effects.tuning import moved, semitones_for, whole_octaves
from infer.features.frames import ClipFeatures
from infer.live.listening import Heard, Listener, Speaker
from infer.live.resampling import DELAY_MS, Resampler
from infer.options import ConvertOptions
from infer.voice import PitchRange, VoiceHeader

# The result's level follows the speaker's over about this many frames, by a gain in this range.
_LEVEL_FRAMES, _GAINS_DB = 30, (-60.0, 15.0)
# Its running power counts for at most this share of the loudest frame in hearing.
_REMEMBERED = 0.5
# After so many voiced frames, the automatic shift stays until it is this many semitones off.
_FIRST_FRAMES, _OFF_IN_PAUSE, _OFF_IN_PHRASE = 10, 1.0, 4.0
_OCTAVE_LEEWAY = (-3, 3)
_KNEE, _OFFSET_HZ = 0.8, 15


class Renderer(Protocol):
    """A renderer makes one block of a voice's sound for each block that it is given."""

    # The content frames that the listener keeps provisional, and the frames that the sound lags.
    provisional: int
    ahead_frames: int
    uses_all_threads: bool

    def push(self, samples: Tensor, tracks: ClipFeatures, options: ConvertOptions) -> Samples: ...


class Chain:
    def __init__(
        self,
        header: VoiceHeader,
        renderer: Renderer,
        speaker: Speaker,
        sample_rate: int,
        block: int,
    ) -> None:
        self.header, self.renderer, self.frames = header, renderer, FRAMES_PER_CONTENT * block
        self.listener = Listener(speaker, self.frames, FRAMES_PER_CONTENT * renderer.provisional)
        self.inward = Resampler(sample_rate, ANALYSIS_RATE)
        self.outward = Resampler(header.sample_rate, sample_rate)
        self.semitones: float | None = None
        self.has_paused = False
        # A decoder may add a constant offset, which the gate would turn into thumps.
        self.offset = signal.butter(1, _OFFSET_HZ, "highpass", fs=header.sample_rate, output="sos")
        self.offset_state = np.zeros((1, 2))
        # Running powers of the levelled source and of what was rendered, and the latest gain.
        self.powers, self.gain = np.full(2, 1e-3), 0.0

    @property
    def look_ahead_ms(self) -> int:
        return self.renderer.ahead_frames * 1000 // FRAME_RATE + 2 * DELAY_MS

    def push(self, block: Samples, options: ConvertOptions) -> Samples:
        if (heard := self.listener.push(self.inward.push(block))) is None:
            silence = np.zeros(self.frames * self.header.sample_rate // FRAME_RATE, np.float32)
            self.gain, self.has_paused = 0.0, True
            return self.outward.push(silence)
        tracks = replace(
            heard.tracks, f0_hz=moved(heard.tracks.f0_hz, self._shift(options), options)
        )
        sound = self.renderer.push(torch.from_numpy(heard.samples), tracks, options)
        sound, self.offset_state = signal.sosfilt(self.offset, sound, zi=self.offset_state)
        return _rounded_off(self.outward.push(self._follow_level(sound, heard)))

    def _shift(self, options: ConvertOptions) -> float:
        """Return the semitones to move by. A drifting shift would flatten a phrase's melody."""
        if not isinstance(options.pitch, str):
            self.semitones = None
            return options.pitch
        estimate = self.listener.speaker.median_hz
        if (hz := estimate.value) is None:
            return 0.0
        usual = PitchRange(low_hz=hz, median_hz=hz, high_hz=hz, sung=options.pitch == "octave")
        own = self.header.pitch_range
        wanted, now = semitones_for(options.pitch, usual, own), self.semitones
        if now is None or len(estimate.values) < _FIRST_FRAMES:
            now = wanted
        elif options.pitch == "octave":
            # A singer halfway between two octaves must not flip from one to the other.
            near = [whole_octaves(usual, own, by) for by in _OCTAVE_LEEWAY] if own else []
            stays = now / 12 in near
            now = now if stays else wanted
        elif abs(wanted - now) > (_OFF_IN_PAUSE if self.has_paused else _OFF_IN_PHRASE):
            now = wanted
        self.semitones, self.has_paused = now, False
        return now

    def _follow_level(self, sound: Samples, heard: Heard) -> Samples:
        """Give the sound the speaker's own level, and close the gate in pauses."""
        stop = len(heard.dbfs) - self.renderer.ahead_frames
        rendered = np.square(sound).reshape(self.frames, -1).mean(axis=1)
        source = 10 ** ((heard.dbfs[stop - self.frames : stop] + heard.gain_db) / 10)
        # What has died away must not outweigh what is heard now, however loud it was.
        loudest = 10 ** ((heard.dbfs.max() + heard.gain_db) / 10)
        self.powers *= min(1, _REMEMBERED * loudest / self.powers[0])
        gains = [self.gain]
        for powers, gate in zip(
            zip(source, rendered, strict=True), heard.gate[stop - self.frames + 1 :], strict=False
        ):
            self.powers += gate * (np.array(powers) - self.powers) / _LEVEL_FRAMES
            gain_db = np.clip(10 * np.log10(self.powers[0] / self.powers[1]), *_GAINS_DB)
            gains.append(gate * 10 ** ((gain_db - heard.gain_db) / 20))
        self.gain = gains[-1]
        at = np.arange(len(sound)) * self.frames / len(sound)
        return np.asarray(sound * np.interp(at, np.arange(len(gains)), gains), np.float32)


def _rounded_off(sound: Samples) -> Samples:
    """Keep peaks below full scale. A limiter would need a look-ahead of its own."""
    within = sound.clip(-_KNEE, _KNEE)
    return np.asarray(
        within + (0.99 - _KNEE) * np.tanh((sound - within) / (0.99 - _KNEE)), np.float32
    )
