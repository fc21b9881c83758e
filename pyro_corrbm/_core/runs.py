"""Answers on an ordered scale. An export includes this file, so it needs only NumPy."""

from __future__ import annotations

import numpy as np


def without_dips(values: np.ndarray) -> np.ndarray:
    """Each dip along the last axis is filled to its lower rim, so whatever reaches a limit is one run."""
    rising = np.maximum.accumulate(values, axis=-1)
    return np.minimum(rising, np.maximum.accumulate(values[..., ::-1], axis=-1)[..., ::-1])


def medians(proba: np.ndarray, ratings: np.ndarray) -> np.ndarray:
    """Each text's median rating, which has the least expected absolute error."""
    order = np.argsort(ratings)
    return ratings[order][(proba[:, order].cumsum(1) < 0.5).sum(1).clip(max=len(order) - 1)]
