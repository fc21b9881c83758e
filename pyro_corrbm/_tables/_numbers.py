"""Columns of weights and counts, as people type them."""

from __future__ import annotations

import math
import re
from pathlib import Path

import pandas as pd

from ._cells import as_text, name_rows
from ._columns import is_error, strings

_GROUPED = re.compile(r"[1-9]\d{0,2},\d{3}")


def as_number(cell: str) -> float:
    """NaN for what is no finite number. A comma is a decimal mark."""
    try:
        number = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def amounts(path: Path, column: pd.Series) -> pd.Series:
    """Numbers of at least 0, with NaN for an empty cell."""
    name, cells = str(column.name).strip(), strings(path, column).str.strip()
    values, with_comma = cells.map(as_number).astype(float), cells[cells.str.contains(",")]
    problems = {
        # As an empty cell, a failed count would pass for 0.
        "is a failed formula": column[column.map(is_error).astype(bool)].map(as_text),
        "is not a number": cells[values.isna() & (cells != "")],
        "is negative": cells[values < 0],
        "has a comma that may mark thousands or decimals": (
            with_comma if all(map(_GROUPED.fullmatch, with_comma)) else cells[:0]
        ),
    }
    for problem, bad in problems.items():
        if len(bad):
            raise ValueError(f"{path}, {name_rows(bad.index)}, column {name!r}: {bad.iloc[0]!r} {problem}.")
    return values.rename(name)
