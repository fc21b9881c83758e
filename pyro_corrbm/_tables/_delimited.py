"""Reading CSV and TSV."""

from __future__ import annotations

import csv
from collections.abc import Iterator
from itertools import islice, tee
from typing import Any

from ._grid import Row, Table, table_under_header
from ._header import TOP_ROWS, Cells, HeaderFinder, likely_header
from ._source import Source
from ._stray_quotes import HOW_TO_QUOTE, StrayQuotes

DELIMITERS = ",;\t"
NO_DELIMITER = "\uffff"  # Unicode reserves it as a non-character.


def read(source: Source, find_header: HeaderFinder, size: int) -> Table:
    csv.field_size_limit(2**31 - 1)  # The module has no limit per reader.
    delimiter, position = _locate_header(source, find_header)
    header = next(islice(_top_rows(source, delimiter=delimiter), position, None), [])
    spaced = len(header) > 1 and all(name == f" {name.strip()}" for name in header[1:])
    # One column is saved without quotes around whichever separators its author's program does not use.
    rows = _rows(source, delimiter if len(header) > 1 else NO_DELIMITER, spaced, len(header))
    return table_under_header(source.path, rows, position, size)._replace(delimiter=delimiter)


def _locate_header(source: Source, find_header: HeaderFinder) -> tuple[str, int]:
    """The delimiter and the header's position. Texts are full of commas, so only the header can tell."""
    tops = {
        delimiter: _top_rows(source, delimiter=delimiter, skipinitialspace=True) or [[]]
        for delimiter in DELIMITERS
    }
    found = {delimiter: at for delimiter, top in tops.items() if (at := find_header(top)) is not None}
    positions = found or {delimiter: likely_header(top) for delimiter, top in tops.items()}

    def rank(delimiter: str) -> tuple[bool, int, int]:
        position = positions[delimiter]
        width = len(tops[delimiter][position])
        return not found and width < 2, position, -width

    best = min(positions, key=rank)
    return best, positions[best]


def _top_rows(source: Source, **dialect: Any) -> list[Cells]:
    # Under the wrong delimiter a quote may never close, so the lines are limited too.
    lines = islice(source.lines(), 10 * TOP_ROWS)
    return list(islice(csv.reader(lines, **dialect), TOP_ROWS))


def _rows(source: Source, delimiter: str, spaced: bool, width: int) -> Iterator[Row]:
    lines, copies = tee(source.lines())
    reader = csv.reader(lines, strict=True, delimiter=delimiter, skipinitialspace=spaced)
    number, consumed, strays = 0, 0, StrayQuotes(source, delimiter, spaced, width)
    try:
        for number, cells in enumerate(reader, start=1):
            own, consumed = list(islice(copies, reader.line_num - consumed)), reader.line_num
            if len(own) > 1:
                strays.check(number, own)
            yield number, cells
    except csv.Error as error:
        raise ValueError(
            f"{source.path}, row {number + 1}: a field opens a quote that is not closed at its end. "
            f"{HOW_TO_QUOTE}"
        ) from error
    strays.report()
