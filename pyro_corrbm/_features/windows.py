"""Cutting long texts into windows that the encoder can read, and pooling their vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .._data.inputs import whole_characters
from .portable import pooled
from .reader import Reader

_GROUP = 4096  # texts tokenised at once


@dataclass(frozen=True)
class Windows:
    """Some texts' windows, in order. A text that fits the encoder is its own one window."""

    texts: list[str]  # [window] ready for the network
    counts: np.ndarray  # [window] as from Reader.token_counts
    owners: np.ndarray  # [window] the text that it is from
    shares: np.ndarray  # [window] of that text's tokens
    truncated: np.ndarray  # [text] whether some of it goes unread

    @classmethod
    def of(cls, reader: Reader, texts: Sequence[str], chunk: bool) -> Windows:
        """Without ``chunk``, every text is one window, which the network truncates."""
        texts, reading = list(map(whole_characters, texts)), reader.reading
        counts = _token_counts(reader, windows := list(map(reading.clip, texts)))
        too_long = (counts > reader.max_length) | [chunk and reading.is_clipped(text) for text in texts]
        if not (chunk and too_long.any()):
            return cls(windows, counts, np.arange(len(texts)), np.ones(len(texts)), too_long)

        pieces, truncated = [[(window, 1.0)] for window in windows], np.zeros(len(texts), bool)
        for row in np.flatnonzero(too_long).tolist():
            pieces[row], truncated[row] = reading.split(texts[row], reader.tokenised)
        owners = np.repeat(np.arange(len(texts)), list(map(len, pieces)))
        windows, counts = [window for own in pieces for window, _ in own], counts[owners]
        new = np.flatnonzero(too_long[owners])
        counts[new] = _token_counts(reader, [windows[i] for i in new])
        return cls(
            windows, counts, owners, np.array([share for own in pieces for _, share in own]), truncated
        )

    @cached_property
    def firsts(self) -> np.ndarray:
        """``[text + 1]``: text i has the windows from ``firsts[i]`` up to ``firsts[i + 1]``."""
        return np.searchsorted(self.owners, np.arange(len(self.truncated) + 1))

    def subset(self, rows: np.ndarray) -> Windows:
        kept = np.concatenate([np.arange(self.firsts[row], self.firsts[row + 1]) for row in rows])
        owners = np.repeat(np.arange(len(rows)), np.diff(self.firsts)[rows])
        texts = [self.texts[i] for i in kept]
        return Windows(texts, self.counts[kept], owners, self.shares[kept], self.truncated[rows])

    def pooled(self, vectors: Tensor, dimension: int) -> Tensor:
        """A row for each text, from the windows' vectors, whose embedding has this ``dimension``."""
        means = vectors[self.firsts[:-1]]
        for row in np.flatnonzero(np.diff(self.firsts) > 1).tolist():
            own = slice(self.firsts[row], self.firsts[row + 1])
            means[row] = torch.from_numpy(pooled(vectors[own].numpy(), self.shares[own], dimension))
        return means


def _token_counts(reader: Reader, texts: list[str]) -> np.ndarray:
    """A repeated text is tokenised once."""
    distinct, counts = list(dict.fromkeys(texts)), dict[str, int]()
    for start in range(0, len(distinct), _GROUP):
        group = distinct[start : start + _GROUP]
        counts.update(zip(group, reader.token_counts(group).tolist(), strict=True))
    return np.array([counts[text] for text in texts])
