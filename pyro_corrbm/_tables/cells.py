"""The values in cells, as text and as plain Python objects."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from decimal import Decimal
from typing import Any

import pandas as pd
import regex

_FORMULA = re.compile(r"\t|\s*[=@]|\s*[+-](?!(\d+([.,]\d+)*\.?|\.\d+)([eE][+-]?\d+|%)?\s*\Z|\Z)")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")


class Formatted(str):
    """A workbook's cell as text, with the value and the format that a copy of it keeps."""

    value: Any  # None for what a failed formula left, such as #N/A
    number_format: str

    def __new__(cls, text: str, value: Any = None, number_format: str = "General") -> Formatted:
        cell = super().__new__(cls, text)
        cell.value, cell.number_format = value, number_format
        return cell


def unformatted(cell: Any) -> Any:
    """A code such as 007 stays text, and so does an error."""
    if not isinstance(cell, Formatted):
        return cell
    return str(cell) if cell.value is None or re.fullmatch(r"-?0\d[\d.]*", cell) else cell.value


def is_missing(value: object) -> bool:
    return value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value)


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)


def fits_a_float(number: int | Decimal) -> bool:
    return -(10**15) < number < 10**15 and Decimal(repr(float(number))) == number


def as_text(value: object) -> str:
    """A cell as its author would type it; the empty string for a missing one."""
    if is_missing(value):
        return ""
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, list | tuple | dict):
        return as_json(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime) and str(value).endswith(str(time())) and value.tzinfo is None:
        return value.date().isoformat()  # A spreadsheet stores a date as its midnight.
    return str(value)


def as_json(value: Any) -> str:
    """The json module would round a Decimal, and write Infinity, which is no JSON."""
    value = value.tolist() if hasattr(value, "tolist") else unformatted(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_json(str(key))}: {as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_json, value))}]"
    if isinstance(value, float) and math.isinf(value):
        return f'"{json.dumps(value)}"'
    if isinstance(value, Decimal):
        return str(value)
    return "null" if is_missing(value) else json.dumps(value, ensure_ascii=False, default=as_text)


def as_written(value: object) -> str:
    """A cell's field in a CSV file, which no spreadsheet runs. Writing a field again leaves it as it is."""
    # Before Python 3.13 the writer may leave a lone carriage return unquoted, which splits the row.
    text = re.sub(r"\r\n?", "\n", as_text(value))
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(field: str) -> str:
    """Without the apostrophe that :func:`as_written` adds."""
    return field[1:] if field.startswith("'") and _FORMULA.match(field[1:]) else field


def folded(cell: object) -> str:
    """The same for any letter case, Unicode form and spacing."""
    text = unicodedata.normalize("NFKC", unguarded(as_text(cell)))
    return " ".join((text if text.isascii() else _INVISIBLE.sub("", text)).casefold().split())


def header_and_rows(chunks: Iterable[pd.DataFrame]) -> Iterator[tuple[Any, ...]]:
    """As Python objects, with None for every kind of missing value."""
    for position, chunk in enumerate(chunks):
        if position == 0:
            yield tuple(chunk.columns)
        yield from zip(*(_plain_values(column) for _, column in chunk.items()), strict=True)


def _plain_values(column: pd.Series) -> list[Any]:
    values = column.tolist()
    if column.dtype in ("float32", "float[pyarrow]"):  # or 0.1 would come out as 0.10000000149
        values = [float(str(value)) for value in column.to_numpy("float32", na_value=math.nan)]
    return [None if is_missing(value) else value for value in values]
