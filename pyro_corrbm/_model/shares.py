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

# Jeffreys' half a text for each class, but so few in all that many classes do not swamp a small group.
_PRIOR_TEXTS_A_CLASS, _MOST_PRIOR_TEXTS = 0.5, 5.0
_MOST_STEPS, _TOLERANCE = 300, 1e-4
_PIECE = 2**18  # cells of confusion matrices, which then stay in the processor's cache
_TINY = 1e-12


def prior_texts(classes: int) -> np.ndarray:
    """The concentration of the Dirichlet prior on shares."""
    return np.full(classes, min(_PRIOR_TEXTS_A_CLASS, _MOST_PRIOR_TEXTS / classes))


@dataclass(frozen=True)
class LabelShift:
    """Each group has its own shares, and the classifier errs alike in all groups."""

    calls: np.ndarray  # [group, call] counts
    confusion: np.ndarray  # [class, call] the concentration of each class's P(call | class)

    def model(self) -> None:
        groups, classes = self.calls.shape
        with pyro.plate("class", classes):
            confusion = pyro.sample("confusion", dist.Dirichlet(torch.tensor(self.confusion)))
        with pyro.plate("group", groups):
            shares = pyro.sample("shares", dist.Dirichlet(torch.tensor(prior_texts(classes))))
            pyro.sample("calls", Tally((shares @ confusion).log()), obs=torch.tensor(self.calls))

    def draw(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        """``[draw, group, class]``: each draw perturbs the confusion, counts and prior, and finds the mode.

        This is the weighted Bayesian bootstrap. It is exact for a classifier that never errs.
        """
        groups, classes = self.calls.shape
        shares = np.empty((draws, groups, classes), np.float32)
        step = max(1, _PIECE // (classes * max(classes, groups)))
        for piece in np.split(shares, range(step, draws, step)):
            confusion = _dirichlet(self.confusion, len(piece), rng)
            prior = rng.standard_gamma(prior_texts(classes), piece.shape) + _TINY
            piece[:] = mixture_weights(confusion, rng.standard_gamma(self.calls, piece.shape), prior)
        return shares


@dataclass(frozen=True)
class Audit:
    """One group, split by its calls. The audit shows the classes within each call, whatever has changed."""

    calls: np.ndarray  # [call] counts
    audited: np.ndarray  # [call, class] counts
    expected: np.ndarray  # [call, class] the concentration of each call's P(class | call), before the audit

    def model(self) -> None:
        call_shares = pyro.sample("call_shares", dist.Dirichlet(torch.tensor(prior_texts(len(self.calls)))))
        pyro.sample("calls", Tally(call_shares.log()), obs=torch.tensor(self.calls))
        with pyro.plate("call", len(self.calls)):
            within = pyro.sample("within_call", dist.Dirichlet(torch.tensor(self.expected)))
            pyro.sample("audited", Tally(within.log()), obs=torch.tensor(self.audited))
        pyro.deterministic("shares", call_shares @ within)

    def draw(self, draws: int, rng: np.random.Generator) -> np.ndarray:
        """``[draw, class]``. The model is conjugate, so these are exact."""
        shares = _dirichlet(self.calls + prior_texts(len(self.calls)), draws, rng)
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


def _dirichlet(concentration: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    return _normalised(rng.standard_gamma(concentration, (draws, *concentration.shape)) + _TINY)


def _normalised(mass: np.ndarray) -> np.ndarray:
    return mass / mass.sum(-1, keepdims=True)
