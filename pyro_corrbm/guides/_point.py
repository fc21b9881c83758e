"""No uncertainty at all: the guide behind the softmax baselines."""

from __future__ import annotations

from typing import ClassVar

import pyro.distributions as dist
from torch import Tensor, nn

from .._core.parts import GuideContext
from ._base import Guide


class PointWeights(nn.Module):
    def forward(self, location: Tensor) -> dist.Delta:
        return dist.Delta(location, event_dim=2)


class Point(Guide):
    """The weights' posterior mode. With an independent prior, this is logistic regression."""

    latent: ClassVar[str] = "weights"
    _exact: ClassVar[bool] = True

    def build(self, context: GuideContext) -> nn.Module:
        return PointWeights()

    def auto_psi(self, sigma0: float) -> float:
        return 1.0
