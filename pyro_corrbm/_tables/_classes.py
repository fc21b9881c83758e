"""Files about the classes: a taxonomy, descriptions and a similarity matrix."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import TypeVar

import pandas as pd

from .._utils.messages import warn
from .._utils.paths import table_path
from ._cells import name_rows
from ._columns import is_error, names, require_filled, strings
from ._header import find_column, header_with, matrix_header
from ._levels import level_columns, warn_of_doubtful_levels
from ._names import warn_of_look_alikes
from ._numbers import as_number
from ._reading import PathLike, filled_rows, open_table

Value = TypeVar("Value", bound=Hashable)


def read_taxonomy(path: PathLike) -> dict[str, tuple[str, ...]]:
    """Each label's ancestors from the root, from a ``parent`` column or from one column for each level."""
    path = table_path(path)
    table = open_table(path, header_with("label"))
    label = find_column(path, table.columns, "label")
    levels = level_columns(path, table.columns, label)
    whole = filled_rows(table)
    if any(not name.strip() for name in whole.columns[1:]):  # the first may be pandas' index
        warn(f"{path} has a column without a name, which is left out. If it is a level, name it.")
    frame = _stripped(path, whole, [label, *levels])
    warn_of_doubtful_levels(path, frame[label], frame[levels])
    lineages = (tuple(filter(None, row)) for row in frame[levels].itertuples(index=False))
    taxonomy = _by_label(path, frame[label], lineages, "ancestors")
    return (
        {name: _follow_parents(path, name, taxonomy) for name in taxonomy} if len(levels) == 1 else taxonomy
    )


def read_class_names(path: PathLike) -> list[str]:
    path = table_path(path)
    table = open_table(path, header_with("label"))
    label = find_column(path, table.columns, "label")
    return [name for name in _stripped(path, filled_rows(table), [label])[label].unique() if name]


def read_descriptions(path: PathLike) -> dict[str, str]:
    """Each label's description. Labels with an empty one are left out."""
    path = table_path(path)
    table = open_table(path, header_with("label", "description"))
    label, description = (find_column(path, table.columns, name) for name in ("label", "description"))
    frame = _stripped(path, filled_rows(table), [label, description])
    frame = frame[frame[description] != ""]
    if frame.empty:
        raise ValueError(f"{path} has nothing in its column {description!r}.")
    return _by_label(path, frame[label], frame[description], "descriptions")


def read_similarity(path: PathLike) -> pd.DataFrame:
    """A square matrix with the labels in its header and its first column; both axes in the rows' order."""
    path = table_path(path)
    frame = filled_rows(open_table(path, matrix_header))
    # pandas saves its index as the last column of a Parquet file.
    if frame.shape[1] and frame.columns[-1] in ("__index_level_0__", "label"):
        frame = frame.iloc[:, [-1, *range(frame.shape[1] - 1)]]
    if frame.empty or frame.shape[1] < 2:
        raise ValueError(f"{path} is not a matrix with labels in its header and in its first column.")
    labels, *columns = (strings(path, column).str.strip() for _, column in frame.items())
    header = pd.Index([name.strip() for name in frame.columns[1:]])
    if header.has_duplicates:
        raise ValueError(f"{path} repeats the column {header[header.duplicated()][0]!r}.")
    numbers = [
        [_number(path, row, name, cell) for row, cell in column.items()]
        for name, column in zip(header, columns, strict=True)
    ]
    rows = _by_label(path, labels, zip(*numbers, strict=True), "similarities")
    if set(rows) != set(header):
        raise ValueError(
            f"{path} must have the same labels in its header and its first column. Only in the header: "
            f"{sorted(set(header) - set(rows))}. Only in the first column: {sorted(set(rows) - set(header))}."
        )
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=header)[list(rows)]


def _follow_parents(path: Path, label: str, parents: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    """A parent may have a row of its own. One that is its own parent is a root."""
    lineage = parents[label]
    while lineage and (above := parents.get(lineage[0], ())) not in ((), lineage[:1]):
        if above[0] in lineage:
            raise ValueError(f"{path}: the parents of {label!r} form a loop through {above[0]!r}.")
        lineage = above + lineage
    return lineage


def _stripped(path: Path, frame: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """The first of the columns holds the labels."""
    if frame.empty:
        raise ValueError(f"{path} has a header but no rows.")
    if len(failed := frame.index[frame[columns].astype(object).map(is_error).any(axis=1)]):
        warn(f"{path} has errors such as #N/A in {name_rows(failed)}, which are read as empty cells.")
    frame = pd.DataFrame({column: names(path, frame[column]) for column in columns})
    warn_of_look_alikes(path, "labels", frame[columns[0]])
    return frame


def _by_label(path: Path, labels: pd.Series, values: Iterable[Value], what: str) -> dict[str, Value]:
    require_filled(path, label=labels)
    result: dict[str, Value] = {}
    for label, value in zip(labels, values, strict=True):
        if result.setdefault(label, value) != value:
            raise ValueError(
                f"{path} gives {label!r} different {what} in {name_rows(labels.index[labels == label])}."
            )
    return result


def _number(path: Path, row: Hashable, column: str, cell: str) -> float:
    if math.isnan(number := as_number(cell)):
        raise ValueError(f"{path}, row {row}, column {column!r}: {cell!r} is not a number.")
    return number
