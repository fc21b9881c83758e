"""The coverage curve of the credible sets."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from .. import diagnostics
from ._figure import ALERT, MODEL, REFERENCE, new_figure

CURVE_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def coverage(data: Any, levels: Iterable[float] = CURVE_LEVELS) -> Figure:
    """Coverage by level against the sets' own mass and its band, beside the sets' width.

    Parameters
    ----------
    data : InferenceData or DataTree
        The result of ``posterior.to_arviz(labels)``.
    levels : iterable of float
        The levels of the credible sets.

    Returns
    -------
    Figure
    """
    return coverage_figure(diagnostics.coverage(data, levels))


def coverage_figure(table: pd.DataFrame, title: str = "Coverage") -> Figure:
    """The same figure, from a table of overall coverage."""
    table = table.sort_values("level")
    level, flagged = table["level"], table[table["flagged"]]

    figure = new_figure(8.6, 4)
    covered, width = figure.subplots(1, 2, sharex=True)
    covered.plot(level, table["coverage"], "o-", color=MODEL, markersize=4, label="observed", zorder=3)
    covered.plot(level, table["mass"], color=REFERENCE, label="expected: the sets' mass")
    covered.fill_between(level, table["lower"], table["upper"], color=REFERENCE, alpha=0.3, label="its band")
    if len(flagged):
        covered.plot(flagged["level"], flagged["coverage"], "X", color=ALERT, label="outside it", zorder=4)
    covered.set(xlabel="level", ylabel="share of labels in their set", title=title)
    width.plot(level, table["width"], "o-", color=MODEL, markersize=4)
    width.set(xlabel="level", ylabel="classes in a set", title="Width", ylim=(0, 1.1 * table["width"].max()))
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure
