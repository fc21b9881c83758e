"""Reading CSV and TSV."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from itertools import islice, tee
from typing import Any

from .._utils.messages import warn
from ._cells import name_rows
from ._grid import Row, Table, table_under_header
from ._header import TOP_ROWS, Cells, HeaderFinder, likely_header
from ._source import Source

DELIMITERS = ",;\t"
NO_DELIMITER = "\uffff"  # Unicode reserves it as a non-character.
_HOW_TO_QUOTE = 'Put double quotes around the whole text, and write a quote inside it twice ("").'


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
    # In a sentence, a space follows a comma, or three digits do.
    separator = re.compile(
        delimiter if spaced or delimiter == "\t" else rf"{delimiter}(?! |\n|\d{{3}}\b(?<=\d.{{4}}))"
    )
    number, consumed, doubtful = 0, 0, []
    try:
        for number, cells in enumerate(reader, start=1):
            own, consumed = list(islice(copies, reader.line_num - consumed)), reader.line_num
            if len(own) > 1 and _are_rows(own, separator, width, source):
                if width > 1 and not doubtful and not _has_quoted_fields(source, delimiter):
                    raise ValueError(
                        f"{source.path}, row {number}: a quote opens here and closes {len(own) - 1} lines "
                        f"below, though each of those lines looks like a row. {_HOW_TO_QUOTE} If they are "
                        "one text, put double quotes around another field too."
                    )
                doubtful.append(number)
            yield number, cells
    except csv.Error as error:
        raise ValueError(
            f"{source.path}, row {number + 1}: a field opens a quote that is not closed at its end. "
            f"{_HOW_TO_QUOTE}"
        ) from error
    if doubtful:
        warn(
            f"{source.path}: a quote that opens in {name_rows(doubtful)} joins several lines into one text, "
            f"though each looks like a row. If it is a stray one, mend it. {_HOW_TO_QUOTE}"
        )


def _are_rows(lines: list[str], separator: re.Pattern[str], width: int, source: Source) -> bool:
    """Whether two stray quotes may have joined these lines, such as an opening one and a mark for inches."""
    if width == 1:
        return source.suffix == ".txt" or bool(re.search(r'\d"$', lines[-1]))
    return all(len(separator.findall(line)) == width - 1 for line in lines if line.strip())


def _has_quoted_fields(source: Source, delimiter: str) -> bool:
    field = re.compile(rf'(^|{delimiter} ?)"(?:[^"]|"")*+"({delimiter}|$)')
    return any(map(field.search, source.lines()))
