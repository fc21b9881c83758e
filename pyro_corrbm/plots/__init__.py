"""Figures. Each function returns a matplotlib ``Figure``: end a notebook cell with it, or ``savefig`` it."""

from ._checks import coverage, predictive_check, reliability, risk_coverage
from ._classes import correlations, ranking
from ._fits import comparison, loss_terms
from ._raters import raters
from ._shares import shares
from ._text_posterior import text_posterior

__all__ = [
    "comparison",
    "correlations",
    "coverage",
    "loss_terms",
    "predictive_check",
    "ranking",
    "raters",
    "reliability",
    "risk_coverage",
    "shares",
    "text_posterior",
]
