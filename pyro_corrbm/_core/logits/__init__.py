"""A guide's distribution over a batch of texts' logits, in a form that can be calibrated, cut and drawn."""

from .base import MEAN_DRAWS, LogitPosterior, PointLogits
from .dirichlet import DirichletLogits
from .mean_preserving import MeanPreserving
from .normal import NormalLogits, SharedNormalLogits
from .sampled import SampledLogits, SampledWeights
from .stored import StoredDraws, StoredLogits, StoredWeights

__all__ = [
    "MEAN_DRAWS",
    "DirichletLogits",
    "LogitPosterior",
    "MeanPreserving",
    "NormalLogits",
    "PointLogits",
    "SampledLogits",
    "SampledWeights",
    "SharedNormalLogits",
    "StoredDraws",
    "StoredLogits",
    "StoredWeights",
]
