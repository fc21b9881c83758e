"""The whole fit of a head: validate the options, predict held-out rows, then train on all rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._beliefs import Beliefs
from .._pair import Pair, Recipe
from .calibration import fit_temperature, log_losses
from .optimise import Record, find_mode, fit_guide
from .rows import Rows
from .search import climb

Tick = Callable[[], object]


@dataclass(frozen=True)
class Fold:
    """A pair that was fitted without the rows ``held_out``."""

    pair: Pair
    training: Rows
    held_out: np.ndarray


def validate(
    recipe: Recipe, rows: Rows, folds: Sequence[np.ndarray], tick: Tick
) -> tuple[Recipe, list[Fold]]:
    """Resolve the recipe by comparing posterior modes, which are quick to find and free of noise.

    Each fold builds its own features and P0 from its own training rows.
    """
    ladders = recipe.ladders(rows.context)
    if not folds:
        return recipe.resolved({name: ladder.start for name, ladder in ladders.items()}), []
    trainings = [rows.without(held_out) for held_out in folds]
    labels = rows.labels[np.concatenate(folds)]

    def attempt(choices: dict[str, Any], best: list[Fold] | None) -> tuple[Tensor, list[Fold]]:
        candidate, fits = recipe.resolved(choices), []
        for i, (training, held_out) in enumerate(zip(trainings, folds, strict=True)):
            pair = Pair(candidate, training.context, training.feature_map)
            if best is not None:
                pair.guide.head.load_state_dict(best[i].pair.guide.head.state_dict())
            find_mode(pair, training)
            fits.append(Fold(pair, training, held_out))
            tick()
        with torch.no_grad():
            modes = Beliefs(torch.cat([fit.pair.location(rows.vectors[fit.held_out]) for fit in fits]))
        # σ0 sets the width of the weights' posterior, so no temperature may cover for a wrong one.
        if not recipe.guide.intervals_cover:
            modes = modes.adjusted(fit_temperature([modes], labels))
        return log_losses(modes.location.double().softmax(-1), labels), fits

    fits = climb(ladders, attempt)
    return fits[0].pair.recipe, fits


def finish(pair: Pair, rows: Rows) -> list[Record]:
    """Take a pair from its mode to the optimum of the full loss."""
    history = [] if pair.recipe.guide.exact else fit_guide(pair, rows)
    pair.eval()
    return history


def fit(recipe: Recipe, rows: Rows) -> tuple[Pair, list[Record]]:
    pair = Pair(recipe, rows.context, rows.feature_map)
    return pair, find_mode(pair, rows) + finish(pair, rows)
