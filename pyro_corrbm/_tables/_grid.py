"""Numbered rows of cells, gathered into DataFrames."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from .._utils.messages import warn
from ._cells import as_text, is_blank, name_rows
from ._header import TOP_ROWS, Cells, is_a_title, usual_width, width
from ._repeats import without_later_titles

Row = tuple[int, Cells]

_LONGEST_TITLE = 4  # rows as wide as the table's


class Table(NamedTuple):
    """What every format is read into. There is at least one frame, and its index names the rows."""

    columns: list[str]
    frames: Iterator[pd.DataFrame]
    advice: str = ""  # for when a column is missing
    delimiter: str = ","


def table_under_header(path: Path, rows: Iterator[Row], header_position: int, size: int) -> Table:
    title = [(number, cells) for number, cells in islice(rows, header_position) if width(cells)]
    number, header = next(rows, (0, []))
    columns = [as_text(cell) for cell in header]
    if len(columns) == 1:
        body = _blank_rows_as_empty_texts(rows)
    else:
        body = without_later_titles(_without_blank_rows(rows), [cells for _, cells in title], header)
    first = list(islice(body, TOP_ROWS if title else 0))
    if title and _holds_data(
        [cells for _, cells in title], [cells for _, cells in first] or [header], title[-1][0] < number - 1
    ):
        warn(
            f"{path}: row {number} is taken for the header, so what is above it is taken for a title and "
            f"left out: {name_rows(row for row, _ in title)}. If not, put a header in the first row."
        )
    advice = f" The header was taken from row {number}; leave an empty row under any title." * bool(columns)
    return table_of(columns, _fitted(path, chain(first, body), len(columns)), size)._replace(advice=advice)


def table_of(columns: list[str], rows: Iterator[tuple[Any, Cells]], size: int) -> Table:
    def next_frame() -> pd.DataFrame:
        batch = dict(islice(rows, size))
        index = pd.Index(list(batch), dtype=None if batch else "int64", name="row")
        return pd.DataFrame(list(batch.values()), index=index, columns=columns, dtype=object)

    def frames() -> Iterator[pd.DataFrame]:
        yield next_frame()
        while len(frame := next_frame()):
            yield frame

    return Table(columns, frames())


def _holds_data(title: Sequence[Cells], body: Sequence[Cells], set_apart: bool) -> bool:
    """Whether the rows above the header are so like those below it that they may be the table's."""
    usual = usual_width(body)
    alike = [cells for cells in title if width(cells) == usual]
    above, below = (
        {(at, as_text(cell)) for cells in part for at, cell in enumerate(cells) if not is_blank(cell)}
        for part in (alike, body)
    )
    unmarked = len(alike) > set_apart if usual == 1 else not (set_apart or any(map(is_a_title, title)))
    return bool(alike) and (unmarked or len(alike) > _LONGEST_TITLE or not above.isdisjoint(below))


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
