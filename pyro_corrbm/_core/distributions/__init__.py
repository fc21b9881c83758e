"""The distributions that priors and guides return."""

from .dispatch import draws_like
from .log_dirichlet import LogDirichlet
from .matrix_normal import MatrixNormal, project
from .scaled_correlated_normal import ScaledCorrelatedNormal

__all__ = ["LogDirichlet", "MatrixNormal", "ScaledCorrelatedNormal", "draws_like", "project"]
