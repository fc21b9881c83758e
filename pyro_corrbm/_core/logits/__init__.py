"""A guide's distribution over a batch of texts' logits, in a form that can be calibrated, cut and drawn."""

from .base import MEAN_DRAWS, LogitPosterior
from .families import DirichletLogits, MeanPreserving, NormalLogits, PointLogits, SharedNormalLogits
from .sampled import SampledLogits, SampledWeights, StoredDraws, StoredLogits, StoredWeights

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
