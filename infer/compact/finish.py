"""How a Compact voice is played: the choices of conversion that no training learns."""

from dataclasses import astuple, dataclass


@dataclass(frozen=True, kw_only=True)
class Finish:
    """A voice stores its own. The defaults are the sound of those that were saved without one.

    `configs/compact.toml` explains each, and has the values for new voices.
    """

    context_weight: float = 0.0
    formant_emphasis: float = 0.25
    onset_emphasis: float = 0.0
    voiced_noise_cut: float = 0.3
    keeps_voicing: bool = False

    def __post_init__(self) -> None:
        if not all(0 <= value <= 1 for value in astuple(self)) or self.voiced_noise_cut == 1:
            raise ValueError("a finish's numbers are from 0 to 1, and its noise cut is below 1")
