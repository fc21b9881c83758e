"""Excel workbooks."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import pandas as pd

from .._utils.messages import warn
from ._cells import CellError, as_text, header_and_rows, plain_rows
from ._grid import Row, Table, table_under_header
from ._header import TOP_ROWS, Cells, HeaderFinder, likely_header
from ._merged import merged_ranges, unmerged
from ._source import Source

MAX_ROWS = 1_048_576
MAX_CHARACTERS = 32_767
_FORM_WIDTH = 32  # characters
# XML cannot hold control characters, so the format spells them _x001B_, and a look-alike's "_" as _x005F_.
NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
ESCAPED = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")


class Question(NamedTuple):
    """A column for a person to fill in, from a drop-down."""

    column: str
    choices: list[str]


def read(source: Source, find_header: HeaderFinder, size: int, sheet: str | None) -> Table:
    path = source.path
    with _opened(source) as book:
        tops = {page.title: list(islice(_cells(page), TOP_ROWS)) for page in _sheets(path, book, sheet)}
        found = {name: at for name, top in tops.items() if (at := find_header(top)) is not None}
        name = next(iter(found or tops))
        # Values may stand to the right of the last header.
        width, ranges = max(map(len, _cells(book[name])), default=0), merged_ranges(book[name])
    if len(found) > 1:
        warn(f"{path}: reading sheet {name!r}, the first of {list(found)}.")
    position = found[name] if found else likely_header(tops[name])
    return table_under_header(
        path, unmerged(_rows(source, name, width), ranges, position + 1), position, size
    )


@contextmanager
def _opened(source: Source) -> Iterator[Any]:
    import openpyxl

    with source.open() as file:
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        except (BadZipFile, KeyError) as error:
            raise ValueError(
                f"{source.path} is not an xlsx workbook, or is damaged or protected by a password."
            ) from error
        with closing(book):
            yield book


def _sheets(path: Path, book: Any, name: str | None) -> list[Any]:
    if name is None:
        return [page for page in book.worksheets if page.sheet_state == "visible"] or book.worksheets
    if name not in book.sheetnames:
        raise ValueError(f"{path} has no sheet named {name!r}. Sheets found: {book.sheetnames}.")
    return [book[name]]


def _rows(source: Source, sheet: str, width: int) -> Iterator[Row]:
    with _opened(source) as book:
        for number, cells in enumerate(_cells(book[sheet]), start=1):
            yield number, [*cells, *[None] * (width - len(cells))] if cells else []


def _cells(page: Any) -> Iterator[Cells]:
    page.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    for row in page.iter_rows():
        values = [_as_shown(cell) for cell in row]
        while values and values[-1] is None:
            values.pop()
        yield values


def _as_shown(cell: Any) -> object:
    value = cell.value
    if cell.data_type == "e" and value is not None:
        return CellError(value)
    if isinstance(value, str):
        return ESCAPED.sub(lambda match: chr(int(match[1], 16)), value)
    if type(value) in (int, float) and (pattern := re.fullmatch(r"(0+)(?:\.(0+))?", cell.number_format)):
        shown = f"{value:0{len(pattern[0])}.{len(pattern[2] or '')}f}"
        if float(shown) == value and shown != str(value):  # A format may add zeros, never round.
            return shown if len(pattern[1]) > 1 else Decimal(shown)
    return value


def write(chunks: Iterable[pd.DataFrame], path: Path, question: Question | None = None) -> None:
    import openpyxl
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment

    book = openpyxl.Workbook(write_only=True)
    page = book.create_sheet()

    def cell(value: object) -> Any:
        if value is None or _has_excel_type(value):
            return value
        text_cell = WriteOnlyCell(page, _escaped(value))
        text_cell.data_type = "s"  # Or "=1+1" becomes a formula and "#N/A" an error.
        if question is not None:
            text_cell.alignment = Alignment(wrap_text=True, vertical="top")
        return text_cell

    answers = None
    with closing(page):
        for row in header_and_rows(chunks):
            cells = [cell(value) for value in row]
            if answers is not None:
                cells[answers] = WriteOnlyCell(page)
                cells[answers].number_format = "@"  # Or an answer such as 1-2 becomes a date.
            elif question is not None:
                answers = row.index(question.column)
                _add_drop_down(page, len(row), answers, [cell(choice) for choice in question.choices])
            page.append(cells)
    book.save(path)


def within_limits(chunks: Iterable[pd.DataFrame], path: Path) -> Iterator[pd.DataFrame]:
    advice, rows = "Write .csv, .jsonl or .parquet instead.", 1
    for chunk in chunks:
        if rows + len(chunk) > MAX_ROWS:
            raise ValueError(f"Cannot write {path}: Excel holds at most {MAX_ROWS:,} rows. {advice}")
        for number, row in enumerate(plain_rows(chunk), start=rows + 1):
            texts = (_escaped(value) for value in row if isinstance(value, str | bytes | list | dict))
            if any(len(text.encode("utf-16-le")) > 2 * MAX_CHARACTERS for text in texts):
                raise ValueError(
                    f"Row {number} of {path.name} would have a cell over Excel's limit of "
                    f"{MAX_CHARACTERS:,} characters. {advice}"
                )
        rows += len(chunk)
        yield chunk


def _escaped(value: object) -> str:
    return NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", as_text(value))


def _add_drop_down(page: Any, width: int, column: int, choices: list[Any]) -> None:
    from openpyxl.utils import get_column_letter
    from openpyxl.worksheet.datavalidation import DataValidation

    # On a sheet of their own, since a list in the rule itself cannot hold commas or 256 characters.
    hidden = page.parent.create_sheet("classes")
    hidden.sheet_state = "hidden"
    for choice in choices:
        hidden.append([choice])
    letter, source = get_column_letter(column + 1), f"classes!$A$1:$A${len(choices)}"
    rule = DataValidation(
        type="list", formula1=source, allow_blank=True, showErrorMessage=True, errorStyle="warning"
    )
    rule.add(f"{letter}2:{letter}{MAX_ROWS}")
    page.data_validations.append(rule)
    page.freeze_panes = "A2"
    for number in range(1, width + 1):
        page.column_dimensions[get_column_letter(number)].width = _FORM_WIDTH


def _has_excel_type(value: object) -> bool:
    if isinstance(value, int):
        return abs(value) < 10**15  # Excel would round a longer identifier.
    if isinstance(value, float | Decimal):
        return math.isfinite(value)
    return isinstance(value, date | time | timedelta) and getattr(value, "tzinfo", None) is None
