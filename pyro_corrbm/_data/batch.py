"""What is known of a batch's texts before they are read: their groups, weights and audited labels."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._utils.label_forms import Answers, is_a_list, items_of
from .._utils.messages import listing, warn
from .inputs import as_groups, as_weights
from .label_sets import as_label_sets, distinct_sets, names_in
from .labels import as_pandas, is_missing, label_indices, label_list

UNAUDITED = -1
# Such as 7, 2025-03-31 and 2025 Q1. Other dates, such as 03/04/2025 and 012025, do not sort by their numbers.
_IN_SEQUENCE = re.compile(
    r"\d{1,4}|(?!0)(\d+|\d{4}([-/. ]?[QWHM]?\d{1,2}){1,2}([ T]\d\d:[\d:.+Z-]+)?)", re.IGNORECASE
)


class Groups(NamedTuple):
    names: list[Any]  # as they first appear
    categories: tuple[list[Any], bool] | None  # if they were given as such, and whether those are ordered

    def in_order(self) -> tuple[pd.CategoricalIndex, np.ndarray]:
        """In their categories' order, or their natural one, or as they are; and where each name went."""
        found = pd.Index(pd.Series(self.names))
        listed, is_ordered = self.categories or (found.tolist(), False)
        present = set(found)
        names = [name for name in listed if name in present]
        sequence = names if is_ordered else _in_sequence(names, found.inferred_type)
        ordered = pd.Index(sequence or names, tupleize_cols=False)
        return pd.CategoricalIndex(ordered, ordered, bool(sequence)), ordered.get_indexer(found)


@dataclass(frozen=True)
class Batch:
    groups: Groups | None
    group_of: np.ndarray  # [text]
    weights: np.ndarray  # [text]
    audit: np.ndarray  # [text] class indices, or UNAUDITED
    sets: np.ndarray | None = None  # [set, class]; with several labels a text, the audit holds positions here
    has_weights: bool = False  # this and the next say what was passed
    has_audit: bool = False

    @classmethod
    def of(
        cls,
        index: pd.Index | int,
        classes: np.ndarray,
        groups: Any = None,
        audit: Any = None,
        weights: Any = None,
        are_sets: bool = False,
        is_part: bool = False,
    ) -> Batch:
        """``index`` names the texts, as a Series of audited labels does, or counts those that have none.

        A part of a batch may lack weight or audited texts, which other parts then have.
        """
        if is_part and isinstance(index, int) and not index:
            return cls(None, np.empty(0, int), np.empty(0), np.empty(0, int))
        audit = _by_row(audit, classes) if are_sets else audit
        if isinstance(index, int):
            index, audit = pd.RangeIndex(index), _by_position(audit, index)
        else:
            _refuse_another_order(index, groups=groups, sample_weight=weights, audit=audit)
        names, group_of = (None, np.zeros(len(index), int)) if groups is None else _coded(groups, len(index))
        has_weights, weights = weights is not None, as_weights(weights, len(index), may_all_be_zero=True)
        audited, sets = np.full(len(index), UNAUDITED), None
        if audit is not None:
            positions, labels = _audited(audit, index, are_sets)
            if are_sets and labels:
                sets, audited[positions] = distinct_sets(as_label_sets(labels, None, classes).on(classes))
            elif labels:
                audited[positions] = label_indices(pd.Series(labels, index[positions], dtype=object), classes)
        audited[weights == 0] = UNAUDITED
        if not is_part:
            refuse_uncounted(names, np.bincount(group_of, weights > 0), None if audit is None else audited)
        return cls(names, group_of, weights, audited, sets, has_weights, audit is not None)

    @property
    def n_groups(self) -> int:
        return 1 if self.groups is None else len(self.groups.names)


def refuse_uncounted(groups: Groups | None, n_texts: np.ndarray, audit: np.ndarray | None) -> None:
    """``n_texts`` are each group's texts that have a weight."""
    if not n_texts.any():
        raise ValueError("All weights are zero, so no row counts.")
    if groups is not None and (empty := [groups.names[at] for at in np.flatnonzero(n_texts == 0)]):
        raise ValueError(f"All weights are zero in the groups {listing(empty)}. Leave their texts out.")
    if audit is not None and (audit == UNAUDITED).all():
        raise ValueError("The audit has no label for any text that counts.")


def _by_row(audit: Any, classes: np.ndarray) -> Any:
    """A table of 0 and 1 as a column of lists, with None for a row of which nothing was asked."""
    if getattr(audit := as_pandas(audit), "ndim", 1) != 2:
        return audit
    table = as_label_sets(audit, None, classes).on(classes)
    pairs = zip(names_in(table == 1, classes), names_in(~np.isnan(table), classes), strict=True)
    rows = [Answers(given, tuple(asked)) if asked else None for given, asked in pairs]
    return pd.Series(rows, audit.index, object) if isinstance(audit, pd.DataFrame) else rows


def _by_position(audit: Any, rows: int) -> Any:
    if not isinstance(audit, pd.Series):
        return audit
    if len(audit) != rows:
        raise ValueError(
            "The texts have no index to match the audit's with. Pass them as a Series or DataFrame, or give "
            "the audit as a dictionary from positions to labels."
        )
    return audit.reset_index(drop=True)


def _refuse_another_order(index: pd.Index, **columns: Any) -> None:
    for name, column in columns.items():
        shuffled = (
            isinstance(column, pd.Series) and len(column) == len(index) and not column.index.equals(index)
        )
        if shuffled and column.index.isin(index).all():
            raise ValueError(
                f"{name} has the texts' index in another order. Pass {name}.loc[X.index] to match them by "
                f"index, or {name}.to_numpy() to go by position."
            )


def _coded(groups: Any, rows: int) -> tuple[Groups, np.ndarray]:
    dtype: Any = getattr(as_pandas(groups), "dtype", None)
    codes, found = pd.factorize(pd.Series(as_groups(groups, rows)))
    is_categorical = isinstance(dtype, pd.CategoricalDtype)
    return Groups(
        found.tolist(), (dtype.categories.tolist(), dtype.ordered) if is_categorical else None
    ), codes


def _in_sequence(names: list[Any], kind: str) -> list[Any] | None:
    if all(isinstance(name, str) and _IN_SEQUENCE.fullmatch(name) for name in names):
        names = sorted(names, key=_numbers)
        if alike := [
            name for pair in pairwise(names) if _numbers(pair[0]) == _numbers(pair[1]) for name in pair
        ]:
            warn(f"The groups {listing(dict.fromkeys(alike))} differ only in spelling, and are kept apart.")
        return names
    if kind == "string":
        for form in ("%b %Y", "%B %Y"):
            if (months := pd.to_datetime(pd.Series(names), format=form, errors="coerce")).notna().all():
                return [names[at] for at in months.argsort()]
    return (
        sorted(names) if kind in ("integer", "floating", "date", "datetime", "datetime64", "period") else None
    )


def _numbers(name: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", name)]


def _audited(audit: Any, index: pd.Index, are_sets: bool) -> tuple[np.ndarray, list[Any]]:
    numbered = index.equals(pd.RangeIndex(len(index)))
    if isinstance(audit, Mapping):
        if not numbered:
            raise ValueError(
                "The audit's keys could be positions or the texts' own index. Pass a Series on that index."
            )
        audit = pd.Series(audit, dtype=object)
    labels = label_list("audit", audit)
    positions = np.arange(len(labels))
    if isinstance(audit, pd.Series) and not audit.index.equals(index):
        # Where the texts' index was reset and the audit's was not, a label for each text goes by position.
        in_step = numbered and len(audit) == len(index) and not audit.index.isin(index).all()
        positions = positions if in_step else _aligned(audit.index, index)
    elif len(labels) != len(index):
        raise ValueError(
            f"The lengths differ: {len(index)} texts but {len(labels)} audit labels. Give None for each text "
            "that was not audited, or pass a Series with the index of those that were."
        )
    given = [
        at
        for at, label in enumerate(labels)
        if (are_sets and is_a_list(label)) or not all(map(is_missing, items_of(label)))
    ]
    return positions[given], [labels[at] for at in given]


def _aligned(audited: pd.Index, index: pd.Index) -> np.ndarray:
    if audited.has_duplicates or index.has_duplicates:
        raise ValueError("The audit cannot be matched to the texts, as an index has repeats. Reset it.")
    if len(strays := audited[~audited.isin(index)]):
        raise ValueError(f"The audit names rows that the texts do not have: {listing(strays)}.")
    return index.get_indexer(audited)
