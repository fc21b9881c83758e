"""Texts and vectors with several labels each, whose true probabilities are known."""

import numpy as np
import pandas as pd
import quick
from scipy.special import expit

NAMES = ["fees", "card", "pin", "loan", "rare"]
_WEIGHTS = 1.2 * np.random.default_rng(99).normal(size=(6, len(NAMES)))
_INTERCEPTS = np.array([-1.0, -2.0, -3.0, -4.0, -7.0])


def draw(count, seed=0):
    """Vectors, their table of labels, and its probabilities."""
    rng = np.random.default_rng(seed)
    truth = expit((X := rng.normal(size=(count, 6))) @ _WEIGHTS + _INTERCEPTS)
    return X, pd.DataFrame(1 * (rng.random(truth.shape) < truth), columns=NAMES), truth


def lists(table):
    return [table.columns[row == 1].tolist() for row in table.to_numpy()]


def classifier(**options):
    return quick.brief(**{"prior": quick.prior(similarity="cooccurrence"), "progress": False, **options})


def answers(count, seed=0):
    """Each label is one word of the tiny encoder's, among others."""
    rng, words = np.random.default_rng(seed), {"fees": "fuel", "card": "gene", "pin": "treaty"}
    sets = [[name for name in words if rng.random() < 0.35] for _ in range(count)]
    filler = ["the", "a", "of", "in", "and", "to", "is", "for"]
    texts = [" ".join(rng.permutation([*map(words.get, own), *rng.choice(filler, 5)])) for own in sets]
    return pd.DataFrame({"text": texts, "label": sets})
