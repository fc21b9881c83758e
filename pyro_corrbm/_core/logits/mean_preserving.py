"""A posterior that takes its mean from one distribution and its spread from another."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from torch import Tensor

from .base import MEAN_DRAWS, LogitPosterior


@dataclass(frozen=True)
class MeanPreserving(LogitPosterior):
    """``spread``, moved to where its mean is that of ``calibrated``.

    So a change of width costs no calibration, and the move is worked out only when draws are wanted.
    """

    calibrated: LogitPosterior
    spread: LogitPosterior

    per_text = (*LogitPosterior.per_text, "calibrated", "spread")

    @classmethod
    def of(cls, calibrated: LogitPosterior, spread: LogitPosterior) -> MeanPreserving:
        return cls(calibrated.location, calibrated, spread)

    @cached_property
    def _mean(self) -> Tensor:
        return self.calibrated.mean()

    @cached_property
    def _moved(self) -> LogitPosterior:
        return self.spread.with_mean(self._mean)

    def adjusted(self, temperature: float = 1.0, shift: Tensor | float = 0.0) -> Self:
        calibrated = self.calibrated.adjusted(temperature, shift)
        return replace(self, location=calibrated.location, calibrated=calibrated)

    def mean(self, draws: int = MEAN_DRAWS) -> Tensor:
        return self._mean.clone()

    def sample(self, count: int, seed: int) -> Tensor:
        return self._moved.sample(count, seed)

    def fixed_draws(self, count: int) -> Iterator[tuple[slice, Tensor]]:
        return self._moved.fixed_draws(count)

    def random_draws(self, count: int, seed: int) -> Iterator[Tensor]:
        return self._moved.random_draws(count, seed)
