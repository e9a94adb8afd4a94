"""Give a batch its voices: one for all, one for each person, or one for each span."""

from dataclasses import dataclass, field
from pathlib import Path

from infer.audio.read import Decoded, read_recording
from infer.convert.batch import Batch
from infer.options import Span
from infer.pretrained.catalogue import RMVPE
from infer.pretrained.store import WeightStore
from infer.voice import STUDENT, VoiceHeader
from runtime.messages import Monitor, Notify, UnusableAudio, VoicewrightError


@dataclass(frozen=True, kw_only=True)
class CastBatch(Batch):
    voice: Path | None
    people: dict[int, Path] = field(default_factory=dict)
    # A span's voice is the path of its file, and its words have become a take.
    spans: tuple[Span, ...] = ()

    @property
    def voices(self) -> list[Path]:
        own = [*self.people.values(), *(Path(each.voice) for each in self.spans if each.voice)]
        return list(dict.fromkeys(own or filter(None, [self.voice])))

    @property
    def takes(self) -> list[Path]:
        return list(dict.fromkeys(Path(each.take) for each in self.spans if each.take))

    @property
    def ingredients(self) -> list[object]:
        """Return the people and the spans as parts of a recipe."""
        found: list[object] = [part for item in sorted(self.people.items()) for part in item]
        for span in self.spans:
            found += [span.seconds, span.pitch, *map(Path, filter(None, (span.voice, span.take)))]
        return found

    def read_takes(self, notify: Notify) -> dict[Path, Decoded]:
        return {path: _read_take(path, notify) for path in self.takes}

    def fetch(self, monitor: Monitor) -> None:
        """Download what the voices need."""
        store = WeightStore(self.models, monitor)
        for header in map(VoiceHeader.read, self.voices):
            if header.encoder != STUDENT:
                store.encoder_folder(header.encoder.name)
            if (self.options.pitch_method or header.pitch_method) == RMVPE:
                store.rmvpe()


def _read_take(path: Path, notify: Notify) -> Decoded:
    try:
        decoded = read_recording(path)
    except UnusableAudio as error:
        raise VoicewrightError(f"The take {error}") from error
    for flaw in decoded.flaws:
        notify(str(flaw))
    return decoded
