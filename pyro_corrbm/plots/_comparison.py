"""Classifiers side by side."""

from __future__ import annotations

import math
from collections.abc import Iterable

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .._utils.messages import listing
from ._figure import MODEL, new_figure, readable

_MOST_COLUMNS = 4


def comparison(table: pd.DataFrame, metrics: str | Iterable[str] | None = None) -> Figure:
    """One panel for each metric in the result of ``compare``: the mean, and one standard error either side.

    Parameters
    ----------
    table : DataFrame
        The result of ``compare``.
    metrics : str or iterable of str, optional
        Which to show, in this order; all by default.

    Returns
    -------
    Figure
    """
    if missing := [name for name in ("classifier", "metric", "mean", "se") if name not in table]:
        raise ValueError(f"Expected the result of compare(); the table has no {listing(missing)}.")
    if table.duplicated(["classifier", "metric"]).any():
        raise ValueError("The table must have one row for each classifier and metric.")
    known = table["metric"].unique().tolist()
    wanted = known if metrics is None else [metrics] if isinstance(metrics, str) else list(metrics)
    if not wanted or not set(wanted) <= set(known):
        raise ValueError(f"metrics must be some of {listing(known, most=30)}; got {wanted}.")
    names = table["classifier"].unique().tolist()
    rows = math.ceil(len(wanted) / _MOST_COLUMNS)
    columns = math.ceil(len(wanted) / rows)

    figure = new_figure(2.2 + 2.3 * columns, 0.3 + rows * (0.8 + 0.28 * len(names)))
    axes = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for ax, metric in zip(axes, wanted, strict=False):
        scores = table[table["metric"] == metric].set_index("classifier").reindex(names)
        mean, error = scores[["mean", "se"]].to_numpy(float).T
        ax.errorbar(mean, range(len(names)), xerr=error, fmt="o", color=MODEL)
        ax.set_yticks(range(len(names)), [readable(name) for name in names])
        ax.set(title=readable(metric, 24), ylim=(len(names) - 0.5, -0.5))
        ax.xaxis.set_major_locator(MaxNLocator(3))
        ax.margins(x=0.1)
        ax.grid(axis="y", alpha=0.3)
    for unused in axes[len(wanted) :]:
        unused.remove()
    figure.supxlabel("mean ± one standard error", fontsize="medium")
    return figure
