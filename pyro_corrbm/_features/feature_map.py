"""From the blocks' values to the features φ that the heads read."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._utils.matrices import LowRankMatrix, Matrix, keep, row_norms, with_corner
from .blocks import Block, Embedding, Inputs
from .projection import Learned, Projection, Span
from .sharing import WIDE, principal_axes, spanning

#: The constant feature that gives each class an intercept.
INTERCEPT = 0.25
# Texts of unknown characters all get one vector. Its rounding must not be magnified to another block's size.
_LEAST_SPREAD = 0.05


class FeatureMap(nn.Module):
    """Join the blocks, centre, rotate to principal axes, scale to mean square length 1, append a constant.

    The map is affine, so a model linear in the vectors stays linear. Unit length lets σ0 mean the same
    for any encoder, and on principal axes a diagonal matrix can describe the weights' uncertainty.
    Its coordinates are the ``narrow`` blocks' values, the embedding's first, and then the ``projection``'s.
    """

    centre: Tensor
    axes: Matrix  # of low rank only with one block
    #: Whether its axes or anchors give single texts away, as all do until they are :meth:`reduced`.
    holds_rows = True

    def __init__(self, narrow: Mapping[str, Block], projection: Projection | None = None) -> None:
        super().__init__()
        self.narrow, self.projection = dict(narrow), projection
        self.blocks = self.narrow | ({} if projection is None else projection.blocks)
        self.sizes = [*map(len, self.narrow.values()), *([] if projection is None else [len(projection)])]
        self.dimension = self.sizes[0]
        self.register_buffer("centre", torch.zeros(sum(self.sizes)))
        size = len(self.centre)
        keep(self, "axes", torch.eye(size) if size <= WIDE else LowRankMatrix.identity(size))

    def _set_axes(self, scale: Tensor, rotation: Matrix) -> None:
        keep(self, "axes", scale[:, None] * (rotation if len(self.sizes) == 1 else rotation.to_dense()))

    @classmethod
    def fitted(
        cls, learned: Mapping[str, Learned], weights: Mapping[str, float]
    ) -> tuple[FeatureMap, Tensor]:
        """With the rows' features. A block gets its weight times the embedding's variance."""
        narrow = {name: own for name, own in learned.items() if not own.block.is_wide}
        parts, span = [own.values for own in narrow.values()], None
        shares = [weights[name] for name in list(narrow)[1:]]
        if wide := {name: own for name, own in learned.items() if name not in narrow}:
            span, coordinates = Span.fitted(wide, weights)
            parts, shares = [*parts, coordinates], [*shares, sum(weights[name] for name in wide)]
        feature_map, joined = (
            cls({name: own.block for name, own in narrow.items()}, span),
            torch.cat(parts, 1),
        )
        feature_map.centre = joined.mean(0)
        centred, scale = joined - feature_map.centre, torch.ones(joined.shape[1])
        first, *others = centred.split(feature_map.sizes, 1)
        unit = max(first.norm().item(), _LEAST_SPREAD * parts[0].norm().item()) or 1.0
        for part, own_scale, share in zip(others, scale.split(feature_map.sizes)[1:], shares, strict=True):
            own_scale.fill_(math.sqrt(share) * unit / (part.norm().item() or 1.0))
        centred *= scale
        largest = centred.abs().max().item() or 1.0  # keeps the squares within float32
        centred /= largest
        length = largest * math.sqrt(centred.square().sum(1).mean().item() or 1.0)
        feature_map._set_axes(scale * math.sqrt(1 - INTERCEPT**2) / length, principal_axes(centred))
        return feature_map, _with_constant((joined - feature_map.centre) @ feature_map.axes)

    @classmethod
    def of_vectors(cls, vectors: Tensor) -> FeatureMap:
        return cls.fitted({Embedding.kind: Learned(Embedding(vectors.shape[1]), vectors, np.empty(0))}, {})[0]

    def reduced(self, features: Tensor, heads: Tensor) -> tuple[FeatureMap, Matrix]:
        """A map that holds nothing of any one of the rows with these ``features``, and the way to it.

        Of the wide blocks it keeps the directions that these ``heads``, ``[feature, head]``, read, so they
        give the same logits. The way, ``[feature, new feature]``, projects both features and heads.
        """
        scale, centre, projection = row_norms(self.axes), self.centre, self.projection
        to_coordinates: Any = (scale.reciprocal()[:, None] * self.axes).T
        if isinstance(projection, Span):
            start = sum(self.sizes[:-1])
            directions = spanning(to_coordinates[:, start:].T @ heads[:-1])
            to_coordinates, centre = (
                torch.cat([own[..., :start], own[..., start:] @ directions], -1)
                for own in (to_coordinates, centre)
            )
            projection, scale = projection.along(directions), scale[: len(centre)]
        rotation = principal_axes(features[:, :-1] @ to_coordinates, only_shared=True)
        feature_map = FeatureMap(self.narrow, projection)
        feature_map.centre, feature_map.holds_rows = centre, False
        feature_map._set_axes(scale, rotation)
        return feature_map, with_corner(to_coordinates @ rotation)

    def forward(self, encoded: Tensor, texts: Sequence[str] | None = None) -> Tensor:
        return self.of(Inputs.of(encoded, self.dimension, texts))

    def of(self, inputs: Inputs) -> Tensor:
        return self.project(self.parts(inputs))

    def parts(self, inputs: Inputs) -> dict[str, Tensor]:
        """By block: its values, or for a wide one their product with its factor."""
        parts = {}
        for name, block in self.blocks.items():
            if (table := inputs.table(name, block)) is not None:
                parts[name] = self.projection.product(name, table) if block.is_wide else block.values(table)  # type: ignore[union-attr]
        return parts

    def project(self, parts: Mapping[str, Tensor]) -> Tensor:
        """In a narrow block that is left out, or in the wide ones together, a text is at the rows' mean."""
        coordinates = [parts.get(name) for name in self.narrow]
        if self.projection is not None:
            coordinates.append(self.projection(parts) if self.projection.blocks.keys() & parts else None)
        by_block = self.axes.split(self.sizes) if isinstance(self.axes, Tensor) else [self.axes]
        pieces = zip(coordinates, self.centre.split(self.sizes), by_block, strict=True)
        first, *others = (
            (own.to(centre.device) - centre) @ axes for own, centre, axes in pieces if own is not None
        )
        return _with_constant(sum(others, first))

    def embedding_directions(self, directions: Tensor) -> Tensor:
        """From :func:`unit` directions, those of the centred embedding alone."""
        axes = self.embedding_axes
        return directions if axes is None else nn.functional.normalize(directions @ axes[:-1], dim=1)

    @property
    def embedding_axes(self) -> Tensor | None:
        """``[feature, dimension]``, an orthonormal basis for the embedding's part; None if that is all."""
        if len(self.blocks) == 1:
            return None
        return nn.functional.pad(
            nn.functional.normalize(self.axes.to_dense()[: self.dimension], dim=1), (0, 1)
        ).T


def _with_constant(features: Tensor) -> Tensor:
    return nn.functional.pad(features, (0, 1), value=INTERCEPT)


def mean_of_passes(features: Tensor) -> Tensor:
    """``[text, feature]``, from that or from dropout's ``[pass, text, feature]``."""
    return features.mean(0) if features.dim() == 3 else features


def unit(features: Tensor) -> Tensor:
    """Without the constant, and of length 1: the product of two is their texts' centred cosine."""
    return nn.functional.normalize(features[:, :-1], dim=1)
