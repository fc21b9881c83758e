"""The likelihood of labels that are each present or absent."""

from __future__ import annotations

from typing import Any

import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor
from torch.nn.functional import softplus


class Indicators(TorchDistribution):
    """Independent Bernoulli labels, ``[..., class]``, of which a NaN was not asked and adds nothing.

    If they are ``counted``, a value is ``[..., 2, class]``: how often each was given, and how often asked.
    """

    arg_constraints = {}  # noqa: RUF012
    support = constraints.independent(constraints.nonnegative, 1)

    def __init__(self, logits: Tensor, counted: bool = False) -> None:
        self.logits, self.counted = logits, counted
        super().__init__(logits.shape[:-1], logits.shape[-1:], validate_args=False)

    def expand(self, batch_shape: torch.Size, _instance: None = None) -> Indicators:  # type: ignore[override]
        return Indicators(self.logits.expand(*batch_shape, -1), self.counted)

    @property
    def probs(self) -> Tensor:
        return self.logits.sigmoid()

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return torch.bernoulli(self.probs.detach().expand(self.shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        given, asked = value.unbind(-2) if self.counted else (value.nan_to_num(), ~value.isnan())
        return (given * self.logits - asked * softplus(self.logits)).sum(-1)
