"""Dirichlet probabilities, as logits."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

import torch
from torch import Tensor

from ..._utils.randomness import generator
from ..distributions.log_dirichlet import LOG_LIMIT, log_gamma_draws
from .base import MEAN_DRAWS, LogitPosterior


class DirichletLogits(LogitPosterior):
    """Dirichlet(exp location), as the logs of independent gamma draws. Its mean is exact."""

    def sample(self, count: int, seed: int) -> Tensor:
        return log_gamma_draws(self._log_concentration().exp().expand(count, -1, -1), generator(seed)).float()

    def widened(self, factor: float | Tensor) -> Self:
        # The variance of a log gamma draw is about 1/α.
        return replace(self, location=self.location - 2 * torch.as_tensor(factor).log())

    def with_mean(self, mean: Tensor) -> Self:
        return replace(self, location=mean.clamp(min=1e-30).log().float() + self.location.logsumexp(-1, True))

    def vote_log_prob(self, votes: Tensor) -> Tensor:
        alpha = self._log_concentration().exp()
        total = alpha.sum(-1)
        return (
            ((alpha + votes).lgamma() - alpha.lgamma()).sum(-1)
            + total.lgamma()
            - (total + votes.sum(-1)).lgamma()
        )

    def mean(self, draws: int = MEAN_DRAWS) -> Tensor:
        return self._log_concentration().softmax(-1)

    def _log_concentration(self) -> Tensor:
        # Shifted and not clipped at the top, which keeps the mean; draws there have no spread anyway.
        location = self.location.double()
        excess = (location.amax(-1, keepdim=True) - LOG_LIMIT).clamp(min=0)
        return (location - excess).clamp(min=-2 * LOG_LIMIT)
