"""ArviZ's forest plot on axes of our own, alike in 0.23 and 1.x."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from .._posterior.arviz import is_arviz_1
from ._figure import MODEL


def forest(ax: Axes, draws: np.ndarray, level: float) -> np.ndarray:
    """Median, quartiles and HDI of each column of ``[draw, row]``, top down. Returns the rows' heights."""
    import arviz

    az: Any = arviz  # the two versions' signatures differ
    rows = np.arange(draws.shape[1])
    data = xr.Dataset(
        {"probs": (("chain", "draw", "row"), draws[None])},
        {"chain": [0], "draw": np.arange(len(draws)), "row": rows},
    )
    if not is_arviz_1():
        az.plot_forest(
            data,
            combined=True,
            hdi_prob=level,
            colors=MODEL,
            linewidth=1.8,
            markersize=8,
            textsize=10,
            ax=ax,
            backend="matplotlib",
            show=False,
        )
        return np.sort(ax.get_yticks())[::-1]

    canvas = xr.DataTree(xr.Dataset({"figure": np.array(ax.figure), "plot": np.array(ax)}))
    az.plot_forest(
        data,
        combined=True,
        sample_dims=["chain", "draw"],
        point_estimate="median",
        ci_kind="hdi",
        ci_probs=(level, level),
        stats={"trunk": data.azstats.eti(prob=0.5, dim=["chain", "draw"])},
        labels=[],
        visuals={
            "twig": {"color": MODEL, "width": 1.8, "solid_capstyle": "butt"},
            "trunk": {"color": MODEL, "width": 3.6, "solid_capstyle": "butt"},
            "point_estimate": {"color": MODEL, "zorder": 3},
            "ticklabels": False,
            "remove_axis": False,
        },
        plot_collection=az.PlotCollection(data, canvas, aes={"y": ["row"]}, y=-rows, backend="matplotlib"),
    )
    return -rows
