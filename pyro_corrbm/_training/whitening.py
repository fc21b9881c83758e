"""Preconditioning the head, so that one step size suits any data."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import pyro
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from .._model.pair import ModelGuidePair


class _Whitened(nn.Module):
    """Weights as a step from their start, in rough posterior standard deviations."""

    start: Tensor
    class_axes: Tensor
    step: Tensor

    def __init__(self, pair: ModelGuidePair) -> None:
        super().__init__()
        variances, class_axes = torch.linalg.eigh(pair.prior_tril @ pair.prior_tril.T)
        # Without a penalty, directions that few rows span must be slow to move.
        scale = pair.spec.weight_scale or 0.3
        precision = pair.context.likelihood_precision[:, None] + 1 / (scale**2 * variances.clamp(min=1e-4))
        self.register_buffer("start", pair.guide.head.weights.detach().clone())
        self.register_buffer("class_axes", class_axes)
        self.register_buffer("step", precision.rsqrt())

    def forward(self, steps: Tensor) -> Tensor:
        return self.start + (self.step * steps) @ self.class_axes.T

    def right_inverse(self, weights: Tensor) -> Tensor:
        return (weights - self.start) @ self.class_axes / self.step


@contextmanager
def whitened(pair: ModelGuidePair) -> Iterator[None]:
    """Within the block, the head's parameters are whitened steps. The loss is unchanged."""
    head = pair.guide.head
    parametrize.register_parametrization(head, "weights", _Whitened(pair))
    try:
        # A non-finite value is reported with its step, so Pyro's slow checks add nothing.
        with pyro.validation_enabled(False):
            yield
    finally:
        parametrize.remove_parametrizations(head, "weights")
        pair.zero_grad()  # or a user's first step of SVI would include our last gradient
