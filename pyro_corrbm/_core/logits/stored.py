"""Draws that were costly to make, such as dropout passes or Markov chains."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..._utils.randomness import generator
from .base import LogitPosterior


@dataclass(frozen=True)
class StoredDraws(LogitPosterior):
    """A fixed number of draws. Asking for more repeats them."""

    #: How many Markov chains the draws are, one after another; None if their order means nothing.
    chains: int | None = field(default=None, kw_only=True)

    @property
    def n_draws(self) -> int:
        raise NotImplementedError

    def at(self, draws: Tensor | slice) -> Tensor:
        """The logits of these draws, ``[draw, text, class]``."""
        raise NotImplementedError

    def fixed_draws(self, count: int) -> Iterator[tuple[slice, Tensor]]:
        return ((rows, self[rows].at(slice(None)).transpose(0, 1)) for rows in self._blocks(self.n_draws))

    def random_draws(self, count: int, seed: int) -> Iterator[Tensor]:
        order = torch.randperm(self.n_draws, generator=generator(seed))
        return map(self.at, order[torch.arange(count) % self.n_draws].split(self._draws_per_block()))

    def sample(self, count: int, seed: int) -> Tensor:
        return self.stacked_draws(count, seed)

    def chained_draws(self, count: int, seed: int) -> Tensor:
        if self.chains is None:
            return super().chained_draws(count, seed)
        length = self.n_draws // self.chains
        kept = min(count, length)
        draws = torch.arange(self.n_draws).view(self.chains, length)[:, torch.arange(kept) * length // kept]
        return self.at(draws.flatten()).unflatten(0, draws.shape)


@dataclass(frozen=True)
class StoredLogits(StoredDraws):
    deviations: Tensor  # [text, draw, class]

    per_text = (*LogitPosterior.per_text, "deviations")

    @classmethod
    def of(cls, logits: Tensor, chains: int | None = None) -> StoredLogits:
        """From ``[draw, text, class]``."""
        return cls(logits.mean(0), (logits - logits.mean(0)).transpose(0, 1), chains=chains)

    @property
    def n_draws(self) -> int:
        return self.deviations.shape[1]

    def at(self, draws: Tensor | slice) -> Tensor:
        return self.location + self.deviations[:, draws].transpose(0, 1)


@dataclass(frozen=True)
class StoredWeights(StoredDraws):
    """Draws of the head's weights, whose logits are made a block at a time."""

    features: Tensor
    deviations: Tensor  # [draw, feature, class]

    per_text = (*LogitPosterior.per_text, "features")

    @classmethod
    def of(cls, weights: Tensor, features: Tensor, chains: int | None = None) -> StoredWeights:
        return cls(features @ weights.mean(0), features, weights - weights.mean(0), chains=chains)

    @property
    def n_draws(self) -> int:
        return len(self.deviations)

    def at(self, draws: Tensor | slice) -> Tensor:
        return self.location + self.features @ self.deviations[draws]
