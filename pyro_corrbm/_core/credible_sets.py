"""The most probable classes that together reach a level."""

import numpy as np
from numpy.typing import ArrayLike

from .._utils.checks import require_level
from .runs import without_dips

# 0.6 + 0.3 must reach 0.9, in float32 too.
_ROUNDING = 1e-7


def credible_sets(proba: ArrayLike, level: float, is_ordered: bool = False) -> np.ndarray:
    """bool ``[text, class]``: the shortest prefix, by falling probability, whose mass reaches ``level``.

    No set is empty. Of two equally probable classes, the earlier column enters first. Ordered classes
    enter from the likeliest outward, and so form a run.
    """
    require_level("level", level)
    values = np.asarray(proba, dtype=float)
    order = np.argsort(-values, axis=-1, kind="stable")
    if is_ordered:
        order = np.lexsort([np.abs(np.arange(values.shape[-1]) - order[..., :1]), -without_dips(values)])
    mass = np.take_along_axis(values, order, axis=-1).cumsum(-1)
    size = 1 + (mass < level * mass[..., -1:] - _ROUNDING).sum(-1, keepdims=True)
    sets = np.empty(values.shape, dtype=bool)
    np.put_along_axis(sets, order, np.arange(values.shape[-1]) < size, axis=-1)
    return sets
