"""Scores for ordered classes, and the agreement among raters."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from .._core.runs import medians
from .._data.labels import label_indices, label_list
from .._data.order import ratings_of
from ._arguments import Labels, checked, weighted_mean


def ranked_probability_score(
    labels: Labels, proba: ArrayLike, *, classes: Labels, sample_weight: ArrayLike | None = None
) -> float:
    """The mean of Σ_k (P(y ≤ k) − [y ≤ k])², which punishes a far miss more than a near one.

    Parameters
    ----------
    labels : array-like of shape (n_texts,)
        The true labels.
    proba : array-like of shape (n_texts, n_classes)
        The predicted probabilities.
    classes : array-like of shape (n_classes,)
        The labels of the columns of ``proba``, in their order.
    sample_weight : array-like of shape (n_texts,), optional
        A weight of 2 counts a text twice.

    Returns
    -------
    float
    """
    return weighted_mean(ordered_errors(*checked(labels, proba, classes), classes)["rps"], sample_weight)


def mean_absolute_error(
    labels: Labels, proba: ArrayLike, *, classes: Labels, sample_weight: ArrayLike | None = None
) -> float:
    """Of each text's median rating. Numbers score as their values, and names as 1, 2, 3 and so on.

    Parameters
    ----------
    labels, proba, classes, sample_weight
        As for :func:`ranked_probability_score`.

    Returns
    -------
    float
    """
    return weighted_mean(ordered_errors(*checked(labels, proba, classes), classes)["mae"], sample_weight)


def ordered_errors(truth: np.ndarray, values: np.ndarray, classes: Labels) -> dict[str, np.ndarray]:
    ratings = ratings_of(label_list("classes", classes), is_ordered=True)
    gaps = values.cumsum(1) - (truth[:, None] <= np.arange(len(ratings)))
    return {"mae": np.abs(medians(values, ratings) - ratings[truth]), "rps": np.square(gaps).sum(1)}


def agreement(texts: Any, labels: Labels, *, order: Labels | None = None) -> float:
    """Krippendorff's α: 1 if each text's labels all agree, and 0 if they agree no more than by chance.

    Parameters
    ----------
    texts, labels : array-like of shape (n_labels,)
        Each label, and its text or a number for that. Texts with one label count for nothing.
    order : array-like of shape (n_classes,), optional
        The classes from the lowest to the highest. With it, α is the ordinal one.

    Returns
    -------
    float
        It is NaN if no text has two labels, or if those that do have only one class among them.
    """
    given, units = label_list("labels", labels), pd.factorize(pd.Series(label_list("texts", texts)))[0]
    if len(units) != len(given):
        raise ValueError(f"The lengths differ: {len(units)} texts but {len(given)} labels.")
    classes = list(dict.fromkeys(given)) if order is None else order
    sizes = np.bincount(units)
    cells = (sizes[units] > 1).astype(float), (units, label_indices(given, classes))
    counts = csr_array(cells, shape=(len(sizes), len(classes)))
    pairs, totals = (counts.T @ (counts / (sizes - 1).clip(min=1)[:, None])).toarray(), counts.sum(0)
    ranks = totals.cumsum() - totals / 2
    distances = 1 - np.eye(len(totals)) if order is None else np.square(ranks[:, None] - ranks)
    by_chance = totals @ distances @ totals / max(1, totals.sum() - 1)
    return float(1 - np.sum(pairs * distances) / (by_chance or np.nan))
