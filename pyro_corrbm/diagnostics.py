"""Posterior-predictive checks on the result of ``posterior.to_arviz(labels)``.

Each returns a table of observed values, with a band that a calibrated classifier would stay in. The bands
are simultaneous: such a classifier has no row ``flagged`` with a probability of about ``band`` or more.
"""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import fftconvolve
from scipy.stats import binom

from ._core.credible_sets import credible_sets
from ._posterior.arviz import has_label_sets, has_votes, variable
from ._utils.checks import require_level
from .metrics._arguments import probabilities

__all__ = ["coverage", "predictive_check"]

_LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
_PAIRED = 20


def coverage(
    data: Any, levels: float | Iterable[float] = _LEVELS, per_class: bool = False, *, band: float = 0.95
) -> pd.DataFrame:
    """How often the credible sets hold the observed label, against how often the model expects them to.

    One row a level: ``coverage``, ``width`` (mean set size), ``mass`` (the sets' mean probability, which is
    the expected coverage), its band ``lower`` to ``upper``, and ``flagged`` if coverage is outside it.

    Parameters
    ----------
    data : InferenceData or DataTree
        The result of ``posterior.to_arviz(labels)``.
    levels : float or iterable of float
        The levels of the sets.
    per_class : bool, default=False
        Give a row for each level and observed ``class``, with its ``count`` of texts. Even a calibrated
        classifier covers rare and hard classes less, so ``mass`` is then the share of that class's
        probability, summed over all texts, that lies inside the sets.
    band : float, default=0.95
        How often a calibrated classifier gets no flag in the whole table.

    Returns
    -------
    DataFrame
    """
    require_level("band", band)
    mean = variable(data, "constant_data", "mean_probs")
    truth, proba = variable(data, "observed_data", "label").values, probabilities(mean.values)
    if not (wanted := list(levels) if isinstance(levels, Iterable) else [levels]):
        raise ValueError("levels is empty; give at least one.")
    tail = (1 - band) / (2 * len(wanted) * (len(np.unique(truth)) if per_class else 1))  # Bonferroni
    columns = partial(_by_true_class, classes=mean["class"].values) if per_class else _over_all_texts
    parts = ({"level": level} | columns(truth, proba, credible_sets(proba, level), tail) for level in wanted)
    table = pd.concat(map(pd.DataFrame, parts), ignore_index=True)
    return table.assign(flagged=~table["coverage"].between(table["lower"], table["upper"]))


def predictive_check(data: Any, *, band: float = 0.95) -> pd.DataFrame:
    """Accuracy and each class's count, with the observed labels and with the replicated ones.

    Columns: ``statistic`` ("accuracy" or "count"), ``class``, ``observed``, ``replicated`` (the mean over
    draws), its band ``lower`` to ``upper``, and ``flagged`` if the observed value is outside it.

    With votes, each vote counts as a label, and a row "agreement" is added: the share of votes that are
    with their text's plurality. Too narrow a posterior replicates too little agreement.

    With several labels a text, each "count" is followed by "labels per text", which counts the texts with as
    many labels as ``class`` says, and by each "pair" of the 20 commonest labels. Pairs that are flagged go
    together, or apart, more than the texts explain.

    Parameters
    ----------
    data : InferenceData or DataTree
        The result of ``posterior.to_arviz(labels)``.
    band : float, default=0.95
        How often a calibrated classifier gets no flag in the whole table.

    Returns
    -------
    DataFrame
    """
    require_level("band", band)
    mean = variable(data, "constant_data", "mean_probs")
    if has_label_sets(data):
        return _check_of_sets(data, mean.values, mean["class"].values, band)
    predicted, classes = mean.values.argmax(1), mean["class"].values
    name, shares = ("votes", ["accuracy", "agreement"]) if has_votes(data) else ("label", ["accuracy"])

    def counts(labels: np.ndarray) -> np.ndarray:
        if labels.ndim == 1:
            return np.append((labels == predicted).sum(), np.bincount(labels, minlength=len(classes)))
        return np.r_[labels[np.arange(len(labels)), predicted].sum(), labels.max(1).sum(), labels.sum(0)]

    truth = variable(data, "observed_data", name)
    draws = variable(data, "posterior_predictive", name).transpose(..., *truth.dims).values
    replicated = np.array([counts(labels) for labels in draws.reshape(-1, *truth.shape)])
    observed = counts(truth.values)
    total = observed[len(shares) :].sum()
    lower, upper = _envelope(replicated, band).clip(0, total)
    unit = np.append(np.full(len(shares), total), np.ones(len(classes)))
    return pd.DataFrame(
        {
            "statistic": shares + ["count"] * len(classes),
            "class": pd.Series([None] * len(shares) + classes.tolist(), dtype=object),
            "observed": observed / unit,
            "replicated": replicated.mean(0) / unit,
            "lower": lower / unit,
            "upper": upper / unit,
            "flagged": (observed < lower) | (observed > upper),
        }
    )


def _check_of_sets(data: Any, proba: np.ndarray, classes: np.ndarray, band: float) -> pd.DataFrame:
    truth = variable(data, "observed_data", "labels")
    draws = variable(data, "posterior_predictive", "labels").transpose(..., *truth.dims).values
    # Both are chosen by the predictions, since a choice by the observed labels would find what it looks for.
    common, most = np.sort(np.argsort(-proba.sum(0))[:_PAIRED]), math.ceil(proba.sum(1).max()) + 1
    first, second = np.triu_indices(len(common), 1)
    asked = ~np.isnan(truth.values)

    def counts(labels: np.ndarray) -> np.ndarray:
        given = 1.0 * ((labels == 1) & asked)
        sizes = np.bincount(given.sum(1).astype(int).clip(max=most), minlength=most + 1)
        return np.r_[given.sum(0), sizes, (given[:, common].T @ given[:, common])[first, second]]

    replicated = np.array([counts(labels) for labels in draws.reshape(-1, *truth.shape)])
    observed, (lower, upper) = counts(truth.values), _envelope(replicated, band).clip(0, len(proba))
    names = {
        "count": classes.tolist(),
        "labels per text": [*range(most), f"{most} or more"],
        "pair": list(zip(classes[common[first]].tolist(), classes[common[second]].tolist(), strict=True)),
    }
    table = pd.DataFrame(
        [(kind, name) for kind in names for name in names[kind]], None, ["statistic", "class"]
    )
    table = table.assign(observed=observed, replicated=replicated.mean(0), lower=lower, upper=upper)
    return table.assign(flagged=(observed < lower) | (observed > upper))


def _over_all_texts(truth: np.ndarray, proba: np.ndarray, sets: np.ndarray, tail: float) -> dict[str, Any]:
    mass = proba.sum(1, where=sets).clip(max=1)
    # Exact, since with masses near 1 the few misses are far from normal.
    bounds = np.searchsorted(_poisson_binomial(mass).cumsum(), [tail, 1 - tail]).clip(max=len(truth))
    return {
        "coverage": [sets[np.arange(len(truth)), truth].mean()],
        "width": sets.sum(1).mean(),
        "mass": mass.mean(),
        "lower": bounds[0] / len(truth),
        "upper": bounds[1] / len(truth),
    }


def _by_true_class(
    truth: np.ndarray, proba: np.ndarray, sets: np.ndarray, tail: float, classes: np.ndarray
) -> dict[str, Any]:
    seen, group, count = np.unique(truth, return_inverse=True, return_counts=True)
    # P(k in the set | y = k), by Bayes' rule over the texts.
    total = proba.sum(0)[seen].clip(min=np.finfo(float).tiny)
    mass = (proba.sum(0, where=sets)[seen] / total).clip(max=1)
    return {
        "class": classes[seen],
        "count": count,
        "coverage": np.bincount(group, sets[np.arange(len(truth)), truth]) / count,
        "width": np.bincount(group, sets.sum(1)) / count,
        "mass": mass,
        "lower": binom.ppf(tail, count, mass) / count,
        "upper": binom.ppf(1 - tail, count, mass) / count,
    }


def _poisson_binomial(chances: np.ndarray) -> np.ndarray:
    """The probabilities of 0, 1, 2, ... successes in independent trials, by convolving them in pairs."""
    padded = np.pad(chances, (0, 2 ** math.ceil(math.log2(len(chances))) - len(chances)))
    pmfs = np.column_stack([1 - padded, padded])
    while len(pmfs) > 1:
        pmfs = fftconvolve(pmfs[::2], pmfs[1::2], axes=1)
    return pmfs[0].clip(min=0)


def _envelope(counts: np.ndarray, band: float) -> np.ndarray:
    """Bounds that hold every column of a new row of ``[draw, statistic]`` with probability ``band``."""
    draws, needed = len(counts), max(3, math.ceil(band / (1 - band) - 1e-9))
    if draws < needed:
        raise ValueError(f"A band of {band} needs to_arviz(labels, draws={needed}) or more; got {draws}.")
    gaps = counts - counts.mean(0)
    # Each draw is held against the others, as the observed labels will be.
    gaps_to_others = gaps * draws / (draws - 1)
    variance_of_others = (np.square(gaps).sum(0) - gaps * gaps_to_others) / (draws - 2)
    # The added 1 keeps a class that is almost never drawn from widening every band.
    extremes = (np.abs(gaps_to_others) / np.sqrt(variance_of_others + 1)).max(1)
    multiple = np.sort(extremes)[math.ceil((draws + 1) * band - 1e-9) - 1]
    reach = multiple * np.sqrt(counts.var(0, ddof=1) + 1)
    return np.array([counts.mean(0) - reach, counts.mean(0) + reach])
