"""The values in cells, as text and as plain Python objects."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from decimal import Decimal
from typing import Any

import pandas as pd

_FORMULA = re.compile(r"\t|\s*[=@]|\s*[+-](?!(\d+([.,]\d+)*\.?|\.\d+)([eE][+-]?\d+)?\s*\Z|\Z)")


class CellError(str):
    """What a failed formula left in a workbook, such as #N/A. It is read as empty, and copied as it is."""


def name_rows(numbers: Iterable[object], limit: int = 10) -> str:
    """Row numbers for a message, such as "row 3" or "rows 3, 8 and 12 more"."""
    names = [str(number) for number in numbers]
    more = f" and {len(names) - limit} more" if len(names) > limit else ""
    return f"{'row' if len(names) == 1 else 'rows'} {', '.join(names[:limit])}{more}"


def is_missing(value: object) -> bool:
    return (
        value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and math.isnan(value))
    )


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)


def as_text(value: object) -> str:
    """A cell as its author would type it; the empty string for a missing one."""
    if isinstance(value, str):
        return value
    if is_missing(value):
        return ""
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, list | tuple | dict):
        return as_json(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime) and value.timetz() == time():
        return value.date().isoformat()  # A spreadsheet stores a date as its midnight.
    return str(value)


def as_written(value: object) -> str:
    """A cell's field in a CSV file, which no spreadsheet runs. Writing a field again leaves it as it is."""
    # Before Python 3.13 the writer may leave a lone carriage return unquoted, which splits the row.
    text = re.sub(r"\r\n?", "\n", as_text(value))
    return f"'{text}" if _FORMULA.match(text) else text


def unguarded(field: str) -> str:
    """Without the apostrophe that :func:`as_written` adds."""
    return field[1:] if field.startswith("'") and _FORMULA.match(field[1:]) else field


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=_json_value)


def _json_value(value: Any) -> object:
    if isinstance(value, Decimal):
        return float(value)
    return value.tolist() if hasattr(value, "tolist") else as_text(value)


def header_and_rows(chunks: Iterable[pd.DataFrame]) -> Iterator[tuple[Any, ...]]:
    for position, chunk in enumerate(chunks):
        if position == 0:
            yield tuple(chunk.columns)
        yield from plain_rows(chunk)


def plain_rows(frame: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """The rows as Python objects, with None for every kind of missing value."""
    return zip(*(_plain_values(column) for _, column in frame.items()), strict=True)


def _plain_values(column: pd.Series) -> list[Any]:
    # Through the shortest spelling, or 0.1 in single precision would come out as 0.10000000149.
    values = (
        [float(str(value)) for value in column.to_numpy()] if column.dtype == "float32" else column.tolist()
    )
    return [None if is_missing(value) else value for value in values]
