"""One text's posterior beside its posterior predictive."""

import textwrap
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .._posterior.arviz import has_label_sets, has_votes, is_arviz_1, storable, variable
from .._utils.checks import require_count, require_level
from ._figure import ALERT, MODEL, new_figure, readable


def text_posterior(data: Any, text: int | str, top: int = 8, *, level: float = 0.9) -> Figure:
    """A forest plot of π(x) for one text's ``top`` classes, beside the posterior predictive of its label.

    Parameters
    ----------
    data : InferenceData or DataTree
        The result of ``posterior.to_arviz``. An observed label is always shown, and marked.
    text : str or int
        The text itself, or its number in the ``text`` coordinate.
    top : int, default=8
        How many classes to show.
    level : float, default=0.9
        The probability of the highest-density intervals.

    Returns
    -------
    Figure
    """
    require_count("top", top)
    require_level("level", level)
    means = variable(data, "constant_data", "mean_probs")
    number = _text_number(means, text)
    mean = means.sel(text=number)
    shown = np.argsort(-mean.values, kind="stable")[:top].tolist()
    truth = []
    if "observed_data" in data and has_label_sets(data):
        truth = np.flatnonzero(data["observed_data"]["labels"].sel(text=number).values == 1).tolist()
    elif "observed_data" in data and not has_votes(data):
        truth = [int(data["observed_data"]["label"].sel(text=number))]
    shown += [k for k in truth if k not in shown]
    shown = sorted(shown) if data["posterior"].attrs.get("is_ordered") else shown
    draws = variable(data, "posterior", "probs").sel(text=number).values.reshape(-1, len(mean))
    if len(draws) < 10:
        raise ValueError(f"Intervals need to_arviz(draws=10) or more; got {len(draws)}.")

    figure = new_figure(9.5, 2 + 0.3 * len(shown))
    beliefs, predictive = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    heights = forest(beliefs, draws[:, shown], level)
    spacing = heights[0] - heights[1] if len(shown) > 1 else 1
    beliefs.set_yticks(heights, [readable(name) for name in mean["class"].values[shown]])
    beliefs.set_ylim(heights[-1] - 0.6 * spacing, heights[0] + 0.6 * spacing)
    beliefs.spines[:].set_visible(True)
    beliefs.set_title("Posterior of π(x)")
    covers = data["posterior"].attrs.get("intervals_cover")
    caveat = "" if covers else "\n(the model's spread, not known to cover)"
    beliefs.set_xlabel(f"median, quartiles and {100 * level:g}% HDI{caveat}")

    chances = mean.values[shown]
    bars = predictive.barh(
        heights, chances, 0.7 * spacing, color=[ALERT if k in truth else MODEL for k in shown]
    )
    notes = [f"{p:.2f}" + (" observed" if k in truth else "") for k, p in zip(shown, chances, strict=True)]
    predictive.bar_label(bars, notes, padding=3, fontsize=9)
    rest = (
        f" ({max(0, 1 - chances.sum()):.2f} in other classes)"
        if len(shown) < len(mean) and not has_label_sets(data)
        else ""
    )
    end = 1.7 * chances.max()  # room for the notes
    predictive.set(title="Posterior predictive of ŷ", xlabel=f"probability{rest}", xlim=(0, end))
    predictive.set_xticks([tick for tick in predictive.get_xticks() if tick <= min(1, end)])

    heading = readable(mean["content"].item(), 170) if "content" in mean.coords else f"Text {number}"
    figure.suptitle(textwrap.fill(heading, 90), fontsize=11)
    return figure


def _text_number(means: xr.DataArray, text: int | str) -> int:
    numbers = means["text"].values
    if isinstance(text, str):
        matches = numbers[means["content"].values == storable(text)] if "content" in means.coords else []
    else:
        matches = numbers[numbers == text] if isinstance(text, Integral) else []
    if not len(matches):
        raise ValueError(
            f"The data has no text {text!r:.60}. Give one of its texts, or a number from {numbers.min()} "
            f"to {numbers.max()}."
        )
    return int(matches[0])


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
