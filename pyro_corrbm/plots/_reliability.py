"""The reliability diagram."""

from __future__ import annotations

from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.stats import binom

from .. import metrics
from ..metrics._arguments import Labels
from ._figure import MODEL, REFERENCE, new_figure


def reliability(labels: Labels, proba: ArrayLike, *, classes: Labels, bins: int = 15) -> Figure:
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

    Returns
    -------
    Figure
    """
    table = metrics.reliability(labels, proba, classes=classes, bins=bins)
    error = metrics.expected_calibration_error(labels, proba, classes=classes, bins=bins)
    floor = metrics.calibration_floor(proba, bins=bins)
    confidence, count = table["confidence"].to_numpy().clip(max=1), table["count"].to_numpy()
    lower, upper = binom.interval(0.95, count, confidence)

    figure = new_figure(5.2, 5.8)
    curve, histogram = figure.subplots(2, 1, sharex=True, height_ratios=[4, 1])
    curve.plot([0, 1], [0, 1], color=REFERENCE, linestyle="--", linewidth=1)
    curve.vlines(
        confidence, lower / count, upper / count, REFERENCE, lw=5, alpha=0.4, label="95% range if calibrated"
    )
    curve.plot(confidence, table["accuracy"], "o-", color=MODEL, label="observed")
    curve.set(ylabel="accuracy", title=f"ECE {error:.3f} (about {floor:.3f} if calibrated)")
    histogram.bar((table.index + 0.5) / bins, count, width=0.9 / bins, color=MODEL)
    histogram.set(xlabel="top probability", ylabel="texts", xlim=(-0.02, 1.02))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
