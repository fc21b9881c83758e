"""The threshold that keeps an error rate with a stated confidence.

This needs only NumPy, since an export's predictor carries it as its own source.
"""

from __future__ import annotations

import numpy as np


def chance_of_so_few(errors: float, count: float, rate: float) -> float:
    """The binomial probability of at most so many errors. Between whole numbers, it is interpolated."""
    count = max(1, int(count + 1e-6))
    steps = np.arange(1, min(count, int(errors) + 1) + 1)
    ratios = np.log((count + 1 - steps) / steps * rate / (1 - rate))
    chances = np.exp(count * np.log1p(-rate) + np.append(0, ratios.cumsum()))
    return float(np.interp(errors, np.arange(len(chances)), chances.cumsum()))


def confident_threshold(curve: list[list[float]], error_rate: float, confidence: float) -> float:
    """By a fixed sequence of tests (Angelopoulos et al., 2021); infinite if the first one fails.

    Each line of ``curve`` has a threshold, from high to low, the held-out rows that reach it, their errors,
    and the errors that the model expects of them. The tests start where those would pass most easily.
    """
    chances = [chance_of_so_few(expected, count, error_rate) for _, count, _, expected in curve]
    passed = float("inf")
    for threshold, count, errors, _ in curve[int(np.argmin(chances)) :] if curve else []:
        if chance_of_so_few(errors, count, error_rate) > 1 - confidence:
            break
        passed = threshold
    return passed
