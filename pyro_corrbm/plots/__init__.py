"""Figures. Each function returns a matplotlib ``Figure``: end a notebook cell with it, or ``savefig`` it."""

from ._comparison import comparison
from ._correlations import correlations
from ._coverage import coverage
from ._loss_terms import loss_terms
from ._ranking import ranking
from ._reliability import reliability
from ._risk_coverage import risk_coverage
from ._shares import shares
from ._text_posterior import text_posterior

__all__ = [
    "comparison",
    "correlations",
    "coverage",
    "loss_terms",
    "ranking",
    "reliability",
    "risk_coverage",
    "shares",
    "text_posterior",
]
