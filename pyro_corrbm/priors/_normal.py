"""The normal prior on logits, z(x) ~ N(m(x), σ0² P0)."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Literal

import torch
from torch import Tensor, nn

from .. import _tuned
from .._core.distributions import ScaledCorrelatedNormal
from .._core.parts import Context, Ladder
from .._utils.checks import is_auto, require_positive
from .._utils.matrices import Matrix, keep
from ._base import Prior


class NormalDensity(nn.Module):
    mean_weights: Tensor
    sigma0: Tensor
    correlation_tril: Matrix

    def __init__(self, mean_weights: Tensor, sigma0: float, correlation_tril: Matrix) -> None:
        super().__init__()
        self.register_buffer("mean_weights", mean_weights)
        self.register_buffer("sigma0", torch.tensor(sigma0))
        keep(self, "correlation_tril", correlation_tril)

    def forward(self, features: Tensor) -> ScaledCorrelatedNormal:
        return ScaledCorrelatedNormal(features @ self.mean_weights, self.sigma0, self.correlation_tril)


@dataclass(kw_only=True, repr=False, eq=False)
class NormalPrior(Prior):
    """What :class:`Independent` and :class:`Correlated` share; they differ in P0 alone."""

    sigma0: float | Literal["auto"] = "auto"
    description_weight: float | Literal["auto"] = "auto"

    def build(self, context: Context) -> nn.Module:
        return NormalDensity(self.mean_weights(context), float(self.sigma0), self.correlation_tril(context))

    def is_normal(self) -> bool:
        return type(self).build is NormalPrior.build  # a subclass may build another density

    def mean_weights(self, context: Context) -> Tensor:
        if context.descriptions is None:
            return super().mean_weights(context)
        return super().mean_weights(context) + float(self.description_weight) * context.descriptions.T

    def ladders(self, context: Context) -> dict[str, Ladder]:
        weights: tuple[float, ...] = (0.0, 4.0, 8.0, 13.0, 20.0, 30.0)
        start = 0
        if context.descriptions is None:
            weights = weights[:1]
        elif context.rates is not None:
            start = weights.index(13.0)  # names tell such labels apart, until validation says otherwise
        elif (context.counts == 0).any() and context.pool_weights is None:
            weights = weights[4:]  # validation cannot see that a class without rows needs this
        return {
            "description_weight": Ladder(weights, weights[start]),
            **super().ladders(context),
            # A small σ0 also orders the runner-up classes, which log loss hardly sees.
            "sigma0": Ladder((30.0, 100.0, 300.0), 30.0, margin=_tuned.SIGMA0_MARGIN),
        }

    def check(self) -> None:
        super().check()
        require_positive("sigma0", self.sigma0, auto=True)
        weight = self.description_weight
        if not is_auto(weight) and not (isinstance(weight, Real) and 0 <= float(weight) < torch.inf):
            raise ValueError(f"description_weight must be 'auto' or a number of at least 0; got {weight!r}.")

    def check_classes(self, classes: Sequence[Hashable], known: Collection[str]) -> None:
        if self.description_weight not in ("auto", 0) and "descriptions" not in known:
            raise ValueError("description_weight needs the classifier's descriptions= argument.")


@dataclass(kw_only=True, repr=False, eq=False)
class Independent(NormalPrior):
    """z(x) ~ N(m(x), σ0² I): the classes are unrelated.

    Parameters
    ----------
    sigma0 : float or "auto", default="auto"
        The prior standard deviation of a logit.
    description_weight : float or "auto", default="auto"
        m(x) is this multiple of the text's centred cosine to each class's description.
    weight_scale : float, "auto" or None, default="auto"
        See :class:`Prior`.
    """
