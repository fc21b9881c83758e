"""The distributions that priors, guides and likelihoods return."""

from typing import Any, TypeGuard, TypeVar

from torch.distributions import Distribution

from .indicators import Indicators
from .log_dirichlet import LogDirichlet
from .normal import MatrixNormal, ScaledCorrelatedNormal, project
from .tally import Tally

__all__ = [
    "Indicators",
    "LogDirichlet",
    "MatrixNormal",
    "ScaledCorrelatedNormal",
    "Tally",
    "draws_like",
    "project",
]

Family = TypeVar("Family", bound=Distribution)


def draws_like(distribution: Any, family: type[Family]) -> TypeGuard[Family]:
    """Whether it is of that family, and no subclass that draws in a way of its own."""
    return isinstance(distribution, family) and type(distribution).rsample is family.rsample
