"""Scoring predictions for held-out rows, and the temperature at which they score best."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from .._core.logits import LogitPosterior
from .._data.targets import trimmed
from .._model.likelihoods import Likelihood
from .ladders import beats

# A normal prior on log T: a few rows, all of them right, must not drive the temperature to zero.
_LOG_TEMPERATURE_SD = 0.5
_DRAWS = 64  # the error of each row's mean averages out over the rows

#: One for each fold, in the order of the labels.
Posteriors = Sequence[LogitPosterior]


@dataclass(frozen=True)
class Scorer:
    """Each text's loss counts by its trimmed weight."""

    likelihood: Likelihood
    labels: Tensor

    @cached_property
    def _weights(self) -> Tensor:
        return torch.from_numpy(trimmed(self.likelihood.weights(self.labels).numpy()))

    def log_losses(self, posteriors: Posteriors, temperature: float) -> Tensor:
        losses = self.likelihood.held_out_loss(_mean(posteriors, temperature), self.labels)
        return self._weights * losses / self.likelihood.weights(self.labels)

    def brier_losses(self, posteriors: Posteriors, temperature: float) -> Tensor:
        mean = _mean(posteriors, temperature)
        return self._weights * (mean - self.likelihood.class_shares(self.labels, mean.shape[1])).square().sum(
            1
        )

    def temperature(self, posteriors: Posteriors) -> float:
        """The temperature at which the posterior mean has the least log loss."""
        return _best_temperature(partial(self.log_losses, posteriors))

    def cautious_temperature(self, posteriors: Posteriors) -> float:
        """1, unless the held-out rows reject it.

        A temperature fitted to noise would move narrow intervals off the truth. The score is Brier's,
        since the mean of a wide posterior has thin tails, and log loss would pay for a few surprises by
        making every other prediction underconfident.
        """
        losses = partial(self.brier_losses, posteriors)
        temperature = _best_temperature(losses)
        return temperature if beats(losses(temperature), losses(1.0), errors=1.5) else 1.0


def _best_temperature(losses: Callable[[float], Tensor]) -> float:
    def objective(log_temperature: float) -> float:
        total = losses(math.exp(log_temperature)).sum().item()
        return total + 0.5 * (log_temperature / _LOG_TEMPERATURE_SD) ** 2

    return math.exp(minimize_scalar(objective, bounds=(-4, 3), method="bounded", options={"xatol": 0.03}).x)


def _mean(posteriors: Posteriors, temperature: float) -> Tensor:
    return torch.cat([part.adjusted(temperature).mean(_DRAWS) for part in posteriors])
