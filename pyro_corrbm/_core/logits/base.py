"""What every distribution over logits can do."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import torch
from pyro.distributions import TorchDistribution
from torch import Tensor

from ..link import SOFTMAX, Link

# Saved models' predictions depend on this number.
MEAN_DRAWS = 512
BLOCK = 2**19  # numbers in one block of draws; small enough for the processor's cache


@dataclass(frozen=True)
class LogitPosterior:
    """The logits of a batch of texts: a location plus a spread.

    A subclass is a frozen dataclass that defines :meth:`sample`, and lists in ``per_text`` its fields that
    have a row for each text. Means, intervals and draws then all come from that one method.

    Parameters
    ----------
    location : Tensor of shape (n_texts, n_classes)
        f(x). Calibration and class shares move it, and the draws must move with it.
    link : Link, optional
        The likelihood's link, which the classifier fills in.
    """

    location: Tensor
    link: Link = field(default=SOFTMAX, kw_only=True)

    per_text: ClassVar[tuple[str, ...]] = ("location",)

    def __getitem__(self, rows: Any) -> Self:
        return replace(self, **{name: getattr(self, name)[rows] for name in self.per_text})

    def sample(self, count: int, seed: int) -> Tensor:
        """Joint draws of all the texts' logits, ``[draw, text, class]``, which the seed decides."""
        raise NotImplementedError

    def widened(self, factor: float | Tensor) -> Self:
        """The same location, with ``factor`` times the spread: a number, or ``[text, 1]``.

        It is needed only if the guide's :class:`CalibrationRule` changes the spread.
        """
        raise NotImplementedError

    def with_mean(self, mean: Tensor) -> Self:
        """The same spread, at the location where E π is ``mean``."""
        centred, location = self.adjusted(shift=-self.location), torch.empty_like(self.location)
        for rows, deviations in centred.fixed_draws(MEAN_DRAWS):
            location[rows] = self.link.location_for(mean[rows].float(), deviations)
        return centred.adjusted(shift=location)

    def vote_log_prob(self, votes: Tensor, label: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """log E Π p_k^votes_k, ``[text]``: the marginal likelihood of counts, less its constant.

        ``label`` maps logits to the log p of a vote. By default p is π.
        """
        log_prob = self.location.new_empty(len(votes))
        for rows, logits in self.fixed_draws(MEAN_DRAWS):
            of_draws = ((label or self.link.log)(logits) @ votes[rows, :, None])[..., 0]
            log_prob[rows] = of_draws.logsumexp(1) - math.log(logits.shape[1])
        return log_prob

    def adjusted(self, temperature: float = 1.0, shift: Tensor | float = 0.0) -> Self:
        """Move the location and keep the spread, so that calibration cannot narrow the logits."""
        return replace(self, location=self.location / temperature + shift)

    def mean(self, draws: int = MEAN_DRAWS) -> Tensor:
        """E π, ``[text, class]``, in float64."""
        mean = torch.empty(self.location.shape, dtype=torch.double)
        for rows, logits in self.fixed_draws(draws):
            mean[rows] = self.link(logits).mean(1)
        # Where float32 underflows, keep the classes in order and the log score finite.
        mean += 1e-40 * self.link(self.location.double())
        return mean / mean.sum(-1, keepdim=True) if self.link.exclusive else mean

    def at_site(self, latent: str) -> Any:
        """This distribution as Pyro samples it, at the site ``"logits"`` or ``"probs"``."""
        return _Draws(self, latent)

    def fixed_draws(self, count: int) -> Iterator[tuple[slice, Tensor]]:
        """Blocks of rows with their logits ``[text, draw, class]``, which no other text affects.

        Write each block's result into one array. Kept in a list, the small results can fragment the
        heap, so that the memory of the blocks is not used again.
        """
        for rows in self._blocks(count):
            texts = range(len(self.location))[rows]
            yield rows, torch.stack([self[row : row + 1].sample(count, 0)[:, 0] for row in texts])

    def random_draws(self, count: int, seed: int) -> Iterator[Tensor]:
        """Blocks of joint draws of all texts' logits, ``[draw, text, class]``."""
        step = self._draws_per_block()
        for start in range(0, count, step):
            yield self.sample(min(step, count - start), seed + start)

    def stacked_draws(self, count: int, seed: int) -> Tensor:
        """All of :meth:`random_draws`, with no second copy in memory."""
        logits, done = self.location.new_empty(count, *self.location.shape), 0
        for block in self.random_draws(count, seed):
            logits[done : done + len(block)] = block
            done += len(block)
        return logits

    def chained_draws(self, count: int, seed: int) -> Tensor:
        """``[chain, draw, text, class]``. Independent draws are one chain."""
        return self.stacked_draws(count, seed)[None]

    def _blocks(self, draws: int, size: int = BLOCK) -> Iterator[slice]:
        texts, classes = self.location.shape
        step = max(1, size // (draws * classes))
        return (slice(start, start + step) for start in range(0, texts, step))

    def _draws_per_block(self) -> int:
        return max(1, BLOCK // max(1, self.location.numel()))


class _Draws(TorchDistribution):
    """Logits that can be drawn, but whose density is unknown."""

    def __init__(self, logits: LogitPosterior, latent: str) -> None:
        self.logits, self.latent = logits, latent
        super().__init__(logits.location.shape[:1], logits.location.shape[1:], validate_args=False)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        draws = self.logits.sample(math.prod(sample_shape), int(torch.randint(2**31, ())))
        return (self.logits.link(draws) if self.latent == "probs" else draws).reshape(
            self.shape(sample_shape)
        )


def weight_draws_per_block(n_features: int, n_classes: int) -> int:
    """Set by the weights alone, so that a seed gives the same weights whatever the texts."""
    return max(1, min(8, BLOCK // (n_features * n_classes)))
