"""From the blocks' coordinates to the features φ that the heads read."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Self

import torch
from torch import Tensor, nn

from .blocks import Block, Embedding, Inputs

#: The constant feature that gives each class an intercept.
INTERCEPT = 0.25
# Texts of unknown characters all get one vector. Its rounding must not be magnified to another block's size.
_LEAST_SPREAD = 0.05
_SLOW_TO_FACTORISE = 1500  # rows


class FeatureMap(nn.Module):
    """Join the blocks, centre, rotate to principal axes, scale to mean square length 1, append a constant.

    The map is affine, so a model linear in the vectors stays linear. Unit length lets σ0 mean the same
    for any encoder, and on principal axes a diagonal matrix can describe the weights' uncertainty.
    The embedding is the first block.
    """

    centre: Tensor
    axes: Tensor

    def __init__(self, blocks: Iterable[Block]) -> None:
        super().__init__()
        self.blocks = {block.name: block for block in blocks}
        self.sizes = [len(block) for block in self.blocks.values()]
        self.dimension = self.sizes[0]
        self.register_buffer("centre", torch.zeros(sum(self.sizes)))
        self.register_buffer("axes", torch.eye(sum(self.sizes)))

    @classmethod
    def fitted(cls, learned: Sequence[tuple[Block, Tensor]], weights: Mapping[str, float]) -> Self:
        """From each block and its coordinates. A block gets its weight times the embedding's variance."""
        feature_map, joined = cls(block for block, _ in learned), torch.cat([own for _, own in learned], 1)
        feature_map.centre = joined.mean(0)
        centred, scale = joined - feature_map.centre, torch.ones(joined.shape[1])
        parts = zip(
            feature_map.blocks,
            centred.split(feature_map.sizes, 1),
            scale.split(feature_map.sizes),
            strict=True,
        )
        unit = max(next(parts)[1].norm().item(), _LEAST_SPREAD * learned[0][1].norm().item()) or 1.0
        for name, part, own_scale in parts:
            own_scale.fill_(math.sqrt(weights[name]) * unit / (part.norm().item() or 1.0))
        centred *= scale
        largest = centred.abs().max().item() or 1.0  # keeps the squares within float32
        centred /= largest
        length = largest * math.sqrt(centred.square().sum(1).mean().item() or 1.0)
        feature_map.axes = (scale * math.sqrt(1 - INTERCEPT**2) / length)[:, None] * principal_axes(centred)
        return feature_map

    @classmethod
    def of_vectors(cls, vectors: Tensor) -> Self:
        return cls.fitted([(Embedding(vectors.shape[1]), vectors)], {})

    def forward(self, vectors: Tensor, texts: Sequence[str] | None = None) -> Tensor:
        return self.of(Inputs(vectors, texts))

    def of(self, inputs: Inputs) -> Tensor:
        tables = ((block, inputs.table(block)) for block in self.blocks.values())
        return self.project({block.name: block.coordinates(own) for block, own in tables if own is not None})

    def project(self, coordinates: Mapping[str, Tensor]) -> Tensor:
        """In a block that is left out, a text is at the training rows' mean."""
        parts = zip(self.blocks, self.centre.split(self.sizes), self.axes.split(self.sizes), strict=True)
        first, *others = (
            (coordinates[name].to(axes.device) - centre) @ axes
            for name, centre, axes in parts
            if name in coordinates
        )
        return nn.functional.pad(sum(others, first), (0, 1), value=INTERCEPT)

    def embedding_directions(self, directions: Tensor) -> Tensor:
        """From :func:`unit` directions, those of the centred embedding alone."""
        axes = self.embedding_axes
        return directions if axes is None else nn.functional.normalize(directions @ axes[:-1], dim=1)

    @property
    def embedding_axes(self) -> Tensor | None:
        """``[feature, dimension]``, an orthonormal basis for the embedding's part; None if that is all."""
        if len(self.blocks) == 1:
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
