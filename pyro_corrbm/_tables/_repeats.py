"""Exports that were joined into one file, each with its own title and header."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from .._utils.messages import warn
from ._cells import is_blank, name_rows
from ._header import NUMBER, USUAL_NAMES, Cells
from ._names import folded

_LONGEST_NAME = 200  # characters


def without_later_headers(
    path: Path, columns: list[str], frames: Iterator[pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    header = list(map(folded, columns))
    words = {name for name in header if name and not NUMBER.fullmatch(name)}  # a matrix repeats its numbers
    named = [at for at, name in enumerate(header) if name in words]
    probes = [at for at in named if header[at] in USUAL_NAMES] or named[:2]
    for frame in frames:
        likely = {
            at
            for probe in probes
            for at, cell in enumerate(frame.iloc[:, probe].tolist())
            if isinstance(cell, str) and len(cell) < _LONGEST_NAME and folded(cell) in words
        }
        repeats = []
        for number, *row in frame.iloc[sorted(likely)].itertuples():
            names = list(map(folded, row))
            in_place = {name for name, own in zip(names, header, strict=True) if name == own} & words
            if len(found := words & set(names)) > 1 and found != in_place:
                raise ValueError(
                    f"{path}, row {number} is a second header, with its columns in another order. "
                    "Give all the rows the same order, or keep the parts in separate files."
                )
            if names == header or len(in_place) > 1:  # another column may have been renamed
                repeats.append(number)
        if repeats and len(columns) == 1:
            warn(f"{path} has its header again in {name_rows(repeats)}, which is read as any other row.")
        yield frame.drop(repeats) if repeats and len(columns) > 1 else frame


def without_later_titles(
    rows: Iterable[tuple[int, Cells]], title: Sequence[Cells], header: Cells
) -> Iterator[tuple[int, Cells]]:
    """Leave out the rows just above a later header that are like the title's."""
    names, held = set(_filled(header)), deque[tuple[int, Cells]]()
    for number, cells in rows:
        if title and _is_header(cells, names):
            held = deque(row for row in held if not any(_alike(row[1], own, len(names)) for own in title))
        held.append((number, cells))
        if len(held) > len(title):
            yield held.popleft()
    yield from held


def _is_header(cells: Cells, names: set[str]) -> bool:
    short = (cell for cell in cells if isinstance(cell, str) and len(cell) < _LONGEST_NAME)
    return len(names.intersection(map(folded, short))) > 1


def _alike(cells: Cells, title: Cells, width: int) -> bool:
    """Two exports' titles may differ in their words and dates, but have the same shape."""
    ours, theirs = _filled(cells), _filled(title)
    numbers = [[bool(NUMBER.fullmatch(cell)) for cell in row] for row in (ours, theirs)]
    return numbers[0] == numbers[1] and (
        ours[0] == theirs[0] or any(numbers[0][1:]) or len(ours) == 1 < width
    )


def _filled(cells: Cells) -> list[str]:
    return [folded(cell) for cell in cells if not is_blank(cell)]
