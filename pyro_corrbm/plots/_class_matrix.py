"""Heat maps of class against class, with related classes together."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy.cluster.hierarchy import leaves_list, linkage

from .._data.labels import Taxonomy, ancestor_paths
from ._figure import new_figure, readable

_MOST_TICKS = 30


@dataclass(frozen=True)
class ClassAxis:
    order: list[int]
    ticks: list[float]
    names: list[str]
    borders: list[float]


def class_axis(classes: list[Any], similarity: np.ndarray, taxonomy: Taxonomy | None) -> ClassAxis:
    """Ordered by taxonomy, or else by clustering. Too many classes to name are named by their branch."""
    if taxonomy is None:
        order, branches = leaves_list(linkage(similarity, "average")).tolist(), []
    else:
        paths = [tuple(map(str, path)) for path in ancestor_paths(taxonomy, classes)]
        order = sorted(range(len(classes)), key=paths.__getitem__)
        branches = _branches([paths[k] for k in order])
    sizes = np.array([size for _, size in branches])
    ends = sizes.cumsum() - 0.5
    if len(classes) > _MOST_TICKS and branches:
        candidates = list(zip((ends - sizes / 2).tolist(), (name for name, _ in branches), strict=True))
    else:
        candidates = [(position, classes[k]) for position, k in enumerate(order)]
    ticks: list[float] = []
    names = []
    for position, name in candidates:
        if not ticks or position - ticks[-1] >= len(classes) / _MOST_TICKS:
            ticks.append(position)
            names.append(readable(name, 24))
    return ClassAxis(order, ticks, names, ends[:-1].tolist())


def class_matrices(
    panels: Mapping[str, np.ndarray], axis: ClassAxis, colours: str, limits: tuple[float, float], meaning: str
) -> Figure:
    """Titled matrices side by side on one colour scale, with their diagonals left grey."""
    side = min(5.0, 2.6 + 0.1 * len(axis.order))
    margin = 0.5 + 0.07 * max(map(len, axis.names))
    figure = new_figure(side * len(panels) + margin + 1, side + margin + 0.3)
    figure.set_layout_engine("compressed")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    colour_map, norm = colormaps[colours].with_extremes(bad="0.75"), Normalize(*limits)
    for ax, (title, matrix) in zip(axes, panels.items(), strict=True):
        ordered = matrix[np.ix_(axis.order, axis.order)].astype(float)
        np.fill_diagonal(ordered, math.nan)
        image = ax.imshow(ordered, cmap=colour_map, norm=norm)
        ax.set_title(title)
        ax.set_xticks(axis.ticks, axis.names, rotation=90, fontsize=8)
        ax.set_yticks(axis.ticks, axis.names, fontsize=8)
        ax.grid(False)
        for border in axis.borders:
            ax.axhline(border, color="0.3", linewidth=0.4)
            ax.axvline(border, color="0.3", linewidth=0.4)
    figure.colorbar(image, ax=list(axes), label=meaning)
    return figure


def _branches(paths: list[tuple[str, ...]]) -> list[tuple[str, int]]:
    """The name and size of each run of sorted paths, at the deepest level that has few enough to name."""
    for depth in range(max(map(len, paths)), 0, -1):
        runs = groupby(path[:depth] for path in paths)
        branches = [(path[-1] if path else "(no parent)", len(list(run))) for path, run in runs]
        if 1 < len(branches) <= _MOST_TICKS:
            return branches
    return []
