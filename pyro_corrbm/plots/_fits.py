"""The course of one fit, and the scores of several."""

import math
from collections.abc import Iterable
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from .._utils.messages import listing
from ._figure import MODEL, new_figure, readable

_TERMS = {"loss": "loss", "likelihood": "E log likelihood", "prior": "E log prior", "entropy": "entropy"}
_MOST_COLUMNS = 4


def loss_terms(clf: Any) -> Figure:
    """The loss, −(likelihood + prior + ψ·entropy), and its terms by step.

    Each stage has its own axes, since the "mode" stage removes the guide's spread and so changes the scale.

    Parameters
    ----------
    clf : BeliefClassifier
        A fitted one.

    Returns
    -------
    Figure
    """
    check_is_fitted(clf)
    history = getattr(clf, "history_", None)
    if history is None or history.empty:
        raise ValueError(f"This {type(clf).__name__} has no training history to plot.")
    stages = history.groupby("stage", sort=False)

    figure = new_figure(1 + 3.4 * len(stages), 6.4)
    grid = figure.subplots(len(_TERMS), len(stages), sharex="col", squeeze=False)
    for column, (stage, steps) in zip(grid.T, stages, strict=True):
        for ax, term in zip(column, _TERMS, strict=True):
            ax.plot(steps["step"], steps[term], color=MODEL, lw=1, marker="." if len(steps) < 30 else "")
            ax.ticklabel_format(axis="y", useOffset=False)
        column[0].set_title(f"{stage} stage")
        column[-1].set_xlabel("step")
        column[-1].xaxis.set_major_locator(MaxNLocator(5, integer=True))
    for ax, name in zip(grid[:, 0], _TERMS.values(), strict=True):
        ax.set_ylabel(name)
    figure.align_ylabels()
    figure.suptitle("Nats per training row")
    return figure


def comparison(table: pd.DataFrame, metrics: str | Iterable[str] | None = None) -> Figure:
    """One panel for each metric in the result of ``compare``: the mean, and one standard error either side.

    Parameters
    ----------
    table : DataFrame
        The result of ``compare``.
    metrics : str or iterable of str, optional
        Which to show, in this order; by default all but the values that the fits chose.

    Returns
    -------
    Figure
    """
    if missing := [name for name in ("classifier", "metric", "mean", "se") if name not in table]:
        raise ValueError(f"Expected the result of compare(); the table has no {listing(missing)}.")
    if table.duplicated(["classifier", "metric"]).any():
        raise ValueError("The table must have one row for each classifier and metric.")
    known = table["metric"].unique().tolist()
    scored = [name for name in known if not name.startswith("chosen_")]
    wanted = scored if metrics is None else [metrics] if isinstance(metrics, str) else list(metrics)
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
