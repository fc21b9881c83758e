"""One temperature for the location of the logits, from held-out rows."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from .._beliefs import MEAN_DRAWS, Beliefs, SharedWeightBeliefs

# A normal prior on log T: a few rows, all of them right, must not drive the temperature to zero.
_LOG_TEMPERATURE_SD = 0.5


def log_losses(probabilities: Tensor, labels: Tensor) -> Tensor:
    return -probabilities[torch.arange(len(labels)), labels].clamp(min=1e-12).log()


def fit_temperature(beliefs: Sequence[Beliefs], labels: Tensor) -> float:
    """The temperature at which the posterior mean predicts ``labels`` best, by log loss."""
    # The mean of a wide posterior has thin tails, which its draws cannot resolve. Without a floor,
    # a few surprises would make every other prediction underconfident.
    floor = 1 / MEAN_DRAWS if isinstance(beliefs[0], SharedWeightBeliefs) else 0.0

    def objective(log_temperature: float) -> float:
        mean = torch.cat([part.adjusted(math.exp(log_temperature)).mean() for part in beliefs])
        return (
            log_losses(mean + floor, labels).sum().item() + 0.5 * (log_temperature / _LOG_TEMPERATURE_SD) ** 2
        )

    return math.exp(minimize_scalar(objective, bounds=(-4, 3), method="bounded", options={"xatol": 0.02}).x)
