"""The risk-coverage curve."""

from __future__ import annotations

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from numpy.typing import ArrayLike

from .. import metrics
from ..metrics._arguments import Labels
from ._figure import MODEL, REFERENCE, new_figure


def risk_coverage(labels: Labels, proba: ArrayLike, *, classes: Labels) -> Figure:
    """The error rate when only the surest texts are answered, above the threshold that selects them.

    Parameters
    ----------
    labels : array-like of shape (n_texts,)
        The true labels.
    proba : array-like of shape (n_texts, n_classes)
        The predicted probabilities.
    classes : array-like of shape (n_classes,)
        The labels of the columns of ``proba``.

    Returns
    -------
    Figure
    """
    table = metrics.risk_coverage(labels, proba, classes=classes)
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
