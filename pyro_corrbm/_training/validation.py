"""Fitting a head: validate the options that are "auto", then train."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._core.logits import LogitPosterior
from .._model.pair import ModelGuidePair, ModelSpec
from ..guides._weight_space import sigma0_from_mode
from .adam import Record, fit_guide
from .calibration import fit_temperature, log_losses
from .mode import find_mode
from .rows import Rows, deal
from .search import climb

# A prior's scales depend little on the number of rows, so the search needs only about this many.
_SEARCH_ROWS, _SEARCH_ROWS_PER_CLASS = 2000, 10


def validate(
    recipe: ModelSpec, rows: Rows, folds: Sequence[np.ndarray], tick: Callable[[], object]
) -> ModelSpec:
    """Resolve the recipe by comparing posterior modes, which are quick to find and free of noise.

    Each fold builds its own features and P0 from its own training rows.
    """
    ladders = recipe.ladders(rows.context)
    if not folds or not ladders:
        return recipe.resolved({name: ladder.start for name, ladder in ladders.items()})
    trainings = [_thinned(rows.without(held_out)) for held_out in folds]
    labels = rows.labels[np.concatenate(folds)]

    def attempt(
        choices: dict[str, Any], best: list[ModelGuidePair] | None
    ) -> tuple[Tensor, list[ModelGuidePair]]:
        candidate = recipe.resolved(choices)
        pairs = [ModelGuidePair(candidate, training.context, training.feature_map) for training in trainings]
        for i, pair in enumerate(pairs):
            if best is not None and "rounds" not in ladders:
                pair.guide.head.load_state_dict(best[i].guide.head.state_dict())
            find_mode(pair, trainings[i])
            tick()
        with torch.no_grad():
            modes = LogitPosterior(
                torch.cat([p.location(rows.vectors[f]) for p, f in zip(pairs, folds, strict=True)])
            )
        # σ0 sets the width of the weights' posterior, so no temperature may cover for a wrong one.
        if not recipe.guide.intervals_cover:
            modes = modes.adjusted(fit_temperature([modes], labels))
        return log_losses(modes.mean(), labels), pairs

    best = climb(ladders, attempt)[0]
    if recipe.guide.intervals_cover and "sigma0" in ladders:
        return best.recipe.resolved({"sigma0": sigma0_from_mode(best.recipe.sigma0, best.context)})
    return best.recipe


def _thinned(rows: Rows) -> Rows:
    piles = len(rows) // max(_SEARCH_ROWS, _SEARCH_ROWS_PER_CLASS * len(rows.classes))
    if piles < 2:
        return rows
    labels = rows.labels.numpy()
    one_of_each = np.unique(labels, return_index=True)[1]
    return rows.subset(np.union1d(deal(labels, piles, seed=0)[0], one_of_each))


def fit(recipe: ModelSpec, rows: Rows) -> tuple[ModelGuidePair, list[Record]]:
    """Find the head's mode, and from there the optimum of the full loss."""
    pair = ModelGuidePair(recipe, rows.context, rows.feature_map)
    history = find_mode(pair, rows)
    if not recipe.guide._exact:
        history += fit_guide(pair, rows)
    pair.fit_novelty(rows.vectors, rows.labels)
    return pair.eval(), history
