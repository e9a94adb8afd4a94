"""Keep the source's tune audible to the very edges of its voiced sounds."""

import torch
from torch import Tensor

from infer.compact.network import HARMONIC, NEPERS_PER_DB, CompactNetwork
from infer.compact.smoothing import moving_average
from infer.features import Features
from infer.loudness import REFERENCE_DBFS
from infer.rates import VOICED

# Sounds in this range of loudness are kept as loud as they were, and louder ones at its top.
_QUIETEST_DB, _LOUDEST_DB = -30.0, -15.0
_MOST_LIFT_DB = 20.0


def held_pitch(f0_hz: Tensor, voicing: Tensor) -> Tensor:
    """Each unvoiced frame gets the pitch of the nearest voiced one.

    The pulses fade over a few frames, and a glide across the gap would be heard in those.
    """
    voiced = (voicing >= VOICED).nonzero()[:, 0]
    if not len(voiced):
        return f0_hz
    halfway = (voiced[:-1] + voiced[1:]) // 2
    return f0_hz[voiced[torch.bucketize(torch.arange(len(f0_hz)), halfway)]]


def lifted(filters: Tensor, source: Features, network: CompactNetwork) -> Tensor:
    """Raise the pulses of [frames, 2, points] filters where a voiced sound would go missing.

    The soft end of a word often retrieves the pause that follows it in the recordings.
    """
    widths = network.to_bins.sum(dim=1).cpu()
    power = (2 * filters[:, HARMONIC]).exp() @ (widths / widths.sum())
    loudness_db = 10 * power.log10() - REFERENCE_DBFS
    lacking_db = (source.loudness_db.clamp(max=_LOUDEST_DB) - loudness_db).clamp(0, _MOST_LIFT_DB)
    lift_db = moving_average(lacking_db * source.voicing * (source.loudness_db > _QUIETEST_DB), 3)
    raised = filters.clone()
    raised[:, HARMONIC] += NEPERS_PER_DB * lift_db[:, None]
    return raised
