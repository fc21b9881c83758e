"""How often 90% intervals held the truth and how wide they were, for each setting and method."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .markdown import ROOT

# Okabe and Ito's colours, with shapes that tell them apart in grey too.
_STYLES = {
    **dict.fromkeys(["CorrBM", "Structured"], ("#0072b2", "o")),
    **dict.fromkeys(["CorrBM, WeightSpace", "WeightSpace"], ("#009e73", "D")),
    "CorrBM, width 1": ("#e69f00", "s"),
    "Diagonal": ("#56b4e9", "P"),
    "LowRank": ("#d55e00", "v"),
    "BM": ("#cc79a7", "^"),
    "MC dropout": ("#555555", "x"),
}


def draw_coverage(runs: pd.DataFrame, file: str) -> None:
    """``runs`` has the columns ``setting``, ``method``, ``held`` and ``width``, and a row for each seed."""
    import matplotlib.pyplot as plt

    settings = runs["setting"].unique()
    size = (9, 1.2 + 0.4 * len(settings))
    figure, (held, width) = plt.subplots(1, 2, figsize=size, sharey=True, layout="constrained")
    methods = runs.assign(held=100 * runs["held"]).groupby("method", sort=False)
    offsets = np.linspace(-0.28, 0.28, len(methods))
    for (method, own), offset in zip(methods, offsets, strict=True):
        colour, marker = _STYLES[method]
        cells, rows = own.groupby("setting", sort=False), np.arange(len(settings)) + offset
        for ax, column in ((held, "held"), (width, "width")):
            mean, error = (cells[column].agg(how)[settings] for how in ("mean", "sem"))
            ax.errorbar(
                mean, rows, xerr=error.fillna(0), fmt=marker, color=colour, ms=4.5, lw=1, label=method
            )
    held.axvline(90, color="black", linewidth=0.8, linestyle="--")
    held.set(xlabel="Held, % (the aim is 90)", xlim=(-2, 102), ylim=(len(settings) - 0.5, -0.5))
    held.set_yticks(range(len(settings)), settings)
    width.set(xlabel="Mean width", xlim=(-0.02, 1.02))
    for ax in (held, width):
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(axis="y", length=0)
        for row in range(0, len(settings), 2):
            ax.axhspan(row - 0.5, row + 0.5, color="black", alpha=0.05, linewidth=0)
    figure.legend(
        *held.get_legend_handles_labels(), loc="outside upper center", ncols=len(methods), frameon=False
    )
    figure.savefig(ROOT / "docs" / file, dpi=100)
