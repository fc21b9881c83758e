"""From an encoder's vectors, and perhaps words, to the features φ that the heads read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor, nn

from .terms import term_frequencies
from .words import TrainingWords, WordBasis

# The constant feature that gives each class an intercept.
_INTERCEPT = 0.25
# Texts of unknown characters all get one vector. Its rounding must not be magnified to the words' size.
_LEAST_SPREAD = 0.05
_SLOW_TO_FACTORISE = 1500  # rows


class FeatureMap(nn.Module):
    """Centre, rotate to principal axes, scale to mean square length 1, and append a constant.

    The map is affine, so a model linear in the vectors stays linear. Unit length lets σ0 mean the same
    for any encoder, and on principal axes a diagonal matrix can describe the weights' uncertainty.
    With ``words``, it reads a text's coordinates in that basis after its vector.
    """

    centre: Tensor
    axes: Tensor

    def __init__(self, size: int, words: WordBasis | None = None) -> None:
        super().__init__()
        self.words, self.dimension = words, size - len(words or ())
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("axes", torch.eye(size))

    @classmethod
    def fitted(cls, vectors: Tensor, words: TrainingWords | None = None, weight: float = 0.0) -> FeatureMap:
        """The words get ``weight`` times the vectors' variance."""
        joined = vectors if words is None else torch.cat([vectors, words.coordinates], 1)
        feature_map = cls(joined.shape[1], None if words is None else words.basis)
        feature_map.centre = joined.mean(0)
        centred, scale = joined - feature_map.centre, torch.ones(joined.shape[1])
        if words is not None:
            of_vectors, of_words = (
                part.norm().item() for part in centred.tensor_split([vectors.shape[1]], 1)
            )
            of_vectors = max(of_vectors, _LEAST_SPREAD * vectors.norm().item())
            scale[vectors.shape[1] :] = math.sqrt(weight) * (of_vectors or 1.0) / (of_words or 1.0)
            centred *= scale
        largest = centred.abs().max().item() or 1.0  # keeps the squares within float32
        centred /= largest
        length = largest * math.sqrt(centred.square().sum(1).mean().item() or 1.0)
        feature_map.axes = (scale * math.sqrt(1 - _INTERCEPT**2) / length)[:, None] * principal_axes(centred)
        return feature_map

    def forward(self, vectors: Tensor, coordinates: Tensor | None = None) -> Tensor:
        """Without ``coordinates``, a text has the training texts' mean words."""
        end = self.dimension
        features = (vectors - self.centre[:end]) @ self.axes[:end]
        if coordinates is not None:
            features = features + (coordinates.to(vectors.device) - self.centre[end:]) @ self.axes[end:]
        return nn.functional.pad(features, (0, 1), value=_INTERCEPT)

    def of_texts(self, vectors: Tensor, texts: Sequence[str]) -> Tensor:
        return self(vectors, self.coordinates(texts))

    def coordinates(self, texts: Sequence[str]) -> Tensor | None:
        return None if self.words is None else self.words.coordinates(term_frequencies(texts))

    def without_words(self, directions: Tensor) -> Tensor:
        """From :func:`unit` directions, those of the centred vectors alone."""
        axes = self.vector_axes
        return directions if axes is None else nn.functional.normalize(directions @ axes[:-1], dim=1)

    @property
    def vector_axes(self) -> Tensor | None:
        """``[feature, dimension]``, an orthonormal basis for the vectors' part; None if that is all."""
        if self.words is None:
            return None
        return nn.functional.pad(nn.functional.normalize(self.axes[: self.dimension], dim=1), (0, 1)).T


def principal_axes(centred: Tensor) -> Tensor:
    """An orthonormal basis in columns, by rising variance, from the smaller of XᵀX and XXᵀ.

    The axes that no row reaches are kept, since new texts are novel and uncertain along them.
    """
    if len(centred) >= centred.shape[1]:
        return torch.linalg.eigh((centred.T @ centred).double())[1].float()
    of_rows = _rough_eigenvectors(centred @ centred.T)  # QR then makes the axes orthogonal
    return torch.linalg.qr(centred.T @ of_rows.flip(1), mode="complete").Q.flip(1)


def _rough_eigenvectors(gram: Tensor) -> Tensor:
    """Float32 takes half the time, but may fail to converge where many eigenvalues are equal."""
    if len(gram) > _SLOW_TO_FACTORISE:
        with suppress(torch.linalg.LinAlgError):  # type: ignore[attr-defined]
            if (vectors := torch.linalg.eigh(gram)[1]).isfinite().all():
                return vectors
    return torch.linalg.eigh(gram.double())[1].float()


def mean_of_passes(features: Tensor) -> Tensor:
    """``[text, feature]``, from that or from dropout's ``[pass, text, feature]``."""
    return features.mean(0) if features.dim() == 3 else features


def unit(features: Tensor) -> Tensor:
    """Without the constant, and of length 1: the product of two is their texts' centred cosine."""
    return nn.functional.normalize(features[:, :-1], dim=1)
