"""The mean-field guide, z(x) ~ N(f(x), diag(h(x))²)."""

from __future__ import annotations

from typing import ClassVar

from torch import nn

from .._core.parts import GuideContext
from ._base import Guide
from ._structured import Structured


class Diagonal(Guide):
    """Independent logits: ``Structured(correlation="identity")`` by its usual name."""

    intervals_cover: ClassVar[bool] = True
    haste: ClassVar[int] = 4

    def build(self, context: GuideContext) -> nn.Module:
        return Structured(correlation="identity").build(context)

    def disagreement(self, context: GuideContext) -> nn.Module:
        return Structured(correlation="identity").disagreement(context)
