"""Normal logits, whose means and intervals come from quasi-random draws."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Self

import torch
from torch import Tensor

from ..._utils.randomness import generator
from ..distributions import ScaledCorrelatedNormal
from .base import LogitPosterior, weight_draws_per_block


@lru_cache(maxsize=4)
def normal_points(count: int, dimension: int) -> Tensor:
    """Scrambled Sobol points and their mirror images. Saved models' predictions depend on them."""
    engine = torch.quasirandom.SobolEngine(dimension, scramble=True, seed=0)
    points = torch.special.ndtri(engine.draw(count // 2, dtype=torch.double).clamp(1e-9, 1 - 1e-9)).float()
    return torch.cat([points, -points])


@dataclass(frozen=True)
class NormalLogits(LogitPosterior):
    """A :class:`ScaledCorrelatedNormal` for each text, drawn independently."""

    scale: Tensor  # [text, class]
    correlation_tril: Tensor

    per_text = (*LogitPosterior.per_text, "scale")

    def sample(self, count: int, seed: int) -> Tensor:
        normal = self._normal(slice(None))
        return normal.place(normal.correlate(self._noise(count, generator(seed))))

    def widened(self, factor: float | Tensor) -> Self:
        return replace(self, scale=factor * self.scale)

    def fixed_draws(self, count: int) -> Iterator[tuple[slice, Tensor]]:
        noise = self._normal(slice(None)).correlate(normal_points(count, int(self.location.shape[1])))
        return ((rows, self._normal((rows, None)).place(noise)) for rows in self._blocks(count))

    def _normal(self, index: Any) -> ScaledCorrelatedNormal:
        return ScaledCorrelatedNormal(
            self.location[index], self.scale[index], self.correlation_tril, validate_args=False
        )

    def _noise(self, count: int, source: torch.Generator) -> Tensor:
        return self.location.new_empty(count, *self.location.shape).normal_(generator=source)


@dataclass(frozen=True)
class SharedNormalLogits(NormalLogits):
    """The same marginals, but a joint draw uses one set of weights for all texts."""

    loadings: Tensor  # [text, feature], of unit length

    per_text = (*NormalLogits.per_text, "loadings")

    def _draws_per_block(self) -> int:
        return weight_draws_per_block(self.loadings.shape[1], self.location.shape[1])

    def _noise(self, count: int, source: torch.Generator) -> Tensor:
        noise = self.location.new_empty(count, self.loadings.shape[1], self.location.shape[1])
        return self.loadings @ noise.normal_(generator=source)
