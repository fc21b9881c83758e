"""Files about the classes: a taxonomy, descriptions and a similarity matrix."""

import math
from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise
from typing import TypeVar

import pandas as pd

from .._utils.messages import warn
from .cells import folded
from .columns import as_number, is_error, name_rows, names, require_filled, strings, warn_of_look_alikes
from .header import Cells, columns_named, find_column, header_with
from .reading import filled_rows, open_table
from .source import Source

_NAMED_LEVELS = ("root", "grandparent", "parent")
Value = TypeVar("Value", bound=Hashable)


def read_taxonomy(file: Source) -> dict[str, tuple[str, ...]]:
    """Each label's ancestors from the root, from a ``parent`` column or from one column for each level."""
    whole = filled_rows(open_table(file, header_with("label")))
    if any(not name.strip() for name in whole.columns[1:]):  # the first may be pandas' index
        warn(f"{file} has a column without a name, which is left out. If it is a level, name it.")
    others = [name for name in whole if folded(name) not in ("", "label", "description")]
    named = [name for level in _NAMED_LEVELS for name in columns_named(others, level)]
    levels = (named if columns_named(others, "parent") else others) or ["parent"]
    if unused := [name for name in others if name not in levels]:
        warn(f"{file}: the taxonomy is read from {levels}, not from {unused}.")
    frame = _names_in(file, whole, "label", *levels)
    _warn_of_doubtful_levels(file, frame["label"], frame[levels])
    lineages = (tuple(filter(None, row)) for row in frame[levels].itertuples(index=False))
    taxonomy = _by_label(file, frame["label"], lineages, "ancestors")
    return taxonomy if levels[1:] else {name: _follow_parents(file, name, taxonomy) for name in taxonomy}


def read_class_names(file: Source) -> list[str]:
    frame = _names_in(file, filled_rows(open_table(file, header_with("label"))), "label")
    return [name for name in frame["label"].unique() if name]


def read_descriptions(file: Source) -> dict[str, str]:
    """Each label's description. Labels with an empty one are left out."""
    columns = "label", "description"
    frame = _names_in(file, filled_rows(open_table(file, header_with(*columns))), *columns)
    if (frame := frame[frame["description"] != ""]).empty:
        raise ValueError(f"{file} has nothing in its column 'description'.")
    return _by_label(file, frame["label"], frame["description"], "descriptions")


def read_similarity(file: Source) -> pd.DataFrame:
    """A square matrix with the labels in its header and its first column; both axes in the rows' order."""
    frame = filled_rows(open_table(file, _matrix_header))
    # pandas saves its index as the last column of a Parquet file.
    if frame.shape[1] and frame.columns[-1] in ("__index_level_0__", "label"):
        frame = frame.iloc[:, [-1, *range(frame.shape[1] - 1)]]
    if frame.empty or frame.shape[1] < 2:
        raise ValueError(f"{file} is not a matrix with labels in its header and in its first column.")
    labels, *columns = (strings(file, column).str.strip() for _, column in frame.items())
    header = pd.Index([name.strip() for name in frame.columns[1:]])
    if header.has_duplicates:
        raise ValueError(f"{file} repeats the column {header[header.duplicated()][0]!r}.")
    numbers = [
        [_number(file, row, name, cell) for row, cell in column.items()]
        for name, column in zip(header, columns, strict=True)
    ]
    rows = _by_label(file, labels, zip(*numbers, strict=True), "similarities")
    if set(rows) != set(header):
        raise ValueError(
            f"{file} must have the same labels in its header and its first column. Only in the header: "
            f"{sorted(set(header) - set(rows))}. Only in the first column: {sorted(set(rows) - set(header))}."
        )
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=header)[list(rows)]


def _matrix_header(top: Sequence[Cells]) -> int | None:
    """Finds the first row whose cells come back at the start of the rows below."""
    for position, cells in enumerate(top):
        row_labels = {folded(below[0]) for below in top[position + 1 :] if below} - {""}
        if len(row_labels & set(map(folded, cells[1:]))) > 1:
            return position
    return None


def _follow_parents(file: Source, label: str, parents: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    """A parent may have a row of its own. One that is its own parent is a root."""
    lineage = parents[label]
    while lineage and (above := parents.get(lineage[0], ())) not in ((), lineage[:1]):
        if above[0] in lineage:
            raise ValueError(f"{file}: the parents of {label!r} form a loop through {above[0]!r}.")
        lineage = above + lineage
    return lineage


def _names_in(file: Source, whole: pd.DataFrame, *columns: str) -> pd.DataFrame:
    frame = pd.DataFrame({name: whole[find_column(file, whole.columns.tolist(), name)] for name in columns})
    if frame.empty:
        raise ValueError(f"{file} has a header but no rows.")
    if len(failed := frame.index[frame.astype(object).map(is_error).any(axis=1)]):
        warn(f"{file} has errors such as #N/A in {name_rows(failed)}, which are read as empty cells.")
    frame = pd.DataFrame({column: names(file, frame[column]) for column in columns})
    warn_of_look_alikes(file, "labels", frame["label"])
    return frame


def _by_label(file: Source, labels: pd.Series, values: Iterable[Value], what: str) -> dict[str, Value]:
    require_filled(file, label=labels)
    result: dict[str, Value] = {}
    for label, value in zip(labels, values, strict=True):
        if result.setdefault(label, value) != value:
            raise ValueError(
                f"{file} gives {label!r} different {what} in {name_rows(labels.index[labels == label])}."
            )
    return result


def _number(file: Source, row: Hashable, column: str, cell: str) -> float:
    if math.isnan(number := as_number(cell.replace(",", "."), ".")):
        raise ValueError(f"{file}, row {row}, column {column!r}: {cell!r} is not a number.")
    return number


def _warn_of_doubtful_levels(file: Source, labels: pd.Series, levels: pd.DataFrame) -> None:
    """Counts, identifiers and notes are often kept beside a taxonomy."""
    doubts = {}
    for upper, lower in pairwise(levels):
        both = levels[(levels[upper] != "") & (levels[lower] != "")]
        if both[upper].nunique() > both[lower].nunique():
            warn(
                f"{file}: {upper!r} is read as the level above {lower!r}, though it has more values. "
                "Order the columns from the root down."
            )
        elif (both.groupby(lower)[upper].nunique() > 1).mean() > 0.5:
            doubts[lower] = f"most of its values stand under more than one {upper!r}"
    for name, cells in levels.items():
        warn_of_look_alikes(file, "ancestors", cells)
        filled = cells[cells != ""]
        are_codes = all(label.startswith(code) for label, code in zip(labels, cells, strict=True))
        if folded(name) in _NAMED_LEVELS or are_codes:
            continue
        if filled.str.fullmatch(r"\W*\d[\d\W]*").mean() > 0.5:
            doubts[name] = "it holds numbers"
        elif len(filled) > 2 and filled.is_unique:
            doubts[name] = "no two labels share a value in it"
    for name, doubt in doubts.items():
        warn(f"{file}: the column {name!r} is read as a level, though {doubt}. If it is none, delete it.")
