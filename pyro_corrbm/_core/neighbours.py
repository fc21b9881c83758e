"""Likeness between many texts, worked out in blocks so that no text × text matrix is held."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy.sparse import csr_array, diags_array, vstack
from torch import Tensor

from .. import _tuned
from .._utils.randomness import generator

_BLOCK = 2**22  # cosines held at once
_NEIGHBOURS = 10
_SHORTLIST, _SAMPLE = 2000, 1000  # texts
_RECHECKED = 32  # stale gains that the greedy choice brings up to date at once


def likeness(cosines: Tensor) -> Tensor:
    """In place. The power leaves little to texts that are only loosely alike."""
    return cosines.clamp_(min=0).pow_(_tuned.LIKENESS_POWER)


def nearest(directions: Tensor, among: Tensor | None = None) -> csr_array:
    """``[text, other]``: each text's likeness to its nearest ``among`` others, by default each other."""
    others = directions if among is None else among
    size, count = len(directions), min(_NEIGHBOURS, len(others))
    values, columns = torch.empty(size, count), torch.empty(size, count, dtype=torch.long)
    for rows, cosines in _cosines(directions, others):
        if among is None:
            cosines.diagonal(rows.start).zero_()
        values[rows], columns[rows] = cosines.topk(count)
    arrays = likeness(values).ravel().numpy(), columns.ravel().numpy(), count * np.arange(size + 1)
    return csr_array(arrays, shape=(size, len(others)))


def neighbour_graph(*links: csr_array) -> csr_array:
    """``[text, text]``, symmetric and normalised by degree, from :func:`nearest` among the first texts."""
    graph = vstack(links, format="csr")
    graph.resize(graph.shape[0], graph.shape[0])
    graph = graph.maximum(graph.T)
    scale = diags_array(graph.sum(1).clip(min=1e-12) ** -0.5)
    return csr_array(scale @ graph @ scale)


class Coverage:
    """How well labelled texts stand for a pool: Σ_j weight_j · (j's likeness to the nearest of them)."""

    def __init__(self, pool: Tensor, labelled: Tensor, weights: Tensor | None = None) -> None:
        self.pool, self.weights = pool, torch.ones(len(pool)) if weights is None else weights
        self.covered = torch.zeros(len(pool))
        self._cover(labelled)

    def gains(self, candidates: Tensor) -> Tensor:
        """What a label for each of these directions would add."""
        gains = torch.empty(len(candidates))
        for rows, cosines in _cosines(candidates, self.pool):
            gains[rows] = likeness(cosines).sub_(self.covered).clamp_(min=0) @ self.weights
        return gains

    def choose(self, count: int) -> list[int]:
        """Greedily, the pool's rows that add most; fewer once no row adds anything.

        A gain can only fall as rows are chosen, so a stale one need not be checked unless it is the largest.
        """
        gains, chosen = torch.zeros(len(self.pool)), list[int]()
        shortlist = self._shortlist(max(_SHORTLIST, 10 * count))
        gains[shortlist] = self.gains(self.pool[shortlist])
        fresh = torch.ones(len(gains), dtype=torch.bool)
        while len(chosen) < count and gains[best := int(gains.argmax())] > 0:
            if fresh[best]:
                chosen.append(best)
                self._cover(self.pool[best, None])
                gains[best], fresh[:] = 0, False
            else:
                stale = gains.masked_fill(fresh, 0).topk(min(_RECHECKED, len(gains))).indices
                gains[stale], fresh[stale] = self.gains(self.pool[stale]).minimum(gains[stale]), True
        return chosen

    def _shortlist(self, size: int) -> Tensor:
        """The rows that add most to a sample of the pool, so that the time does not grow with its square."""
        if len(self.pool) <= size:
            return torch.arange(len(self.pool))
        drawn = torch.multinomial(self.weights + 1e-9, _SAMPLE, replacement=True, generator=generator(0))
        # What a row adds to itself is known, and must not count again if it is drawn.
        gains, worth = self.weights * (1 - self.covered), self.weights.sum() / _SAMPLE
        for rows, cosines in _cosines(self.pool, self.pool[drawn]):
            cosines.masked_fill_(torch.arange(len(self.pool))[rows, None] == drawn, 0)
            gains[rows] += worth * likeness(cosines).sub_(self.covered[drawn]).clamp_(min=0).sum(1)
        return gains.topk(size).indices

    def _cover(self, labelled: Tensor) -> None:
        for _, cosines in _cosines(labelled, self.pool):
            self.covered = self.covered.maximum(likeness(cosines.amax(0)))


def _cosines(these: Tensor, those: Tensor) -> Iterator[tuple[slice, Tensor]]:
    step = max(1, _BLOCK // len(those))
    for start in range(0, len(these), step):
        yield slice(start, start + step), these[start : start + step] @ those.T
