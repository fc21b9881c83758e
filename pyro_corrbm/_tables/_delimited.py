"""CSV and TSV."""

from __future__ import annotations

import csv
import re
import sys
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from ._cells import as_text, header_and_rows
from ._encoding import text_lines
from ._grid import Row, Table, table_under_header
from ._header import TOP_ROWS, Cells, HeaderFinder, likely_header

DELIMITERS = ",;\t"
NO_DELIMITER = "\uffff"  # Unicode reserves it as a non-character.
FORMULA = re.compile(r"\t|\s*[=@]|\s*[+-](?!(\d+([.,]\d+)*\.?|\.\d+)([eE][+-]?\d+)?\s*\Z|\Z)")


def read(path: Path, find_header: HeaderFinder, size: int) -> Table:
    csv.field_size_limit(2**31 - 1)  # The module has no limit per reader.
    delimiter, position = _locate_header(path, find_header)
    header = next(islice(_top_rows(path, delimiter=delimiter), position, None), [])
    rows = _rows(
        path,
        # One column is saved without quotes around whichever separators its author's program does not use.
        delimiter=delimiter if len(header) > 1 else NO_DELIMITER,
        skipinitialspace=len(header) > 1 and all(name == f" {name.strip()}" for name in header[1:]),
    )
    return table_under_header(path, rows, position, size)


def _locate_header(path: Path, find_header: HeaderFinder) -> tuple[str, int]:
    """The delimiter and the header's position. Texts are full of commas, so only the header can tell."""
    tops = {
        delimiter: _top_rows(path, delimiter=delimiter, skipinitialspace=True) for delimiter in DELIMITERS
    }
    found = {delimiter: at for delimiter, top in tops.items() if (at := find_header(top)) is not None}
    positions = found or {delimiter: likely_header(top) for delimiter, top in tops.items()}

    def rank(delimiter: str) -> tuple[bool, int, int]:
        position = positions[delimiter]
        width = len(tops[delimiter][position])
        return not found and width < 2, position, -width

    best = min(positions, key=rank)
    return best, positions[best]


def _top_rows(path: Path, **dialect: Any) -> list[Cells]:
    # Under the wrong delimiter a quote may never close, so the lines are limited too.
    lines = islice(text_lines(path), 10 * TOP_ROWS)
    return list(islice(csv.reader(lines, **dialect), TOP_ROWS))


def _rows(path: Path, **dialect: Any) -> Iterator[Row]:
    number = 0
    try:
        for number, cells in enumerate(csv.reader(text_lines(path), strict=True, **dialect), start=1):
            yield number, cells
    except csv.Error as error:
        raise ValueError(
            f"{path}, row {number + 1}: a field opens a quote that is not closed at its end. "
            'Put double quotes around the whole text, and write a quote inside it twice ("").'
        ) from error


def write(chunks: Iterable[pd.DataFrame], path: Path, delimiter: str = ",") -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        _write_rows(chunks, file, delimiter)


def write_standard_output(chunks: Iterable[pd.DataFrame]) -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")  # The same bytes as a file, in any locale.
    _write_rows(chunks, sys.stdout, ",")


def _write_rows(chunks: Iterable[pd.DataFrame], file: TextIO, delimiter: str) -> None:
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerows(map(as_written, row) for row in header_and_rows(chunks))
    file.flush()


def as_written(value: object) -> str:
    """A cell's field. Writing a field again leaves it as it is."""
    # Before Python 3.13 the writer may leave a lone carriage return unquoted, which splits the row.
    text = re.sub(r"\r\n?", "\n", as_text(value))
    return f"'{text}" if FORMULA.match(text) else text
