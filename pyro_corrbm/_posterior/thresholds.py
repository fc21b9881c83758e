"""Thresholds from predictions for rows that the model was not trained on."""

from __future__ import annotations

import math

import numpy as np

from .._training.result import HeldOut
from .._utils.checks import require_level
from .._utils.messages import listing, warn
from ..metrics._coverage import risk_coverage

# A class is rare if it has under this share of the average class's calibration rows.
_RARE = 0.25
_SHORTFALL = 0.1  # of a rare class's coverage, past which it is named


def _conformal_quantile(scores: np.ndarray, weights: np.ndarray, level: float) -> float:
    """With equal weights, the ⌈(n + 1)·level⌉-th smallest score; infinite if there are too few."""
    if not len(scores):
        return math.inf
    order = np.argsort(scores)
    rank = np.searchsorted(np.cumsum(weights[order]) / weights.mean(), (len(scores) + 1) * level - 1e-9)
    return float(scores[order[rank]]) if rank < len(scores) else math.inf


def _weights(held_out: HeldOut) -> np.ndarray:
    return np.ones(len(held_out.labels)) if held_out.weights is None else held_out.weights


def _rows_needed(level: float) -> int:
    return math.ceil(level / (1 - level) - 1e-9)


def conformal_sets(
    held_out: HeldOut, proba: np.ndarray, classes: np.ndarray, level: float, per_class: bool
) -> np.ndarray:
    require_level("level", level)
    scores = 1 - held_out.proba[np.arange(len(held_out.labels)), held_out.labels]
    groups = [held_out.labels == k for k in range(len(classes))] if per_class else [held_out.labels >= 0]
    weights = _weights(held_out)
    limits = np.array([_conformal_quantile(scores[rows], weights[rows], level) for rows in groups])
    if np.isinf(limits).any():
        which = f"the classes {listing(classes[np.isinf(limits)])}" if per_class else "all classes"
        warn(
            f"Too few calibration rows: level {level} needs {_rows_needed(level)}"
            f"{' of each class' if per_class else ''}, so every set holds {which}."
        )
    elif not per_class:
        _warn_of_rare_classes(held_out.labels, scores <= limits, classes, level)
    return 1 - proba <= limits


def _warn_of_rare_classes(labels: np.ndarray, covered: np.ndarray, classes: np.ndarray, level: float) -> None:
    rows, hits = (np.bincount(labels, counted, len(classes)) for counted in (None, covered))
    if (missed := (rows < _RARE * rows.mean()) & (hits < (level - _SHORTFALL) * (rows + 1))).any():
        warn(
            f"The sets hold the label on average, but may seldom hold these classes, which have few or no "
            f"calibration rows: {listing(classes[missed])}. Label more texts of them, or ask for sets per "
            "class (per_class=True, or --per-class)."
        )


def novelty_threshold(held_out: HeldOut, false_alarm_rate: float) -> float:
    require_level("false_alarm_rate", false_alarm_rate)
    threshold = _conformal_quantile(held_out.novelty, _weights(held_out), 1 - false_alarm_rate)
    if math.isinf(threshold):
        warn(
            f"Too few calibration rows: a false-alarm rate of {false_alarm_rate} needs "
            f"{_rows_needed(1 - false_alarm_rate)}, so no text will be flagged."
        )
    return threshold


def abstention_threshold(held_out: HeldOut, error_rate: float) -> float:
    require_level("error_rate", error_rate)
    if len(held_out.labels):
        classes = np.arange(held_out.proba.shape[1])
        curve = risk_coverage(
            held_out.labels, held_out.proba, classes=classes, sample_weight=held_out.weights
        )
        # Counting one more error keeps a short lucky run from passing.
        safe = curve[(curve["risk"] * curve["count"] + 1) / (curve["count"] + 1) <= error_rate]
        if len(safe):
            return float(safe["threshold"].min())
    warn(
        f"No threshold keeps the error rate within {error_rate} on the {len(held_out.labels)} calibration "
        "rows, so every text is left to a person."
    )
    return math.inf
