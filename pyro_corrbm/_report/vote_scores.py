"""The vote metrics of a stream of posteriors, from a few texts' draws at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from .. import metrics
from .._posterior.posterior import Posterior

_DRAWS = 3000
_BLOCK = 2**24  # probabilities held at once


class VoteScores:
    """``votes`` holds whole counts, and it and ``weights`` have a row for each text of the stream."""

    def __init__(self, votes: pd.DataFrame, weights: np.ndarray, level: float) -> None:
        self._votes, self._weights, self._level = votes, weights, level
        self._totals, self._done = np.zeros(2), 0

    def watching(self, posteriors: Iterable[Posterior]) -> Iterator[Posterior]:
        """Score each posterior as it passes, so that no text is encoded twice."""
        for posterior in posteriors:
            step = max(1, _BLOCK // (_DRAWS * len(posterior.classes)))
            for start in range(0, len(posterior), step):
                self._add(posterior[start : start + step])
            yield posterior

    def means(self) -> dict[str, float]:
        loss, held = (self._totals / self._weights.sum()).tolist()
        return {"vote_loss": loss, "vote_coverage": held}

    def _add(self, posterior: Posterior) -> None:
        rows, classes = slice(self._done, self._done + len(posterior)), posterior.classes
        votes, weights, draws = (
            self._votes.iloc[rows],
            self._weights[rows],
            posterior.sample(_DRAWS, self._done),
        )
        loss = metrics.vote_loss(votes, draws, classes=classes, sample_weight=weights)
        held = metrics.vote_coverage(votes, draws, classes=classes, level=self._level, sample_weight=weights)
        self._totals += weights.sum() * np.array([loss, held])
        self._done = rows.stop
