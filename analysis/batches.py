"""Batches with known class shares, drawn from rows that a fit has not seen."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

BATCH, DOMINANT = 500, 0.8
_SPARE = 1.3  # times the rows that a class is expected to need


@dataclass(frozen=True)
class Population:
    labels: np.ndarray  # [row] class indices
    rng: np.random.Generator
    size: int = BATCH

    def shifted_shares(self, batches: int = 1) -> np.ndarray:
        """Uniform over all mixes, but with no class past what its rows can supply to so many batches."""
        most = np.bincount(self.labels) / (_SPARE * batches * self.size)
        shares = self.rng.dirichlet(np.ones(len(most)))
        for _ in range(50):
            shares = np.minimum(shares, most)
            shares /= shares.sum()
        return shares

    def dominated_batch(self) -> tuple[int, np.ndarray]:
        """A class, and rows of which it has ``DOMINANT``. Only these are drawn with replacement."""
        supply = np.bincount(self.labels)
        dominant, others = int(self.rng.integers(len(supply))), self.rng.dirichlet(np.ones(len(supply) - 1))
        shares = np.insert((1 - DOMINANT) * others, dominant, DOMINANT)
        return dominant, self.rng.choice(len(self.labels), self.size, p=(shares / supply)[self.labels])

    def batches(self, *mixes: np.ndarray) -> list[np.ndarray]:
        """The rows of one batch for each mix, in random order. No row is used twice."""
        supply = np.bincount(self.labels)
        counts = self.rng.multinomial(self.size, mixes)
        while (counts.sum(0) > supply).any():
            counts = self.rng.multinomial(self.size, mixes)
        order = self.rng.permutation(len(self.labels))
        labels = self.labels[order]
        rank = pd.Series(labels).groupby(labels).cumcount().to_numpy()
        return [
            self.rng.permutation(order[(rank >= (end - count)[labels]) & (rank < end[labels])])
            for count, end in zip(counts, counts.cumsum(0), strict=True)
        ]
