"""A Dirichlet given by log α, whose draws, entropy and KL stay accurate at extreme logits."""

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


def log_gamma_draws(alpha: Tensor, generator: torch.Generator | None = None) -> Tensor:
    """Reparameterised logs of Gamma(α, 1) draws, whose softmax is a draw from Dirichlet(α)."""
    # Gamma(α) = Gamma(α + 1) U^(1/α), whose log does not underflow at small α.
    boosted = torch._standard_gamma(alpha + 1, generator)
    return boosted.log() - torch.empty_like(boosted).exponential_(generator=generator) / alpha


class LogDirichlet(Dirichlet):
    """Dirichlet(α), given by log α. Its draws, entropy and KL stay accurate at extreme α.

    Parameters
    ----------
    log_concentration : Tensor of shape (..., K)
        log α, which is held within ±30.
    """

    def __init__(self, log_concentration: Tensor) -> None:
        self.log_concentration = log_concentration
        super().__init__(log_concentration.clamp(-LOG_LIMIT, LOG_LIMIT).exp())

    def expand(self, batch_shape: Sequence[int], _instance: None = None) -> LogDirichlet:
        if tuple(batch_shape) == self.batch_shape:
            return self
        return LogDirichlet(self.log_concentration.expand(*batch_shape, -1))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        # PyTorch's own draw is exactly uniform whenever all of its gammas underflow.
        alpha = self.concentration.expand(self._extended_shape(torch.Size(sample_shape)))
        return log_gamma_draws(alpha).softmax(-1).clamp(min=torch.finfo(alpha.dtype).tiny)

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
