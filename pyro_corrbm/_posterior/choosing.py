"""Which texts to label next."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from .. import _tuned
from .._core.neighbours import Coverage
from .._data.inputs import new_texts, sampled
from .._features.feature_map import FeatureMap, unit
from .._training.result import KnownRows

# Past this many, a batch is too large for its variety to matter, and goes on by margin.
_MOST_BY_COVERAGE = 2000


def by_coverage(
    count: int,
    features: Tensor,
    digests: np.ndarray,
    margins: Callable[[np.ndarray], np.ndarray],
    feature_map: FeatureMap,
    known: KnownRows | None,
) -> np.ndarray:
    """The rows that stand for the most doubtful texts which no labelled text stands for yet."""
    new = new_texts(digests, digests[:0] if known is None or known.digests is None else known.digests)
    if not len(new):
        return new
    rows = sampled(new)
    # The embedding alone shows which texts are alike; the cosines of words are too small.
    pool = feature_map.embedding_directions(unit(features[rows]))
    labelled = (
        pool[:0]
        if known is None
        else feature_map.embedding_directions(torch.tensor(known.directions).float())
    )
    # Names alone may be sure and wrong, so the first batch covers all texts alike.
    first = known is not None and not len(labelled)
    doubt = None if first else torch.from_numpy(1 + _tuned.LEAST_DOUBT - margins(rows)).float()
    chosen = rows[Coverage(pool, labelled, doubt).choose(min(count, _MOST_BY_COVERAGE))]
    if len(chosen) < min(count, len(new)):
        rest = np.setdiff1d(new, chosen)
        chosen = np.concatenate([chosen, rest[np.argsort(margins(rest), kind="stable")]])
    return chosen[:count]
