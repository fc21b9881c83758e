"""Scores for a posterior's spread, against counts of several people's votes."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import gammaln, logsumexp, xlogy

from .._data.annotations import whole_votes
from .._utils.checks import require_level
from .._utils.randomness import RandomState, as_seed
from ._arguments import Labels, weighted_mean


def vote_loss(
    votes: pd.DataFrame, draws: ArrayLike, *, classes: Labels, sample_weight: ArrayLike | None = None
) -> float:
    """The mean over texts of −log of the multinomial probability of their counts, averaged over draws.

    Parameters
    ----------
    votes : DataFrame of shape (n_texts, n_classes)
        Whole counts, with a column a class.
    draws : array-like of shape (n_draws, n_texts, n_classes)
        Draws of π, as from ``posterior.sample(3000)``. Too few draws overstate the loss.
    classes : collection
        The labels of the last axis of ``draws``.
    sample_weight : array-like of shape (n_texts,), optional
        Each text's weight.
    """
    return weighted_mean(vote_losses(*_checked(votes, draws, classes)), sample_weight)


def vote_losses(counts: np.ndarray, proba: np.ndarray) -> np.ndarray:
    orderings = gammaln(counts.sum(1) + 1) - gammaln(counts + 1).sum(1)
    by_draw = [xlogy(counts, draw.clip(min=np.finfo(np.float32).tiny)).sum(1) for draw in proba]
    return np.log(len(proba)) - logsumexp(by_draw, axis=0) - orderings


def vote_coverage(
    votes: pd.DataFrame,
    draws: ArrayLike,
    *,
    classes: Labels,
    level: float = 0.9,
    sample_weight: ArrayLike | None = None,
    random_state: RandomState = 0,
) -> float:
    """The share of counts that lie in the central ``level`` of their posterior predictive.

    A count's rank among replicated counts is spread evenly over its ties, so a true posterior scores
    ``level`` and no more.

    Parameters
    ----------
    votes, draws, classes, sample_weight
        As for :func:`vote_loss`.
    level : float, default=0.9
        The intervals' level.
    random_state : int, generator or None, default=0
        Seeds the replicated counts.
    """
    require_level("level", level)
    counts, proba = _checked(votes, draws, classes)
    rng, (below, ties) = np.random.default_rng(as_seed(random_state)), np.zeros((2, *counts.shape))
    for draw in proba:
        replicated = rng.binomial(counts.sum(1, keepdims=True), draw.clip(max=1))
        below += replicated < counts
        ties += replicated == counts
    first, last = below / (len(proba) + 1), (below + ties + 1) / (len(proba) + 1)
    inside = np.minimum(last, (1 + level) / 2) - np.maximum(first, (1 - level) / 2)
    return weighted_mean((inside.clip(min=0) / (last - first)).mean(1), sample_weight)


def _checked(votes: pd.DataFrame, draws: ArrayLike, classes: Labels) -> tuple[np.ndarray, np.ndarray]:
    proba = np.asarray(draws)
    if proba.ndim != 3 or proba.shape[2] != len(classes) or not proba.size:
        raise ValueError(f"draws must have shape [draw, text, {len(classes)}]; got {list(proba.shape)}.")
    if not (proba.min() >= 0 and np.allclose(proba.sum(2), 1, atol=1e-3)):
        raise ValueError("draws must hold probabilities that sum to 1, as posterior.sample gives them.")
    return whole_votes(votes, classes, proba.shape[1]), proba
