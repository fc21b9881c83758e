"""What a fitted guide believes about a batch of texts' logits, in a form that is cheap to draw from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from .._utils.randomness import seeded
from .distributions.log_dirichlet import LOG_LIMIT

# Saved models' predictions depend on this number and on `_normal_points`.
MEAN_DRAWS = 512
_BLOCK = 2**19  # numbers in one block of draws; small enough for the processor's cache


@lru_cache(maxsize=4)
def _normal_points(count: int, dimension: int) -> Tensor:
    """Quasi-random standard normal points: scrambled Sobol points and their mirror images."""
    uniform = torch.quasirandom.SobolEngine(dimension, scramble=True, seed=0).draw(
        count // 2, dtype=torch.double
    )
    points = torch.special.ndtri(uniform.clamp(1e-9, 1 - 1e-9)).float()
    return torch.cat([points, -points])


@dataclass(frozen=True)
class LogitPosterior:
    """Logits that are ``location`` plus a spread, which subclasses define. This class has none."""

    location: Tensor  # [text, class]

    _per_text: ClassVar[tuple[str, ...]] = ("location",)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in self._per_text})

    def adjusted(self, temperature: float = 1.0, shift: Tensor | float = 0.0) -> Self:
        """Move the location and keep the spread, so that calibration cannot narrow the logits."""
        return replace(self, location=self.location / temperature + shift)

    def mean(self, draws: int = MEAN_DRAWS) -> Tensor:
        """E softmax(z), ``[text, class]``, in float64."""
        mean = torch.empty(self.location.shape, dtype=torch.double)
        for rows, logits in self.fixed_draws(draws):
            mean[rows] = logits.softmax(-1).mean(1)
        # Where float32 underflows, keep the classes in order and the log score finite.
        mean += 1e-40 * self.location.double().softmax(-1)
        return mean / mean.sum(-1, keepdim=True)

    def fixed_draws(self, count: int) -> Iterator[tuple[slice, Tensor]]:
        """Blocks of rows with their logits ``[text, draw, class]``, which no other text affects."""
        draw, rows = self._fixed_sampler(count), slice(0, 1)
        while rows.start < len(self.location):
            logits = draw(rows)
            yield rows, logits
            # Sized by what came back, since beliefs without a spread give one draw for any count.
            rows = slice(rows.stop, rows.stop + max(1, _BLOCK // logits[0].numel()))

    def random_draws(self, count: int, seed: int) -> Iterator[Tensor]:
        """Blocks of joint draws of all texts' logits, ``[draw, text, class]``."""
        step = self._draws_per_block()
        for start in range(0, count, step):
            with seeded(seed + start):
                block = self._draw(min(step, count - start))
            yield block

    def _draws_per_block(self) -> int:
        return max(1, _BLOCK // max(1, self.location.numel()))

    def _fixed_sampler(self, count: int) -> Callable[[slice], Tensor]:
        return lambda rows: self.location[rows, None]

    def _draw(self, count: int) -> Tensor:
        return self.location.expand(count, -1, -1)


@dataclass(frozen=True)
class NormalLogits(LogitPosterior):
    """N(f, diag(h) P diag(h)), independently for each text."""

    scale: Tensor  # [text, class]
    correlation_tril: Tensor

    _per_text = (*LogitPosterior._per_text, "scale")

    def _fixed_sampler(self, count: int) -> Callable[[slice], Tensor]:
        noise = _normal_points(count, self.location.shape[1]) @ self.correlation_tril.T
        return lambda rows: torch.addcmul(self.location[rows, None], self.scale[rows, None], noise)

    def _draw(self, count: int) -> Tensor:
        return self.location + self.scale * (
            torch.randn(count, *self.location.shape) @ self.correlation_tril.T
        )


@dataclass(frozen=True)
class SharedWeightBeliefs(NormalLogits):
    """The same marginals, but a joint draw uses one set of weights for all texts."""

    loadings: Tensor  # [text, feature]: φ U^½, scaled to unit length

    _per_text = (*NormalLogits._per_text, "loadings")

    def _draws_per_block(self) -> int:
        # Set by the weights alone, so that a seed gives the same weights whatever the texts.
        return max(1, min(8, _BLOCK // (self.loadings.shape[1] * self.location.shape[1])))

    def _draw(self, count: int) -> Tensor:
        noise = torch.randn(count, self.loadings.shape[1], self.location.shape[1])
        return self.location + self.scale * (self.loadings @ noise @ self.correlation_tril.T)


@dataclass(frozen=True)
class StoredBeliefs(LogitPosterior):
    """Draws that were costly to make, such as dropout passes. Asking for more repeats them."""

    deviations: Tensor  # [text, draw, class]

    _per_text = (*LogitPosterior._per_text, "deviations")

    def _fixed_sampler(self, count: int) -> Callable[[slice], Tensor]:
        return lambda rows: self.location[rows, None] + self.deviations[rows]

    def random_draws(self, count: int, seed: int) -> Iterator[Tensor]:
        order = torch.randperm(self.deviations.shape[1], generator=torch.Generator().manual_seed(seed))
        for draw in range(count):
            yield (self.location + self.deviations[:, order[draw % len(order)]])[None]


class _SampledBeliefs(LogitPosterior):
    """For distributions without quasi-random draws: every text is drawn alone from the same seed."""

    def _sample(self, rows: slice, count: int) -> Tensor:
        raise NotImplementedError

    def _fixed_sampler(self, count: int) -> Callable[[slice], Tensor]:
        def one_text(row: int) -> Tensor:
            with seeded(0):
                return self._sample(slice(row, row + 1), count)[:, 0]

        return lambda rows: torch.stack([one_text(row) for row in range(len(self.location))[rows]])

    def _draw(self, count: int) -> Tensor:
        return self._sample(slice(None), count)


class DirichletBeliefs(_SampledBeliefs):
    """Dirichlet(exp location), as logits: the logs of independent gamma draws."""

    def mean(self, draws: int = MEAN_DRAWS) -> Tensor:
        return self._log_concentration(slice(None)).softmax(-1)

    def _log_concentration(self, rows: slice) -> Tensor:
        # Shifted and not clipped at the top, which keeps the mean; draws there have no spread anyway.
        location = self.location[rows].double()
        excess = (location.amax(-1, keepdim=True) - LOG_LIMIT).clamp(min=0)
        return (location - excess).clamp(min=-2 * LOG_LIMIT)

    def _sample(self, rows: slice, count: int) -> Tensor:
        # Gamma(α) = Gamma(α + 1) U^(1/α), whose log does not underflow at small α.
        alpha = self._log_concentration(rows).exp()
        boosted = torch.distributions.Gamma(alpha + 1, 1.0).sample((count,))
        return (boosted.log() - torch.empty_like(boosted).exponential_() / alpha).float()


@dataclass(frozen=True)
class CustomBeliefs(_SampledBeliefs):
    """Any distribution from a user's guide."""

    family: Callable[[Tensor, Tensor], Any]
    features: Tensor
    trained_location: Tensor
    over_probs: bool

    _per_text = (*LogitPosterior._per_text, "features", "trained_location")

    @torch.no_grad()
    def _sample(self, rows: slice, count: int) -> Tensor:
        draws = self.family(self.features[rows], self.trained_location[rows]).sample((count,))
        logits = draws.clamp(min=torch.finfo(draws.dtype).tiny).log() if self.over_probs else draws
        return logits + (self.location[rows] - self.trained_location[rows])
