"""Opening a table of any format, whole or in chunks."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from . import _delimited, _excel, _jsonl, _parquet
from ._cells import as_text, is_blank
from ._grid import Table, name_rows
from ._header import HeaderFinder, find_column, header_with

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
    path = Path(path)
    table = open_table(path, header_with(text), sheet, rows)
    column = find_column(path, table.columns, text)
    return (
        Chunk(frame, ["" if is_blank(cell) else as_text(cell) for cell in frame[column].tolist()])
        for frame in table.frames
    )


def open_table(
    path: Path, find_header: HeaderFinder, sheet: str | None = None, size: int = CHUNK_ROWS
) -> Table:
    path = path.expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file at {path}.")
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        return _excel.read(path, find_header, size, sheet)
    if sheet is not None:
        raise ValueError(f"{path} has no sheets: only xlsx workbooks do.")
    if suffix in (".csv", ".tsv", ".txt"):
        return _delimited.read(path, find_header, size)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _jsonl.read(path, size)
    if suffix == ".parquet":
        return _parquet.read(path, size)
    raise ValueError(f"Cannot tell how to read {path}. Save it as .csv, .tsv, .jsonl, .parquet or .xlsx.")


def filled_rows(table: Table) -> pd.DataFrame:
    """The whole table, less its empty rows and its columns with neither a name nor a value."""
    frame = pd.concat(table.frames)
    filled = ~frame.astype(object).map(is_blank).astype(bool)
    kept = [at for at, (name, cells) in enumerate(filled.items()) if not is_blank(name) or cells.any()]
    return frame[filled.any(axis=1)].iloc[:, kept]


def strings(path: Path, column: pd.Series) -> pd.Series:
    cells = column.tolist()
    if nested := [
        row for row, cell in zip(column.index, cells, strict=True) if isinstance(cell, list | dict)
    ]:
        raise ValueError(f"{path}, {name_rows(nested)}: {column.name!r} must hold one value, not several.")
    return pd.Series([as_text(cell) for cell in cells], index=column.index, dtype=str)


def require_filled(path: Path, advice: str = "", /, **columns: pd.Series) -> None:
    blanks = {name: column.index[column.str.strip() == ""] for name, column in columns.items()}
    if gaps := [f"no {name} in {name_rows(rows)}" for name, rows in blanks.items() if len(rows)]:
        raise ValueError(f"{path} has {', and '.join(gaps)}. Fill in or delete each such row.{advice}")
