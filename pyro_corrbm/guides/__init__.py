"""Guides: families of approximate posteriors, and the base class for your own."""

from .._core.parts import GuideContext
from ._base import Guide
from ._diagonal import Diagonal
from ._dirichlet import Dirichlet
from ._low_rank import LowRank
from ._structured import Structured
from ._weight_space import WeightSpace

__all__ = ["Diagonal", "Dirichlet", "Guide", "GuideContext", "LowRank", "Structured", "WeightSpace"]
