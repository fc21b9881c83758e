"""Whether the top probability says how often the top class is right."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._utils.checks import require_count
from ._arguments import Labels, probabilities, top_label

_FLOOR_DRAWS = 200


def expected_calibration_error(labels: Labels, proba: ArrayLike, *, classes: Labels, bins: int = 15) -> float:
    """Top-label ECE: the mean gap between confidence and accuracy over equal-width bins, weighted by count.

    It is biased upward, so read it beside :func:`calibration_floor`.
    """
    confidence, correct = top_label(labels, proba, classes)
    return _error(_bin_of(confidence, bins), confidence, correct)


def calibration_floor(
    proba: ArrayLike, *, bins: int = 15, random_state: int | np.random.Generator | None = 0
) -> float:
    """The ECE that these predictions would score if calibrated: its mean over labels drawn from them."""
    confidence = probabilities(proba).max(1)
    bin_of = _bin_of(confidence, bins)
    generator = np.random.default_rng(random_state)
    # A label drawn from a row is its top class with the top probability; nothing else enters the ECE.
    draws = (generator.random(len(confidence)) < confidence for _ in range(_FLOOR_DRAWS))
    return float(np.mean([_error(bin_of, confidence, correct) for correct in draws]))


def reliability(labels: Labels, proba: ArrayLike, *, classes: Labels, bins: int = 15) -> pd.DataFrame:
    """Mean ``confidence``, ``accuracy`` and ``count`` of each non-empty bin, indexed by its number from 0."""
    confidence, correct = top_label(labels, proba, classes)
    texts = pd.DataFrame({"bin": _bin_of(confidence, bins), "confidence": confidence, "accuracy": correct})
    groups = texts.groupby("bin")
    return groups.mean().assign(count=groups.size())


def _bin_of(confidence: np.ndarray, bins: int) -> np.ndarray:
    require_count("bins", bins)
    return np.minimum((confidence * bins).astype(int), bins - 1)


def _error(bin_of: np.ndarray, confidence: np.ndarray, correct: np.ndarray) -> float:
    return float(np.abs(np.bincount(bin_of, weights=confidence - correct)).sum() / len(confidence))
