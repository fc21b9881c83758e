"""The likelihood of labels that have been counted or weighted."""

from __future__ import annotations

import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor


class Tally(TorchDistribution):
    """Σ m · log p for an observed mass m: a multinomial without its constant, so m need not be whole.

    The events of ``log_probabilities`` may overlap, as a class and its parent do. It cannot be sampled.
    """

    arg_constraints = {}  # noqa: RUF012
    support = constraints.independent(constraints.nonnegative, 1)

    def __init__(self, log_probabilities: Tensor) -> None:
        self.log_probabilities = log_probabilities
        super().__init__(log_probabilities.shape[:-1], log_probabilities.shape[-1:], validate_args=False)

    def expand(self, batch_shape: torch.Size, _instance: None = None) -> Tally:  # type: ignore[override]
        return Tally(self.log_probabilities.expand(*batch_shape, -1))

    def log_prob(self, value: Tensor) -> Tensor:
        return (value * self.log_probabilities).sum(-1)
