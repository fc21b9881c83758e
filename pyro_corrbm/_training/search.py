"""Choosing the options left at "auto". Each fold builds its own words, features and P0."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._core.logits import LogitPosterior, PointLogits
from .._core.parts import Ladder
from .._model.spec import ModelSpec
from .._utils.randomness import seeded
from .folds import Fold, deal
from .ladders import climb
from .mode import at_mode
from .rows import Rows
from .stages import train
from .temperature import Scorer

# A prior's scales depend little on the number of rows, so the search needs only about this many.
_SEARCH_ROWS, _SEARCH_ROWS_PER_CLASS = 2000, 10

Choices = dict[str, Any]


class Chosen(NamedTuple):
    """A resolved spec, and what the search has worked out on the way."""

    spec: ModelSpec
    searched: Sequence[Rows] = ()

    def trainings(self, rows: Rows, folds: Sequence[Fold]) -> Iterator[Rows]:
        """Each fold's training rows. Where the search had all of them, its features and mode come too."""
        for fold, own in zip_longest(folds, self.searched):
            whole = own is not None and len(own) == len(fold.training)
            yield own if whole else rows.subset(fold.training).weighing_words(self.spec.word_weight)


def choose_options(spec: ModelSpec, rows: Rows, folds: Sequence[Fold], tick: Callable[[], object]) -> Chosen:
    """Resolve the spec: first the options that move the mode, and then those of the guide's spread."""
    of_mode, of_spread = spec.mode_ladders(rows.context), spec.spread_ladders(rows.context)
    choices = {name: ladder.start for name, ladder in (of_mode | of_spread).items()}
    if not (folds and choices):
        return Chosen(spec.resolved(choices))
    search = _Search(spec, rows, folds, tick)
    choices, searched = search.by_modes(of_mode, choices) if of_mode else (choices, [])
    choices = search.by_trained_guides(of_spread, choices) if of_spread else choices
    return Chosen(spec.resolved(choices), searched)


class _Search:
    def __init__(
        self, spec: ModelSpec, rows: Rows, folds: Sequence[Fold], tick: Callable[[], object]
    ) -> None:
        self.spec, self.tick = spec, tick
        trainings = [_thinned(rows.subset(fold.training)) for fold in folds]

        @lru_cache(maxsize=2)  # the best weight so far, and its rival
        def at_weight(word_weight: float) -> tuple[list[Rows], list[Tensor]]:
            """Each fold's training rows, and its held-out rows' features."""
            weighted = [training.weighing_words(word_weight) for training in trainings]
            return weighted, [
                rows.features_by(training.feature_map, fold.held_out)
                for training, fold in zip(weighted, folds, strict=True)
            ]

        self.at_weight = at_weight
        self.scorer = Scorer(rows.likelihood, rows.labels[np.concatenate([fold.held_out for fold in folds])])

    def by_modes(self, ladders: dict[str, Ladder], fixed: Choices) -> tuple[Choices, list[Rows]]:
        """Modes are quick to find, and free of noise."""
        spec = self.spec

        def attempt(choices: Choices, best: list[Rows] | None) -> tuple[Tensor, list[Rows]]:
            candidate, modes, at_modes = spec.resolved(fixed | choices), [], []
            trainings, features = self.at_weight(candidate.word_weight)
            if best and best[0].word_weight == candidate.word_weight:
                trainings = best
            for rows, held_out in zip(trainings, features, strict=True):
                weights = at_mode(candidate, rows).guide.head.weights.detach()
                modes.append(held_out @ weights)
                at_modes.append(rows.starting_at(weights))
                self.tick()
            return self._losses([PointLogits(torch.cat(modes))]), at_modes

        choices, searched = climb(ladders, attempt)
        if "prior__sigma0" in choices and spec.on_weights and spec.prior.is_normal():
            choices["prior__sigma0"] = spec.guide.sigma0_from_mode(
                choices["prior__sigma0"], searched[0].context
            )
        return fixed | choices, searched

    def by_trained_guides(self, ladders: dict[str, Ladder], fixed: Choices) -> Choices:
        @seeded(0)  # so that the candidates differ by their options, and less by their draws
        def attempt(choices: Choices, best: None) -> tuple[Tensor, None]:
            candidate, posteriors = self.spec.resolved(fixed | choices), []
            for rows, features in zip(*self.at_weight(candidate.word_weight), strict=True):
                posteriors.append(train(candidate, rows)[0].logit_posterior(features))
                self.tick()
            return self._losses(posteriors), None

        return fixed | climb(ladders, attempt)[0]

    def _losses(self, posteriors: Sequence[LogitPosterior]) -> Tensor:
        cautious = self.spec.guide.calibration_rule().cautious
        return self.scorer.log_losses(posteriors, 1.0 if cautious else self.scorer.temperature(posteriors))


def _thinned(rows: Rows) -> Rows:
    piles = len(rows) // max(_SEARCH_ROWS, _SEARCH_ROWS_PER_CLASS * len(rows.classes))
    if piles < 2:
        return rows
    labels = rows.likelihood.strata(rows.labels).numpy()
    one_of_each = np.unique(labels, return_index=True)[1]
    return rows.subset(np.union1d(deal(labels, piles, seed=0)[0], one_of_each))
