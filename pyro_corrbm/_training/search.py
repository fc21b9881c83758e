"""Choosing the options left at "auto", and whether to use unlabelled texts.

Each fold builds its own features and P0, and has its own teacher for the pool.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from torch import Tensor

from .. import _tuned
from .._core.parts import Ladder
from .._data.targets import FEWEST_TEXTS
from .._model.pair import ModelGuidePair
from .._model.spec import LARGEST_BLOCK_WEIGHT, ModelSpec
from .._utils.randomness import seeded
from ..likelihoods import Ordinal
from .folds import Fold, stratified_parts
from .optimisation import at_mode, train
from .pool import discriminants
from .rows import Rows, Split
from .validation import Predicted, Progress, Scorer, beats, coordinate_search
from .weighing import likeliest_weights, rivals

# A prior's scales depend little on the number of rows, so the search needs only about this many.
_SEARCH_ROWS, _SEARCH_ROWS_PER_CLASS = 2000, 10
_POOL_WEIGHTS = (2.0, 4.0, 8.0, 13.0, 20.0, 30.0)
# Beside the pool's weight. σ0 is left as it was chosen, since for a guide on the weights it is the width.
_CHOSEN_AGAIN = ("prior__weight_scale", "prior__description_weight")
_OF_P0 = ("prior__similarity", "prior__strength")

Choices = dict[str, Any]


@dataclass(frozen=True)
class Chosen:
    """A resolved spec, and what the search has worked out on the way."""

    spec: ModelSpec
    searched: Sequence[Split] = ()
    #: If the pool is used: the spec of the head that guesses its labels, and that head's temperature.
    teacher: ModelSpec | None = None
    temperature: float = 1.0

    def splits(self, rows: Rows, folds: Sequence[Fold]) -> Iterator[Split]:
        """Where the search had all of a fold's rows, their features and mode come too."""
        for fold, own in zip_longest(folds, self.searched):
            whole = own is not None and len(own.training) == len(fold.training)
            yield own if whole else self.split(rows, fold)

    def split(self, rows: Rows, fold: Fold) -> Split:
        return self.taught(Split.by(fold, rows, self.spec.block_weights))

    def taught(self, split: Split) -> Split:
        """With the pool's directions, if the pool is used."""
        if self.teacher is None:
            return split
        return _taught(split, at_mode(self.teacher, split.training), self.temperature)

    def prepared(self, rows: Rows) -> Rows:
        """The rows as a fit takes them if it holds none out."""
        rows = rows.weighted(self.spec.block_weights)
        return self.taught(Split(rows, rows.subset(np.empty(0, int)), rows.mean_features[:0])).training


class Search:
    """``tick`` is called after each fit, for a progress bar."""

    def __init__(self, rows: Rows, folds: Sequence[Fold], tick: Callable[[], object] = lambda: None) -> None:
        self.rows, self.folds, self.tick = rows, folds, tick
        parts = [(_thinned(rows.subset(fold.training)), rows.subset(fold.held_out)) for fold in folds]
        # A second sweep comes back to the weights on either side of the best.
        self._split = lru_cache(3 * len(parts))(lambda at, weights: Split.of(*parts[at], dict(weights)))

    def _splits(self, spec: ModelSpec) -> Iterator[Split]:
        """Each is worked out only if a candidate gets as far as its fold."""
        return (self._split(at, tuple(spec.block_weights.items())) for at in range(len(self.folds)))

    def choose(self, spec: ModelSpec) -> Chosen:
        plain = self._without_pool(spec)
        if spec.may_be_ordered and (as_ratings := self._as_ratings(spec, plain)):
            spec, plain = as_ratings
        return self._with_pool(spec, plain)

    def _as_ratings(self, spec: ModelSpec, plain: Chosen) -> tuple[ModelSpec, Chosen] | None:
        """None unless the order clearly gains. Its P0 may not lean on the centroids, which suit codes too."""
        ordered = replace(spec, likelihood=Ordinal(), block_weights=plain.spec.block_weights, free_blocks={})
        ladders = ordered.mode_ladders(self.rows.context)
        if not plain.searched or "prior__similarity" not in ladders:
            return None
        starts = {name.removeprefix("prior__"): ladders[name].start for name in _OF_P0 if name in ladders}
        rival = self._without_pool(ordered := replace(ordered, prior=clone(spec.prior).set_params(**starts)))
        with_order, without = (
            self._losses(own.spec, own.searched or plain.searched) for own in (rival, plain)
        )
        return (ordered, rival) if beats(with_order, without) else None

    def loss(self, spec: ModelSpec) -> float:
        """Of a resolved spec's mode on the held-out rows, without the pool."""
        return self._losses(spec, self._splits(spec)).mean().item()

    def _losses(self, spec: ModelSpec, splits: Iterable[Split]) -> Tensor:
        return list(self._at_modes(spec, splits))[-1][0]

    def _block_ladder(self, spec: ModelSpec) -> dict[str, Ladder]:
        """The free blocks start at their likeliest weights, and validation may move those."""
        free, fixed = spec.free_blocks, spec.block_weights
        if not free:
            return {}
        weights = {name: float(needed) for name, needed in free.items()}
        if self.folds:
            texts = np.unique(np.concatenate([part for fold in self.folds for part in fold]))
            weights = likeliest_weights(self.rows.subset(texts), fixed, free)
        rungs = [
            {
                **fixed,
                **{name: float(f"{min(weight, LARGEST_BLOCK_WEIGHT):.2g}") for name, weight in own.items()},
            }
            for own in rivals(weights, free)
        ]
        distinct = {tuple(rung.values()): rung for rung in rungs}
        return {"block_weights": Ladder(tuple(distinct.values()), rungs[0])}

    def _without_pool(self, spec: ModelSpec) -> Chosen:
        """First the options that move the mode, which is quick and free of noise; then the spread's."""
        context, searched = self.rows.context, list[Split]()
        # The blocks go before the penalty, which on a useless embedding would grow until none could help.
        of_mode, of_spread = (
            self._block_ladder(spec) | spec.mode_ladders(context),
            spec.spread_ladders(context),
        )
        fixed = {name: ladder.start for name, ladder in (of_mode | of_spread).items()}
        temperature = 1.0 if spec.guide.calibration_rule().cautious else None

        def by_modes(choices: Choices, best: list[Split] | None) -> Progress[list[Split]]:
            candidate = spec.resolved(fixed | choices)
            used = {name: weight for name, weight in candidate.block_weights.items() if weight}
            is_same = best and best[0].training.block_weights == used
            return self._at_modes(
                candidate, best if best and is_same else self._splits(candidate), temperature
            )

        def by_trained_guides(choices: Choices, best: None) -> Progress[None]:
            candidate, folds = spec.resolved(fixed | choices), list[Predicted]()
            for training, held_out, _ in self._splits(candidate):
                with seeded(len(folds)):  # so that candidates differ by their options, less by their draws
                    pair = train(candidate, training).pair
                    features = pair.feature_map.of(held_out.inputs)
                    folds.append(Predicted(pair.model, pair.logit_posterior(features), held_out.labels))
                    losses = Scorer(folds).log_losses(temperature)
                self.tick()
                yield losses, None

        if self.folds and of_mode:
            choices, _, searched = coordinate_search(of_mode, by_modes)
            fixed |= choices
            if (sigma0 := choices.get("prior__sigma0")) and spec.on_weights and spec.prior.is_normal():
                fixed["prior__sigma0"] = spec.guide.sigma0_from_mode(sigma0, searched[0].training.context)
        if self.folds and of_spread:
            fixed |= coordinate_search(of_spread, by_trained_guides)[0]
        return Chosen(spec.resolved(fixed), searched)

    def _with_pool(self, given: ModelSpec, plain: Chosen) -> Chosen:
        """A head without the pool, the teacher, guesses its labels.

        The guesses move the prior's mean and are never rows, so they add nothing to the likelihood.
        """
        teacher, rows = plain.spec, self.rows
        can_judge = sum(len(fold.held_out) for fold in self.folds) >= FEWEST_TEXTS
        # Such classes already follow the embedding, and no held-out row can show what the pool does for them.
        rests_on_descriptions = bool((rows.believed & ~rows.present).any())
        # Its guesses share each text out among the classes, so they need exclusive ones.
        if (
            rows.pool is None
            or not teacher.likelihood.link.exclusive
            or not (can_judge or rests_on_descriptions)
        ):
            return plain
        ladders, splits = _pool_ladders(given, teacher, rows), list(plain.splits(rows, self.folds))
        teachers = [at_mode(teacher, split.training) for split in splits]
        temperature = (scorer := Scorer.of_modes(teachers, splits)).temperature() if can_judge else 1.0
        splits = [_taught(split, own, temperature) for split, own in zip(splits, teachers, strict=True)]
        if not can_judge:
            starts = {name: ladder.start for name, ladder in ladders.items()}
            return Chosen(teacher.resolved(starts), splits, teacher)

        choices, losses, splits = coordinate_search(
            ladders, lambda choices, best: self._at_modes(teacher.resolved(choices), best or splits)
        )
        without = scorer.log_losses(temperature)
        if not beats(without, losses) if rests_on_descriptions else beats(losses, without, errors=0):
            return Chosen(teacher.resolved(choices), splits, teacher, temperature)
        return plain

    def _at_modes(
        self, spec: ModelSpec, splits: Iterable[Split], temperature: float | None = None
    ) -> Progress[list[Split]]:
        """The splits come back with their modes, for the next candidate to start from."""
        folds, at_modes = [], []
        for split in splits:
            pair = at_mode(spec, split.training)
            folds.append(Predicted(pair.model, pair.mode(split.features), split.held_out.labels))
            at_modes.append(
                split._replace(training=split.training.having(start=pair.guide.head.weights.data))
            )
            self.tick()
            yield Scorer(folds).log_losses(temperature), at_modes


def _thinned(rows: Rows) -> Rows:
    parts, strata = (
        len(rows) // max(_SEARCH_ROWS, _SEARCH_ROWS_PER_CLASS * len(rows.classes)),
        rows.labels.strata,
    )
    if parts < 2:
        return rows
    one_of_each = np.unique(strata, return_index=True)[1]
    return rows.subset(np.union1d(stratified_parts(strata, parts, seed=0)[0], one_of_each))


def _pool_ladders(given: ModelSpec, teacher: ModelSpec, rows: Rows) -> dict[str, Ladder]:
    context = replace(rows.context, pool_weights=torch.zeros(rows.context.n_features, len(rows.classes)))
    ladders = {name: ladder for name, ladder in given.mode_ladders(context).items() if name in _CHOSEN_AGAIN}
    if scales := ladders.get("prior__weight_scale"):
        ladders["prior__weight_scale"] = scales._replace(start=teacher.prior.weight_scale)
    return {"pool_weight": Ladder(_POOL_WEIGHTS, _tuned.POOL_WEIGHT), **ladders}


@torch.no_grad()
def _taught(split: Split, teacher: ModelGuidePair, temperature: float) -> Split:
    """With the classes' directions by the teacher's guesses. The held-out texts join the pool, unlabelled.

    A text's own guess makes the head surer of it, most of all in a small pool. Calibration must see that.
    """
    rows = split.training
    assert rows.pool is not None
    features = torch.cat([rows.feature_map.of(rows.pool.inputs), split.features])
    known = rows.believed | rows.present
    logits = (teacher.guide.head(features) / temperature).masked_fill(~known, -torch.inf)
    guesses = rows.pool.guessed(teacher.spec.likelihood.link(logits), split.held_out.inputs.vectors)
    shares = torch.cat([guesses, rows.labels.shares.to_dense()])
    features = torch.cat([features, rows.mean_features])
    found = discriminants(features, shares, known)
    others = np.delete(
        np.arange(len(features)), len(rows.pool.inputs.vectors) + np.arange(len(split.features))
    )
    pull: Tensor | float = 0.0
    if len(split.features):
        pull = split.features @ (found - discriminants(features[others], shares[others], known))
    return split._replace(training=rows.having(pool_directions=found, held_out_pull=pull))
