"""From an encoder's vectors to the features φ that the heads read."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

# The constant feature that gives each class an intercept.
_INTERCEPT = 0.25


class FeatureMap(nn.Module):
    """Centre, rotate to principal axes, scale to mean square length 1, and append a constant.

    The map is affine, so a model linear in the vectors stays linear. Unit length lets σ0 mean the same
    for any encoder, and on principal axes a diagonal matrix can describe the weights' uncertainty.
    """

    centre: Tensor
    axes: Tensor

    def __init__(self, dimension: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(dimension))
        self.register_buffer("axes", torch.eye(dimension))

    @classmethod
    def fitted(cls, vectors: Tensor) -> FeatureMap:
        feature_map = cls(vectors.shape[1])
        feature_map.centre = vectors.mean(0)
        centred = vectors - feature_map.centre
        largest = centred.abs().max().item() or 1.0  # keeps the squares within float32
        centred /= largest
        variances, axes = torch.linalg.eigh((centred.T @ centred).double() / len(vectors))
        length = largest * math.sqrt(variances.sum().item() or 1.0)
        feature_map.axes = (axes * math.sqrt(1 - _INTERCEPT**2) / length).float()
        return feature_map

    def forward(self, vectors: Tensor) -> Tensor:
        return nn.functional.pad((vectors - self.centre) @ self.axes, (0, 1), value=_INTERCEPT)


def mean_of_passes(features: Tensor) -> Tensor:
    """``[text, feature]``, from that or from dropout's ``[pass, text, feature]``."""
    return features.mean(0) if features.dim() == 3 else features
