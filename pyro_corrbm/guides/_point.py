"""No uncertainty at all: the guide behind the softmax baselines."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import pyro.distributions as dist
from torch import Tensor, nn

from .._core.parts import PENALTY_SCALES, GuideContext, Ladder
from ._base import Guide
from ._rules import ModeStage


class PointWeights(nn.Module):
    def forward(self, location: Tensor) -> dist.Delta:
        return dist.Delta(location, event_dim=2)


class Point(Guide):
    """The weights' posterior mode. With an independent prior, this is logistic regression."""

    latent: ClassVar[str] = "weights"

    def build(self, context: GuideContext) -> nn.Module:
        return PointWeights()

    def disagreement(self, context: GuideContext) -> None:
        return None

    def sigma0_ladder(self) -> Ladder:
        return PENALTY_SCALES

    def training_stages(self) -> Sequence[ModeStage]:
        return (ModeStage(),)
