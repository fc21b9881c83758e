"""Opening a table of any format, whole or in chunks."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from .._utils.paths import STANDARD_INPUT, table_path
from . import _delimited, _excel, _folders, _json, _parquet
from ._cells import is_blank
from ._columns import strings
from ._grid import Table
from ._header import USUAL_NAMES, HeaderFinder, columns_named, find_column, header_with
from ._names import folded
from ._repeats import without_later_headers
from ._source import Source

PathLike = str | os.PathLike[str]

CHUNK_ROWS = 2048


class Chunk(NamedTuple):
    """Consecutive rows of a file."""

    frame: pd.DataFrame  # The file's own columns, indexed by row number.
    texts: list[str]  # One for each row; "" where the cell is missing or only spaces.


def read_chunks(
    path: PathLike, *, text: str = "text", sheet: str | None = None, rows: int = CHUNK_ROWS
) -> Iterator[Chunk]:
    """Stream a file, ``rows`` at a time. The header is checked at once; with no rows, one chunk is empty."""
    if rows < 1:
        raise ValueError(f"rows must be at least 1, not {rows}.")
    path = table_path(path)
    table = open_table(path, header_with(text), sheet, rows)
    column = column_for("text", path, table, text)
    return (
        Chunk(frame, [cell if cell.strip() else "" for cell in strings(path, frame[column]).tolist()])
        for frame in table.frames
    )


def has_column(path: Path, name: str, sheet: str | None) -> bool:
    return bool(columns_named(open_table(path, header_with(name), sheet).columns, name))


def delimiter_of(path: Path, text: str, sheet: str | None) -> str:
    return open_table(path, header_with(text), sheet).delimiter


def column_for(role: str, path: Path, table: Table, name: str) -> str:
    """The column of texts or of labels."""
    advice = f" Name the column of {role}s with --{role}-column, or {role}= in read_table."
    if role == "label":
        advice += " If the file has no labels, pass --unlabelled, and if it has votes, --vote-columns."
    is_a_header = not USUAL_NAMES.isdisjoint(map(folded, table.columns))
    return find_column(path, table.columns, name, advice + ("" if is_a_header else table.advice))


def open_table(
    path: Path, find_header: HeaderFinder, sheet: str | None = None, size: int = CHUNK_ROWS
) -> Table:
    table = _by_format(Source(path.expanduser()), find_header, sheet, size)
    return table._replace(frames=without_later_headers(path, table.columns, table.frames))


def _by_format(source: Source, find_header: HeaderFinder, sheet: str | None, size: int) -> Table:
    path = source.path
    if not (path == STANDARD_INPUT or path.is_file() or path.is_dir()):
        raise FileNotFoundError(f"There is no file at {path}.")
    if source.suffix in (".xlsx", ".xlsm") and not path.is_dir():
        return _excel.read(source, find_header, size, sheet)
    if sheet is not None:
        raise ValueError(f"{path} has no sheets: only xlsx workbooks do.")
    if path.is_dir():
        return _folders.read(path, size)
    if source.suffix in (".csv", ".tsv", ".txt"):
        return _delimited.read(source, find_header, size)
    if source.suffix in (".jsonl", ".ndjson", ".json"):
        return _json.read(source, find_header, size)
    if source.suffix == ".parquet":
        return _parquet.read([source], size, path.parent)
    raise ValueError(f"Cannot tell how to read {path}. Save it as .csv, .tsv, .json, .parquet or .xlsx.")


def filled_rows(table: Table) -> pd.DataFrame:
    """The whole table, less its empty rows and its columns with neither a name nor a value."""
    frame = pd.concat(table.frames)
    filled = ~frame.astype(object).map(is_blank).astype(bool)
    kept = [at for at, (name, cells) in enumerate(filled.items()) if not is_blank(name) or cells.any()]
    return frame[filled.any(axis=1)].iloc[:, kept]
