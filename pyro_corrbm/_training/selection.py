"""Correcting the temperature when the labelled rows were chosen, and are no random sample of the pool."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch

from .._core.neighbours import Coverage
from .folds import Fold
from .rows import Rows

# The fall in log T for each standard deviation of the gap. It was set on rows held out of four training
# files, after both strategies of label_next; see docs/method.md.
_SLOPE, _WIDEST_GAP = 0.1, 2.0
_LEAST_GAIN = 0.1  # keeps the logarithm finite
_PROBES, _ERRORS = 300, 2.0


def selection_factor(rows: Rows, folds: Sequence[Fold]) -> float:
    """What the out-of-fold temperature must be multiplied by to suit new texts; 1 for random rows.

    A row chosen for coverage stands alone for many texts. Held out, it lies in a hole that the final model
    does not have, so its fold is surprised more often than new texts will surprise that model. The gap is
    how much more of the pool the held-out rows would cover than the pool's own texts would.
    """
    if (pool := rows.pool) is None or not folds or len(pool.vectors) < 4:
        return 1.0
    order, labelled = torch.randperm(len(pool.vectors)), pool.directions_of(rows.vectors)
    probes, others = pool.directions[order].tensor_split([min(_PROBES, len(order) // 2)])
    of_rows, of_pool = [], []
    for fold in folds:
        coverage = Coverage(others, labelled[fold.training])
        of_rows.append(coverage.gains(labelled[fold.held_out]))
        of_pool.append(coverage.gains(probes))
    held_out, usual = ((torch.cat(gains) + _LEAST_GAIN).log() for gains in (of_rows, of_pool))
    gap = float((held_out.mean() - usual.mean()) / usual.std().clamp(min=1e-3))
    if abs(gap) < _ERRORS * math.sqrt(1 / len(held_out) + 1 / len(probes)):
        return 1.0
    return math.exp(-_SLOPE * max(-_WIDEST_GAP, min(gap, _WIDEST_GAP)))
