"""Dirichlet probabilities, as logits."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Self

from torch import Tensor

from ..._utils.randomness import generator
from ..distributions.log_dirichlet import LOG_LIMIT, log_gamma_draws
from .base import MEAN_DRAWS, LogitPosterior


class DirichletLogits(LogitPosterior):
    """Dirichlet(exp location), as the logs of independent gamma draws. Its mean is exact."""

    def sample(self, count: int, seed: int) -> Tensor:
        return log_gamma_draws(self._log_concentration().exp().expand(count, -1, -1), generator(seed)).float()

    def widened(self, factor: float) -> Self:
        # The variance of a log gamma draw is about 1/α.
        return replace(self, location=self.location - 2 * math.log(factor))

    def mean(self, draws: int = MEAN_DRAWS) -> Tensor:
        return self._log_concentration().softmax(-1)

    def _log_concentration(self) -> Tensor:
        # Shifted and not clipped at the top, which keeps the mean; draws there have no spread anyway.
        location = self.location.double()
        excess = (location.amax(-1, keepdim=True) - LOG_LIMIT).clamp(min=0)
        return (location - excess).clamp(min=-2 * LOG_LIMIT)
