"""Say how conversion retrieves content and corrects filters. This module needs no torch."""

from dataclasses import astuple, dataclass


@dataclass(frozen=True, kw_only=True)
class Enhancement:
    """These settings correct the predicted filters. The defaults suit voices saved without them.

    `configs/compact.toml` explains each, and has the values for new voices.
    """

    context_weight: float = 0.0
    formant_emphasis: float = 0.25
    onset_emphasis: float = 0.0
    voiced_noise_cut: float = 0.3
    keeps_voicing: bool = False
    whitening: float = 1.0
    linear_map: float = 0.0
    good_match: float = 0.0
    pause_cut: float = 0.0

    def __post_init__(self) -> None:
        is_usable = self.voiced_noise_cut < 1 and self.whitening > 0
        if not (is_usable and all(0 <= value <= 1 for value in astuple(self))):
            raise ValueError("a finish's numbers are from 0 to 1, with some noise and whitening")


# For Full's narrow voices. A Compact voice carries its own.
NARROW_FINISH = Enhancement(
    context_weight=0.5,
    whitening=0.7,
    linear_map=1.0,
    good_match=0.75,
    formant_emphasis=0.0,  # Its source has its own, since it has no balance to follow this.
    onset_emphasis=0.25,
    voiced_noise_cut=0.0,
)
