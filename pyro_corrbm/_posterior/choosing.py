"""Which texts to label next."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .. import _tuned
from .._core.link import Link
from .._core.minimising import minimise
from .._core.neighbours import Coverage, likeness
from .._data.inputs import new_texts, sampled
from .._data.label_sets import as_label_sets
from .._data.labels import by_label, label_indices
from .._data.random_sample import ONE_IN, next_of_sample
from .._features.feature_map import FeatureMap, unit
from .._training.consensus import Consensus
from .._training.result import WITHOUT_ROWS, KnownRows
from .._utils.messages import listing, warn

# Past this many, a batch is too large for its variety to matter, and goes on by margin.
_MOST_BY_COVERAGE = 2000


@dataclass(frozen=True)
class NewLabels:
    """Labels that some of a posterior's rows have got since the fit."""

    rows: np.ndarray
    table: np.ndarray  # [row, class] 1, 0, or NaN for not asked

    @classmethod
    def of(cls, labelled: Any, size: int, classes: np.ndarray, link: Link) -> "NewLabels":
        given = {} if labelled is None else by_label("labelled", labelled, "a row's label")
        if odd := [row for row in given if row not in range(size)]:
            raise ValueError(f"The keys of labelled must be rows from 0 to {size - 1}; got {listing(odd)}.")
        labels = list(given.values())
        if link.exclusive or not labels:
            table = label_indices(labels, classes)[:, None] == np.arange(len(classes))
        else:
            table = as_label_sets(labels, len(labels), classes).on(classes)
        return cls(np.array(list(given), int), table.astype(np.float32))

    def joined(self, known: KnownRows | None, features: Tensor, digests: np.ndarray) -> KnownRows | None:
        """As far as the choice reads them. The new texts count as chosen."""
        if not len(self.rows):
            return known
        own = KnownRows(
            self.rows, self.table.argmax(1), unit(features[self.rows]).numpy(), digests[self.rows]
        )
        own = replace(own, random=np.zeros(len(self.rows), bool))
        if known is None or known.digests is None or known.directions is None:
            return own
        known = replace(known, random=np.zeros(len(known.rows), bool)) if known.random is None else known
        names = "rows", "labels", "directions", "digests", "random"
        both: dict[str, Any] = {name: np.concatenate([vars(known)[name], vars(own)[name]]) for name in names}
        return replace(known, **both)

    @torch.enable_grad()
    def pull(self, logits: Tensor, directions: Tensor, link: Link) -> Tensor:
        """``[row, class]``: a text's logits move by its likeness to these rows times this.

        That is the mode of a Gaussian process whose mean is the last fit's ``logits``.
        """
        table, kernel = torch.from_numpy(self.table), likeness(directions @ directions.T)
        pull = torch.zeros_like(table, requires_grad=True)

        def loss() -> Tensor:
            moved = logits + (moves := kernel @ pull)
            fits = table * link.log(moved) + (0 if link.exclusive else (1 - table) * link.log(-moved))
            return (pull * moves).sum() / (2 * _tuned.WEIGHT_SD**2) - fits[~table.isnan()].sum()

        minimise(loss, [pull], 15)
        return pull.detach()


def labels_among(known: KnownRows | None, digests: np.ndarray, new: NewLabels, column: int) -> pd.Series:
    """For the rows with a label, whether they are of that class."""
    found = pd.Series(np.nan, range(len(digests)))
    if known is not None and known.digests is not None and len(known.rows):
        own = known.labels == column if known.sets is None else known.sets[known.labels, column]
        found[:] = pd.Series(own, known.digests, float).reindex(digests).to_numpy()
    found[new.rows] = new.table[:, column]
    return found.dropna() == 1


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
