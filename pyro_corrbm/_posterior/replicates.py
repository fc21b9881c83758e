"""Labels and votes drawn from class probabilities."""

from __future__ import annotations

import numpy as np


def draw_labels(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One class index for each vector along the last axis."""
    cumulative = probabilities.cumsum(-1)
    points = rng.random((*cumulative.shape[:-1], 1)) * cumulative[..., -1:]
    return (cumulative <= points).sum(-1)


def draw_votes(probabilities: np.ndarray, voters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Counts ``[text, class]``, from each text's number of voters."""
    exact = probabilities.astype(float)
    return rng.multinomial(voters, exact / exact.sum(-1, keepdims=True)).astype(np.int32)
