"""Numbered rows of cells, gathered into DataFrames without their titles and further headers."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple

import pandas as pd

from .._utils.messages import warn
from .cells import as_text, folded, is_blank
from .columns import name_rows
from .header import NUMBER, TOP_ROWS, USUAL_NAMES, Cells, is_a_title, usual_width, width
from .source import Source

Row = tuple[int, Cells]

CHUNK_ROWS = 2048
_LONGEST_TITLE = 4  # rows as wide as the table's
_LONGEST_NAME = 200  # characters


class Table(NamedTuple):
    """What every format is read into. There is at least one frame, and its index names the rows."""

    columns: list[str]
    frames: Iterator[pd.DataFrame]
    advice: str = ""  # for when a column is missing
    delimiter: str = ","
    #: Lines that only give a further rater's label to one of the texts, and so are no further texts.
    further_labels: pd.DataFrame | None = None


def table_under_header(file: Source, rows: Iterator[Row], header_position: int) -> Table:
    title = {number: cells for number, cells in islice(rows, header_position) if width(cells)}
    number, header = next(rows, (0, []))
    columns, above = [as_text(cell) for cell in header], list(title.values())
    if above and as_text(above[-1][0]).startswith("```"):  # it was copied with its Markdown fence
        rows = (row for row in rows if row[1][:1] != ["```"])
    if len(columns) == 1:
        body = _blank_rows_as_empty_texts(rows)
    else:
        filled = (row for row in rows if not all(map(is_blank, row[1])))
        body = _without_later_titles(filled, above, header) if above else filled
    first = list(islice(body, TOP_ROWS if title else 0))
    if title and _holds_data(above, [cells for _, cells in first] or [header], max(title) < number - 1):
        warn(
            f"{file}: row {number} is taken for the header, so what is above it is taken for a title and "
            f"left out: {name_rows(title)}. If not, put a header in the first row."
        )
    advice = f" The header was taken from row {number}; leave an empty row under any title." * bool(columns)
    return table_of(columns, _padded(file, chain(first, body), len(columns)))._replace(advice=advice)


def table_of(columns: list[str], rows: Iterator[tuple[Any, Cells]]) -> Table:
    def frame(batch: dict[Any, Cells]) -> pd.DataFrame:
        index = pd.Index(list(batch), dtype=None if batch else "int64", name="row")
        return pd.DataFrame(list(batch.values()), index=index, columns=columns, dtype=object)

    batches = iter(lambda: dict(islice(rows, CHUNK_ROWS)), {})
    return Table(columns, map(frame, chain([next(batches, {})], batches)))


def _holds_data(title: Sequence[Cells], body: Sequence[Cells], set_apart: bool) -> bool:
    """Whether the rows above the header are so like those below it that they may be the table's."""
    usual = usual_width(body)
    alike = [cells for cells in title if width(cells) == usual]
    above, below = (
        {(at, as_text(cell)) for cells in part for at, cell in enumerate(cells) if not is_blank(cell)}
        for part in (alike, body)
    )
    unmarked = len(alike) > set_apart if usual == 1 else not (set_apart or any(map(is_a_title, title)))
    return bool(alike) and (unmarked or len(alike) > _LONGEST_TITLE or not above.isdisjoint(below))


def _blank_rows_as_empty_texts(rows: Iterator[Row]) -> Iterator[Row]:
    """With one column, an empty text is saved as a blank line. Only those at the end are padding."""
    blanks = 0
    for number, cells in rows:
        if cells:
            yield from ((blank, []) for blank in range(number - blanks, number))
            yield number, cells
        blanks = 0 if cells else blanks + 1


def _padded(file: Source, rows: Iterator[Row], width: int) -> Iterator[Row]:
    for number, cells in rows:
        if len(cells) > width and not all(map(is_blank, cells[width:])):
            raise ValueError(
                f"{file}, row {number}: {len(cells)} fields, but the header has {width}. "
                "Put double quotes around a text that contains the separator."
            )
        yield number, cells if len(cells) == width else [*cells[:width], *[""] * (width - len(cells))]


def without_later_headers(file: Source, table: Table) -> Iterator[pd.DataFrame]:
    """Exports that were joined repeat their header, and a survey's has several rows."""
    header = list(map(folded, table.columns))
    words = {name for name in header if name and not NUMBER.fullmatch(name)}  # a matrix repeats its numbers
    named = [at for at, name in enumerate(header) if name in words]
    probes = [at for at in named if header[at] in USUAL_NAMES] or named[:2]
    fold = lru_cache(CHUNK_ROWS)(folded)  # labels repeat, and so may texts
    for position, frame in enumerate(table.frames):
        short = [
            (at, fold(cell))
            for probe in probes
            for at, cell in enumerate(frame.iloc[:, probe].tolist())
            if isinstance(cell, str) and len(cell) < _LONGEST_NAME
        ]
        # Qualtrics puts the questions under the header, and its own names for them under those.
        own_names = {at for at, cell in short if cell.startswith('{"importid"')}
        left_out = frame.index[sorted(own_names | {at - 1 for at in own_names if at})].tolist()
        for number, *row in frame.iloc[sorted({at for at, cell in short if cell in words})].itertuples():
            names = list(map(folded, row))
            in_place = {name for name, own in zip(names, header, strict=True) if name == own} & words
            if len(found := words & set(names)) > 1 and found != in_place:
                raise ValueError(
                    f"{file}, row {number} is a second header, with its columns in another order. "
                    "Give all the rows the same order, or keep the parts in separate files."
                )
            if len(header) == 1:
                warn(f"{file} has its header again in row {number}, which is read as any other row.")
            elif names == header or len(in_place) > 1:  # another column may have been renamed
                left_out.append(number)
        if not (position or left_out or frame.empty) and _goes_on(header, frame.iloc[0].tolist()):
            left_out = [frame.index[0]]
            warn(f"{file}: row {left_out[0]} is taken for a second line of the header, and left out.")
        yield frame.drop(left_out)


def _goes_on(header: list[str], cells: Cells) -> bool:
    """Survey tools spell out names such as ResponseId in a second row, or give the kinds of answer there."""
    return any(
        cell == "open-ended response" or (cell != name and cell.replace(" ", "") == name)
        for name, cell in zip(header, map(folded, cells), strict=True)
    )


def _without_later_titles(rows: Iterator[Row], title: Sequence[Cells], header: Cells) -> Iterator[Row]:
    """Leave out the rows just above a later header that are like the title's."""
    names, held = set(_filled(header)), deque[Row]()
    for number, cells in rows:
        short = (cell for cell in cells if isinstance(cell, str) and len(cell) < _LONGEST_NAME)
        if len(names.intersection(map(folded, short))) > 1:
            held = deque(row for row in held if not any(_alike(row[1], own, len(names)) for own in title))
        held.append((number, cells))
        if len(held) > len(title):
            yield held.popleft()
    yield from held


def _alike(cells: Cells, title: Cells, size: int) -> bool:
    """Two exports' titles may differ in their words and dates, but have the same shape."""
    ours, theirs = _filled(cells), _filled(title)
    numbers = [[bool(NUMBER.fullmatch(cell)) for cell in row] for row in (ours, theirs)]
    return numbers[0] == numbers[1] and (ours[0] == theirs[0] or any(numbers[0][1:]) or len(ours) == 1 < size)


def _filled(cells: Cells) -> list[str]:
    return [folded(cell) for cell in cells if not is_blank(cell)]
