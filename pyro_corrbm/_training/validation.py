"""Scoring predictions for held-out rows, and choosing by those scores."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self, TypeVar

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn.functional import cross_entropy

from .. import _tuned
from .._core.link import SMALLEST
from .._core.logits import LogitPosterior, PointLogits
from .._core.parts import Ladder
from .._data.set_targets import SetLabels
from .._data.targets import Labels, trimmed
from .._model.pair import ModelGuidePair
from .._model.programs import Model
from ..likelihoods import Categorical, Votes
from .label_calibration import shared_line
from .rows import Split

Trial = TypeVar("Trial")
#: After each fold: the losses of the rows held out so far, and a trial that later attempts can start from.
Progress = Iterator[tuple[Tensor, Trial]]
_SWEEPS = 2
_FEWEST_TO_GIVE_UP = 50  # rows, since fewer say too little of how the gains scatter
_DRAWS = 64  # the error of each row's mean averages out over the rows


class Predicted(NamedTuple):
    """A fold's model, with its logits for texts that it has not trained on, and their labels."""

    model: Model
    logits: LogitPosterior
    labels: Labels

    def log_prob(self, logits: Tensor) -> Tensor:
        return self.model.observed(logits, self.labels.values).log_prob(self.labels.values)

    def losses_of(self, mean: Tensor) -> Tensor:
        return self.model.likelihood.held_out_loss(mean, self.log_prob)

    def losses_at(self, temperature: float) -> Tensor:
        """A search asks this of modes many times, and for those the usual loss is the cross-entropy."""
        is_usual = type(self.model.likelihood) in (Categorical, Votes)
        if is_usual and isinstance(self.logits, PointLogits) and self.labels.values.dim() == 1:
            losses = cross_entropy(self.logits.location / temperature, self.labels.values, reduction="none")
            return losses.clamp_(max=-math.log(SMALLEST))
        return self.losses_of(_mean(self, temperature))


class Scorer:
    """The losses of some folds' texts, each by its trimmed weight."""

    def __init__(self, folds: Iterable[Predicted]) -> None:
        self.folds = list(folds)
        self.mass = torch.cat([fold.labels.weights for fold in self.folds])
        self.weights = torch.from_numpy(trimmed(self.mass.cpu().numpy())).to(self.mass.device)

    @classmethod
    def of_modes(cls, pairs: Iterable[ModelGuidePair], splits: Iterable[Split]) -> Self:
        return cls(
            Predicted(pair.model, pair.mode(split.features), split.held_out.labels)
            for pair, split in zip(pairs, splits, strict=True)
        )

    @torch.no_grad()
    def log_losses(self, temperature: float | None = None) -> Tensor:
        """By default at the best temperature, which with several labels a text comes with a shift."""
        if temperature is None and isinstance(self.folds[0].labels, SetLabels):
            logits, labels = self.cells()
            means = shared_line(logits, labels)(logits).double().sigmoid()
            by_fold = means.split([len(fold.labels) for fold in self.folds])
            losses = list(map(Predicted.losses_of, self.folds, by_fold))
        else:
            temperature = temperature or self.temperature()
            losses = [fold.losses_at(temperature) for fold in self.folds]
        return self.weights * torch.cat(losses).double() / self.mass

    def cells(self) -> tuple[Tensor, Tensor]:
        """With several labels a text: the logit of each one's mean, and the labels by the trimmed weights."""
        logits = torch.cat([fold.logits.link.inverse(_mean(fold, 1.0)) for fold in self.folds])
        labels = torch.cat([fold.labels.values for fold in self.folds])
        return logits.float(), labels * (self.weights / self.mass)[:, None, None]

    def brier_losses(self, temperature: float) -> Tensor:
        errors = torch.cat([_mean(fold, temperature) - fold.labels.shares for fold in self.folds])
        return self.weights * errors.square().sum(1)

    def temperature(self, losses: Callable[[float], Tensor] | None = None) -> float:
        """The mode under a normal prior on log T, as a few rows, all of them right, would drive it to 0."""

        def objective(log_temperature: float) -> float:
            total = (losses or self.log_losses)(math.exp(log_temperature)).sum().item()
            return total + 0.5 * (log_temperature / _tuned.LOG_SCALE_SD) ** 2

        return math.exp(
            minimize_scalar(objective, bounds=(-4, 3), method="bounded", options={"xatol": 0.03}).x
        )


def _mean(fold: Predicted, temperature: float) -> Tensor:
    return fold.logits.adjusted(temperature).mean(_DRAWS)


def coordinate_search(
    ladders: Mapping[str, Ladder], attempt: Callable[[dict[str, Any], Trial | None], Progress[Trial]]
) -> tuple[dict[str, Any], Tensor, Trial]:
    """Move one option at a time along its ladder, for as long as the held-out loss falls.

    ``attempt(choices, best)`` works through the folds, and is given up once it is unlikely to win. The best
    choices are returned, with their losses and their trial.
    """
    rungs = {name: ladder.values.index(ladder.start) for name, ladder in ladders.items()}

    def choices(at: Mapping[str, int]) -> dict[str, Any]:
        return {name: ladders[name].values[rung] for name, rung in at.items()}

    best, tried = list(attempt(choices(rungs), None)), [rungs]
    for name, ladder in [*ladders.items()] * _SWEEPS:
        for step in (1, -1):
            while 0 <= rungs[name] + step < len(ladder.values):
                if (neighbour := {**rungs, name: rungs[name] + step}) in tried:
                    break
                tried.append(neighbour)
                if not (winner := _raced(attempt(choices(neighbour), best[-1][1]), best, ladder)):
                    break
                rungs, best = neighbour, winner
    return choices(rungs), *best[-1]


def _raced(
    progress: Progress[Trial], best: list[tuple[Tensor, Trial]], ladder: Ladder
) -> list[tuple[Tensor, Trial]]:
    """All of a candidate's progress if it beats the best so far, and otherwise none."""
    done = []
    for (losses, trial), (rival, _) in zip(progress, best, strict=True):
        to_come = len(best[-1][0]) - len(losses)
        if not beats(losses, rival, errors=ladder.errors, margin=ladder.margin, to_come=to_come):
            return []
        done.append((losses, trial))
    return done


def beats(
    losses: Tensor, rival: Tensor, *, errors: float = 1.0, margin: float = 0.0, to_come: int = 0
) -> bool:
    """Whether the mean gain exceeds so many standard errors, and the share ``margin`` of the rival's loss.

    With rows still ``to_come``, it is whether that is within one standard deviation of what they may change.
    """
    gain, rows = rival - losses, len(losses) + to_come
    if len(gain) < (_FEWEST_TO_GIVE_UP if to_come else 2):
        return bool(to_come)
    hoped = gain.mean() + gain.std() * (1 / len(gain) - 1 / rows) ** 0.5
    return bool(hoped > errors * gain.std() / rows**0.5 and hoped > margin * rival.mean())
