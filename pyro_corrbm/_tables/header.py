"""Finding the header under a title, and a column in the header."""

import re
from collections.abc import Callable, Iterable, Sequence
from statistics import mode
from typing import Any

from .._utils.messages import listing
from .cells import folded, is_blank
from .source import Source

Cells = Sequence[Any]
# Takes the top rows of a file and gives the position of the header among them, if it is there.
HeaderFinder = Callable[[Sequence[Cells]], int | None]

TOP_ROWS = 50
USUAL_NAMES = {"text", "label", "parent", "description"}
NUMBER = re.compile(r"[\d\s.,:/+-]+")  # or a date
_OF_A_TITLE = re.compile(r"\b(19|20)\d\d\b|:$|^(export|report|generated|downloaded|printed|created [bo])")


def header_with(*names: str) -> HeaderFinder:
    """Finds the first row that holds all of ``names``."""
    wanted = set(map(folded, names))

    def find(top: Sequence[Cells]) -> int | None:
        above: list[Cells] = []  # since the last empty row
        for position, cells in enumerate(top):
            if wanted <= (keys := set(map(folded, cells))):
                known = keys & (wanted | USUAL_NAMES)
                alone = len(known) == 1 and max(map(width, above), default=0) >= max(width(cells), 2)
                if not (alone and _is_a_value(known.pop(), above[0], cells, top[position + 1 :])):
                    return position
            above = [*above, cells] if width(cells) else []
        return None

    return find


def _is_a_value(name: str, first: Cells, cells: Cells, below: Sequence[Cells]) -> bool:
    """Under rows as wide as its own, "text" may be a value in a column of media types.

    A header holds no numbers, but may stand over them.
    """
    own, others = list(map(folded, cells)), (list(map(folded, row)) for row in below)
    rows = [dict(enumerate(row)) for row in others if any(row) and row != own]
    columns = {key: [row.get(at, "") for row in rows] for at, key in enumerate(own)}
    if any(map(NUMBER.fullmatch, own)):
        return True
    if any(key and rows and all(map(NUMBER.fullmatch, column)) for key, column in columns.items()):
        return False
    heads_sentences = 2 * sum(len(cell.split()) > 2 for cell in columns[name]) > len(rows)
    return name in columns[name] or not (is_a_title(first) or heads_sentences)


def is_a_title(cells: Cells) -> bool:
    """Whether it has a year, a caption's colon, or a word with which exports begin."""
    return any(_OF_A_TITLE.search(folded(cell)) for cell in cells)


def likely_header(top: Sequence[Cells]) -> int:
    """The first row of the usual width, whose cells an error can list as the columns found."""
    usual = usual_width(top)
    return next((position for position, cells in enumerate(top) if width(cells) >= usual), 0)


def columns_named(columns: Iterable[str], name: str) -> list[str]:
    return [column for column in columns if folded(column) == folded(name)]


def find_column(file: Source, columns: Sequence[str], name: str, advice: str = "") -> str:
    """The file's own spelling of the one column called ``name``."""
    matches = columns_named(columns, name)
    if len(matches) == 1:
        return matches[0]
    found = listing((column[:80] for column in columns if column.strip()), most=50) or "none"
    problem = f"{len(matches)} columns named {name!r}; rename one" if matches else f"no column named {name!r}"
    raise ValueError(f"{file} has {problem}. Columns found: {found}.{'' if matches else advice}")


def width(cells: Cells) -> int:
    return max((number for number, cell in enumerate(cells, start=1) if not is_blank(cell)), default=0)


def usual_width(rows: Sequence[Cells]) -> int:
    return mode([*filter(None, map(width, rows))] or [0])
