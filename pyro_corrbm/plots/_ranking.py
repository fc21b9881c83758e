"""The other classes, ranked by similarity to the true one and by probability."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .. import metrics
from .._data.labels import Taxonomy, label_list
from .._utils.checks import require_count
from .._utils.messages import listing
from ..metrics._arguments import Labels, checked
from ..metrics._ranking import _similarity_matrix
from ._class_matrix import class_axis, class_matrices
from ._figure import new_figure, readable


def ranking(
    labels: Labels,
    proba: ArrayLike,
    similarity: pd.DataFrame | Taxonomy,
    *,
    classes: Labels,
    label: Any = None,
    top: int = 15,
) -> Figure:
    """For each true class, the other classes' ranks by similarity beside their mean ranks by probability.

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
    label : optional
        Show only the texts of this class, as two lists of other classes.
    top : int, default=15
        The length of those lists.

    Returns
    -------
    Figure
    """
    require_count("top", top)
    names = label_list("classes", classes)
    truth, values = checked(labels, proba, names)
    likeness = _similarity_matrix(similarity, names)
    if label is not None:
        if label not in (observed := [names[k] for k in np.unique(truth)]):
            raise ValueError(f"No text has the label {label!r}. The labels are {listing(observed)}.")
        true_class = names.index(label)
        truth, values = truth[truth == true_class], values[truth == true_class]
    by_probability = _ranks_of_others(values, truth).groupby(truth).mean().reindex(range(len(names)))

    if label is None:
        panels = {
            "Ranked by similarity": _ranks_of_others(likeness, np.arange(len(names))).to_numpy(),
            "Ranked by probability": by_probability.to_numpy(),
        }
        axis = class_axis(names, likeness, None if isinstance(similarity, pd.DataFrame) else similarity)
        figure = class_matrices(panels, axis, "viridis_r", (1, max(2, len(names) - 1)), "rank (1 is first)")
        figure.axes[0].set_ylabel("true class")
        subject = "All classes"
    else:
        others = pd.DataFrame(
            {"name": names, "similarity": likeness[true_class], "rank": by_probability.loc[true_class]}
        )
        figure = _two_lists(others.drop(true_class), top)
        subject = f"True class {readable(label)}"
    score = metrics.ranking_accuracy([names[k] for k in truth], values, similarity, classes=names)
    verdict = (
        f"ranking accuracy {score:.3f} on {score.n_texts:,} texts" if score.n_texts else "no pairs to rank"
    )
    figure.suptitle(f"{subject}: {verdict}")
    return figure


def _ranks_of_others(scores: np.ndarray, truth: np.ndarray) -> pd.DataFrame:
    """Ranks within each row, highest first, with ties averaged and the true class left out."""
    is_true = truth[:, None] == np.arange(scores.shape[1])
    return pd.DataFrame(np.where(is_true, math.nan, scores)).rank(axis=1, ascending=False)


def _two_lists(others: pd.DataFrame, top: int) -> Figure:
    figure = new_figure(10, 1.8 + 0.26 * min(top, len(others)))
    left, right = figure.subplots(1, 2)
    shade = Normalize(others["similarity"].min(), others["similarity"].max())
    for ax, column, title, meaning in (
        (left, "similarity", "Ranked by similarity", "similarity to the true class"),
        (right, "rank", "Ranked by probability", "mean rank (darker is more similar)"),
    ):
        first = others.sort_values(column, ascending=column == "rank", kind="stable").head(top)
        colours = colormaps["Blues"](0.25 + 0.7 * shade(first["similarity"].to_numpy()))
        ax.barh(range(len(first)), first[column], color=colours)
        ax.set_yticks(range(len(first)), [readable(name) for name in first["name"]], fontsize=9)
        ax.set(title=title, xlabel=meaning, ylim=(len(first) - 0.4, -0.6))
    return figure
