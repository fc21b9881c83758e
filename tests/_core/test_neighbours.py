"""The blocked and lazy computations, against dense ones."""

import numpy as np
import pytest
import torch

from pyro_corrbm._core import neighbours


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(neighbours, "_BLOCK", 700)


def directions(count, seed):
    vectors = np.random.default_rng(seed).normal(size=(count, 5))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("size", [1, 4, 90])
def test_the_graph_is_the_normalised_graph_of_ten_neighbours(size):
    points = directions(size, size)
    weights = (points @ points.T).clip(min=0) ** 3 * (1 - np.eye(size))
    weights *= (-weights).argsort(1).argsort(1) < 10
    weights = np.maximum(weights, weights.T)
    scale = weights.sum(1).clip(min=1e-12) ** -0.5
    found = neighbours.neighbour_graph(neighbours.nearest(torch.tensor(points).float())).toarray()
    np.testing.assert_allclose(found, scale[:, None] * weights * scale, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_the_lazy_choice_is_the_greedy_one(seed):
    pool, labelled = directions(150, seed), directions(3 * seed, 99)
    doubt = np.random.default_rng(seed).uniform(0.05, 1, 150)
    likeness = (pool @ pool.T).clip(min=0) ** 3
    covered, expected = (labelled @ pool.T).max(0, initial=0) ** 3, []
    for _ in range(20):
        expected.append(int(((likeness - covered).clip(min=0) @ doubt).argmax()))
        covered = np.maximum(covered, likeness[expected[-1]])
    tensors = (torch.tensor(part).float() for part in (pool, labelled, doubt))
    assert neighbours.Coverage(*tensors).choose(20) == expected


def test_a_shortlist_keeps_nearly_all_of_the_greedy_gain(monkeypatch):
    pool, labelled = (torch.tensor(directions(*own)).float() for own in ((1200, 0), (5, 1)))
    doubt = torch.tensor(np.random.default_rng(0).uniform(size=1200) ** 4).float()

    def gain():
        coverage = neighbours.Coverage(pool, labelled, doubt)
        before = coverage.covered @ doubt
        assert len(set(coverage.choose(3))) == 3
        return coverage.covered @ doubt - before

    greedy = gain()
    monkeypatch.setattr(neighbours, "_SHORTLIST", 200)
    assert gain() > 0.95 * greedy
