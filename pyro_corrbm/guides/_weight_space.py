"""A guide on the head's weights, W ~ MN(M, U, V), whose width follows the evidence."""

from __future__ import annotations

from typing import ClassVar

import torch
from torch import Tensor, nn

from .._distributions import MatrixNormal
from .._spec import Context, GuideContext
from ._base import Guide
from ._correlation import LearnedCorrelation


def likelihood_precision(context: Context) -> Tensor:
    """Roughly, the precision that the rows give one weight of each feature, ``[feature]``."""
    # A row's Hessian has trace 1 − Σp², about 0.2 once fitted, spread over the classes.
    return 0.2 * context.energy / context.n_classes


class MatrixNormalWeights(nn.Module):
    def __init__(self, context: GuideContext) -> None:
        super().__init__()
        self.log_row_scale = nn.Parameter(-0.5 * (context.width**-2 + likelihood_precision(context)).log())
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
    steps: ClassVar[int] = 200
    learning_rate: ClassVar[float] = 0.1

    def build(self, context: GuideContext) -> nn.Module:
        return MatrixNormalWeights(context)

    def auto_psi(self, sigma0: float) -> float:
        """The ordinary ELBO: here the evidence sets the width."""
        return 1.0
