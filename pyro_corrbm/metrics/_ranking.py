"""Whether the other classes are ranked, and mistaken, by their likeness to the true one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._core.similarity import match_by_label, shared_ancestors
from .._data.labels import Taxonomy, ancestor_paths, label_list
from .._utils.checks import require_few_classes
from ._arguments import Labels, checked, weighted_mean

_CELLS_PER_BLOCK = 2**16


class RankingAccuracy(float):
    """A float that also holds ``n_texts``, the number of texts that it averages over."""

    n_texts: int

    def __new__(cls, value: float, n_texts: int = 0) -> RankingAccuracy:
        score = super().__new__(cls, value)
        score.n_texts = n_texts
        return score


def ranking_accuracy(
    labels: Labels,
    proba: ArrayLike,
    similarity: pd.DataFrame | Taxonomy,
    *,
    classes: Labels,
    sample_weight: ArrayLike | None = None,
) -> RankingAccuracy:
    """How often the more probable of two wrong classes is the one more like the true class.

    For each text, take the pairs of other classes that differ in similarity to its true class, and count
    the share that the probabilities order the same way, a tie as ½. The result is the mean over the
    ``n_texts`` texts that have such a pair, and NaN if none has. Chance is 0.5.

    Scored against the similarity that built the prior, this is partly circular.

    Parameters
    ----------
    labels : array-like of shape (n_texts,)
        The true labels.
    proba : array-like of shape (n_texts, n_classes)
        The predicted probabilities.
    similarity : DataFrame, mapping or Series
        A matrix with the labels on both axes, or a taxonomy.
    classes : array-like of shape (n_classes,)
        The labels of the columns of ``proba``.
    sample_weight : array-like of shape (n_texts,), optional
        A weight of 2 counts a text twice.

    Returns
    -------
    RankingAccuracy
    """
    shares = ordered_shares(*checked(labels, proba, classes), similarity, classes)
    return RankingAccuracy(weighted_mean(shares, sample_weight), int(np.isfinite(shares).sum()))


def ordered_shares(
    truth: np.ndarray, values: np.ndarray, similarity: pd.DataFrame | Taxonomy, classes: Labels
) -> np.ndarray:
    """Each text's share of pairs in order; NaN if it has no pair."""
    require_few_classes(values.shape[1], "ranking accuracy")
    matrix = similarity_matrix(similarity, label_list("classes", classes))
    np.fill_diagonal(matrix, -np.inf)
    others = matrix.argsort(axis=1)[:, 1:]  # [class, other class], least similar first
    likeness = np.take_along_axis(matrix, others, axis=1)

    step = max(1, _CELLS_PER_BLOCK // len(matrix))
    blocks = (slice(start, start + step) for start in range(0, len(truth), step))
    return np.concatenate(
        [
            _shares_in_order(likeness[truth[rows]], np.take_along_axis(values[rows], others[truth[rows]], 1))
            for rows in blocks
        ]
    )


def outside_parent_rate(
    labels: Labels,
    proba: ArrayLike,
    taxonomy: Taxonomy,
    *,
    classes: Labels,
    sample_weight: ArrayLike | None = None,
) -> float:
    """The share of all texts whose most probable class is not under the true class's parent.

    For a class without a parent, every mistake is outside.

    Parameters
    ----------
    labels : array-like of shape (n_texts,)
        The true labels.
    proba : array-like of shape (n_texts, n_classes)
        The predicted probabilities.
    taxonomy : mapping or Series
        Each label's parent, or its tuple of ancestors from the root.
    classes : array-like of shape (n_classes,)
        The labels of the columns of ``proba``.
    sample_weight : array-like of shape (n_texts,), optional
        A weight of 2 counts a text twice.

    Returns
    -------
    float
    """
    return weighted_mean(outside_parent(*checked(labels, proba, classes), taxonomy, classes), sample_weight)


def outside_parent(truth: np.ndarray, values: np.ndarray, taxonomy: Taxonomy, classes: Labels) -> np.ndarray:
    paths = ancestor_paths(taxonomy, classes)
    outside = [
        true != predicted and not (paths[true] and paths[predicted][: len(paths[true])] == paths[true])
        for true, predicted in zip(truth, values.argmax(1), strict=True)
    ]
    return np.array(outside)


def similarity_matrix(similarity: pd.DataFrame | Taxonomy, names: list[Any]) -> np.ndarray:
    if isinstance(similarity, Mapping | pd.Series):
        # Rounded, so that float32 noise does not tell equally related classes apart.
        return shared_ancestors(ancestor_paths(similarity, names)).double().numpy().round(5)
    return match_by_label(similarity, names)


def _shares_in_order(likeness: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Both arguments are [text, other class], by rising likeness."""
    likeness, values = np.ascontiguousarray(likeness.T), np.ascontiguousarray(values.T)
    pairs, half_points = np.zeros((2, values.shape[1]))
    for k in range(1, len(values)):  # one class at a time, so that no [class, class] array is made per text
        less_alike = likeness[:k] < likeness[k]
        pairs += less_alike.sum(0)
        half_points += (less_alike & (values[:k] < values[k])).sum(0)
        half_points += (less_alike & (values[:k] <= values[k])).sum(0)
    return half_points / np.where(pairs > 0, 2 * pairs, np.nan)
