"""From the wide blocks' many values to the few coordinates that a head reads."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, issparse
from torch import Tensor, nn

from .blocks import Block

#: The most coordinates that a search has for the wide blocks. A rare class may add one more.
MOST_ANCHORS = 1024
_JITTER = 1e-4  # two anchors may be the same
_PIECE = 2048  # texts whose values are held at once


class Projection(nn.Module):
    """The sum of each block's values times its factor, ``[value, coordinate]``.

    A fitted model's has a coordinate for each class, and so holds no more than a linear head's weights.
    """

    def __init__(self, blocks: Mapping[str, Block], factors: Mapping[str, Any]) -> None:
        super().__init__()
        self.blocks = dict(blocks)
        self._keep(factors)

    def _keep(self, factors: Mapping[str, Any]) -> None:
        for name, factor in factors.items():
            self.register_buffer(name, factor)

    def __len__(self) -> int:
        return int(self.factor(next(iter(self.blocks))).shape[1])

    def factor(self, name: str) -> Any:
        return getattr(self, name)

    def product(self, name: str, table: Any) -> Tensor:
        """One block's part of the sum."""
        block, factor = self.blocks[name], self.factor(name)
        pieces = (table[start : start + _PIECE] for start in range(0, max(1, table.shape[0]), _PIECE))
        return torch.cat([times(block.values(piece), factor).float() for piece in pieces])

    def forward(self, products: Mapping[str, Tensor]) -> Tensor:
        return torch.stack([products[name] for name in self.blocks]).sum(0)


class Learned:
    """A block and some rows' values in it, with what a :class:`Span` needs of them whatever the weights."""

    def __init__(self, block: Block, values: Any, strata: np.ndarray) -> None:
        self.block, self.values = block, values
        if block.is_wide:
            self.groups, self.sum_of_squares = _groups(strata), sum_of_squares(values)
            anchors = _summed(self.groups, values).T
            self.anchors = csr_array(anchors) if issparse(anchors) else anchors
            # Summed in float32, the products of long texts' words would be further off than the jitter.
            self.products = times(values.astype(float) if issparse(values) else values, self.anchors).double()


class Span(Projection):
    """An orthonormal basis for the span of some anchors, which are the factors' columns.

    Up to ``MOST_ANCHORS`` training texts are each an anchor, and then a linear head loses nothing: the
    weights that the rows can teach it lie in their span. More texts are summed in groups, by class.
    This holds the texts themselves, so a fit keeps only the directions :meth:`along` its head's mode.
    """

    def __init__(self, blocks: Mapping[str, Block], anchors: Mapping[str, Any], whitening: Tensor) -> None:
        super().__init__(blocks, anchors)
        self.whitening = whitening

    def _keep(self, factors: Mapping[str, Any]) -> None:
        vars(self).update(factors)  # some are sparse

    @classmethod
    def fitted(cls, learned: Mapping[str, Learned], weights: Mapping[str, float]) -> tuple[Span, Tensor]:
        """With the rows' coordinates. Only the weights' ratios matter."""
        gains = {name: weights[name] / (own.sum_of_squares or np.inf) for name, own in learned.items()}
        gains = {name: gain / (max(gains.values()) or 1.0) for name, gain in gains.items()}
        first, *others = (gains[name] * own.products for name, own in learned.items())
        gram = _summed(next(iter(learned.values())).groups, products := sum(others, first))
        # Scaled, so that each anchor has length 1.
        scale = gram.diagonal().clamp(min=1e-30).rsqrt().where(gram.diagonal() > 1e-12, 0)
        identity = torch.eye(len(gram), dtype=torch.double)
        factor = torch.linalg.cholesky(scale[:, None] * gram * scale + _JITTER * identity)
        whitening = (scale[:, None] * torch.linalg.solve_triangular(factor, identity, upper=False).T).float()
        anchors = {name: gains[name] * own.anchors for name, own in learned.items()}
        blocks = {name: own.block for name, own in learned.items()}
        return cls(blocks, anchors, whitening), products.float() @ whitening

    def forward(self, products: Mapping[str, Tensor]) -> Tensor:
        return super().forward(products) @ self.whitening

    def along(self, directions: Tensor) -> Projection:
        """The projection on these ``[coordinate, direction]``."""
        mixing = self.whitening @ directions
        return Projection(self.blocks, {name: times(self.factor(name), mixing) for name in self.blocks})


def times(left: Any, right: Any) -> Tensor:
    """The product of two tensors, or of a sparse array and either."""
    if not issparse(left):
        return left @ right
    return torch.from_numpy((left @ right).toarray() if issparse(right) else left @ right.cpu().numpy())


def sum_of_squares(values: Any) -> float:
    """Around the rows' mean, for a tensor or a sparse array. What is only rounding counts as 0."""
    if not issparse(values):
        return float((values - values.mean(0)).square_().sum())
    total = np.square(values.data, dtype=float).sum()
    around = total - np.square(values.sum(0, dtype=float)).sum() / values.shape[0]
    return float(around * (around > 1e-6 * total))


def sparse_arrays(factor: Any) -> dict[str, np.ndarray]:
    rows = csr_array(factor)
    return {"values": rows.data, "columns": rows.indices, "row_starts": rows.indptr}


def _summed(groups: csr_array, rows: Any) -> Any:
    return groups @ rows if issparse(rows) else times(groups, rows)


def _groups(strata: np.ndarray) -> csr_array:
    """``[anchor, text]``: runs of equal length through the texts, sorted by class."""
    texts = np.argsort(strata, kind="stable")
    # A class with less than two runs' texts could be lost among its neighbours', so it is a group alone.
    alone = (np.bincount(strata)[strata[texts]] * MOST_ANCHORS < 2 * len(texts)) & (len(texts) > MOST_ANCHORS)
    others = int(np.count_nonzero(~alone))
    runs, anchors = min(others, MOST_ANCHORS), np.empty(len(texts), int)
    anchors[~alone] = np.arange(others) * runs // max(1, others)
    anchors[alone] = runs + np.unique(strata[texts[alone]], return_inverse=True)[1]
    return csr_array((np.ones(len(texts), np.float32), (anchors, texts)))
