"""Using unlabelled texts, if validation favours that.

A head without them, the teacher, guesses their labels. The guesses move the prior's mean and are never rows,
so they add nothing to the likelihood. Each fold has its own teacher, which has not seen its held-out labels.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._core.logits import PointLogits
from .._core.parts import Context, Ladder
from .._data.targets import FEWEST_TEXTS
from .._model.pair import ModelGuidePair
from .._model.spec import ModelSpec
from .folds import Fold
from .ladders import beats, climb
from .mode import at_mode
from .pool import discriminants
from .rows import Rows
from .search import Chosen, choose_options
from .temperature import Scorer

_POOL_WEIGHTS = Ladder((2.0, 4.0, 8.0, 13.0, 20.0, 30.0), 13.0)
# Beside the pool's weight. σ0 is left as it was chosen, since for a guide on the weights it is the width.
_CHOSEN_AGAIN = ("prior__weight_scale", "prior__description_weight")


class Lesson(NamedTuple):
    """Some rows, the head that they give alone, and the classes' directions by its guesses."""

    rows: Rows
    teacher: ModelGuidePair
    directions: Tensor

    @classmethod
    @torch.no_grad()
    def of(
        cls, rows: Rows, teacher: ModelGuidePair, temperature: float, held_out: tuple[Tensor, Tensor]
    ) -> Lesson:
        """The held-out texts, given by their vectors and features, join the pool without their labels.

        A text's own guess makes the head surer of it, most of all in a small pool. Calibration must see that.
        """
        assert rows.pool is not None
        vectors, joining = held_out
        features = torch.cat([rows.pool.features_by(rows.feature_map), joining])
        known = rows.described | (rows.context.counts > 0)
        logits = (teacher.guide.head(features) / temperature).masked_fill(~known, -torch.inf)
        shares = torch.cat([rows.pool.guessed(logits.softmax(1), vectors), rows.shares.to_dense()])
        return cls(rows, teacher, discriminants(torch.cat([features, rows.mean_features]), shares, known))

    def context(self, spec: ModelSpec) -> Context:
        return replace(self.rows.context, pool_weights=spec.pool_weight * self.directions)


@dataclass(frozen=True)
class Guesses:
    """What a fit that uses the pool trains with."""

    spec: ModelSpec
    of_folds: list[Lesson]
    teacher: ModelSpec
    temperature: float = 1.0  # the teachers'

    def context(self, rows: Rows) -> Context:
        none = rows.vectors[:0], rows.mean_features[:0]
        return Lesson.of(rows, at_mode(self.teacher, rows), self.temperature, none).context(self.spec)


class _Trial(NamedTuple):
    chosen: Chosen  # without the pool
    guesses: Guesses | None = None
    losses: Tensor = torch.empty(0)  # held out, and with the guesses if there are any


def choose_options_and_guesses(
    given: ModelSpec, rows: Rows, folds: Sequence[Fold], tick: Callable[[], object]
) -> tuple[Chosen, Guesses | None]:
    """The options for a head without the pool, and the pool's guesses unless it is to be left out."""
    best = _try_pool(given, rows, folds, tick)
    if (
        len(best.losses)
        and best.chosen.spec.word_weight
        and given.word_ladder
        and 0 in given.word_ladder.values
    ):
        # The words were weighed without the pool, and the embedding alone may gain far more from it.
        plain = _try_pool(replace(given, word_ladder=None), rows, folds, tick)
        if plain.guesses and beats(plain.losses, best.losses, errors=0):
            best = plain
    return best.chosen, best.guesses


def _try_pool(given: ModelSpec, rows: Rows, folds: Sequence[Fold], tick: Callable[[], object]) -> _Trial:
    found = choose_options(given, rows, folds, tick)
    if rows.pool is None:
        return _Trial(found)
    chosen, rows = found.spec, rows.weighing_words(found.spec.word_weight)
    trainings, ladders = list(found.trainings(rows, folds)), _ladders(given, chosen, rows.context)
    features = [
        rows.features_by(own.feature_map, fold.held_out) for own, fold in zip(trainings, folds, strict=True)
    ]

    def taught(teachers: list[ModelGuidePair], temperature: float) -> list[Lesson]:
        return [
            Lesson.of(own, teacher, temperature, (rows.vectors[fold.held_out], unseen))
            for own, teacher, fold, unseen in zip(trainings, teachers, folds, features, strict=True)
        ]

    if sum(len(fold.held_out) for fold in folds) < FEWEST_TEXTS:
        # Nothing can be shown, but classes that rest on descriptions already follow the embedding.
        if not (rows.described & (rows.context.counts == 0)).any():
            return _Trial(found)
        spec = chosen.resolved({name: ladder.start for name, ladder in ladders.items()})
        lessons = taught([at_mode(chosen, own) for own in trainings], 1.0)
        return _Trial(found, Guesses(spec, lessons, chosen))

    scorer = Scorer(rows.likelihood, rows.labels[np.concatenate([fold.held_out for fold in folds])])

    @torch.no_grad()
    def scored(pairs: list[ModelGuidePair]) -> tuple[Tensor, float]:
        tick()
        modes = [PointLogits(pair.guide.head(own)) for pair, own in zip(pairs, features, strict=True)]
        temperature = scorer.temperature(modes)
        return scorer.log_losses(modes, temperature), temperature

    teachers = [at_mode(chosen, own) for own in trainings]
    without, temperature = scored(teachers)
    lessons = taught(teachers, temperature)

    @cache
    def losses(**choices: Any) -> Tensor:
        spec = chosen.resolved(choices)
        return scored([at_mode(spec, lesson.rows, lesson.context(spec)) for lesson in lessons])[0]

    choices, _ = climb(ladders, lambda choices, _: (losses(**choices), None))
    if not beats(losses(**choices), without):
        return _Trial(found, None, without)
    return _Trial(found, Guesses(chosen.resolved(choices), lessons, chosen, temperature), losses(**choices))


def _ladders(given: ModelSpec, chosen: ModelSpec, context: Context) -> dict[str, Ladder]:
    with_pool = replace(context, pool_weights=torch.zeros(context.n_features, context.n_classes))
    ladders = {
        name: ladder for name, ladder in given.mode_ladders(with_pool).items() if name in _CHOSEN_AGAIN
    }
    if scales := ladders.get("prior__weight_scale"):
        ladders["prior__weight_scale"] = scales._replace(start=chosen.prior.weight_scale)
    return {"pool_weight": _POOL_WEIGHTS, **ladders}
