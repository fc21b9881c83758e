"""How often the top class is right, the proper scoring rules, and all single numbers at once."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._data.inputs import as_groups, as_weights
from .._data.labels import Taxonomy, label_list
from .._data.order import order_of
from .._utils.checks import MOST_PAIRED_CLASSES
from .._utils.weights import effective_count
from ._arguments import Labels, checked, top_label, weighted_mean
from ._calibration import binned_error, calibration_floor, chance_error, set_results
from ._label_sets import SetScores, are_sets
from ._ordered import ordered_errors
from ._ranking import ordered_shares, outside_parent

_ORDER = (
    *("accuracy", "micro_f1", "macro_f1", "mean_average_precision"),
    *("mae", "rps", "nll", "brier", "ece", "ece_floor", "coverage", "width"),
    *("ranking_accuracy", "ranking_texts", "outside_parent"),
)
_RESAMPLES = 200
_SHARES = ("accuracy", "micro_f1", "macro_f1", "outside_parent", "coverage", "conformal_coverage")


def accuracy(
    labels: Labels,
    proba: ArrayLike,
    *,
    classes: Labels,
    sample_weight: ArrayLike | None = None,
    threshold: float = 0.5,
) -> float:
    """The share of texts whose most probable class is the true one, or whose whole set of labels is right.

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
    threshold : float, default=0.5
        With several labels a text, the probability from which one is predicted. Pass ``clf.threshold_``.

    Returns
    -------
    float
    """
    if are_sets(labels, proba, classes):
        scores = SetScores(labels, proba, classes, threshold)
        return scores.means(as_weights(sample_weight, len(scores)))["accuracy"]
    return weighted_mean(top_label(labels, proba, classes)[1], sample_weight)


def macro_f1(
    labels: Labels,
    proba: ArrayLike,
    *,
    classes: Labels,
    sample_weight: ArrayLike | None = None,
    threshold: float = 0.5,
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
    threshold : float, default=0.5
        With several labels a text, the probability from which one is predicted. Pass ``clf.threshold_``.

    Returns
    -------
    float
    """
    if are_sets(labels, proba, classes):
        scores = SetScores(labels, proba, classes, threshold)
        return scores.f1(as_weights(sample_weight, len(scores)))["macro_f1"]
    truth, values = checked(labels, proba, classes)
    return mean_f1(truth, values.argmax(1), as_weights(sample_weight, len(truth)))


def micro_f1(
    labels: Labels,
    proba: ArrayLike,
    *,
    classes: Labels,
    sample_weight: ArrayLike | None = None,
    threshold: float = 0.5,
) -> float:
    """With several labels a text: F1 over all the pairs of a text and a label.

    Parameters
    ----------
    labels : array-like of shape (n_texts,) or (n_texts, n_classes)
        Each text's list of labels, or a table of 0 and 1 in which NaN means "not asked".
    proba : array-like of shape (n_texts, n_classes)
        The predicted probabilities.
    classes : array-like of shape (n_classes,)
        The labels of the columns of ``proba``.
    sample_weight : array-like of shape (n_texts,), optional
        A weight of 2 counts a text twice.
    threshold : float, default=0.5
        With several labels a text, the probability from which one is predicted. Pass ``clf.threshold_``.

    Returns
    -------
    float
    """
    scores = SetScores(labels, proba, classes, threshold)
    return scores.f1(as_weights(sample_weight, len(scores)))["micro_f1"]


def mean_average_precision(
    labels: Labels, proba: ArrayLike, *, classes: Labels, sample_weight: ArrayLike | None = None
) -> float:
    """How well each label's probability ranks its texts first, averaged over the labels that some text has.

    Parameters
    ----------
    labels : array-like of shape (n_texts,) or (n_texts, n_classes)
        Each text's list of labels, or a table of 0 and 1 in which NaN means "not asked".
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
    scores = SetScores(labels, proba, classes)
    return scores.mean_average_precision(as_weights(sample_weight, len(scores)))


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
    if are_sets(labels, proba, classes):
        scores = SetScores(labels, proba, classes)
        return scores.means(as_weights(sample_weight, len(scores)))["nll"]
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
    if are_sets(labels, proba, classes):
        scores = SetScores(labels, proba, classes)
        return scores.means(as_weights(sample_weight, len(scores)))["brier"]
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


def summary(
    labels: Labels,
    proba: ArrayLike,
    *,
    classes: Labels,
    taxonomy: Taxonomy | None = None,
    similarity: pd.DataFrame | Taxonomy | None = None,
    level: float = 0.95,
    sample_weight: ArrayLike | None = None,
    threshold: float = 0.5,
    ordered: bool = False,
) -> pd.Series:
    """``accuracy``, ``macro_f1``, ``nll``, ``brier``, ``ece``, ``ece_floor``, ``coverage`` and ``width``.

    ``ranking_accuracy`` and ``ranking_texts`` are added against ``similarity``, or failing that against
    ``taxonomy``, with up to 2,000 classes. A taxonomy also adds ``outside_parent``. With several labels a
    text, ``micro_f1`` and ``mean_average_precision`` take the place of these and of the sets' figures.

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
    threshold : float, default=0.5
        With several labels a text, the probability from which one is predicted. Pass ``clf.threshold_``.
    ordered : bool, default=False
        Whether ``classes`` are in an order, which adds ``mae`` and ``rps``. So does an ordered Categorical.

    Returns
    -------
    Series

    Examples
    --------
    >>> scores = metrics.summary(["a", "b"], [[0.9, 0.1], [0.6, 0.4]], classes=["a", "b"])
    >>> float(scores["accuracy"])
    0.5
    """
    if are_sets(labels, proba, classes):
        return AllSetScores(labels, proba, classes, threshold).summary(sample_weight)
    return TextScores(labels, proba, classes, taxonomy, similarity, level, ordered).summary(sample_weight)


def standard_errors(
    labels: Labels,
    proba: ArrayLike,
    *,
    classes: Labels,
    threshold: float = 0.5,
    ordered: bool = False,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> pd.Series:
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
    threshold : float, default=0.5
        With several labels a text, the probability from which one is predicted. Pass ``clf.threshold_``.
    ordered : bool, default=False
        Whether ``classes`` are in an order, which adds ``mae`` and ``rps``. So does an ordered Categorical.
    sample_weight : array-like of shape (n_texts,), optional
        Each text's weight. A weighted text is still a single draw.
    groups : array-like of shape (n_texts,), optional
        Rows of one group, such as the votes on one text, are resampled together.

    Returns
    -------
    Series
        For those figures that need no taxonomy, but for ``ece_floor``.
    """
    sets, texts = are_sets(labels, proba, classes), np.shape(proba)[0]
    scores = (
        AllSetScores(labels, proba, classes, threshold)
        if sets
        else TextScores(labels, proba, classes, ordered=ordered)
    )
    weights = as_weights(sample_weight, texts)
    group = np.arange(texts) if groups is None else pd.factorize(as_groups(groups, texts))[0]
    errors = pd.DataFrame(scores.weighted(weights * own[group]) for own in resampled_weights(texts)).std()
    return errors.clip(lower=least_errors(errors.index, effective_count(np.bincount(group, weights))))


class AllSetScores(SetScores):
    """As :class:`TextScores`, for several labels a text."""

    def weighted(self, weights: np.ndarray) -> dict[str, float]:
        ranking, error = self.mean_average_precision(weights), binned_error(*self.likely_cells(weights))
        return self.f1(weights) | self.means(weights) | {"mean_average_precision": ranking, "ece": error}

    def summary(self, sample_weight: ArrayLike | None = None) -> pd.Series:
        proba, _, mass = self.likely_cells(weights := as_weights(sample_weight, len(self)))
        return _in_order(self.weighted(weights) | {"ece_floor": chance_error(proba, mass)})


def _in_order(scores: dict[str, float]) -> pd.Series:
    return pd.Series({name: scores[name] for name in _ORDER if name in scores}, dtype=float)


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
        ordered: bool = False,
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
        if (order := order_of(labels)) is not None and set(order) >= set(
            names := label_list("classes", classes)
        ):
            # A classifier that ignores the order has its own, and may lack a class.
            columns = pd.DataFrame(values, columns=names).reindex(columns=order, fill_value=0.0)
            self._means |= ordered_errors(*checked(labels, columns, order), order)
        elif ordered:
            self._means |= ordered_errors(truth, values, classes)
        reference = taxonomy if similarity is None else similarity
        if reference is not None and values.shape[1] <= MOST_PAIRED_CLASSES:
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
        return _in_order(scores)


def resampled_weights(texts: int) -> Iterator[np.ndarray]:
    """The same on every call, so that two classifiers' scores are paired."""
    rng = np.random.default_rng(0)
    return (rng.exponential(size=texts) for _ in range(_RESAMPLES))


def least_errors(metrics: pd.Index, texts: float) -> np.ndarray:
    """A share that no text contradicts is still uncertain by about one text."""
    return metrics.isin(_SHARES) / texts
