"""Get the reader who suits a voice and a text, and have it read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from infer.audio.waveform import Audio
from infer.pretrained.store import WeightStore
from infer.tts import piper, voices
from infer.tts.languages import readable
from infer.tts.lines import Line
from infer.tts.spoken_forms import spoken
from runtime.messages import Notify


@dataclass(frozen=True)
class Reader:
    setting: piper.Setting
    language: str

    @classmethod
    def chosen(
        cls, choice: str, voice_hz: float | None, speed: float, store: WeightStore, scratch: Path
    ) -> Self:
        """Download what is missing, and say under which licence the reader is."""
        found, notify = voices.choose_reader(choice, voice_hz, store), store.monitor.notify
        piper.PIPER.require(notify)
        model, speaker = voices.fetch_reader(found, store), voices.speaker_for(found, voice_hz)
        own = piper.settings_of(model)
        piper.provide_for(own.phoneme_type, store)
        notify(voices.describe_reader(found if isinstance(found, Path) else model.stem, store))
        setting = piper.Setting(model=model, speaker=speaker, speed=speed, scratch=scratch)
        return cls(setting, own.language)

    def prepared(self, lines: Sequence[Line], notify: Notify) -> list[Line]:
        """Return the lines as this reader must get them."""
        own = readable(lines, self.language, notify)
        return [replace(line, text=spoken(line.text, self.language)) for line in own]

    def read(self, text: str, rate: float = 1) -> Audio:
        return piper.read_line(text, replace(self.setting, speed=self.setting.speed * rate))
