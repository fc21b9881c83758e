"""Logits known by their draws alone: from any distribution of a user's, or stored, as of dropout or NUTS."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from pyro.distributions import TransformedDistribution
from torch import Tensor
from torch.distributions import AffineTransform, Distribution

from ..._utils.randomness import generator, seeded
from .base import LogitPosterior, weight_draws_per_block

# The weights are drawn again for each block of texts, so these blocks are large.
_WEIGHTS_BLOCK = 2**24


def as_logits(draws: Tensor, latent: str) -> Tensor:
    """Logits for draws of the site ``"logits"`` or ``"probs"``."""
    return draws.clamp(min=torch.finfo(draws.dtype).tiny).log() if latent == "probs" else draws


@dataclass(frozen=True)
class _Sampled(LogitPosterior):
    features: Tensor
    trained_location: Tensor  # which the guide's own draws lie around
    factor: float | Tensor = field(default=1.0, kw_only=True)

    per_text = (*LogitPosterior.per_text, "features", "trained_location")

    def __getitem__(self, rows: Any) -> Self:
        part = super().__getitem__(rows)
        return replace(part, factor=self.factor[rows]) if isinstance(self.factor, Tensor) else part

    def sample(self, count: int, seed: int) -> Tensor:
        with seeded(seed), torch.no_grad():
            return self.location + self.factor * (self._from_guide(count) - self.trained_location)

    def widened(self, factor: float | Tensor) -> Self:
        return replace(self, factor=factor * self.factor)

    def _from_guide(self, count: int) -> Tensor:
        raise NotImplementedError


@dataclass(frozen=True)
class SampledLogits(_Sampled):
    """A distribution for each text, over its logits or its probabilities."""

    distribution: Callable[[Tensor], Distribution]
    latent: str

    def at_site(self, latent: str) -> Any:
        if latent != "logits":
            return super().at_site(latent)
        move = AffineTransform(self.location - self.factor * self.trained_location, self.factor, event_dim=1)
        return TransformedDistribution(self.distribution(self.features), move)

    def _from_guide(self, count: int) -> Tensor:
        return as_logits(self.distribution(self.features).sample((count,)), self.latent)


@dataclass(frozen=True)
class SampledWeights(_Sampled):
    """One distribution over the head's weights, for all texts."""

    distribution: Distribution

    def fixed_draws(self, count: int) -> Iterator[tuple[slice, Tensor]]:
        for rows in self._blocks(count, _WEIGHTS_BLOCK):
            yield rows, self[rows].stacked_draws(count, 0).transpose(0, 1)

    def _draws_per_block(self) -> int:
        return weight_draws_per_block(self.features.shape[1], self.location.shape[1])

    def _from_guide(self, count: int) -> Tensor:
        return self.features @ self.distribution.sample((count,))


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
