"""The base class of priors, with the prior on the head's weights that all of them carry."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from .._core.distributions import MatrixNormal
from .._core.parts import Context, Ladder, Spec
from .._utils.checks import require_positive


@dataclass(kw_only=True, repr=False, eq=False)
class Prior(Spec):
    """Base class. ``build(context)`` returns a module that maps features to a distribution.

    :param weight_scale: the standard deviation τ of the L2 penalty on the head's weights, whose rows
        get N(0, τ²P0); ``"auto"`` to validate it, or None to switch the penalty off.
    """

    #: What the distribution is over: ``"logits"`` or ``"probs"``.
    latent: ClassVar[str] = "logits"

    weight_scale: float | Literal["auto"] | None = "auto"

    def check(self) -> None:
        if self.weight_scale is not None:
            require_positive("weight_scale", self.weight_scale, auto=True)

    def _check_classes(self, classes: Sequence[Hashable], known: Collection[str]) -> None:
        """Refuse classes that the prior cannot cover, given the ``known`` sources of similarity."""

    def ladders(self, context: Context) -> dict[str, Ladder]:
        """The values to try, in this order, for each option that may be ``"auto"``."""
        return {"weight_scale": Ladder.geometric(6.0, ratio=1.8, down=7, up=6)}

    def correlation(self, context: Context) -> Tensor:
        """P0, ``[class, class]``."""
        return torch.eye(context.n_classes)

    def correlation_tril(self, context: Context) -> Tensor:
        """The Cholesky factor of P0, found in float64."""
        return torch.linalg.cholesky(self.correlation(context).double()).float()

    def mean_weights(self, context: Context) -> Tensor:
        """M0, ``[feature, class]``: the prior mean of a text's logits is ``features @ M0``."""
        return torch.zeros(context.n_features, context.n_classes)


class WeightPrior(nn.Module):
    """Independent rows N(M0, scale² P0), which share evidence between related classes."""

    loc: Tensor
    scale: Tensor
    correlation_tril: Tensor

    def __init__(self, loc: Tensor, scale: float, correlation_tril: Tensor) -> None:
        super().__init__()
        self.register_buffer("loc", loc)
        self.register_buffer("scale", torch.tensor(float(scale)))
        self.register_buffer("correlation_tril", correlation_tril)

    def forward(self) -> MatrixNormal:
        rows, classes = self.loc.shape
        return MatrixNormal(
            self.loc, self.loc.new_ones(rows), self.scale.expand(classes), self.correlation_tril
        )
