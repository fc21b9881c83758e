"""Thresholds from predictions for rows that the model was not trained on."""

from __future__ import annotations

import math

import numpy as np

from .._training.result import HeldOut
from .._utils.checks import require_level
from .._utils.messages import listing, warn
from ..metrics._coverage import risk_coverage


def _conformal_quantile(scores: np.ndarray, level: float) -> float:
    """The ⌈(n + 1)·level⌉-th smallest score; infinite if there are too few."""
    rank = math.ceil((len(scores) + 1) * level - 1e-9)
    return float(np.sort(scores)[rank - 1]) if rank <= len(scores) else math.inf


def _rows_needed(level: float) -> int:
    return math.ceil(level / (1 - level) - 1e-9)


def conformal_sets(
    held_out: HeldOut, proba: np.ndarray, classes: np.ndarray, level: float, per_class: bool
) -> np.ndarray:
    require_level("level", level)
    scores = 1 - held_out.proba[np.arange(len(held_out.labels)), held_out.labels]
    groups = [scores[held_out.labels == k] for k in range(len(classes))] if per_class else [scores]
    limits = np.array([_conformal_quantile(group, level) for group in groups])
    if np.isinf(limits).any():
        which = f"the classes {listing(classes[np.isinf(limits)])}" if per_class else "all classes"
        warn(
            f"Too few calibration rows: level {level} needs {_rows_needed(level)}"
            f"{' of each class' if per_class else ''}, so every set holds {which}."
        )
    return 1 - proba <= limits


def novelty_threshold(held_out: HeldOut, false_alarm_rate: float) -> float:
    require_level("false_alarm_rate", false_alarm_rate)
    threshold = _conformal_quantile(held_out.novelty, 1 - false_alarm_rate)
    if math.isinf(threshold):
        warn(
            f"Too few calibration rows: a false-alarm rate of {false_alarm_rate} needs "
            f"{_rows_needed(1 - false_alarm_rate)}, so no text will be flagged."
        )
    return threshold


def abstention_threshold(held_out: HeldOut, error_rate: float) -> float:
    require_level("error_rate", error_rate)
    if len(held_out.labels):
        curve = risk_coverage(held_out.labels, held_out.proba, classes=np.arange(held_out.proba.shape[1]))
        # Counting one more error keeps a short lucky run from passing.
        safe = curve[(curve["risk"] * curve["count"] + 1) / (curve["count"] + 1) <= error_rate]
        if len(safe):
            return float(safe["threshold"].min())
    warn(
        f"No threshold keeps the error rate within {error_rate} on the {len(held_out.labels)} calibration "
        "rows, so every text is left to a person."
    )
    return math.inf
