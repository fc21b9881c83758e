"""What is gained by answering with a set of classes, or by not answering."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._core.credible_sets import credible_sets
from .._data.inputs import as_weights
from ._arguments import Labels, checked, top_label, weighted_mean


class Coverage(NamedTuple):
    """Read both: a set of all classes covers everything."""

    coverage: float  #: the share of texts whose label is in its set
    width: float  #: the mean number of classes in a set


def coverage(
    labels: Labels,
    proba: ArrayLike,
    *,
    classes: Labels,
    level: float = 0.95,
    sample_weight: ArrayLike | None = None,
) -> Coverage:
    """Coverage and width of the smallest sets of classes whose probability reaches ``level``.

    The sets overshoot the level, so a calibrated classifier covers more than ``level``.

    Parameters
    ----------
    labels : array-like of shape (n_texts,)
        The true labels.
    proba : array-like of shape (n_texts, n_classes)
        The predicted probabilities.
    classes : array-like of shape (n_classes,)
        The labels of the columns of ``proba``.
    level : float, default=0.95
        The probability that a set must reach.
    sample_weight : array-like of shape (n_texts,), optional
        A weight of 2 counts a text twice.

    Returns
    -------
    Coverage
    """
    held, sizes = set_results(*checked(labels, proba, classes), level)
    return Coverage(weighted_mean(held, sample_weight), weighted_mean(sizes, sample_weight))


def set_results(truth: np.ndarray, values: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    """Whether each text's set holds its label, and the set's size."""
    sets = credible_sets(values, level)
    return sets[np.arange(len(truth)), truth], sets.sum(1)


def risk_coverage(
    labels: Labels, proba: ArrayLike, *, classes: Labels, sample_weight: ArrayLike | None = None
) -> pd.DataFrame:
    """The result of answering only the texts whose top probability is at least a threshold.

    One row for each distinct top probability, falling: ``threshold``, ``coverage`` (the share of texts
    answered), ``risk`` (the error rate among them) and ``count`` (how many they are).

    Parameters
    ----------
    labels : array-like of shape (n_texts,)
        The true labels.
    proba : array-like of shape (n_texts, n_classes)
        The predicted probabilities.
    classes : array-like of shape (n_classes,)
        The labels of the columns of ``proba``.
    sample_weight : array-like of shape (n_texts,), optional
        A weight of 2 counts a text twice.

    Returns
    -------
    DataFrame
    """
    confidence, correct = top_label(labels, proba, classes)
    weights = as_weights(sample_weight, len(correct))
    confidence, correct, weights = (values[weights > 0] for values in (confidence, correct, weights))
    thresholds, group = np.unique(confidence, return_inverse=True)
    answered = np.bincount(group, weights)[::-1].cumsum()
    errors = np.bincount(group, weights * ~correct)[::-1].cumsum()
    return pd.DataFrame(
        {
            "threshold": thresholds[::-1],
            "coverage": answered / answered[-1],
            "risk": errors / answered,
            "count": answered.astype(int) if sample_weight is None else answered,
        }
    )
