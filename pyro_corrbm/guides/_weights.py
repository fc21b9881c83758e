"""Guides on the head's weights: a matrix normal, and the point that is behind the baselines."""

import math
from collections.abc import Sequence
from typing import ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor, nn

from .. import _tuned
from .._core.distributions import MatrixNormal
from .._core.parts import PENALTY_SCALES, Context, GuideContext, Ladder
from ._base import CalibrationRule, Guide, ModeStage
from ._correlation import learned_correlation


def _row_variance(sigma0: float, context: Context) -> Tensor:
    return 1 / (sigma0**-2 + context.likelihood_precision)


class MatrixNormalWeights(nn.Module):
    def __init__(self, context: GuideContext) -> None:
        super().__init__()
        self.log_row_scale = nn.Parameter(0.5 * _row_variance(context.width, context).log())
        self.log_class_scale = nn.Parameter(torch.zeros(context.n_classes))
        self.correlation = learned_correlation(context.correlation_tril)

    def forward(self, location: Tensor) -> MatrixNormal:
        return MatrixNormal(
            location, self.log_row_scale.exp(), self.log_class_scale.exp(), self.correlation()
        )


class WeightSpace(Guide):
    """A matrix-normal posterior on the head's weights, whose rows have the prior N(M0, σ0² P0).

    Each text still gets N(f, diag(h) P diag(h)) in one pass, but h shrinks with evidence and grows
    away from it, and one draw uses one set of weights for all texts. U is diagonal on the features'
    principal axes; V is a full matrix.
    """

    latent: ClassVar[str] = "weights"
    intervals_cover: ClassVar[bool] = True
    steps: ClassVar[int] = 200
    learning_rate: ClassVar[float] = 0.1

    def build(self, context: GuideContext) -> nn.Module:
        return MatrixNormalWeights(context)

    def sigma0_from_mode(self, sigma0: float, context: Context) -> float:
        """Undo the shrinkage that the mode needed in order to do the predictive's job.

        Averaging over logits with variance h² shrinks them by about √(1 + πh²/8). Left in σ0, that
        shrinkage would make the intervals far too narrow.
        """
        variance = (context.energy @ _row_variance(sigma0, context) / context.counts.sum()).item()
        return round(min(_tuned.LARGEST_SIGMA0, sigma0 * math.sqrt(1 + math.pi * variance / 8)), 2)

    def calibration_rule(self) -> CalibrationRule:
        return CalibrationRule(widening=_tuned.WEIGHT_SPACE_WIDENING, cautious=True)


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
