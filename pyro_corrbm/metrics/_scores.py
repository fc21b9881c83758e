"""How often the top class is right, and the two proper scoring rules."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._data.inputs import as_weights
from ._arguments import Labels, checked, top_label, weighted_mean


def accuracy(
    labels: Labels, proba: ArrayLike, *, classes: Labels, sample_weight: ArrayLike | None = None
) -> float:
    """The share of texts whose most probable class is the true one.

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
    float
    """
    return weighted_mean(top_label(labels, proba, classes)[1], sample_weight)


def macro_f1(
    labels: Labels, proba: ArrayLike, *, classes: Labels, sample_weight: ArrayLike | None = None
) -> float:
    """The unweighted mean of F1 over the classes that occur in the labels or the predictions.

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
    float
    """
    truth, values = checked(labels, proba, classes)
    return mean_f1(truth, values.argmax(1), as_weights(sample_weight, len(truth)))


def negative_log_likelihood(
    labels: Labels, proba: ArrayLike, *, classes: Labels, sample_weight: ArrayLike | None = None
) -> float:
    """The mean of −log p(true class), in nats. A probability below 2.2e-16 counts as that, to stay finite.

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
    float
    """
    return weighted_mean(log_losses(*checked(labels, proba, classes)), sample_weight)


def brier_score(
    labels: Labels, proba: ArrayLike, *, classes: Labels, sample_weight: ArrayLike | None = None
) -> float:
    """The mean squared distance to the one-hot label, summed over classes: from 0 to 2.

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
    float
    """
    return weighted_mean(squared_errors(*checked(labels, proba, classes)), sample_weight)


def mean_f1(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray) -> float:
    # Not scikit-learn's, whose checks would take most of a bootstrap's time.
    totals = np.bincount(np.concatenate([truth, predicted]), np.tile(weights, 2))
    hits = np.bincount(truth, weights * (truth == predicted), len(totals))
    return float(np.mean(2 * hits[totals > 0] / totals[totals > 0]))


def log_losses(truth: np.ndarray, values: np.ndarray) -> np.ndarray:
    return -np.log(values[np.arange(len(truth)), truth].clip(np.finfo(float).eps, 1))


def squared_errors(truth: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.square(values - (truth[:, None] == np.arange(values.shape[1]))).sum(1)
