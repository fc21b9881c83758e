"""Guides: families of approximate posteriors, and the base class for your own."""

from .._core.logits import LogitPosterior
from .._core.parts import GuideContext, Ladder
from ._base import Guide
from ._diagonal import Diagonal
from ._dirichlet import Dirichlet
from ._low_rank import LowRank
from ._rules import AdamStage, CalibrationRule, ModeStage
from ._structured import Structured
from ._weight_space import WeightSpace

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
