"""How Compact brings another speaker's content near to the voice's."""

import pytest
import torch

from infer.engines.enhancement import Enhancement
from infer.engines.retrieval import Retrieval, fit_map
from infer.features.frames import Features


def test_a_direction_that_only_the_source_varies_in_is_damped():
    torch.manual_seed(0)
    retrieval = Retrieval(torch.randn(5000, 4) * torch.tensor([1, 1, 3, 3]), torch.zeros(5000, 2))
    source = torch.randn(5000, 4) * torch.tensor([1, 4, 3, 3])
    spreads = [
        (source @ retrieval.spread_matcher(source.T @ source, amount)).std(dim=0)
        for amount in (0, 0.5, 1)
    ]
    assert [float(s[1] / s[0]) for s in spreads] == pytest.approx([4, 2.1, 1], rel=0.06)
    assert float(spreads[2][2] / spreads[2][0]) == pytest.approx(3, rel=0.06)
    assert retrieval.spread_matcher(torch.zeros(4, 4), 0.5).equal(torch.eye(4))


def test_context_picks_the_sound_from_the_right_word():
    vectors = torch.randn(600, 32, generator=torch.Generator().manual_seed(0))
    vectors[100:300:10] = vectors[400]
    queries = vectors[399:402].clone()
    vectors[400] += 0.2 * vectors[0]  # Alone, it is now a worse match than its twenty twins.
    retrieval = Retrieval(vectors, torch.zeros(600, 2))
    assert 400 not in retrieval.nearest(queries)[1]
    assert retrieval.nearest(queries, 0.5)[1, 0] == 400


def test_a_sound_that_the_voice_never_made_is_left_more_as_it_is():
    vectors = torch.randn(40, 64, generator=torch.Generator().manual_seed(0))
    retrieval, ones = Retrieval(vectors[:20].repeat(8, 1), torch.zeros(160, 2), 0.3), torch.ones(40)

    def share_of_loudness(content, good_match):
        source = Features(content=content, f0_hz=ones, voicing=ones, loudness_db=ones)
        blended = retrieval.blend(source, 1, Enhancement(good_match=good_match))
        return 1 - float(blended.loudness_db.mean())

    full = share_of_loudness(vectors[20:], 0)
    assert share_of_loudness(vectors[:20], 0.6) == pytest.approx(full)
    assert share_of_loudness(vectors[20:], 0.6) < 0.4 * full


def test_the_linear_map_takes_out_what_only_the_source_s_speaker_has():
    torch.manual_seed(0)
    retrieval = Retrieval(
        torch.randn(3000, 4) * torch.tensor([1, 1, 1, 0]), torch.zeros(3000, 2), 0.3
    )
    source = torch.randn(500, 4)
    kept = fit_map(retrieval.moments(source, Enhancement()), 1).diagonal()
    assert kept[3] < 0.6 < 0.8 < kept[:3].min()
    assert fit_map(retrieval.moments(0 * source, Enhancement()), 1).isfinite().all()


def test_a_large_index_finds_each_of_its_own_frames():
    torch.manual_seed(0)
    retrieval = Retrieval(vectors := torch.randn(5000, 32), torch.zeros(5000, 2))
    assert retrieval.nearest(vectors[::25])[:, 0].tolist() == list(range(0, 5000, 25))
