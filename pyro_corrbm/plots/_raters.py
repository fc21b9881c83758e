"""How each rater errs."""

import math
from collections.abc import Iterable
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from .._data.labels import label_indices
from ._figure import new_figure, readable

_MOST_PANELS, _PANELS_A_ROW, _MOST_TICKS = 12, 4, 12


def raters(clf: Any, names: Iterable[Any] | None = None) -> Figure:
    """For each rater, how the texts of each class were labelled. A grey row has less than half a text.

    Parameters
    ----------
    clf : BeliefClassifier
        One that was fitted with ``raters=``.
    names : list, optional
        The raters to show; by default the 12 with the most labels, the least accurate first.

    Returns
    -------
    Figure
    """
    table, counts = clf.raters_, clf.rater_confusions_
    shown = table.nlargest(_MOST_PANELS, "labels").sort_values("accuracy")
    shown = shown if names is None else table.iloc[label_indices(names, table.index)]
    if shown.empty:
        raise ValueError("names is empty, so there is nothing to draw.")
    rates = counts.div(counts.sum(axis=1).where(lambda total: total >= 0.5), axis=0)
    columns = min(len(shown), _PANELS_A_ROW)
    rows, ticks = (
        math.ceil(len(shown) / columns),
        range(0, counts.shape[1], math.ceil(counts.shape[1] / _MOST_TICKS)),
    )
    figure = new_figure(2.2 + 2.4 * columns, 1.4 + 2.5 * rows)
    axes, classes = (
        figure.subplots(rows, columns, sharey=True, squeeze=False).ravel(),
        [readable(counts.columns[k], 16) for k in ticks],
    )
    for at, (ax, (name, own)) in enumerate(zip(axes, shown.iterrows(), strict=False)):
        ax.set_facecolor("0.85")
        image = ax.imshow(rates.loc[name], cmap="Blues", vmin=0, vmax=1)
        ax.set_title(f"{readable(name, 24)}\n{own['lower']:.0%} to {own['upper']:.0%} right", size="medium")
        ax.set_xticks(
            ticks, classes if at >= len(shown) - columns else [""] * len(ticks), rotation=90, size=8
        )
        ax.set_yticks(ticks, classes, size=8)
    for ax in axes[len(shown) :]:
        ax.remove()
    figure.colorbar(image, ax=list(axes[: len(shown)]), format=PercentFormatter(1), shrink=0.7)
    figure.supxlabel("The rater's label", size="medium")
    figure.supylabel("The text's class", size="medium")
    return figure
