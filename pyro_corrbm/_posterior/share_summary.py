"""What an estimate of shares needs of a batch's texts, in a size that does not grow with their number.

A summary has a record for each audited row, and for each different text in each group. When those get too
many, it keeps the texts with the lowest digests, which are a random sample that no partitioning can change,
and those that the model knows. Of the rest it keeps only totals.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._data.batch import UNAUDITED, Batch, Groups
from .._training.result import FittedModel
from .._utils.hashing import digests_of
from .share_strata import compact, favoured_mix, mass_by_stratum

_MOST_RECORDS, _MOST_CELLS = 10**5, 10**7  # the cells are of probabilities
_NO_BOUND = 2**63  # past every digest
_HEAVIEST = 0.01  # of a sample, for one text with all its copies
ORDINARY_NOVEL = 0.05


class Scores(NamedTuple):
    """What the classifier says of some texts."""

    digests: np.ndarray  # [text]
    proba: np.ndarray  # [text, class]
    novelty: np.ndarray  # [text]


class Records(NamedTuple):
    """In the order of their first rows."""

    row: np.ndarray  # the first
    group: np.ndarray
    digest: np.ndarray
    audit: np.ndarray  # as in Batch
    is_known: np.ndarray  # whether the model trained on the text, or has its raters' labels
    proba: np.ndarray  # [record, class], from compact
    sums: np.ndarray  # [record, as named below]

    def take(self, which: np.ndarray) -> Records:
        return Records(*(own[which] for own in self))


#: Sums over rows: all of them, those with a weight, the novel ones of those, the weights and their squares.
ROWS, COPIES, NOVEL, WEIGHT, SQUARE = range(5)


class Terms(NamedTuple):
    """What summaries must share to be added up."""

    model: int
    has_groups: bool
    has_weights: bool
    are_sets: bool
    most_records: int


@dataclass(frozen=True, eq=False, repr=False)
class ShareSummary:
    """Part of a batch, from ``estimate_shares(..., partial=True)``. Parts add up with ``+`` or ``sum``."""

    terms: Terms
    has_audit: bool  # whether one was passed, even if it has no label here
    groups: Groups | None
    sets: np.ndarray  # as in Batch
    unit: float  # the largest weight, in which the others are given, so that their squares stay in range
    records: Records
    bound: int  # every text with a lower digest has its records
    rest_sums: np.ndarray  # [group, sum] of the texts without a record
    rest_mass: np.ndarray  # [group, ...] their weight by stratum

    def __add__(self, other: ShareSummary) -> ShareSummary:
        return _merged([self, other]) if isinstance(other, ShareSummary) else NotImplemented

    def __radd__(self, start: int) -> ShareSummary:
        return self if isinstance(start, int) and start == 0 else NotImplemented

    def __repr__(self) -> str:
        return f"ShareSummary({self.n_rows:,} texts)"

    def __sizeof__(self) -> int:
        """Dask goes by this when it moves or spills a result."""
        return sum(own.nbytes for own in (*self.records, self.rest_sums, self.rest_mass, self.sets))

    @cached_property
    def sums(self) -> np.ndarray:
        """``[group, sum]`` of all texts."""
        return self.rest_sums + _sums_by(self.records.group, self.records.sums, len(self.rest_sums))

    @property
    def n_rows(self) -> int:
        return int(self.sums[:, ROWS].sum())

    @property
    def n_groups(self) -> int:
        return len(self.rest_sums)

    @property
    def sampled_part(self) -> float:
        """Of the different texts."""
        return self.bound / 2**64 + 0.5

    @property
    def in_sample(self) -> np.ndarray:
        """Bool ``[record]``."""
        return self.records.digest <= self.bound - 1

    @cached_property
    def sample(self) -> np.ndarray:
        """``[record]``: the part of each that counts in the sample.

        A text's copies are sampled all or none, so a stock answer could otherwise swamp a sample.
        """
        if self.bound == _NO_BOUND:
            return np.ones(len(self.records.row))
        texts = pd.factorize(self.records.digest)[0]
        copies = np.bincount(texts, self.records.sums[:, COPIES])[texts]
        return self.in_sample * np.minimum(1, _HEAVIEST * self.in_sample.sum() / copies.clip(min=1))

    def effective(self, mass: np.ndarray) -> np.ndarray:
        """From the records' weight, ``[group, ...]``, to all texts' in Kish's effective number, (Σw)²/Σw²."""
        worth = self.sums[:, WEIGHT] / self.sums[:, SQUARE].clip(min=1e-300)
        # The order of a sum must not decide whether a count is whole, since the draws depend on that.
        return ((self.rest_mass + mass).T * worth).T.round(6)

    def regrouped(self, positions: np.ndarray, n_groups: int) -> ShareSummary:
        """With each group at its new position. The caller knows their names."""
        sums, mass = (np.zeros((n_groups, *own.shape[1:])) for own in (self.rest_sums, self.rest_mass))
        sums[positions], mass[positions] = self.rest_sums, self.rest_mass
        records = self.records._replace(group=positions[self.records.group])
        return replace(self, records=records, rest_sums=sums, rest_mass=mass)


def model_number(fitted: FittedModel) -> int:
    """It tells fits apart, and also a model with its rows from the same one without."""
    head, rows = fitted.pair.guide.head.weights.detach().cpu().numpy(), fitted.held_out
    parts = [head, rows.proba, rows.novelty, _known_digests(fitted)]
    numbers = digests_of([repr(fitted.classes.tolist()), *(own.tobytes() for own in parts)])
    return int(digests_of([numbers])[0])


def novel_rank(fitted: FittedModel) -> int:
    """A text is novel if it passes so many from the top of the held-out texts' novelties."""
    return int(ORDINARY_NOVEL * (len(fitted.held_out.novelty) + 1))


def most_records(fitted: FittedModel) -> int:
    """A model with raters may know its texts only as a whole, so all of those must fit."""
    return min(_MOST_RECORDS, _MOST_CELLS // len(fitted.classes)) + fitted.n_rows * bool(fitted.consensus)


def summarised(fitted: FittedModel, batch: Batch, chunks: Iterable[Scores]) -> ShareSummary:
    """``chunks`` hold the batch's texts in order."""
    classes, are_sets = len(fitted.classes), fitted.threshold is not None
    terms = Terms(
        model_number(fitted), batch.groups is not None, batch.has_weights, are_sets, most_records(fitted)
    )
    known, mix = pd.Index(_known_digests(fitted)), None if are_sets else favoured_mix(fitted)
    ordinary = np.sort(fitted.held_out.novelty)[-rank] if (rank := novel_rank(fitted)) else np.inf
    unit = float(batch.weights.max(initial=0))

    def records(scores: Scores, start: int) -> Records:
        rows = start + np.arange(len(scores.digests))
        counts, weights = batch.weights[rows] > 0, batch.weights[rows] / (unit or 1)
        sums = [np.ones(len(rows)), counts, counts & (scores.novelty > ordinary), weights, weights**2]
        of_texts = scores.digests, batch.audit[rows], known.get_indexer(scores.digests) >= 0
        return Records(
            rows, batch.group_of[rows], *of_texts, compact(scores.proba, mix), np.column_stack(sums)
        )

    none = records(Scores(np.empty(0, np.int64), np.empty((0, classes)), np.empty(0)), 0)
    sets = np.empty((0, classes), np.float16) if batch.sets is None else batch.sets
    rest = np.zeros((batch.n_groups, none.sums.shape[1])), _mass(none, batch.n_groups, are_sets)
    summary = ShareSummary(terms, batch.has_audit, batch.groups, sets, unit, none, _NO_BOUND, *rest)
    waiting, done, gathered = [], 0, 0
    for scores in chunks:
        waiting.append(records(scores, done))
        done += len(scores.digests)
        if done - gathered > len(summary.records.row):  # any sooner, and the time would grow with the square
            summary, waiting, gathered = _with_records(summary, waiting), [], done
    return _with_records(summary, waiting)


def _known_digests(fitted: FittedModel) -> np.ndarray:
    known = [own.digests for own in (fitted.known_rows, fitted.consensus) if own and own.digests is not None]
    return np.unique(np.concatenate([np.empty(0, np.int64), *known]))


def _merged(parts: Sequence[ShareSummary]) -> ShareSummary:
    if len({part.terms.model for part in parts}) > 1:
        raise ValueError("These summaries are from different classifiers, so they cannot be added up.")
    first, *later = parts = [part for part in parts if part.n_rows] or parts[:1]
    if any(part.terms != first.terms for part in later):
        raise ValueError("Only some of these summaries have groups or weights. Give them for every part.")
    of_parts = [part.groups or Groups([None], None) for part in parts]
    position = {name: at for at, name in enumerate(dict.fromkeys(n for own in of_parts for n in own.names))}
    alike = all(own.categories == of_parts[0].categories for own in of_parts)
    unit, records, sums, mass, rows, sets = max(part.unit for part in parts), [], [], [], 0, 0
    for part, groups in zip(parts, of_parts, strict=True):
        moved = part.regrouped(np.array([position[name] for name in groups.names], int), len(position))
        own, scale = moved.records, (part.unit / (unit or 1)) ** np.array([0, 0, 0, 1, 2])
        audit = np.where(own.audit == UNAUDITED, UNAUDITED, own.audit + sets)
        records.append(own._replace(row=own.row + rows, audit=audit, sums=own.sums * scale))
        sums.append(moved.rest_sums * scale)
        mass.append(moved.rest_mass * scale[WEIGHT])
        rows, sets = rows + part.n_rows, sets + len(part.sets)
    whole = ShareSummary(
        first.terms,
        any(part.has_audit for part in parts),
        first.groups and Groups(list(position), first.groups.categories if alike else None),
        np.concatenate([part.sets for part in parts]),
        unit,
        records[0],
        min(part.bound for part in parts),
        np.sum(sums, 0),
        np.sum(mass, 0),
    )
    return _with_records(whole, records[1:])


def _with_records(summary: ShareSummary, later: Sequence[Records]) -> ShareSummary:
    """Copies become one record, and the bound falls until the records that may be dropped are few enough."""
    records = Records(*map(np.concatenate, zip(summary.records, *later, strict=True)))
    keys = [records.group, records.digest, np.where(records.audit == UNAUDITED, -1, records.row)]
    copy_of = pd.Series(records.row).groupby(keys, sort=False).ngroup().to_numpy()
    first = np.unique(copy_of, return_index=True)[1]
    records = records.take(first)._replace(sums=_sums_by(copy_of, records.sums, len(first)))

    free, bound, most = (
        (records.audit == UNAUDITED) & ~records.is_known,
        summary.bound,
        summary.terms.most_records,
    )
    if free.sum() > most:
        bound = min(bound, int(np.partition(records.digest[free], most)[most]))
    rest = records.take(dropped := free & (records.digest > bound - 1))
    return replace(
        summary,
        records=records.take(~dropped),
        bound=bound,
        rest_sums=summary.rest_sums + _sums_by(rest.group, rest.sums, summary.n_groups),
        rest_mass=summary.rest_mass + _mass(rest, summary.n_groups, summary.terms.are_sets),
    )


def _mass(records: Records, n_groups: int, are_sets: bool) -> np.ndarray:
    return mass_by_stratum(records.proba, records.sums[:, WEIGHT], records.group, n_groups, are_sets)


def _sums_by(positions: np.ndarray, sums: np.ndarray, size: int) -> np.ndarray:
    return np.column_stack([np.bincount(positions, column, size) for column in sums.T])
