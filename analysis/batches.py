"""Batches with known class shares, drawn without replacement from rows that a fit has not seen."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

BATCH = 500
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
