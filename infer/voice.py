"""Read what a voice file says about itself. That needs no torch, so listing voices is quick."""

from __future__ import annotations

import base64
import os
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from infer.audio.grid import is_playable
from infer.options import PITCH_METHODS
from runtime.files import tensor_file
from runtime.files.storage import DamagedFile, Format
from runtime.messages import Message, VoicewrightError

if TYPE_CHECKING:
    from torch import Tensor

VOICE = Format(Message("voice"), 9, Message("Copy the file again, or train the voice again"))
MAX_ENCODER_LAYERS = 48
MAX_AUTHOR, MAX_TERMS, _MAX_SAMPLE = 200, 4000, 400_000


@dataclass(frozen=True, kw_only=True)
class EncoderSpec:
    name: str
    # Transformer layers, counted from 1, whose outputs stand side by side in the features.
    layers: tuple[int, ...]
    # Whether they then pass through the encoder's `final_proj`, as for RVC v1.
    projected: bool = False
    # A hash of the weights that the voice was trained with. Other projects' voices state none.
    fingerprint: str | None = field(default=None, compare=False)

    def __post_init__(self) -> None:
        # The name comes from voice files that people share, and becomes part of a path.
        if not re.fullmatch(r"[a-z0-9_-]+", self.name):
            raise ValueError("not an encoder name")
        in_range = all(1 <= layer <= MAX_ENCODER_LAYERS for layer in self.layers)
        if not (in_range and 1 <= len(self.layers) <= MAX_ENCODER_LAYERS):
            raise ValueError(f"an encoder's layers are from 1 to {MAX_ENCODER_LAYERS}")


# Compact's own encoder, which comes with the program.
STUDENT = EncoderSpec(name="student", layers=(4,))


@dataclass(frozen=True, kw_only=True)
class PitchRange:
    """This holds the 5th, 50th and 95th percentiles of a voice's pitch."""

    low_hz: float
    median_hz: float
    high_hz: float
    # Whether those are the pitches of singing. People sing well above their speech.
    sung: bool = False

    @property
    def percentiles(self) -> tuple[float, float, float]:
        return self.low_hz, self.median_hz, self.high_hz

    def towards(self, other: PitchRange, share: float) -> PitchRange:
        pairs = zip(self.percentiles, other.percentiles, strict=True)
        low, median, high = (a ** (1 - share) * b**share for a, b in pairs)
        sung = (other if share > 0.5 else self).sung
        return PitchRange(low_hz=low, median_hz=median, high_hz=high, sung=sung)

    def __post_init__(self) -> None:
        if not 0 < self.low_hz <= self.median_hz <= self.high_hz < float("inf"):
            raise ValueError("not a pitch range")


@dataclass(frozen=True, kw_only=True)
class Card:
    """A card tells those who get a voice how good it is, who made it, and what they may do."""

    author: str = ""
    terms: str = ""
    # The mean cosine between the sample and the person's recordings, by the diarisation network.
    likeness: float | None = None
    # Ogg Opus in base64. It is no tensor, because those alone say whether two voices are the same.
    sample: str = field(default="", repr=False)

    @property
    def unmeasured(self) -> Card:
        """Return what still holds once the weights have changed."""
        return Card(author=self.author, terms=self.terms)

    def __post_init__(self) -> None:
        limits = ((self.author, MAX_AUTHOR), (self.terms, MAX_TERMS), (self.sample, _MAX_SAMPLE))
        if any(len(text) > most for text, most in limits) or not abs(self.likeness or 0) <= 1:
            raise ValueError("not a card")
        base64.b64decode(self.sample, validate=True)


@dataclass(frozen=True, kw_only=True)
class VoiceHeader:
    engine: str
    sample_rate: int
    config: dict[str, Any]
    encoder: EncoderSpec
    # An imported voice has no range, and one that an earlier release imported has no method.
    pitch_method: str | None
    pitch_range: PitchRange | None
    steps: int
    # Each speaker's row in the network.
    speakers: dict[str, int] = field(default_factory=lambda: {"0": 0})
    # If several were trained here, by row: each one's pitch, and their count of retrieval vectors.
    speaker_ranges: tuple[PitchRange, ...] = ()
    speaker_vectors: tuple[int, ...] = ()
    # Whether the retrieval vectors are means. Otherwise they are frames, which tell what was said.
    pooled: bool = False
    # Whether its last training had to do without that speaker model.
    lacks_campplus: bool = False
    # Whether it was made in seconds, to stand in until the voice is trained.
    is_draft: bool = False
    card: Card = field(default_factory=Card)

    def __post_init__(self) -> None:
        knows_method = self.pitch_method in (None, *PITCH_METHODS)
        if not (is_playable(self.sample_rate) and knows_method and self.speakers):
            raise ValueError("not a voice that can be played")
        for own in filter(None, (self.speaker_ranges, self.speaker_vectors)):
            if sorted(self.speakers.values()) != list(range(len(own))):
                raise ValueError("not one value for each speaker")

    def pitch_of(self, speaker: str | int | None) -> PitchRange | None:
        ranges = self.speaker_ranges
        return ranges[self.speaker_row(speaker)] if ranges else self.pitch_range

    def speaker_row(self, speaker: str | int | None) -> int:
        """Return the network's row for a speaker's name or number. None means the first."""
        rows = {str(row): row for row in self.speakers.values()} | self.speakers
        if speaker is None:
            return min(rows.values())
        rows = {name.casefold(): row for name, row in rows.items()} | rows
        if (key := str(speaker) if str(speaker) in rows else str(speaker).casefold()) not in rows:
            names = list(self.speakers)
            listed = ", ".join(names if len(names) <= 20 else [*names[:3], "…", names[-1]])
            raise VoicewrightError(
                f"This voice has no speaker “{speaker}”. Choose one of: {listed}."
            )
        return rows[key]

    @staticmethod
    def read(path: Path) -> VoiceHeader:
        try:
            fields = tensor_file.read_header(path, VOICE)
        except OSError as error:
            cause = "is not a file that can be read"
            cause = cause if os.path.exists(path) else "is gone, or is a link to a file that is"
            raise DamagedFile(f"“{path}” {cause}. Put the voice back, or remove that.") from error
        return VOICE.build(VoiceHeader, fields, path)


@dataclass(frozen=True, kw_only=True)
class Voice:
    """This is a voice's file in memory. Only its own engine knows what else it holds."""

    header: VoiceHeader

    def tensors(self) -> dict[str, Tensor]:
        raise NotImplementedError

    def save(self, path: Path) -> None:
        tensor_file.write(path, VOICE, asdict(self.header), self.tensors())

    @classmethod
    def load(cls, path: Path) -> Self:
        raise NotImplementedError


def card_of(path: Path) -> Card:
    """Return a voice's card, which is empty if its file is damaged or gone."""
    with suppress(DamagedFile):
        return VoiceHeader.read(path).card
    return Card()


def write_with_card(path: Path, card: Card, to: Path) -> None:
    header = replace(VoiceHeader.read(path), card=card)
    tensor_file.write(to, VOICE, asdict(header), tensor_file.read(path, VOICE)[1])
