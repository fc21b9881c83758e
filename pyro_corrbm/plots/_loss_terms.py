"""The loss and its terms during training."""

from __future__ import annotations

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from ._figure import MODEL, new_figure

_TERMS = {"loss": "loss", "likelihood": "E log likelihood", "prior": "E log prior", "entropy": "entropy"}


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
