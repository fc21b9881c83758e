"""A sheet's merged ranges, which hold their value in the first cell alone."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from ._cells import is_blank
from ._grid import Row

_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell ref=["']([A-Z]+\d+:[A-Z]+\d+)["']""")


class Range(NamedTuple):
    """Both ends are included, and count from 1."""

    left: int
    top: int
    right: int
    bottom: int


def merged_ranges(page: Any) -> set[Range]:
    """openpyxl lists them only for a sheet that it holds in memory."""
    from openpyxl.utils import range_boundaries

    found, tail = set(), b""
    with page._get_source() as xml:
        for block in iter(partial(xml.read, 1 << 20), b""):
            found.update(_MERGED.findall(tail + block))
            tail = block[-100:]
    return {Range(*range_boundaries(reference.decode())) for reference in found}


def unmerged(rows: Iterator[Row], ranges: set[Range], header_row: int) -> Iterator[Row]:
    """Give each cell under the header its range's value. A row with no value of its own stays empty."""
    waiting = sorted((span for span in ranges if span.top > header_row), key=lambda span: -span.top)
    values: dict[Range, Any] = {}
    for number, cells in rows:
        while waiting and waiting[-1].top <= number:
            span = waiting.pop()
            # A heading across a table is alone in its row.
            is_a_heading = span.right > span.left and sum(not is_blank(cell) for cell in cells) < 2
            if span.left <= len(cells) and not is_a_heading:
                values[span] = cells[span.left - 1]
        values = {span: value for span, value in values.items() if span.bottom >= number}
        cells = list(cells)
        for span, value in values.items():
            covered = slice(span.left - 1, span.right)
            cells[covered] = [value] * len(cells[covered])
        yield number, cells
