"""Which texts to label next."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._core.neighbours import Coverage
from .._data.inputs import new_texts, sampled
from .._data.random_sample import ONE_IN, next_of_sample
from .._features.feature_map import FeatureMap, unit
from .._training.consensus import Consensus
from .._training.result import WITHOUT_ROWS, KnownRows
from .._utils.messages import warn

# Past this many, a batch is too large for its variety to matter, and goes on by margin.
_MOST_BY_COVERAGE = 2000


def next_batch(
    count: int,
    strategy: str,
    features: Tensor,
    digests: np.ndarray,
    margins: Callable[[np.ndarray], np.ndarray],
    feature_map: FeatureMap,
    known: KnownRows | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows, and which of them are random. Those are spread evenly, as a batch may be labelled in part."""
    labelled, sample, n_labelled = digests[:0], digests[:0], 0 if known is None else len(known.rows)
    if known is not None and known.digests is not None:
        labelled, sample = known.digests, sample if known.random is None else known.digests[known.random]
    elif known is not None and known.directions is None:
        warn(f"These texts may repeat labelled ones, or be much like them. {WITHOUT_ROWS}")
    new = new_texts(digests, labelled)
    offered = new if strategy == "coverage" else np.arange(len(digests))
    # Counted on from the labels so far, so that batches of one text have their share too.
    is_random = (n_labelled + 1 + np.arange(min(count, len(offered)))) % ONE_IN == 0
    is_random &= is_random.cumsum() <= len(new)
    rows = np.empty(len(is_random), int)
    rows[is_random] = new[next_of_sample(digests[new], sample, is_random.sum(), n_labelled)]

    offered, wanted = np.setdiff1d(offered, rows[is_random]), int((~is_random).sum())
    chosen = offered[:0]
    if strategy == "coverage" and wanted:
        chosen = _by_coverage(wanted, sampled(offered), features, margins, feature_map, known)
    if len(chosen) < wanted:
        rest = np.setdiff1d(offered, chosen)
        chosen = np.concatenate([chosen, rest[np.argsort(margins(rest), kind="stable")]])
    rows[~is_random] = chosen[:wanted]
    return rows, is_random


def checked_rows(
    consensus: Consensus, known: KnownRows | None, digests: np.ndarray, rated: np.ndarray
) -> KnownRows:
    """Among rated texts, only those with a trusted label count as labelled."""
    of_all, checked, directions = consensus.digests, consensus.checked, None
    if of_all is None:  # then these are all of the texts
        of_all = digests[np.unique(rated, return_index=True)[1]]
    if known is not None and known.digests is not None and known.directions is not None:
        directions = known.directions[pd.Index(known.digests).get_indexer(of_all[checked])]
    random = consensus.random[checked] & consensus.was_chosen
    labels = consensus.proba[checked].argmax(1)
    return KnownRows(consensus.rows[checked], labels, directions, of_all[checked], random=random)


def _by_coverage(
    count: int,
    rows: np.ndarray,
    features: Tensor,
    margins: Callable[[np.ndarray], np.ndarray],
    feature_map: FeatureMap,
    known: KnownRows | None,
) -> np.ndarray:
    """The rows that stand for the most doubtful texts which no chosen text stands for yet."""
    # The embedding alone shows which texts are alike; the cosines of words are too small.
    pool = feature_map.embedding_directions(unit(features[rows]))
    covering = pool[:0]
    if known is not None and known.directions is not None:
        directions = known.directions if known.random is None else known.directions[~known.random]
        covering = feature_map.embedding_directions(torch.tensor(directions).float())
    # Names alone may be sure and wrong, so the first batch covers all texts alike.
    first = known is not None and known.directions is not None and not len(covering)
    doubt = None if first else torch.from_numpy(1 - margins(rows)).float()
    return rows[Coverage(pool, covering, doubt).choose(min(count, _MOST_BY_COVERAGE))]
