"""Logits from any distribution that can be sampled, as a user's guide may return."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.distributions import Distribution

from ..._utils.randomness import seeded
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
