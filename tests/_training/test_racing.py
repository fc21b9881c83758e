"""Giving a candidate up before its last fold."""

import numpy as np
import torch

from pyro_corrbm._core.parts import Ladder
from pyro_corrbm._training.validation import beats, coordinate_search


def searched(gain, rows=500):
    """Whether a rival with these gains is chosen, and how many of its five folds were run."""
    folds = []

    def attempt(choices, best):
        for end in range(rows // 5, rows + 1, rows // 5):
            folds.append(choices["rival"])
            yield 1 - choices["rival"] * torch.tensor(gain[:end]), None

    return coordinate_search({"rival": Ladder((0, 1), 0)}, attempt)[0]["rival"], sum(folds)


def test_a_race_keeps_nearly_all_clear_winners_and_never_adds_one():
    rng, clear = np.random.default_rng(0), []
    for errors in np.linspace(-2, 5, 300):
        gain = 0.3 * (rng.normal(size=500) + errors / 500**0.5)
        chosen, ones = searched(gain)[0], torch.ones(500)
        assert chosen <= beats(ones - torch.tensor(gain), ones, margin=0.005)
        if gain.mean() > 2.5 * gain.std() / 500**0.5:
            clear.append(chosen)
    assert len(clear) > 50 and np.mean(clear) > 0.9


def test_a_clear_loser_costs_one_fold_unless_that_has_few_rows():
    gain = 0.01 * np.random.default_rng(0).normal(size=500) - 0.1
    assert searched(gain) == (0, 1)
    assert searched(gain, rows=50) == (0, 5)
