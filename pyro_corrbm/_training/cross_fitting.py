"""Held-out logits for the training texts that a fit's own folds left out."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from .. import guides, priors
from .._model.spec import ModelSpec
from .._utils.randomness import seeded
from .folds import ENOUGH_HELD_OUT, FOLDS, Fold, deal
from .mode import at_mode
from .result import FittedModel, KnownRows
from .rows import Rows
from .search import choose_options


def cross_fitted(fitted: FittedModel, known: KnownRows, wanted: np.ndarray) -> Tensor:
    """``[text, class]``, for the texts in the mask ``wanted``, by a normal prior's modes.

    The logits are 0 for other texts, and for a text that is the only one of its class. The heads read the
    embedding alone, since the words' basis was built with the labels.
    """
    logits, classed = torch.zeros(len(known.labels), len(fitted.classes)), np.flatnonzero(known.labels >= 0)
    wanted = wanted & ((known.labels < 0) | (np.bincount(known.labels + 1)[known.labels + 1] > 1))
    hands = deal(known.labels + 1, FOLDS, fitted.seed, only_ones=True)
    folds = [Fold(np.setdiff1d(classed, hand), hand[wanted[hand]]) for hand in hands]
    folds = [fold for fold in folds if len(fold.held_out) and len(np.unique(known.labels[fold.training])) > 1]
    if not folds:
        return logits
    with seeded(fitted.seed):
        vectors = fitted.pair.feature_map.without_words(torch.tensor(known.directions).float())
        rows = Rows(vectors, torch.tensor(known.labels).clamp(min=0), tuple(fitted.classes.tolist()))
        spec = ModelSpec(priors.Independent(), guides.Structured(), "auto")
        spec = choose_options(spec, rows, _for_the_search(folds, classed), tick=lambda: None).spec
        for training, held_out in folds:
            pair = at_mode(spec, rows.subset(training))
            logits[held_out] = pair.guide.head(rows.features_by(pair.feature_map, held_out)).detach()
    return logits


def _for_the_search(folds: list[Fold], classed: np.ndarray) -> list[Fold]:
    scored = [Fold(fold.training, np.setdiff1d(classed, fold.training)) for fold in folds]
    scored = [fold for fold in scored if len(fold.held_out)]
    return scored[: np.searchsorted(np.cumsum([len(fold.held_out) for fold in scored]), ENOUGH_HELD_OUT) + 1]
