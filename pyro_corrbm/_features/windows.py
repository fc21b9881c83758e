"""Cutting long texts into windows that the encoder can read, and pooling their vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from .._data.inputs import whole_characters
from .network import Network

#: A text is read up to this many tokens, some 35,000 English words, in however many windows that takes.
MOST_TOKENS = 50_000
#: No more of a text is even looked at, so that a huge one costs what one at the limit does.
MOST_CHARACTERS = 10 * MOST_TOKENS
_GROUP = 4096  # texts tokenised at once


@dataclass(frozen=True)
class Windows:
    """Some texts' windows, in order. A text that fits the encoder is its own one window."""

    texts: list[str]  # [window] ready for the network
    counts: np.ndarray  # [window] as from Network.token_counts
    owners: np.ndarray  # [window] the text that it is from
    shares: np.ndarray  # [window] of that text's tokens
    truncated: np.ndarray  # [text] whether some of it goes unread

    @classmethod
    def of(cls, network: Network, texts: Sequence[str], chunk: bool) -> Windows:
        """Without ``chunk``, every text is one window, which the network truncates."""
        windows = [network.clip(text) for text in texts]
        counts = _token_counts(network, windows)
        too_long = counts > network.max_length
        if chunk:  # what was clipped may follow a long run of few tokens
            too_long |= np.array([len(text.strip()) for text in texts]) > network.most_characters
        if not (chunk and too_long.any()):
            return cls(windows, counts, np.arange(len(texts)), np.ones(len(texts)), too_long)

        pieces, truncated = [[(window, 1.0)] for window in windows], np.zeros(len(texts), bool)
        for row in np.flatnonzero(too_long).tolist():
            pieces[row], truncated[row] = _split(network, texts[row])
        owners = np.repeat(np.arange(len(texts)), list(map(len, pieces)))
        windows, counts = [window for own in pieces for window, _ in own], counts[owners]
        new = np.flatnonzero(too_long[owners])
        counts[new] = _token_counts(network, [windows[i] for i in new])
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

    def pooled(self, vectors: Tensor) -> Tensor:
        """Each text's mean over its tokens' windows, as long as their vectors are on average."""
        if len(vectors) == len(self.truncated):
            return vectors
        with_lengths = torch.cat([vectors, vectors.norm(dim=1, keepdim=True)], 1)
        weighted = torch.from_numpy(self.shares).float()[:, None] * with_lengths
        means = torch.zeros(len(self.truncated), weighted.shape[1])
        means.index_add_(0, torch.from_numpy(self.owners), weighted)
        # A mean of unlike vectors is short, and would otherwise mark every long text as such.
        rescaled = nn.functional.normalize(means[:, :-1], dim=1) * means[:, -1:]
        return torch.where(torch.from_numpy(np.diff(self.firsts) > 1)[:, None], rescaled, means[:, :-1])


def _token_counts(network: Network, texts: list[str]) -> np.ndarray:
    """A repeated text is tokenised once."""
    distinct, counts = list(dict.fromkeys(texts)), dict[str, int]()
    for start in range(0, len(distinct), _GROUP):
        group = distinct[start : start + _GROUP]
        counts.update(zip(group, network.token_counts(group).tolist(), strict=True))
    return np.array([counts[text] for text in texts])


def _split(network: Network, whole: str) -> tuple[list[tuple[str, float]], bool]:
    """Windows with their shares, and whether they stop short of the text's end."""
    text, room = whole_characters(whole[:MOST_CHARACTERS]), network.room
    starts = [0, *network.token_starts(text)[1:], len(text)]
    tokens = len(starts) - 1
    read, cuts = min(tokens, MOST_TOKENS), [0]
    while read - cuts[-1] > room:
        # Between two words, if the last quarter of the window has such a place.
        places = range(cuts[-1] + room, cuts[-1] + 3 * room // 4, -1)
        spaced = (at for at in places if any(map(str.isspace, text[starts[at] - 1 : starts[at] + 1])))
        cuts.append(next(spaced, places[0]))
    for cut in cuts[1:]:  # a tokenizer that keeps a space takes it as part of the next word
        starts[cut] -= text[starts[cut] - 1] == " "
    pieces = [
        (network.stripped(text[starts[first] : starts[end]]), (end - first) / read)
        for first, end in zip(cuts, [*cuts[1:], read], strict=True)
    ]
    return pieces, tokens > read or len(whole) > MOST_CHARACTERS
