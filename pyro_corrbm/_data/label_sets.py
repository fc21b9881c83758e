"""Several labels a text, as users give them: lists of names, or a table of 0 and 1."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from .._utils.checks import MOST_PAIRED_CLASSES
from .._utils.label_forms import Answers, are_flags, is_a_list, items_of
from .._utils.messages import listing
from .inputs import as_labels, refuse_rows
from .labels import as_pandas, is_missing, label_list, refuse_joined

_NONE = " Give [] for a text that has no label, and leave out a text that nobody has labelled."


@dataclass(frozen=True)
class LabelSets:
    """Checked labels, before they are matched to classes."""

    names: np.ndarray | None  # [column]; None for an array, whose columns go by position
    table: np.ndarray  # [row, column] 1, 0, or NaN where it was not asked
    #: ``[row]``: what a class without a column has. A list that lacks it says 0, and a table says NaN.
    elsewhere: np.ndarray

    def __len__(self) -> int:
        return len(self.table)

    @classmethod
    def none(cls) -> LabelSets:
        return cls(np.empty(0, object), np.empty((0, 0), np.float32), np.empty(0, np.float32))

    def on(self, classes: Collection[Any]) -> np.ndarray:
        """The table with a column for each of these classes, in their order."""
        known = pd.Index(label_list("classes", classes))
        # A DataFrame that was made from an array has numbered columns too.
        is_unnamed = self.names is None or (
            np.array_equal(self.names, range(len(known))) and not known.isin(self.names).all()
        )
        if self.names is None or is_unnamed:
            if self.table.shape[1] != len(known):
                raise ValueError(
                    f"The labels have {self.table.shape[1]} columns, but there are {len(known)} classes."
                )
            return self.table
        at = known.get_indexer(self.names)
        # A column that holds no 1 says nothing against these classes, unless it is a misspelt one of them.
        if (unknown := (at < 0) & ((self.table == 1).any(0) | ~known.isin(self.names).all())).any():
            rows = np.flatnonzero((self.table[:, unknown] == 1).any(1))
            where = f" in rows {listing(rows)} (counting from 0)" if len(rows) else ""
            raise ValueError(
                f"Unknown labels {listing(self.names[unknown])}{where}. The classes are {listing(known)}."
            )
        table = self.elsewhere[:, None].repeat(len(known), 1)
        table[:, at[at >= 0]] = self.table[:, at >= 0]
        return table


def are_label_sets(y: Any) -> bool:
    """Whether ``y`` can only mean several labels a text. Lists of one are single labels, and so are votes."""
    if isinstance(y := as_pandas(y), pd.DataFrame) and y.shape[1] > 1:
        return y.columns.name != "counts" and _are_no_votes(_numbers(y))
    shape: Any = getattr(y, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        return True
    cells = _cells(y) if isinstance(y, Collection) and not isinstance(y, str) and len(shape) < 3 else []
    return any(isinstance(cell, Answers) or len(items_of(cell)) != 1 for cell in cells)


def _are_no_votes(table: np.ndarray) -> bool:
    """Voters mostly agree, so a few larger cells among many rows with several ones are slips."""
    is_plain = (np.isin(table, (0, 1)) | np.isnan(table)).all(1)
    several = (np.isnan(table).any(1) | (np.nansum(table, 1) != 1)) & ~np.isnan(table).all(1)
    return bool(np.sum(several & is_plain) > 10 * np.sum(~is_plain))


def as_label_sets(y: Any, rows: int | None = None, declared: Collection[Any] = ()) -> LabelSets:
    """``declared`` are names that are one label each, even if they look like several joined."""
    if issparse(y := as_pandas(y)):
        _require_few(y.shape[1])
        y = y.astype(np.float32).toarray()
    if hasattr(y, "__array__") and not isinstance(y, pd.DataFrame | pd.Series):
        y = np.asarray(y)
    if isinstance(y, pd.DataFrame) and (y.shape[1] > 1 or y.columns.isin(list(declared)).all()):
        y = y.loc[:, y.columns != ""]  # str.get_dummies gives the empty cells a column
        sets = _from_table(_numbers(y), _names(y.columns))
    elif isinstance(y, np.ndarray) and y.ndim == 2 and y.shape[1] > 1 and not isinstance(y.flat[0], str):
        sets = _from_table(y if y.dtype.kind in "biuf" else _numbers(pd.DataFrame(y)), None)
    else:
        cells = _cells(y)
        sets = (
            _from_table(np.array(cells, float), None) if _is_a_table(cells) else _from_lists(cells, declared)
        )
    if rows is not None and len(sets) != rows:
        raise ValueError(f"The lengths differ: {rows} texts but {len(sets)} rows of labels.")
    return sets


def _cells(y: Any) -> list[Any]:
    if len(getattr(y, "shape", ())) != 2:
        return label_list("labels", y)
    table = y.toarray() if issparse(y) else np.asarray(y)
    return table[:, 0].tolist() if table.shape[1] == 1 else table.tolist()


def _is_a_table(cells: list[Any]) -> bool:
    """Rows of numbers, as scikit-learn takes them. A set of numbered labels would repeat none."""
    if not all(
        isinstance(cell, list | tuple | np.ndarray) and len(cell) == len(cells[0]) > 1 for cell in cells
    ):
        return False
    if not (cells and all(isinstance(value, Real | np.bool_ | None) for cell in cells for value in cell)):
        return False
    table = np.sort(np.array(cells, float))
    return bool((np.isin(table, (0, 1)) | np.isnan(table)).all() or (np.diff(table) == 0).any())


def _numbers(table: pd.DataFrame) -> np.ndarray:
    """With NaN for an empty cell, and infinity for one that is no number."""

    def of(column: pd.Series) -> np.ndarray:
        numbers = pd.to_numeric(column, errors="coerce").to_numpy(np.float32, na_value=np.nan, copy=True)
        unread = np.flatnonzero(np.isnan(numbers))
        numbers[unread[[not is_missing(cell) for cell in column.iloc[unread]]]] = np.inf
        return numbers

    return np.column_stack([of(column) for _, column in table.items()])


def _names(columns: pd.Index) -> np.ndarray:
    if (repeated := columns.astype(str).str.strip().duplicated(keep=False)).any():
        raise ValueError(f"The labels repeat the columns {listing(columns[repeated])}.")
    return as_labels(columns.tolist(), what="names of the labels' columns")


def _from_table(values: np.ndarray, names: np.ndarray | None) -> LabelSets:
    _require_few(values.shape[1])
    table = values.astype(np.float32)
    odd = (table != 0) & (table != 1) & ~np.isnan(table)
    columns = np.flatnonzero(odd.any(0)) if names is None else names[odd.any(0)]
    advice = (
        f" See the columns {listing(columns)}. If these are counts of voters, pass them as a DataFrame with "
        'votes.rename_axis(columns="counts").'
    )
    refuse_rows("Labels that are not 0, 1 or empty", odd.any(1), advice)
    return LabelSets(names, table, np.full(len(table), np.nan, np.float32))


def _from_lists(cells: list[Any], declared: Collection[Any]) -> LabelSets:
    listed = np.array([is_a_list(cell) for cell in cells], bool)
    refuse_rows("Missing labels", [not is_a_list(cell) and is_missing(cell) for cell in cells], _NONE)
    if listed.any():
        rarer, rows = ("Plain labels", ~listed) if listed.mean() >= 0.5 else ("Lists", listed)
        if not listed.all():
            refuse_rows(f"The labels mix lists and plain labels. {rarer} are", rows, " Make each a list.")
    given = _named(items_of(cell) for cell in cells)
    if are_flags(given.groupby(level=0).agg(list)):
        raise ValueError(f"The lists keep repeating {listing(given.unique())}. For a table, give numbers.")
    if not any(isinstance(cell, Answers) for cell in cells):  # splitting "a; b" leaves a space
        declared = set(declared)
        given = given.map(
            lambda name: name.strip() if isinstance(name, str) and name not in declared else name
        )
    asked = _named(getattr(cell, "asked", None) or () for cell in cells)
    refuse_joined(given, {*declared, *asked})
    names = pd.Index(pd.unique(np.append(asked.to_numpy(), np.unique(given.to_numpy()))))
    _require_few(len(names))
    elsewhere = np.array(
        [0 if getattr(cell, "asked", None) is None else np.nan for cell in cells], np.float32
    )
    table = elsewhere[:, None].repeat(len(names), 1)
    for value, own in enumerate((asked, given)):
        table[own.index, names.get_indexer(own)] = value
    return LabelSets(as_labels(names) if len(names) else np.empty(0, object), table, elsewhere)


def _named(lists: Iterable[Iterable[Any]]) -> pd.Series:
    """By row. Splitting an empty cell leaves a blank name, which is none."""
    found = [(row, name) for row, names in enumerate(lists) for name in names if not is_missing(name)]
    names = pd.Series([name for _, name in found], np.array([row for row, _ in found], int), object)
    is_text = np.array([isinstance(name, str) for name in names], bool)
    is_whole = np.array([isinstance(name, Real) and float(name).is_integer() for name in names], bool)
    if (odd := ~(is_text if is_text.sum() >= is_whole.sum() else is_whole)).any():
        raise ValueError(
            "The labels must be all strings or all whole numbers, and are not in rows "
            f"{listing(names.index[odd].unique())} (counting from 0)."
        )
    return names


def _require_few(labels: int) -> None:
    if labels > MOST_PAIRED_CLASSES:
        raise ValueError(f"There are {labels:,} different labels; the limit is {MOST_PAIRED_CLASSES:,}.")


def distinct_sets(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different rows in order of appearance, in float16, and each row's position among them."""
    table = np.where(np.isnan(table), np.nan, table + 0).astype(np.float16, order="C")  # one NaN, and one 0
    positions = pd.factorize(np.array([row.tobytes() for row in table], dtype=object))[0]
    return table[np.unique(positions, return_index=True)[1]], positions


def names_in(sets: np.ndarray, classes: np.ndarray) -> list[list[Any]]:
    """From bool ``[text, class]``."""
    return [classes[row].tolist() for row in sets]
