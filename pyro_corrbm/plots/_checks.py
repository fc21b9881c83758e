"""Predictions against the true labels: reliability, coverage and risk."""

from collections.abc import Iterable
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike
from scipy.stats import binom

from .. import diagnostics, metrics
from ..metrics._arguments import Labels
from ..metrics._calibration import binned_error, chance_error, claims
from ..metrics._label_sets import are_sets
from ._figure import ALERT, MODEL, REFERENCE, new_figure, readable

_LEVELS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_COUNTS = 15


def reliability(
    labels: Labels,
    proba: ArrayLike,
    *,
    classes: Labels,
    bins: int = 15,
    sample_weight: ArrayLike | None = None,
) -> Figure:
    """Accuracy against top probability by bin, with the range that chance allows a calibrated classifier.

    Parameters
    ----------
    labels : array-like of shape (n_texts,)
        The true labels.
    proba : array-like of shape (n_texts, n_classes)
        The predicted probabilities.
    classes : array-like of shape (n_classes,)
        The labels of the columns of ``proba``.
    bins : int, default=15
        How many bins of equal width the top probability is sorted into.
    sample_weight : array-like of shape (n_texts,), optional
        A weight of 2 counts a text twice.

    Returns
    -------
    Figure
    """
    table = metrics.reliability(labels, proba, classes=classes, bins=bins, sample_weight=sample_weight)
    claimed, came_true, weights = claims(labels, proba, classes, sample_weight)
    error = binned_error(claimed, came_true, weights, bins)
    floor, of_sets = chance_error(claimed, weights, bins), are_sets(labels, proba, classes)
    confidence, count = (
        table["confidence"].to_numpy().clip(max=1),
        table["count"].round().clip(lower=1).to_numpy(),
    )
    lower, upper = binom.interval(0.95, count, confidence)

    figure = new_figure(5.2, 5.8)
    curve, histogram = figure.subplots(2, 1, sharex=True, height_ratios=[4, 1])
    curve.plot([0, 1], [0, 1], color=REFERENCE, linestyle="--", linewidth=1)
    curve.vlines(
        confidence, lower / count, upper / count, REFERENCE, lw=5, alpha=0.4, label="95% range if calibrated"
    )
    curve.plot(confidence, table["accuracy"], "o-", color=MODEL, label="observed")
    curve.set(
        ylabel="share that have the label" if of_sets else "accuracy",
        title=f"ECE {error:.3f} (about {floor:.3f} if calibrated)",
    )
    histogram.bar((table.index + 0.5) / bins, count, width=0.9 / bins, color=MODEL)
    axes = ("a label's probability", "cells") if of_sets else ("top probability", "texts")
    histogram.set(xlabel=axes[0], ylabel=axes[1], xlim=(-0.02, 1.02))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def coverage(data: Any, levels: Iterable[float] = _LEVELS) -> Figure:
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
    table = diagnostics.coverage(data, levels).sort_values("level")
    level, flagged = table["level"], table[table["flagged"]]

    figure = new_figure(8.6, 4)
    covered, width = figure.subplots(1, 2, sharex=True)
    covered.plot(level, table["coverage"], "o-", color=MODEL, markersize=4, label="observed", zorder=3)
    covered.plot(level, table["mass"], color=REFERENCE, label="expected: the sets' mass")
    covered.fill_between(level, table["lower"], table["upper"], color=REFERENCE, alpha=0.3, label="its band")
    if len(flagged):
        covered.plot(flagged["level"], flagged["coverage"], "X", color=ALERT, label="outside it", zorder=4)
    covered.set(xlabel="level", ylabel="share of labels in their set", title="Coverage")
    width.plot(level, table["width"], "o-", color=MODEL, markersize=4)
    width.set(xlabel="level", ylabel="classes in a set", title="Width", ylim=(0, 1.1 * table["width"].max()))
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def predictive_check(data: Any) -> Figure:
    """The observed counts against the replicated ones, with a panel for each statistic of that check.

    Parameters
    ----------
    data : InferenceData or DataTree
        The result of ``posterior.to_arviz(labels)``. A panel shows the 15 counts that fit worst.

    Returns
    -------
    Figure
    """
    table = diagnostics.predictive_check(data).dropna(subset="class")
    table["misfit"] = (table["observed"] - table["replicated"]).abs() / (
        table["upper"] - table["replicated"] + 1e-9
    )
    panels = [
        own.nlargest(_COUNTS, "misfit").sort_index() for _, own in table.groupby("statistic", sort=False)
    ]

    figure = new_figure(0.5 + 4.6 * len(panels), 1.6 + 0.24 * max(map(len, panels)))
    for ax, own in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        rows, names = range(len(own)), [name if isinstance(name, tuple) else [name] for name in own["class"]]
        ax.hlines(rows, own["lower"], own["upper"], REFERENCE, lw=6, alpha=0.4)
        ax.scatter(
            own["observed"], rows, c=[ALERT if flagged else MODEL for flagged in own["flagged"]], zorder=3
        )
        ax.set_yticks(rows, [" + ".join(readable(part, 18) for part in name) for name in names], fontsize=9)
        ax.set(title=own["statistic"].iloc[0].capitalize(), ylim=(len(own) - 0.5, -0.5))
    figure.supxlabel("Dots are the observed counts, and bars hold the replicated ones.", fontsize="medium")
    return figure


def risk_coverage(
    labels: Labels, proba: ArrayLike, *, classes: Labels, sample_weight: ArrayLike | None = None
) -> Figure:
    """The error rate when only the surest texts are answered, above the threshold that selects them.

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
    Figure
    """
    table = metrics.risk_coverage(labels, proba, classes=classes, sample_weight=sample_weight)
    overall = table["risk"].iloc[-1]
    style = {"color": MODEL, "marker": "." if len(table) < 50 else ""}

    figure = new_figure(5.6, 5.2)
    risk, threshold = figure.subplots(2, 1, sharex=True, height_ratios=[2, 1])
    risk.plot(table["coverage"], table["risk"], label="surest texts first", clip_on=False, **style)
    risk.axhline(overall, color=REFERENCE, linestyle="--", label=f"all texts: {overall:.1%}")
    risk.set(ylabel="error rate among those answered", ylim=(0, max(0.01, 1.1 * table["risk"].max())))
    risk.yaxis.set_major_formatter(PercentFormatter(1))
    threshold.plot(table["coverage"], table["threshold"], **style)
    threshold.set(
        xlabel="share of texts answered", ylabel="threshold on the\ntop probability", xlim=(0, 1.02)
    )
    threshold.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
