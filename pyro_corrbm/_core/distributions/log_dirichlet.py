"""A Dirichlet given by log α, whose entropy and KL stay accurate at extreme logits."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from pyro.distributions import Dirichlet
from torch import Tensor
from torch.distributions import register_kl
from torch.distributions.utils import lazy_property

# The gradient of digamma is about 1/α², which must fit in float32.
LOG_LIMIT = 30.0
_SERIES_FROM = 20.0


def _gamma_entropy(alpha: Tensor) -> Tensor:
    """Entropy of Gamma(α, 1); by its series for large α, where the exact form cancels to noise."""
    small, large = alpha.clamp(max=_SERIES_FROM), alpha.clamp(min=_SERIES_FROM)
    exact = small + small.lgamma() + (1 - small) * small.digamma()
    r = large.reciprocal()
    series = 0.5 * (2 * math.pi * math.e * large).log() - r * (1 / 3 + r * (1 / 12 + r * (1 / 90 - r / 120)))
    return torch.where(alpha < _SERIES_FROM, exact, series)


class LogDirichlet(Dirichlet):
    """Dirichlet(α) with α = exp(log_concentration), the exponent held within ±30."""

    def __init__(self, log_concentration: Tensor) -> None:
        self.log_concentration = log_concentration
        super().__init__(log_concentration.clamp(-LOG_LIMIT, LOG_LIMIT).exp())

    def expand(self, batch_shape: Sequence[int], _instance: None = None) -> LogDirichlet:
        if tuple(batch_shape) == self.batch_shape:
            return self
        return LogDirichlet(self.log_concentration.expand(*batch_shape, -1))

    def entropy(self) -> Tensor:
        return self._entropy

    @lazy_property  # unlike cached_property, keeps the gradient if first read under no_grad
    def _entropy(self) -> Tensor:
        total = self.concentration.sum(-1)
        free = self.event_shape[0] - 1
        return _gamma_entropy(self.concentration).sum(-1) - _gamma_entropy(total) - free * total.digamma()


@register_kl(LogDirichlet, Dirichlet)
def _kl(q: LogDirichlet, p: Dirichlet) -> Tensor:
    alpha, beta = q.concentration, p.concentration
    expected_log_prior = beta.sum(-1).lgamma() - beta.lgamma().sum(-1)
    if beta.requires_grad or (beta != 1).any():  # the flat prior's density is constant
        expected_log = alpha.digamma() - alpha.sum(-1, keepdim=True).digamma()
        expected_log_prior = expected_log_prior + ((beta - 1) * expected_log).sum(-1)
    return -q.entropy() - expected_log_prior
