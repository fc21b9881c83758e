"""The block of one further column, which may hold categories, numbers or both."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from ..._data.schema import cells_in, numbers_in
from ..._utils.records import column_values
from ..sharing import FEWEST_SHARING
from .base import Block, Inputs

_MOST_CATEGORIES, _MOST_KNOTS = 200, 12


@dataclass(frozen=True)
class Column(Block):
    """A missing value is a category, and one that is rare or new has no flag.

    A number's effect is linear between knots and flat beyond them, so a skew or an outlier does no harm.
    """

    kind: ClassVar[str] = "column"
    reads_texts: ClassVar[bool] = True

    categories: Tensor
    knots: Tensor  # the means of runs of the sorted numbers
    usual: Tensor  # [ramp]

    @classmethod
    def name(cls, position: int) -> str:
        return f"{cls.kind}-{position}"

    @staticmethod
    def read(inputs: Inputs, name: str) -> np.ndarray:
        return cells_in(inputs.texts or [], int(name.partition("-")[2]))

    @classmethod
    def fitted(cls, table: np.ndarray) -> Self:
        is_number = np.isfinite(numbers_in(table))
        categories, counts = np.unique(table[~is_number, 0], return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
        knots = _knots(table[is_number, 1])
        ramps = column_values(table[is_number], categories[:0], knots, np.zeros_like(knots[1:]))
        usual = ramps.sum(0) / max(1, len(ramps))
        kept = commonest[(counts[commonest] >= FEWEST_SHARING) & (counts[commonest] < len(table))]
        return cls(*map(torch.tensor, (categories[kept], knots, usual)))

    def __len__(self) -> int:
        return len(self.categories) + len(self.usual)

    def values(self, table: np.ndarray) -> Tensor:
        return torch.from_numpy(column_values(table, *(own.numpy() for own in vars(self).values())))

    def words_read(self, text: str, windows: Sequence[str]) -> Collection[str]:
        return ()


def _knots(numbers: np.ndarray) -> np.ndarray:
    """Equal numbers share a run, so each of a few common codes gets a knot of its own."""
    values, counts = np.unique(numbers, return_counts=True)
    least = max(FEWEST_SHARING, len(numbers) / _MOST_KNOTS * (len(values) > _MOST_KNOTS))
    runs, totals, start = np.zeros(len(values), int), np.append(0, counts.cumsum()), 0
    while (start := int(np.searchsorted(totals, totals[start] + least))) < len(values):
        runs[start:] += totals[-1] - totals[start] >= FEWEST_SHARING
    knots = np.unique(np.bincount(runs, values * counts) / np.bincount(runs, counts))
    return knots if len(knots) > 1 else knots[:0]
