"""Hold what another project's file says about its voice, and check its tensors against that."""

from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from infer.audio.rates import is_playable
from infer.engines.full.config import MAX_FRAME_RATE, FullConfig
from infer.engines.full.network import meta_network
from infer.exchange.names import POSTERIOR_PREFIX, generator_names
from infer.exchange.stated_encoder import StatedEncoder
from infer.pretrained.foreign import take_weights
from runtime.errors import VoicewrightError

_MAX_PARAMETERS, _HARMLESS_PARAMETERS = 500_000_000, 60_000_000


@dataclass(frozen=True, kw_only=True)
class ForeignVoice:
    path: Path
    tensors: dict[str, Tensor]
    config: FullConfig
    sample_rate: int
    speakers: dict[str, int]
    steps: int
    encoder: StatedEncoder
    # Our own exports state the size of their index, so that it is not pooled a second time.
    pooled_rows: int = 0

    def __post_init__(self) -> None:
        rows = self.speakers.values()
        if not is_playable(self.sample_rate) or self.sample_rate > MAX_FRAME_RATE * self.config.hop:
            raise ValueError("not a sample rate")
        if not rows or not all(0 <= row < self.config.speaker_slots for row in rows):
            raise ValueError("not a list of speakers")

    def weights(self) -> dict[str, Tensor]:
        network = meta_network(self.config, self.sample_rate)
        # A tensor can state any shape over a single stored number, so the file's size counts too.
        most = min(_MAX_PARAMETERS, max(_HARMLESS_PARAMETERS, self.path.stat().st_size))
        if sum(parameter.numel() for parameter in network.parameters()) > most:
            raise unusable_settings(self.path)
        own = {n: t for n, t in self.tensors.items() if not n.startswith(POSTERIOR_PREFIX)}
        names = generator_names(self.config)
        return take_weights(network, own, names, self.path, "its own settings")


def unusable_settings(path: Path) -> VoicewrightError:
    return VoicewrightError(
        f"“{path.name}” does not describe a network of RVC or so-vits-svc; "
        "get the file again from its source."
    )


def unsupported(path: Path, feature: str) -> VoicewrightError:
    return VoicewrightError(
        f"“{path.name}” uses {feature}, which Voicewright cannot run; "
        "ask its author for a version with the standard settings."
    )


def whole_number(value: object) -> int:
    """Return a positive int as it is, and 0 for anything else: such fields are only descriptive."""
    return value if type(value) is int and value > 0 else 0
