"""The published guide, z(x) ~ N(f(x), diag(h(x)) P diag(h(x))), with three forms of P."""

from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from .._core.distributions import ScaledCorrelatedNormal
from .._core.parts import Context, GuideContext, Ladder
from .._utils.checks import is_auto, require_count
from .._utils.matrices import LowRankMatrix
from ._base import Guide
from ._correlation import FixedCorrelation, learned_correlation
from ._disagreement import NormalDisagreement


class AmortisedNormal(nn.Module):
    """h(x) from a linear head, starting at σ0√ψ, and P's factor from ``correlation()``."""

    width: Tensor

    def __init__(self, context: GuideContext, correlation: nn.Module) -> None:
        super().__init__()
        self.register_buffer("width", torch.tensor(context.width))
        self.scale_weights = nn.Parameter(torch.zeros(context.n_features, context.n_classes))
        self.scale_bias = nn.Parameter(torch.zeros(context.n_classes))
        self.correlation = correlation

    def forward(self, features: Tensor, location: Tensor) -> ScaledCorrelatedNormal:
        # Damped, so that a step in all the weights moves h about as far as a step in the bias.
        log_scale = features @ self.scale_weights / len(self.scale_weights) ** 0.5 + self.scale_bias
        return ScaledCorrelatedNormal(
            location, self.width * log_scale.clamp(-15, 15).exp(), self.correlation()
        )


@dataclass(kw_only=True, repr=False, eq=False)
class Structured(Guide):
    """The published guide. With ``psi="auto"`` its width comes from the data, and otherwise from σ0√ψ.

    Parameters
    ----------
    correlation : {"learned", "prior", "identity", "auto"}, default="learned"
        P is learned, starting at P0, or is fixed to P0 or to the identity. ``"auto"`` validates the three.
    """

    intervals_cover: ClassVar[bool] = True
    haste: ClassVar[int] = 4

    correlation: Literal["learned", "prior", "identity", "auto"] = "learned"

    def build(self, context: GuideContext) -> nn.Module:
        return AmortisedNormal(context, self._correlation(context))

    def disagreement(self, context: GuideContext) -> nn.Module:
        return NormalDisagreement(context, self._correlation(context))

    def _correlation(self, context: GuideContext) -> nn.Module:
        if self.correlation == "learned":
            return learned_correlation(context.correlation_tril)
        if self.correlation == "prior":
            return FixedCorrelation(context.correlation_tril)
        return FixedCorrelation(
            (LowRankMatrix.identity if context.is_low_rank else torch.eye)(context.n_classes)
        )

    def ladders(self, context: Context) -> dict[str, Ladder]:
        return {"correlation": Ladder(("prior", "learned", "identity"), "learned")}

    def check(self) -> None:
        if self.correlation not in ("learned", "prior", "identity", "auto"):
            raise ValueError(
                f"correlation must be 'learned', 'prior', 'identity' or 'auto'; got {self.correlation!r}."
            )


class Diagonal(Guide):
    """Independent logits: ``Structured(correlation="identity")`` by its usual name."""

    intervals_cover: ClassVar[bool] = True
    haste: ClassVar[int] = 4

    def build(self, context: GuideContext) -> nn.Module:
        return Structured(correlation="identity").build(context)

    def disagreement(self, context: GuideContext) -> nn.Module:
        return Structured(correlation="identity").disagreement(context)


@dataclass(kw_only=True, repr=False, eq=False)
class LowRank(Guide):
    """As :class:`Structured`, with P a diagonal matrix plus one of low rank.

    Parameters
    ----------
    rank : int or "auto", default=4
        The number of shared factors. More than there are classes means all of them.
    """

    intervals_cover: ClassVar[bool] = True
    haste: ClassVar[int] = 4

    rank: int | Literal["auto"] = 4

    def build(self, context: GuideContext) -> nn.Module:
        return AmortisedNormal(context, learned_correlation(context.correlation_tril, int(self.rank)))

    def disagreement(self, context: GuideContext) -> nn.Module:
        return NormalDisagreement(context, learned_correlation(context.correlation_tril, int(self.rank)))

    def ladders(self, context: Context) -> dict[str, Ladder]:
        return {"rank": Ladder((1, 2, 4, 8, 16, 32), 4)}

    def check(self) -> None:
        if not is_auto(self.rank):
            require_count("rank", self.rank)
