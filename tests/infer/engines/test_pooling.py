"""What a voice's retrieval vectors tell of the order of its sounds."""

import pytest
import torch
from torch.nn import functional as F

from benchmarks.privacy import chained
from infer.engines.pooling import pool
from infer.engines.retrieval import PooledRetrieval


def speech(sounds=600, width=48, kinds=30):
    """Return frames of a random text. As an encoder's, each also tells of its neighbours."""
    torch.manual_seed(0)
    plain = torch.randn(kinds, width)[torch.randint(kinds, (sounds,))].repeat_interleave(3, dim=0)
    both = plain + 1.5 * torch.randn_like(plain)
    return F.avg_pool1d(both.T[None], 3, stride=1)[0].T


def share_in_order(vectors, frames):
    """Return how often three vectors in a row stand for frames that follow each other closely."""
    times = (F.normalize(vectors.float()) @ F.normalize(frames).T).argmax(dim=1)
    near = times.diff().abs() <= 8
    return float((near[1:] & near[:-1]).float().mean())


@pytest.mark.parametrize("width", [48, 768])
def test_neither_their_order_nor_a_chain_of_neighbours_follows_the_recording(width):
    frames = speech(width=width)
    shuffled, [means] = frames[torch.randperm(len(frames))], pool(frames)
    assert share_in_order(shuffled[chained(shuffled, 300)], frames) > 0.7
    assert share_in_order(means, frames) < 0.02
    assert share_in_order(means[chained(means.float(), 300)], frames) < 0.05


def test_their_order_follows_from_their_values_and_not_from_the_seeds_of_the_clusters():
    assert pool(speech())[0][:, 0].diff().min() >= 0


def test_no_frame_survives_alone_not_even_an_odd_one():
    frames = speech()
    frames[::50] = 10 * torch.randn_like(frames[::50])
    [means] = pool(frames)
    assert (F.normalize(means.float()) @ F.normalize(frames[::50]).T).max() < 0.99
    assert len(frames) / 9 < len(means) <= len(frames) / 6


def test_each_sound_keeps_its_own_loudness():
    torch.manual_seed(0)
    sounds, kinds = torch.randn(10, 32), torch.arange(900) % 10
    loudness_db = -3.0 * kinds[:, None].expand(-1, 2)
    retrieval = PooledRetrieval(*pool(sounds[kinds] + 0.1 * torch.randn(900, 32), loudness_db), 0.3)
    found = retrieval.match(sounds)
    assert F.cosine_similarity(found.content, sounds).min() > 0.95
    assert found.loudness_db[:, 0] == pytest.approx(-3.0 * torch.arange(10), abs=0.5)


@pytest.mark.parametrize("frames", [torch.zeros(0, 8), torch.ones(1, 8), torch.zeros(100, 8)])
def test_few_or_equal_frames_still_give_a_voice(frames):
    [means] = pool(frames)
    assert means.shape == (min(1, len(frames)), 8) and means.isfinite().all()
