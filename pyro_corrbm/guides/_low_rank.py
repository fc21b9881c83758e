"""The amortised normal guide with a low-rank-plus-diagonal covariance."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal

from torch import nn

from .._core.parts import Context, GuideContext, Ladder
from .._utils.checks import is_auto, require_count
from ._base import Guide
from ._correlation import LowRankCorrelation
from ._disagreement import NormalDisagreement
from ._structured import AmortisedNormal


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
        return AmortisedNormal(context, LowRankCorrelation(context.correlation_tril, int(self.rank)))

    def disagreement(self, context: GuideContext) -> nn.Module:
        return NormalDisagreement(context, LowRankCorrelation(context.correlation_tril, int(self.rank)))

    def ladders(self, context: Context) -> dict[str, Ladder]:
        return {"rank": Ladder((1, 2, 4, 8, 16, 32), 4)}

    def check(self) -> None:
        if not is_auto(self.rank):
            require_count("rank", self.rank)
