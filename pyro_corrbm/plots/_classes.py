"""How the classes relate: their correlations, and their ranks by similarity and by probability."""

import math
from collections.abc import Mapping
from itertools import accumulate, groupby
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import leaves_list, linkage
from sklearn.utils.validation import check_is_fitted

from .. import metrics
from .._data.labels import Taxonomy, ancestor_paths, label_list
from .._utils.checks import require_count, require_few_classes
from .._utils.messages import listing
from ..metrics._arguments import Labels, checked
from ..metrics._ranking import similarity_matrix
from ._figure import new_figure, readable

_MOST_TICKS = 30
# The classes' order, the names at some of its places, and the borders between branches.
_ClassAxis = tuple[list[int], dict[float, str], list[float]]


def correlations(clf: Any) -> Figure:
    """P0 beside the learned P, ordered by taxonomy or else by clustering. P0 alone if the guide has no P.

    Parameters
    ----------
    clf : BeliefClassifier
        A fitted one.

    Returns
    -------
    Figure
    """
    check_is_fitted(clf)
    require_few_classes(len(clf.classes_), "this plot")
    if getattr(clf, "prior_correlation_", None) is None:
        raise ValueError(f"This {type(clf).__name__} has no class correlation to plot.")
    classes = clf.classes_.tolist()
    # Not .loc, which would take boolean labels for a mask.
    prior = clf.prior_correlation_.reindex(index=classes, columns=classes).to_numpy()
    if clf.correlation_ is None:
        panels = {"Prior P0 (this guide has no P)": prior}
    else:
        learned = clf.correlation_.reindex(index=classes, columns=classes).to_numpy()
        panels = {"Prior P0": prior, "Learned P": learned}
    # The floor keeps rounding noise around an identity matrix from looking like structure.
    limit = max(0.1, *(np.abs(np.triu(matrix, 1)).max() for matrix in panels.values()))
    # As one branch, ordered classes keep their order.
    axis = _class_axis(classes, prior, dict.fromkeys(classes) if clf.is_ordered_ else clf.taxonomy)
    return _class_matrices(panels, axis, "RdBu_r", (-limit, limit), "correlation")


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
    likeness = similarity_matrix(similarity, names)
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
        axis = _class_axis(names, likeness, None if isinstance(similarity, pd.DataFrame) else similarity)
        figure = _class_matrices(panels, axis, "viridis_r", (1, max(2, len(names) - 1)), "rank (1 is first)")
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


def _class_matrices(
    panels: Mapping[str, np.ndarray],
    axis: _ClassAxis,
    colours: str,
    limits: tuple[float, float],
    meaning: str,
) -> Figure:
    """Titled matrices side by side on one colour scale, with their diagonals left grey."""
    order, ticks, borders = axis
    side = min(5.0, 2.6 + 0.1 * len(order))
    margin = 0.5 + 0.07 * max(map(len, ticks.values()))
    figure = new_figure(side * len(panels) + margin + 1, side + margin + 0.3)
    figure.set_layout_engine("compressed")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    colour_map, norm = colormaps[colours].with_extremes(bad="0.75"), Normalize(*limits)
    for ax, (title, matrix) in zip(axes, panels.items(), strict=True):
        ordered = np.where(np.eye(len(order)), math.nan, matrix[np.ix_(order, order)])
        image = ax.imshow(ordered, cmap=colour_map, norm=norm)
        ax.set_title(title)
        ax.set_xticks(list(ticks), ticks.values(), rotation=90, fontsize=8)
        ax.set_yticks(list(ticks), ticks.values(), fontsize=8)
        ax.grid(False)
        for border in borders:
            ax.axhline(border, color="0.3", linewidth=0.4)
            ax.axvline(border, color="0.3", linewidth=0.4)
    figure.colorbar(image, ax=list(axes), label=meaning)
    return figure


def _class_axis(classes: list[Any], similarity: np.ndarray, taxonomy: Taxonomy | None) -> _ClassAxis:
    """Ordered by taxonomy, or else by clustering. Too many classes to name are named by their branch."""
    if taxonomy is None:
        order, branches = leaves_list(linkage(similarity, "average")).tolist(), []
    else:
        paths = [tuple(map(str, path)) for path in ancestor_paths(taxonomy, classes)]
        order = sorted(range(len(classes)), key=paths.__getitem__)
        branches = _branches(sorted(paths))
    named = branches if branches and len(classes) > _MOST_TICKS else [(classes[k], 1) for k in order]
    ticks: dict[float, str] = {}
    for (name, size), end in zip(named, accumulate(size for _, size in named), strict=True):
        if (middle := end - (size + 1) / 2) - max(ticks, default=-math.inf) >= len(classes) / _MOST_TICKS:
            ticks[middle] = readable(name, 24)
    return order, ticks, [end - 0.5 for end in accumulate(size for _, size in branches[:-1])]


def _branches(paths: list[tuple[str, ...]]) -> list[tuple[str, int]]:
    """The name and size of each run of sorted paths, at the deepest level that has few enough to name."""
    for depth in range(max(map(len, paths)), 0, -1):
        runs = groupby(path[:depth] for path in paths)
        branches = [(path[-1] if path else "(no parent)", len(list(run))) for path, run in runs]
        if 1 < len(branches) <= _MOST_TICKS:
            return branches
    return []
