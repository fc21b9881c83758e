"""Numbered rows of cells, gathered into DataFrames."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ._cells import as_text, is_blank
from ._header import Cells

Row = tuple[int, Cells]


class Table(NamedTuple):
    """What every format is read into. There is at least one frame, and its index holds row numbers."""

    columns: list[str]
    frames: Iterator[pd.DataFrame]


def table_under_header(path: Path, rows: Iterator[Row], header_position: int, size: int) -> Table:
    _, header = next(islice(rows, header_position, None), (0, []))
    columns = [as_text(cell) for cell in header]
    body = _blank_rows_as_empty_texts(rows) if len(columns) == 1 else _without_blank_rows(rows)
    return table_of(columns, _fitted(path, body, len(columns)), size)


def table_of(columns: list[str], rows: Iterator[Row], size: int) -> Table:
    def next_frame() -> pd.DataFrame:
        batch = dict(islice(rows, size))
        index = pd.Index(list(batch), dtype="int64", name="row")
        return pd.DataFrame(list(batch.values()), index=index, columns=columns, dtype=object)

    def frames() -> Iterator[pd.DataFrame]:
        yield next_frame()
        while len(frame := next_frame()):
            yield frame

    return Table(columns, frames())


def name_rows(numbers: Iterable[int], limit: int = 10) -> str:
    """Row numbers for a message, such as "row 3" or "rows 3, 8 and 12 more"."""
    names = [str(number) for number in numbers]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return f"{'row' if len(names) == 1 else 'rows'} {', '.join(names[:limit])}{more}"


def _without_blank_rows(rows: Iterator[Row]) -> Iterator[Row]:
    return ((number, cells) for number, cells in rows if not all(map(is_blank, cells)))


def _blank_rows_as_empty_texts(rows: Iterator[Row]) -> Iterator[Row]:
    """With one column, an empty text is saved as a blank line. Only those at the end are padding."""
    blanks = 0
    for number, cells in rows:
        if cells:
            yield from ((blank, []) for blank in range(number - blanks, number))
            yield number, cells
        blanks = 0 if cells else blanks + 1


def _fitted(path: Path, rows: Iterator[Row], width: int) -> Iterator[Row]:
    for number, cells in rows:
        if not all(map(is_blank, cells[width:])):
            raise ValueError(
                f"{path}, row {number}: {len(cells)} fields, but the header has {width}. "
                "Put double quotes around a text that contains the separator."
            )
        yield number, [*cells[:width], *[""] * (width - len(cells))]
