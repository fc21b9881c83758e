"""Guides: families of approximate posteriors, and the base class for your own."""

from .._core.logits import LogitPosterior
from .._core.parts import GuideContext, Ladder
from ._base import AdamStage, CalibrationRule, Guide, ModeStage
from ._dirichlet import Dirichlet
from ._normal import Diagonal, LowRank, Structured
from ._weights import WeightSpace

__all__ = [
    "AdamStage",
    "CalibrationRule",
    "Diagonal",
    "Dirichlet",
    "Guide",
    "GuideContext",
    "Ladder",
    "LogitPosterior",
    "LowRank",
    "ModeStage",
    "Structured",
    "WeightSpace",
]
