"""Two models of a batch's class shares, and quick draws from their posteriors. See docs/shares.md.

A text's *call* is its likeliest class when all classes are equally common. The data are counts of calls.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from .._core.distributions.tally import Tally

# Jeffreys' half a text for each class, up to a limit in all. No one limit suits a small group: a high one
# pulls a large class down, and a low one rules out classes that it happens to lack. So draws take turns.
_PRIOR_TEXTS_A_CLASS, _MOST_PRIOR_TEXTS = 0.5, (10.0, 1.0)
_MISFIT_STEP, _FEWEST_HITS = 0.7, 0.2  # set on data that the study does not use; see docs/shares.md
_MOST_STEPS, _TOLERANCE = 300, 1e-4
_PIECE = 2**18  # cells of confusion matrices, which then stay in the processor's cache
_TINY = 1e-12


def prior_texts(classes: int, draws: int = len(_MOST_PRIOR_TEXTS)) -> np.ndarray:
    """``[draw, class]``: the concentration of the Dirichlet prior on shares."""
    most = np.resize(_MOST_PRIOR_TEXTS, (draws, 1))
    return np.minimum(_PRIOR_TEXTS_A_CLASS, most / classes).repeat(classes, 1)


@dataclass(frozen=True)
class LabelShift:
    """Each group has its own shares, and the classifier errs alike in all groups."""

    calls: np.ndarray  # [group, call] counts
    confusion: np.ndarray  # [class, call] the concentration of each class's P(call | class)

    def model(self, prior: np.ndarray) -> None:
        groups, classes = self.calls.shape
        with pyro.plate("class", classes):
            confusion = pyro.sample("confusion", dist.Dirichlet(torch.tensor(self.confusion)))
        with pyro.plate("group", groups):
            shares = pyro.sample("shares", dist.Dirichlet(torch.tensor(prior)))
            pyro.sample("calls", Tally((shares @ confusion).log()), obs=torch.tensor(self.calls))

    def draw(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        """``[draw, group, class]``: each draw perturbs the confusion, counts and prior, and finds the mode.

        This is the weighted Bayesian bootstrap. It is exact for a classifier that never errs.
        """
        groups, classes = self.calls.shape
        shares = np.empty((draws, groups, classes), np.float32)
        step = max(1, _PIECE // (classes * max(classes, groups)))
        cuts, priors = range(step, draws, step), prior_texts(classes, draws)[:, None]
        for piece, prior in zip(np.split(shares, cuts), np.split(priors, cuts), strict=True):
            confusion = _dirichlet(self.confusion, len(piece), rng)
            prior = rng.standard_gamma(prior, piece.shape) + _TINY
            counts = rng.standard_gamma(self.calls, piece.shape)
            mode = mixture_weights(confusion, counts, prior)
            piece[:] = _less_misfit(mode, confusion, _normalised(counts + prior @ confusion))
        return shares


@dataclass(frozen=True)
class Audit:
    """One group, split by its calls. The audit shows the classes within each call, whatever has changed."""

    calls: np.ndarray  # [call] counts
    audited: np.ndarray  # [call, class] counts
    expected: np.ndarray  # [call, class] the concentration of each call's P(class | call), before the audit

    def model(self, prior: np.ndarray) -> None:
        call_shares = pyro.sample("call_shares", dist.Dirichlet(torch.tensor(prior)))
        pyro.sample("calls", Tally(call_shares.log()), obs=torch.tensor(self.calls))
        with pyro.plate("call", len(self.calls)):
            within = pyro.sample("within_call", dist.Dirichlet(torch.tensor(self.expected)))
            pyro.sample("audited", Tally(within.log()), obs=torch.tensor(self.audited))
        pyro.deterministic("shares", call_shares @ within)

    def draw(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        """``[draw, class]``. The model is conjugate, so these are exact."""
        shares = _normalised(rng.standard_gamma(self.calls + prior_texts(len(self.calls), draws)) + _TINY)
        step = max(1, _PIECE // self.audited.size)
        for piece in np.split(shares, range(step, draws, step)):
            piece[:] = (piece[:, None] @ _dirichlet(self.expected + self.audited, len(piece), rng))[:, 0]
        return shares


def mixture_weights(likelihoods: np.ndarray, counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The w that maximises Σ counts · log(w @ likelihoods) + Σ prior · log w, by EM (Saerens et al., 2002).

    The shapes are ``[..., class, outcome]``, ``[..., group, outcome]`` and ``[..., group, class]``.
    """
    # Where the outcomes cannot tell classes apart, their ratio stays at this start.
    weights = _normalised(prior)
    for _ in range(_MOST_STEPS):
        explained = (counts / (weights @ likelihoods)) @ likelihoods.swapaxes(-1, -2)
        before, weights = weights, _normalised(prior + weights * explained)
        if (np.abs(weights - before) < _TOLERANCE * np.sqrt(weights)).all():
            break
    return weights


def _less_misfit(shares: np.ndarray, confusion: np.ndarray, calls: np.ndarray) -> np.ndarray:
    """Give a large class back what the mode takes from it because the small ones cannot go below 0.

    Each class steps towards the calls that the mode misses, and the excess is then taken from all alike,
    not by size. A mode with no share near 0 misses no calls, and stays where it is.
    """
    hits = confusion.diagonal(axis1=-2, axis2=-1)[..., None, :].clip(min=_FEWEST_HITS)
    stepped = shares + _MISFIT_STEP * (calls - shares @ confusion) / hits
    # The nearest point of the simplex.
    largest = np.flip(np.sort(stepped), -1).cumsum(-1)
    excess = ((largest - 1) / np.arange(1, shares.shape[-1] + 1)).max(-1, keepdims=True)
    return (stepped - excess).clip(min=_TINY)


def _dirichlet(concentration: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    return _normalised(rng.standard_gamma(concentration, (draws, *concentration.shape)) + _TINY)


def _normalised(mass: np.ndarray) -> np.ndarray:
    return mass / mass.sum(-1, keepdims=True)
