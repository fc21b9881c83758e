"""The amortised normal guide with a low-rank-plus-diagonal covariance."""

from __future__ import annotations

from dataclasses import dataclass

from torch import nn

from .._core.parts import GuideContext
from .._utils.checks import require_count
from ._base import Guide
from ._correlation import LowRankCorrelation
from ._structured import AmortisedNormal


@dataclass(kw_only=True, repr=False, eq=False)
class LowRank(Guide):
    """As :class:`Structured`, with P a diagonal matrix plus one of low rank.

    :param rank: the number of shared factors; more than there are classes means all of them.
    """

    rank: int = 4

    def build(self, context: GuideContext) -> nn.Module:
        return AmortisedNormal(context, LowRankCorrelation(context.correlation_tril, self.rank))

    def check(self) -> None:
        require_count("rank", self.rank)
