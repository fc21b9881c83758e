"""All the single-number metrics at once."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._data.inputs import as_weights
from .._data.labels import Taxonomy
from ._arguments import Labels, checked, weighted_mean
from ._bootstrap import least_errors, resampled_weights
from ._calibration import binned_error, calibration_floor
from ._coverage import set_results
from ._ranking import ordered_shares, outside_parent
from ._scores import (
    log_losses,
    mean_f1,
    squared_errors,
)

_ORDER = (
    *("accuracy", "macro_f1", "nll", "brier", "ece", "ece_floor", "coverage", "width"),
    *("ranking_accuracy", "ranking_texts", "outside_parent"),
)


def summary(
    labels: Labels,
    proba: ArrayLike,
    *,
    classes: Labels,
    taxonomy: Taxonomy | None = None,
    similarity: pd.DataFrame | Taxonomy | None = None,
    level: float = 0.95,
    sample_weight: ArrayLike | None = None,
) -> pd.Series:
    """``accuracy``, ``macro_f1``, ``nll``, ``brier``, ``ece``, ``ece_floor``, ``coverage`` and ``width``.

    ``ranking_accuracy`` and ``ranking_texts`` are added against ``similarity``, or failing that against
    ``taxonomy``. A taxonomy also adds ``outside_parent``.

    Parameters
    ----------
    labels : array-like of shape (n_texts,)
        The true labels.
    proba : array-like of shape (n_texts, n_classes)
        The predicted probabilities.
    classes : array-like of shape (n_classes,)
        The labels of the columns of ``proba``.
    taxonomy : mapping or Series, optional
        Each label's parent, or its tuple of ancestors from the root.
    similarity : DataFrame, mapping or Series, optional
        A matrix with the labels on both axes, or a taxonomy.
    level : float, default=0.95
        That of the credible sets.
    sample_weight : array-like of shape (n_texts,), optional
        A weight of 2 counts a text twice.

    Returns
    -------
    Series

    Examples
    --------
    >>> scores = metrics.summary(["a", "b"], [[0.9, 0.1], [0.6, 0.4]], classes=["a", "b"])
    >>> float(scores["accuracy"])
    0.5
    """
    return TextScores(labels, proba, classes, taxonomy, similarity, level).summary(sample_weight)


def standard_errors(labels: Labels, proba: ArrayLike, *, classes: Labels) -> pd.Series:
    """How much the figures of :func:`summary` would vary on another sample of as many texts.

    They come from a seeded Bayesian bootstrap. A share's error is at least that of one text.

    Parameters
    ----------
    labels : array-like of shape (n_texts,)
        The true labels.
    proba : array-like of shape (n_texts, n_classes)
        The predicted probabilities.
    classes : array-like of shape (n_classes,)
        The labels of the columns of ``proba``.

    Returns
    -------
    Series
        For ``accuracy``, ``macro_f1``, ``nll``, ``brier``, ``ece``, ``coverage`` and ``width``.
    """
    scores = TextScores(labels, proba, classes)
    errors = pd.DataFrame(map(scores.weighted, resampled_weights(len(labels)))).std()
    return errors.clip(lower=least_errors(errors.index, len(labels)))


class TextScores:
    """Each text's part in the metrics, so that a bootstrap can weigh the texts again at little cost."""

    def __init__(
        self,
        labels: Labels,
        proba: ArrayLike,
        classes: Labels,
        taxonomy: Taxonomy | None = None,
        similarity: pd.DataFrame | Taxonomy | None = None,
        level: float = 0.95,
    ) -> None:
        self._truth, self._proba = truth, values = checked(labels, proba, classes)
        self._predicted, self._confidence = values.argmax(1), values.max(1)
        held, sizes = set_results(truth, values, level)
        self._means = {
            "accuracy": self._predicted == truth,
            "nll": log_losses(truth, values),
            "brier": squared_errors(truth, values),
            "coverage": held,
            "width": sizes,
        }
        if (reference := taxonomy if similarity is None else similarity) is not None:
            self._means["ranking_accuracy"] = ordered_shares(truth, values, reference, classes)
        if taxonomy is not None:
            self._means["outside_parent"] = outside_parent(truth, values, taxonomy, classes)

    def weighted(self, weights: np.ndarray) -> dict[str, float]:
        """The metrics that another sample of texts would change."""
        return {name: weighted_mean(values, weights) for name, values in self._means.items()} | {
            "macro_f1": mean_f1(self._truth, self._predicted, weights),
            "ece": binned_error(self._confidence, self._means["accuracy"], weights),
        }

    def summary(self, sample_weight: ArrayLike | None = None) -> pd.Series:
        weights = as_weights(sample_weight, len(self._truth))
        scores = self.weighted(weights) | {"ece_floor": calibration_floor(self._proba, sample_weight=weights)}
        if "ranking_accuracy" in scores:
            scores["ranking_texts"] = np.isfinite(self._means["ranking_accuracy"]).sum()
        return pd.Series({name: scores[name] for name in _ORDER if name in scores}, dtype=float)
