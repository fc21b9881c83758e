"""The logits of the package's own distributions. Normal means and intervals come from quasi-random draws."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import torch
from torch import Tensor

from ..._utils.matrices import Matrix
from ..._utils.randomness import generator
from ..distributions import ScaledCorrelatedNormal
from ..distributions.log_dirichlet import LOG_LIMIT, LogDirichlet, log_gamma_draws
from .base import MEAN_DRAWS, LogitPosterior, weight_draws_per_block


class PointLogits(LogitPosterior):
    """Logits with no spread."""

    def sample(self, count: int, seed: int) -> Tensor:
        return self.location.expand(count, -1, -1)

    def widened(self, factor: float | Tensor) -> Self:
        return self

    def mean(self, draws: int = MEAN_DRAWS) -> Tensor:
        return self.link(self.location.double())

    def fixed_draws(self, count: int) -> Iterator[tuple[slice, Tensor]]:
        return ((rows, self.location[rows, None]) for rows in self._blocks(1))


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
    correlation_tril: Matrix

    per_text = (*LogitPosterior.per_text, "scale")

    def sample(self, count: int, seed: int) -> Tensor:
        normal = self._normal(slice(None))
        return normal.place(normal.correlate(self._noise(count, generator(seed))))

    def widened(self, factor: float | Tensor) -> Self:
        return replace(self, scale=factor * self.scale)

    def fixed_draws(self, count: int) -> Iterator[tuple[slice, Tensor]]:
        noise = self._normal(slice(None)).correlate(normal_points(count, int(self.location.shape[1])))
        return ((rows, self._normal((rows, None)).place(noise)) for rows in self._blocks(count))

    def at_site(self, latent: str) -> Any:
        return self._normal(slice(None)) if latent == "logits" else super().at_site(latent)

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


class DirichletLogits(LogitPosterior):
    """Dirichlet(exp location), as the logs of independent gamma draws. Its mean is exact."""

    def sample(self, count: int, seed: int) -> Tensor:
        return log_gamma_draws(self._log_concentration().exp().expand(count, -1, -1), generator(seed)).float()

    def widened(self, factor: float | Tensor) -> Self:
        # The variance of a log gamma draw is about 1/α.
        return replace(self, location=self.location - 2 * torch.as_tensor(factor).log())

    def with_mean(self, mean: Tensor) -> Self:
        return replace(self, location=mean.clamp(min=1e-30).log().float() + self.location.logsumexp(-1, True))

    def vote_log_prob(self, votes: Tensor, label: Any = None) -> Tensor:
        assert label is None
        alpha = self._log_concentration().exp()
        total = alpha.sum(-1)
        return (
            ((alpha + votes).lgamma() - alpha.lgamma()).sum(-1)
            + total.lgamma()
            - (total + votes.sum(-1)).lgamma()
        )

    def mean(self, draws: int = MEAN_DRAWS) -> Tensor:
        return self.link(self._log_concentration())

    def at_site(self, latent: str) -> Any:
        return (
            LogDirichlet(self._log_concentration().float()) if latent == "probs" else super().at_site(latent)
        )

    def _log_concentration(self) -> Tensor:
        # Shifted and not clipped at the top, which keeps the mean; draws there have no spread anyway.
        location = self.location.double()
        excess = (location.amax(-1, keepdim=True) - LOG_LIMIT).clamp(min=0)
        return (location - excess).clamp(min=-2 * LOG_LIMIT)


@dataclass(frozen=True)
class MeanPreserving(LogitPosterior):
    """``spread``, moved to where its mean is that of ``calibrated``.

    So a change of width costs no calibration, and the move is worked out only when draws are wanted.
    """

    calibrated: LogitPosterior
    spread: LogitPosterior

    per_text = (*LogitPosterior.per_text, "calibrated", "spread")

    @classmethod
    def of(cls, calibrated: LogitPosterior, spread: LogitPosterior) -> Self:
        link = calibrated.link
        return cls(calibrated.location, calibrated, replace(spread, link=link), link=link)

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

    def at_site(self, latent: str) -> Any:
        return self._moved.at_site(latent)
