"""Calibration from held-out rows: a temperature for the location of the logits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from .._core.logits import LogitPosterior
from .search import beats

# A normal prior on log T: a few rows, all of them right, must not drive the temperature to zero.
_LOG_TEMPERATURE_SD = 0.5
_DRAWS = 128  # the error of each row's mean averages out over the rows


def log_losses(probabilities: Tensor, labels: Tensor) -> Tensor:
    return -probabilities[torch.arange(len(labels)), labels].clamp(min=1e-12).log()


def brier_losses(probabilities: Tensor, labels: Tensor) -> Tensor:
    return probabilities.square().sum(1) - 2 * probabilities[torch.arange(len(labels)), labels] + 1


def fit_temperature(
    beliefs: Sequence[LogitPosterior], labels: Tensor, score: Callable[[Tensor, Tensor], Tensor] = log_losses
) -> float:
    """The temperature at which the posterior mean predicts ``labels`` best."""

    def objective(log_temperature: float) -> float:
        losses = score(_mean(beliefs, math.exp(log_temperature)), labels)
        return losses.sum().item() + 0.5 * (log_temperature / _LOG_TEMPERATURE_SD) ** 2

    return math.exp(minimize_scalar(objective, bounds=(-4, 3), method="bounded", options={"xatol": 0.03}).x)


def cautious_temperature(beliefs: Sequence[LogitPosterior], labels: Tensor) -> float:
    """For a posterior whose intervals matter: 1, unless the held-out rows reject it.

    A temperature fitted to noise would move narrow intervals off the truth. The score is Brier's,
    since the mean of a wide posterior has thin tails, and log loss would pay for a few surprises by
    making every other prediction underconfident.
    """
    temperature = fit_temperature(beliefs, labels, brier_losses)
    tempered, plain = (brier_losses(_mean(beliefs, t), labels) for t in (temperature, 1.0))
    return temperature if beats(tempered, plain, errors=1.5) else 1.0


def _mean(beliefs: Sequence[LogitPosterior], temperature: float) -> Tensor:
    return torch.cat([part.adjusted(temperature).mean(_DRAWS) for part in beliefs])
