"""Excel workbooks."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Alignment
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils import coordinate_to_tuple, get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from .._utils.messages import warn
from .cells import Formatted, as_text, fits_a_float, header_and_rows, is_blank
from .grid import Table, table_under_header
from .header import TOP_ROWS, HeaderFinder, likely_header, width
from .source import Source

MAX_ROWS, _MAX_CHARACTERS = 1_048_576, 32_767
_FORM_WIDTH = 32  # characters
# XML cannot hold control characters, so the format spells them _x001B_, and a look-alike's "_" as _x005F_.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")


class Question(NamedTuple):
    """A column for a person to fill in, from a drop-down if it has choices."""

    column: str
    choices: list[str]


def read(file: Source, find_header: HeaderFinder) -> Table:
    try:
        with file.open() as stream:
            sheet, position = _sheet_and_header(file, CalamineWorkbook.from_filelike(stream), find_header)
            rows = [list(map(_value, cells)) for cells in sheet.to_python(skip_empty_area=False)]
            _add_formats(rows, ZipFile(stream), sheet.name)
    except (CalamineError, BadZipFile, KeyError, EOFError) as error:
        raise ValueError(
            f"{file} is not an xlsx workbook, or is damaged or protected by a password."
        ) from error
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or []:
        # Each cell takes its range's value, but a heading across the table is alone in its row.
        if position < top < len(rows) and (
            left == right or sum(not is_blank(cell) for cell in rows[top]) > 1
        ):
            for cells in filter(width, rows[top : bottom + 1]):
                cells[left : right + 1] = rows[top][left : left + 1] * len(cells[left : right + 1])
    numbered = enumerate((cells if width(cells) else [] for cells in rows), start=1)
    return table_under_header(file, numbered, position)


def _sheet_and_header(file: Source, book: Any, find_header: HeaderFinder) -> tuple[Any, int]:
    if file.sheet not in (None, *book.sheet_names):
        raise ValueError(f"{file} has no sheet named {file.sheet!r}. Sheets found: {book.sheet_names}.")
    shown = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
    visible = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown]
    sheets = list(map(book.get_sheet_by_name, [file.sheet] if file.sheet else visible or book.sheet_names))
    tops = {sheet: sheet.to_python(skip_empty_area=False, nrows=TOP_ROWS) for sheet in sheets}
    tops = {sheet: [list(map(_value, cells)) for cells in top] for sheet, top in tops.items()}
    found = [(sheet, at) for sheet, top in tops.items() if (at := find_header(top)) is not None]
    if len(names := [sheet.name for sheet, _ in found]) > 1:
        warn(f"{file}: reading sheet {names[0]!r}, the first of {names}.")
    return found[0] if found else (sheets[0], likely_header(tops[sheets[0]]))


def _value(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return datetime.combine(cell, time()) if type(cell) is date else None if cell == "" else cell


def _add_formats(rows: list[list[Any]], archive: ZipFile, sheet: str) -> None:
    """calamine gives no number formats, rounds long integers, and reads a failed formula as empty."""

    def find(part: str, path: str) -> list[dict[str, str]]:
        found = ElementTree.parse(archive.open(part)).iterfind(path) if part in archive.namelist() else ()
        return [{key.split("}")[-1]: value for key, value in node.items()} for node in found]

    link = {own["name"]: own["id"] for own in find("xl/workbook.xml", "{*}sheets/*")}[sheet]
    target = {own["Id"]: own["Target"] for own in find("xl/_rels/workbook.xml.rels", "*")}[link]
    codes = {int(own["numFmtId"]): own["formatCode"] for own in find("xl/styles.xml", "{*}numFmts/*")}
    styles = [int(own.get("numFmtId", 0)) for own in find("xl/styles.xml", "{*}cellXfs/*")]
    format_of, row = dict(enumerate(map((BUILTIN_FORMATS | codes).get, styles))), 0
    for _, node in ElementTree.iterparse(archive.open(target[1:] if target[0] == "/" else f"xl/{target}")):
        if node.tag.endswith("}row"):
            row, column = int(node.get("r", row + 1)), 0
            for cell in node:
                column = coordinate_to_tuple(cell.attrib["r"])[1] if "r" in cell.attrib else column + 1
                kind, stored = cell.get("t", "n"), cell.findtext("{*}v")
                if stored and kind in "nde":
                    value = (
                        int(stored) if len(stored) > 15 and stored.isdigit() else rows[row - 1][column - 1]
                    )
                    if kind == "n" and stored[0] == "-" and isinstance(value, date | time):
                        value = float(stored)  # Excel has no such date or time, and calamine would wrap it
                    code = format_of.get(int(cell.get("s", 0))) or "General"
                    rows[row - 1][column - 1] = Formatted(stored) if kind == "e" else _as_shown(value, code)
            node.clear()


def _as_shown(value: Any, code: str) -> Any:
    """A format may add zeros or a percent sign, but it never rounds."""
    if code == "General" or value is None or isinstance(value, str):
        return value
    text = as_text(value)
    if isinstance(value, int | float) and (form := re.fullmatch(r"(0+)(?:\.(0+))?( ?%)?", code)):
        number = (Decimal(text) * (100 if form[3] else 1)).normalize()
        padded = f"{number:0{len(code.rstrip(' %'))}.{len(form[2] or '')}f}"
        text = (padded if Decimal(padded) == number else as_text(number)) + (form[3] or "")
    return Formatted(text, value, code)


def write(chunks: Iterable[pd.DataFrame], path: Path, question: Question | None) -> None:
    book, answers = Workbook(write_only=True), None
    with closing(book.create_sheet()) as page:
        for row in header_and_rows(chunks):
            cells = [_cell(page, value, wrapped=question is not None) for value in row]
            if answers is not None:
                cells[answers] = WriteOnlyCell(page)
                cells[answers].number_format = "@"  # Or an answer such as 1-2 becomes a date.
            elif question is not None:
                answers = row.index(question.column)
                _add_drop_down(page, len(row), answers, question.choices)
            page.append(cells)
    book.save(path)


def _cell(page: Any, given: Any, wrapped: bool = False) -> Any:
    value = given.value if isinstance(given, Formatted) and given.value is not None else given
    if value is None or isinstance(value, bool):
        return value
    is_time = isinstance(value, date | time | timedelta) and getattr(value, "tzinfo", None) is None
    is_time = is_time and not re.search(r"^(0\d|1[0-8])\d\d-|\.\d{3}0*[1-9]", str(value))  # too early or fine
    cell = WriteOnlyCell(page, value if is_time else _escaped(value))
    exact = fits_a_float(value) if isinstance(value, int | Decimal) else isinstance(value, float)
    if exact and math.isfinite(value):
        cell.data_type = "n"  # Given as a number, it would lose its last digit.
    elif not is_time:
        cell.data_type = "s"  # Or "=1+1" becomes a formula and "#N/A" an error.
        if wrapped:
            cell.alignment = Alignment(wrap_text=True, vertical="top")
    if isinstance(given, Formatted):
        cell.number_format = given.number_format
    return cell


def within_limits(chunks: Iterable[pd.DataFrame], path: Path) -> Iterator[pd.DataFrame]:
    advice, rows = "Write .csv, .jsonl or .parquet instead.", 1
    for chunk in chunks:
        if rows + len(chunk) > MAX_ROWS:
            raise ValueError(f"Cannot write {path}: Excel holds at most {MAX_ROWS:,} rows. {advice}")
        for number, row in enumerate(header_and_rows([chunk]), start=rows):
            texts = (_escaped(value) for value in row if isinstance(value, str | bytes | list | dict))
            if any(len(text.encode("utf-16-le")) > 2 * _MAX_CHARACTERS for text in texts):
                limit = f"Excel's limit of {_MAX_CHARACTERS:,} characters"
                raise ValueError(f"Row {number} of {path.name} would have a cell over {limit}. {advice}")
        rows += len(chunk)
        yield chunk


def _escaped(value: object) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", as_text(value))


def _add_drop_down(page: Any, columns: int, answers: int, choices: list[str]) -> None:
    page.freeze_panes = "A2"
    for number in range(1, columns + 1):
        page.column_dimensions[get_column_letter(number)].width = _FORM_WIDTH
    if not choices:
        return
    # On a sheet of their own, since a list in the rule itself cannot hold commas or 256 characters.
    hidden = page.parent.create_sheet("classes")
    hidden.sheet_state = "hidden"
    for choice in choices:
        hidden.append([_cell(hidden, choice)])
    letter, source = get_column_letter(answers + 1), f"classes!$A$1:$A${len(choices)}"
    rule = DataValidation("list", source, allow_blank=True, showErrorMessage=True, errorStyle="warning")
    rule.add(f"{letter}2:{letter}{MAX_ROWS}")
    page.data_validations.append(rule)
