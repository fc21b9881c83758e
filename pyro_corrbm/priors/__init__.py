"""Priors on a text's class logits or probabilities, and the base class for your own."""

from .._core.parts import Context, Ladder
from ._base import Prior
from ._correlated import Correlated
from ._dirichlet import Dirichlet
from ._normal import Independent

__all__ = ["Context", "Correlated", "Dirichlet", "Independent", "Ladder", "Prior"]
