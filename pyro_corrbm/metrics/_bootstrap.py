"""The sampling error of scores, by the Bayesian bootstrap."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

_RESAMPLES = 200
_SHARES = ("accuracy", "macro_f1", "outside_parent", "coverage", "conformal_coverage")


def resampled_weights(texts: int) -> Iterator[np.ndarray]:
    """The same on every call, so that two classifiers' scores are paired."""
    rng = np.random.default_rng(0)
    return (rng.exponential(size=texts) for _ in range(_RESAMPLES))


def least_errors(metrics: pd.Index, texts: int) -> np.ndarray:
    """A share that no text contradicts is still uncertain by about one text."""
    return metrics.isin(_SHARES) / texts
