"""Draws from the two models of a batch's class shares, whose data are counts of predicted classes.

docs/shares.md states the models, and the tests hold these draws to them as Pyro programs.
"""

import numpy as np

from .. import _tuned

_MOST_STEPS, _TOLERANCE = 300, 1e-4
_PIECE = 2**18  # cells of confusion matrices, which then stay in the processor's cache
_TINY = 1e-12


def prior_texts(classes: int, draws: int = 2) -> np.ndarray:
    """``[draw, class]``: the Dirichlet prior on shares, which is Jeffreys' and Perks' in turns.

    Neither suits a small group alone: one pulls a large class down, and the other rules out absent ones.
    """
    jeffreys = min(0.5, _tuned.SHARES_MOST_PRIOR_TEXTS / classes)
    return np.resize([jeffreys, 1 / classes], (draws, 1)).repeat(classes, 1)


def draw_under_label_shift(
    predicted: np.ndarray, confusion: np.ndarray, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """``[draw, group, class]``, from counts ``[group, predicted]`` and the Dirichlet ``[class, predicted]``.

    Each draw perturbs the confusion, the counts and the prior, and finds the mode. This is the weighted
    Bayesian bootstrap, and it is exact for a classifier that never errs.
    """
    groups, classes = predicted.shape
    shares = np.empty((draws, groups, classes), np.float32)
    step = max(1, _PIECE // (classes * max(classes, groups)))
    cuts, priors = range(step, draws, step), prior_texts(classes, draws)[:, None]
    recall = normalised(confusion).diagonal().mean()
    for piece, prior in zip(np.split(shares, cuts), np.split(priors, cuts), strict=True):
        rates = _dirichlet(confusion, len(piece), rng)
        prior = rng.standard_gamma(prior, piece.shape) + _TINY
        counts = rng.standard_gamma(predicted, piece.shape)
        mode = mixture_weights(rates, counts, prior)
        piece[:] = _residual_step(mode, normalised(counts + prior @ rates) - mode @ rates, recall)
    return shares


def draw_stratified(
    predicted: np.ndarray, within: np.ndarray, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """``[draw, class]``, exactly, from counts ``[predicted]`` and the Dirichlet ``[predicted, class]``."""
    shares = normalised(rng.standard_gamma(predicted + prior_texts(len(predicted), draws)) + _TINY)
    step = max(1, _PIECE // within.size)
    for piece in np.split(shares, range(step, draws, step)):
        piece[:] = (piece[:, None] @ _dirichlet(within, len(piece), rng))[:, 0]
    return shares


def mixture_weights(likelihoods: np.ndarray, counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The w that maximises Σ counts · log(w @ likelihoods) + Σ prior · log w, by EM (Saerens et al., 2002).

    The shapes are ``[..., class, outcome]``, ``[..., group, outcome]`` and ``[..., group, class]``.
    """
    # Where the outcomes cannot tell classes apart, their ratio stays at this start.
    weights = normalised(prior)
    for _ in range(_MOST_STEPS):
        explained = (counts / (weights @ likelihoods)) @ likelihoods.swapaxes(-1, -2)
        before, weights = weights, normalised(prior + weights * explained)
        if (np.abs(weights - before) < _TOLERANCE * np.sqrt(weights)).all():
            break
    return weights


def _residual_step(shares: np.ndarray, residual: np.ndarray, recall: float) -> np.ndarray:
    """Give a large class back what the mode takes from it because the small ones cannot go below 0.

    Each class steps to close its residual, and the excess is then taken from all alike, not by size. A
    mode with no share near 0 has no residual, and stays where it is.
    """
    stepped = shares + residual / recall
    # The nearest point of the simplex.
    largest = np.flip(np.sort(stepped), -1).cumsum(-1)
    excess = ((largest - 1) / np.arange(1, shares.shape[-1] + 1)).max(-1, keepdims=True)
    return (stepped - excess).clip(min=_TINY)


def _dirichlet(concentration: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    return normalised(rng.standard_gamma(concentration, (draws, *concentration.shape)) + _TINY)


def normalised(mass: np.ndarray) -> np.ndarray:
    return mass / mass.sum(-1, keepdims=True)
