"""Class shares with their intervals."""

import math
import textwrap
from collections.abc import Iterable
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from .._data.labels import label_indices
from .._posterior.class_shares import ClassShares
from ._figure import MODEL, new_figure, readable

_MOST_ROWS, _MOST_PANELS, _PANELS_A_ROW = 40, 12, 3
_COLOURS = (MODEL, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555")
_MARKERS = "osD^vP"
_MOST_GROUPS = 200


def shares(
    shares: ClassShares,
    level: float = 0.9,
    *,
    classes: Iterable[Any] | None = None,
    kind: Literal["auto", "forest", "lines"] = "auto",
) -> Figure:
    """Class shares: a forest of intervals, or lines with bands over the groups. It states their assumption.

    Parameters
    ----------
    shares : ClassShares
        From a classifier's ``estimate_shares``.
    level : float, default=0.9
        The probability of each interval.
    classes : list, optional
        The classes to show; by default the largest, as many as fit.
    kind : {"auto", "forest", "lines"}, default="auto"
        ``"auto"`` draws lines if there are more than two groups and they are ordered.

    Returns
    -------
    Figure
    """
    if not isinstance(shares, ClassShares):
        raise TypeError(f"Expected the result of estimate_shares; got {type(shares).__name__}.")
    if kind not in ("auto", "forest", "lines"):
        raise ValueError(f"kind must be 'auto', 'forest' or 'lines'; got {kind!r}.")
    if kind == "lines" and shares.groups is None:
        raise ValueError(
            "Lines run over groups, and these shares have none. Pass groups= to estimate_shares."
        )
    given = [""] if shares.groups is None else shares.groups
    groups = [readable(str(group).removesuffix(" 00:00:00")) for group in given]
    lines = kind == "lines" or (kind == "auto" and len(groups) > 2 and getattr(given, "ordered", False))
    if not lines and len(groups) > _MOST_GROUPS:
        raise ValueError(f"A forest shows at most {_MOST_GROUPS} groups. Draw one with shares[group].")
    table = shares.to_frame(level)[["share", "lower", "upper"]].to_numpy()
    bounds = table.reshape(len(groups), -1, 3).T  # [share or bound, class, group]
    most = _MOST_PANELS if lines or len(groups) > len(_COLOURS) else _MOST_ROWS // min(len(groups), 3)
    shown = np.argsort(-bounds[0].mean(1), kind="stable")[:most]
    shown = np.sort(shown) if shares.is_ordered else shown
    shown = shown if classes is None else label_indices(classes, shares.classes)
    if not len(shown):
        raise ValueError("classes is empty, so there is nothing to draw.")
    names = [readable(label) for label in shares.classes[shown]]
    if lines or len(groups) > len(_COLOURS):
        figure = _panels(bounds[:, shown], names, groups, _places(shares.groups) if lines else None)
    else:
        figure = _forest(bounds[:, shown], names, groups)
    caption = f"Intervals at {100 * level:g}%. {shares.assumption}"
    if len(shown) < len(shares.classes):
        caption = f"{len(shown)} of {len(shares.classes)} classes. {caption}"
    if shares.cautions:
        caption += " The estimate also came with a warning."
    figure.supxlabel(textwrap.fill(caption, int(14 * figure.get_figwidth())), size="small", color="#555555")
    return figure


def _places(groups: Any) -> np.ndarray:
    """Where the groups lie along a line: dates and years as far apart as they are, and others evenly."""
    written = groups.categories.astype(str)
    numbers = pd.to_numeric(written, errors="coerce")
    dates = pd.to_datetime(written, errors="coerce", format="ISO8601", utc=True)
    # Larger numbers are codes, such as 202501.
    for places in (numbers.where(numbers < 10_000), (dates - dates[0]).total_seconds()):
        if places.notna().all() and places.is_monotonic_increasing:
            return places.to_numpy(float)
    return np.arange(len(written))


def _forest(bounds: np.ndarray, names: list[str], groups: list[str]) -> Figure:
    figure = new_figure(7, 1.6 + len(names) * (0.14 + 0.1 * len(groups)))
    ax, rows, points = figure.subplots(), np.arange(len(names)), []
    for at, (share, lower, upper) in enumerate(bounds.transpose(2, 0, 1)):
        heights = rows + 0.7 * ((at + 0.5) / len(groups) - 0.5)
        ax.hlines(heights, lower, upper, color=_COLOURS[at], linewidth=1.8)
        points += ax.plot(share, heights, _MARKERS[at], color=_COLOURS[at], markersize=4.5, clip_on=False)
    ax.set_yticks(rows, names)
    ax.set(xlabel="Share of texts", xlim=(0, None), ylim=(len(names) - 0.5, -0.5))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="x", alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    if any(groups):
        figure.legend(points, groups, loc="outside upper center", ncols=3, frameon=False)
    return figure


def _panels(bounds: np.ndarray, names: list[str], groups: list[str], along: np.ndarray | None) -> Figure:
    """One for each class, with the groups at these places along it, or else down it."""
    lines, places = along is not None, np.arange(len(groups)) if along is None else along
    columns = min(len(names), 2 if len(names) == 4 else _PANELS_A_ROW)
    rows = math.ceil(len(names) / columns)
    height = 2.3 if lines else 0.8 + 0.2 * len(groups)
    figure = new_figure(max(7, 3.3 * columns), 0.7 + height * rows)
    axes = figure.subplots(rows, columns, sharey=True, sharex=not lines, squeeze=False).ravel()
    for ax, name, (share, lower, upper) in zip(axes, names, bounds.transpose(1, 0, 2), strict=False):
        if lines:
            ax.fill_between(places, lower, upper, color=MODEL, alpha=0.2, linewidth=0)
            ax.plot(places, share, "o-" if len(groups) < 30 else "-", color=MODEL, markersize=3.5)
            # The first group in each of six even stretches.
            ticks = np.unique(
                (5.999 * (places - places[0]) / (np.ptp(places) or 1)).astype(int), return_index=True
            )[1]
            ax.set_xticks(places[ticks], [groups[at] for at in ticks], rotation=30, ha="right", size="small")
            ax.set_ylim(0, 1.05 * bounds.max())
        else:
            ax.hlines(places, lower, upper, color=MODEL, linewidth=1.8)
            ax.plot(share, places, "o", color=MODEL, markersize=4)
            ax.set_yticks(places, groups)
            ax.set(xlim=(0, 1.05 * bounds.max()), ylim=(len(groups) - 0.5, -0.5))
            ax.tick_params(labelbottom=True)
        of_shares = ax.yaxis if lines else ax.xaxis
        of_shares.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        of_shares.set_major_formatter(PercentFormatter(1))
        of_shares.grid(alpha=0.25)
        ax.set_title(name, size="medium")
        ax.spines[["top", "right"]].set_visible(False)
    for ax in axes[len(names) :]:
        ax.remove()
    return figure
