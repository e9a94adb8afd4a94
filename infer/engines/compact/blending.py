"""Make a Compact voice between two that began from one base, whatever their sample rates."""

import copy
from dataclasses import replace

import torch
from torch import Tensor

from infer.engines.compact.voice import CompactVoice
from infer.engines.pooling import pool
from infer.engines.vocoder import between_points, level_at, points_hz

_EMBEDDING = ("content_in.weight", "content_deviation")
# The last points of a filter lie in the slope of the recordings' own low-pass filter.
_KNOWN_SHARE = 0.9


def why_not_blendable(first: CompactVoice, second: CompactVoice) -> str | None:
    if first.header.encoder != second.header.encoder:
        return "their content encoders differ"
    own, other = (each.network.state_dict() for each in (first, second))
    is_alike = own.keys() == other.keys() and own["head.bias"].shape == other["head.bias"].shape
    if not (is_alike and all(own[name].equal(other[name]) for name in _EMBEDDING)):
        return "they did not begin from the same base"
    return None


@torch.no_grad()
def blend(first: CompactVoice, second: CompactVoice, share: float) -> CompactVoice:
    """Interpolate between two voices. `share` is the weight of the second.

    The one with the higher rate gives the room, and all that lies above the other's band.
    """
    wide, other = first, second
    if (second.network.sample_rate, share) > (first.network.sample_rate, 0.5):
        wide, other, share = second, first, 1 - share
    network = copy.deepcopy(wide.network)
    rate, other_rate = network.sample_rate, other.network.sample_rate
    hz, other_hz = (points_hz(len(wide.mean_spectrum), each) for each in (rate, other_rate))
    read, level = between_points(other_hz, hz), level_at(rate, other_rate)
    shares = share * ((hz <= _KNOWN_SHARE * other_hz[-1]) | (rate == other_rate))

    def at_each_point(own: Tensor, others: Tensor) -> Tensor:
        rows, other_rows = (each.reshape(-1, len(hz), own[0].numel()) for each in (own, others))
        return rows.lerp(read @ other_rows, shares[:, None]).view(own.shape)

    others = other.network.state_dict() | {"room.taps": network.room.taps}
    others["head.bias"] = others["head.bias"] + level
    for name, own in network.state_dict().items():
        is_head = name.startswith("head.")
        own.copy_(at_each_point(own, others[name]) if is_head else own.lerp(others[name], share))
    spectra = wide.mean_spectrum.log(), other.mean_spectrum.log() + 2 * level
    pitches, other_pitches = wide.header.pitch_range, other.header.pitch_range
    larger = (wide, other, share) if share <= 0.5 else (other, wide, 1 - share)
    vectors, loudness_db = _towards(*larger)
    return replace(
        wide,
        header=replace(
            wide.header,
            pitch_range=pitches and other_pitches and pitches.towards(other_pitches, share),
            steps=0,
            pooled=True,
            is_draft=False,
        ),
        network=network,
        retrieval_vectors=vectors,
        retrieval_loudness_db=loudness_db,
        mean_spectrum=at_each_point(*spectra).exp(),
    )


def _towards(own: CompactVoice, other: CompactVoice, share: float) -> list[Tensor]:
    """Return a voice's means, each moved by that share towards the other's nearest sound."""
    means = [own.retrieval_vectors, own.retrieval_loudness_db]
    vectors, loudness_db = (each.float() for each in (means if own.header.pooled else pool(*means)))
    found = other.retrieval.match(vectors)
    return [vectors.lerp(found.content, share), loudness_db.lerp(found.loudness_db, share)]
