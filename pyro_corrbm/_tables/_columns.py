"""A column's cells as texts or as names."""

from __future__ import annotations

import re
from pathlib import Path

import pandas as pd

from ._cells import CellError, as_text, name_rows
from ._names import folded

# What a failed formula leaves, and keeps when the sheet is saved in another format.
_ERROR_CODE = re.compile(
    r"#(N/?[AVDB]|(NAME|NOM|NAAM|NOME|¿NOMBRE)\?"
    r"|¡?(REF|BEZUG|VERW|RIF|VALUE|VALEUR|VALORE?|WERT|WAARDE|DIV/0|NUM|ZAHL|NULL|SPILL|CALC|ERROR)!)|Err:5\d\d"
)


def strings(path: Path, column: pd.Series) -> pd.Series:
    cells = column.tolist()
    if nested := [
        row for row, cell in zip(column.index, cells, strict=True) if isinstance(cell, list | dict)
    ]:
        raise ValueError(f"{path}, {name_rows(nested)}: {column.name!r} must hold one value, not several.")
    texts = ["" if isinstance(cell, CellError) else as_text(cell) for cell in cells]
    return pd.Series(texts, index=column.index, dtype=str)


def names(path: Path, column: pd.Series) -> pd.Series:
    """Labels or groups, without the spaces around them. An error or an invisible character is no name."""
    cells = strings(path, column).str.strip()
    return cells.mask(cells.isin([name for name in cells.unique() if is_error(name) or not folded(name)]), "")


def is_error(cell: object) -> bool:
    return isinstance(cell, CellError) or (
        isinstance(cell, str) and bool(_ERROR_CODE.fullmatch(cell.strip()))
    )


def require_filled(path: Path, advice: str = "", /, **columns: pd.Series) -> None:
    blanks = {name: column.index[column.str.strip() == ""] for name, column in columns.items()}
    if gaps := [f"no {name} in {name_rows(rows)}" for name, rows in blanks.items() if len(rows)]:
        raise ValueError(f"{path} has {', and '.join(gaps)}. Fill in or delete each such row.{advice}")
