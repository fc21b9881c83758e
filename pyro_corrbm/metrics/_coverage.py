"""What is gained by answering with a set of classes, or by not answering."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._core.credible_sets import credible_sets
from ._arguments import Labels, checked, top_label


class Coverage(NamedTuple):
    """Read both: a set of all classes covers everything."""

    coverage: float  #: the share of texts whose label is in its set
    width: float  #: the mean number of classes in a set


def coverage(labels: Labels, proba: ArrayLike, *, classes: Labels, level: float = 0.95) -> Coverage:
    """Coverage and width of the smallest sets of classes whose probability reaches ``level``.

    The sets overshoot the level, so a calibrated classifier covers more than ``level``.
    """
    truth, values = checked(labels, proba, classes)
    sets = credible_sets(values, level)
    return Coverage(float(sets[np.arange(len(truth)), truth].mean()), float(sets.sum(1).mean()))


def risk_coverage(labels: Labels, proba: ArrayLike, *, classes: Labels) -> pd.DataFrame:
    """The result of answering only the texts whose top probability is at least a threshold.

    One row for each distinct top probability, falling: ``threshold``, ``coverage`` (the share of texts
    answered), ``risk`` (the error rate among them) and ``count`` (how many they are).
    """
    confidence, correct = top_label(labels, proba, classes)
    thresholds, group = np.unique(confidence, return_inverse=True)
    answered = np.bincount(group)[::-1].cumsum()
    errors = np.bincount(group, weights=~correct)[::-1].cumsum()
    return pd.DataFrame(
        {
            "threshold": thresholds[::-1],
            "coverage": answered / len(confidence),
            "risk": errors / answered,
            "count": answered,
        }
    )
