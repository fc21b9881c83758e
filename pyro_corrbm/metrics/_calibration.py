"""Whether the probabilities can be taken at their word: the top one, the sets, and abstention."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._core.credible_sets import credible_sets
from .._data.inputs import as_weights
from .._utils.checks import require_count
from ._arguments import Labels, checked, probabilities, top_label, weighted_mean
from ._label_sets import SetScores, are_sets

_FLOOR_DRAWS = 200


def expected_calibration_error(
    labels: Labels,
    proba: ArrayLike,
    *,
    classes: Labels,
    bins: int = 15,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Top-label ECE: the mean gap between confidence and accuracy over equal-width bins, weighted by count.

    It is biased upward, so read it beside :func:`calibration_floor`. With several labels a text, it is over
    the cells with a probability above 0.1.

    Parameters
    ----------
    labels : array-like of shape (n_texts,)
        The true labels.
    proba : array-like of shape (n_texts, n_classes)
        The predicted probabilities.
    classes : array-like of shape (n_classes,)
        The labels of the columns of ``proba``.
    bins : int, default=15
        How many bins of equal width the top probability is sorted into.
    sample_weight : array-like of shape (n_texts,), optional
        A weight of 2 counts a text twice.

    Returns
    -------
    float
    """
    return binned_error(*claims(labels, proba, classes, sample_weight), bins)


def claims(
    labels: Labels, proba: ArrayLike, classes: Labels, sample_weight: ArrayLike | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The probabilities whose calibration is judged, whether each came true, and their weights."""
    if are_sets(labels, proba, classes):
        return SetScores(labels, proba, classes).likely_cells(sample_weight)
    confidence, correct = top_label(labels, proba, classes)
    return confidence, correct, as_weights(sample_weight, len(correct))


def calibration_floor(
    proba: ArrayLike,
    *,
    bins: int = 15,
    random_state: int | np.random.Generator | None = 0,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The ECE that these predictions would score if calibrated: its mean over labels drawn from them.

    Parameters
    ----------
    proba : array-like of shape (n_texts, n_classes)
        The predicted probabilities.
    bins : int, default=15
        How many bins of equal width the top probability is sorted into.
    random_state : int, generator or None, default=0
        Seeds the labels that are drawn.
    sample_weight : array-like of shape (n_texts,), optional
        Each text's weight. A weighted text is still a single draw.

    Returns
    -------
    float
    """
    confidence = probabilities(proba).max(1)
    return chance_error(confidence, as_weights(sample_weight, len(confidence)), bins, random_state)


def chance_error(confidence: np.ndarray, weights: np.ndarray, bins: int = 15, random_state: Any = 0) -> float:
    generator = np.random.default_rng(random_state)
    # A label drawn from a row is its top class with the top probability; nothing else enters the ECE.
    draws = (generator.random(len(confidence)) < confidence for _ in range(_FLOOR_DRAWS))
    return float(np.mean([binned_error(confidence, correct, weights, bins) for correct in draws]))


def reliability(
    labels: Labels,
    proba: ArrayLike,
    *,
    classes: Labels,
    bins: int = 15,
    sample_weight: ArrayLike | None = None,
) -> pd.DataFrame:
    """Mean ``confidence``, ``accuracy`` and ``count`` of each non-empty bin, indexed by its number from 0.

    Parameters
    ----------
    labels : array-like of shape (n_texts,)
        The true labels.
    proba : array-like of shape (n_texts, n_classes)
        The predicted probabilities.
    classes : array-like of shape (n_classes,)
        The labels of the columns of ``proba``.
    bins : int, default=15
        How many bins of equal width the top probability is sorted into.
    sample_weight : array-like of shape (n_texts,), optional
        A weight of 2 counts a text twice.

    Returns
    -------
    DataFrame
    """
    confidence, correct, weights = claims(labels, proba, classes, sample_weight)
    texts = pd.DataFrame({"confidence": confidence, "accuracy": correct, "count": 1}).mul(weights, axis=0)
    sums = texts.groupby(_bin_of(confidence, bins)).sum().query("count > 0").rename_axis("bin")
    counts = sums.pop("count")
    return sums.div(counts, axis=0).assign(count=counts.astype(int) if sample_weight is None else counts)


def _bin_of(confidence: np.ndarray, bins: int) -> np.ndarray:
    require_count("bins", bins)
    return np.minimum((confidence * bins).astype(int), bins - 1)


def binned_error(confidence: np.ndarray, correct: np.ndarray, weights: np.ndarray, bins: int = 15) -> float:
    gaps = np.bincount(_bin_of(confidence, bins), weights * (confidence - correct))
    return float(np.abs(gaps).sum() / (weights.sum() or np.nan))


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
    return risk_curve(confidence, correct, sample_weight)


def risk_curve(confidence: np.ndarray, correct: np.ndarray, sample_weight: ArrayLike | None) -> pd.DataFrame:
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
