"""Finding the header under a title, and a column in the header."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import mode
from typing import Any

from ._cells import as_text, is_blank

Cells = Sequence[Any]
# Takes the top rows of a file and gives the position of the header among them, if it is there.
HeaderFinder = Callable[[Sequence[Cells]], int | None]

TOP_ROWS = 50
USUAL_NAMES = {"text", "label", "parent", "description"}


def header_with(*names: str) -> HeaderFinder:
    """Finds the first row that holds all of ``names``."""
    wanted = {_key(name) for name in names}

    def find(top: Sequence[Cells]) -> int | None:
        widest_above = 0
        for position, cells in enumerate(top):
            keys, width = set(map(_key, cells)), _width(cells)
            # One name alone may be a value, such as "text" in a column of media types.
            inside_a_table = widest_above >= max(width, 2) and len(keys & (wanted | USUAL_NAMES)) == 1
            if wanted <= keys and not inside_a_table:
                return position
            widest_above = max(widest_above, width) if width else 0
        return None

    return find


def first_found(finders: Sequence[HeaderFinder]) -> HeaderFinder:
    return lambda top: next((at for find in finders if (at := find(top)) is not None), None)


def matrix_header(top: Sequence[Cells]) -> int | None:
    """Finds the first row whose cells come back at the start of the rows below."""
    for position, cells in enumerate(top):
        row_labels = {_key(below[0]) for below in top[position + 1 :] if below} - {""}
        if len(row_labels & set(map(_key, cells[1:]))) > 1:
            return position
    return None


def likely_header(top: Sequence[Cells]) -> int:
    """The first row of the usual width, whose cells an error can list as the columns found."""
    widths = [_width(cells) for cells in top]
    usual = mode([width for width in widths if width] or [0])
    return next((position for position, width in enumerate(widths) if width >= usual), 0)


def columns_named(columns: Iterable[str], name: str) -> list[str]:
    return [column for column in columns if _key(column) == _key(name)]


def find_column(path: Path, columns: Sequence[str], name: str) -> str:
    """The file's own spelling of the one column called ``name``."""
    matches = columns_named(columns, name)
    if len(matches) == 1:
        return matches[0]
    found = ", ".join(repr(column) for column in columns if column.strip()) or "none"
    if matches:
        raise ValueError(
            f"{path} has {len(matches)} columns named {name!r}; rename one. Columns found: {found}."
        )
    raise ValueError(f"{path} has no column named {name!r}. Columns found: {found}.")


def _key(cell: object) -> str:
    return as_text(cell).strip().casefold()


def _width(cells: Cells) -> int:
    return max((number for number, cell in enumerate(cells, start=1) if not is_blank(cell)), default=0)
