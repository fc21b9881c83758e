"""Exports that were joined into one file, each with its own title and header."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from .._utils.messages import warn
from ._cells import is_blank, name_rows
from ._header import NUMBER, Cells
from ._names import folded

_LONGEST_NAME = 200  # characters


def without_later_headers(
    path: Path, columns: list[str], frames: Iterator[pd.DataFrame]
) -> Iterator[pd.DataFrame]:
    header = list(map(folded, columns))
    words = {name for name in header if name and not NUMBER.fullmatch(name)}  # a matrix repeats its numbers
    probe = next((at for at, name in enumerate(header) if name in words), None)
    for frame in frames:
        cells = [] if probe is None else frame.iloc[:, probe].tolist()
        likely = [
            at
            for at, cell in enumerate(cells)
            if isinstance(cell, str) and len(cell) < _LONGEST_NAME and folded(cell) in words
        ]
        repeats = []
        for number, *row in frame.iloc[likely].itertuples():
            if (names := list(map(folded, row))) == header:
                repeats.append(number)
            elif set(names) <= {*header, ""} and len(set(names) & words) > 1:
                raise ValueError(
                    f"{path}, row {number} is a second header, with its columns in another order. "
                    "Give all the rows the same order, or keep the parts in separate files."
                )
        if repeats and len(columns) == 1:
            warn(f"{path} has its header again in {name_rows(repeats)}, which is read as any other row.")
        yield frame.drop(repeats) if repeats and len(columns) > 1 else frame


def without_later_titles(
    rows: Iterable[tuple[int, Cells]], title: Sequence[Cells], header: Cells
) -> Iterator[tuple[int, Cells]]:
    """Leave out the rows that begin as the title's do, where the header follows them."""
    openings, held = set(map(_opening, title)), list[tuple[int, Cells]]()
    for number, cells in rows:
        if openings and _opening(cells) in openings:
            held.append((number, cells))
            continue
        if held and _filled(cells) != _filled(header):
            yield from held
        held = []
        yield number, cells
    yield from held


def _filled(cells: Cells) -> list[str]:
    return [folded(cell) for cell in cells if not is_blank(cell)]


def _opening(cells: Cells) -> tuple[str, int]:
    """What "Tickets for May" shares with "Tickets for June", and "Exported on" with its other dates."""
    first, *others = [cell for cell in cells if not is_blank(cell)] or [""]
    return folded(first) if others else folded(first).partition(" ")[0], len(others)
