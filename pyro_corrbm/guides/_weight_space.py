"""A guide on the head's weights, W ~ MN(M, U, V), whose width follows the evidence."""

from __future__ import annotations

import math
from typing import ClassVar

import torch
from torch import Tensor, nn

from .._core.distributions import MatrixNormal
from .._core.parts import Context, GuideContext, Ladder
from ._base import Guide
from ._correlation import LearnedCorrelation

# Past this, the prior already makes nearly every π one-hot, and the ELBO is hard to optimise.
_LARGEST_SIGMA0 = 10.0
# Intervals need the best estimate of σ0, not the safest, so the steps are fine and any gain counts.
MODE_SCALES = Ladder.geometric(_LARGEST_SIGMA0 / 1.25**4, 1.25, down=12, up=4)._replace(margin=0, errors=0)


def likelihood_precision(context: Context) -> Tensor:
    """Roughly, the precision that the rows give one weight of each feature, ``[feature]``."""
    # A row's Hessian has trace 1 − Σp², about 0.2 once fitted, spread over the classes.
    return 0.2 * context.energy / context.n_classes


def _row_variance(sigma0: float, context: Context) -> Tensor:
    return 1 / (sigma0**-2 + likelihood_precision(context))


def sigma0_from_mode(mode_scale: float, context: Context) -> float:
    """The σ0 that matches the scale at which the mode predicted best.

    Validation asked the mode to do the predictive's job, and averaging over logits with variance h²
    shrinks them by about √(1 + πh²/8). Left in, that shrinkage would make the intervals far too narrow.
    """
    variance = (context.energy @ _row_variance(mode_scale, context) / context.counts.sum()).item()
    return round(min(_LARGEST_SIGMA0, mode_scale * math.sqrt(1 + math.pi * variance / 8)), 2)


class MatrixNormalWeights(nn.Module):
    def __init__(self, context: GuideContext) -> None:
        super().__init__()
        self.log_row_scale = nn.Parameter(0.5 * _row_variance(context.width, context).log())
        self.log_class_scale = nn.Parameter(torch.zeros(context.n_classes))
        self.correlation = LearnedCorrelation(context.correlation_tril)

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
    # A matrix normal fitted by the ELBO understates the spread; this was set in simulation.
    _widening: ClassVar[float] = 1.2
    steps: ClassVar[int] = 200
    learning_rate: ClassVar[float] = 0.1

    def build(self, context: GuideContext) -> nn.Module:
        return MatrixNormalWeights(context)

    def auto_psi(self, sigma0: float) -> float:
        """The ordinary ELBO: here the evidence sets the width."""
        return 1.0
