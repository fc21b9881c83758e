"""CSV and TSV."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cache
from itertools import islice, tee
from typing import Any, NamedTuple, TextIO

import pandas as pd

from .._utils.messages import warn
from .cells import as_written, header_and_rows, unformatted
from .columns import name_rows
from .grid import Row, Table, table_under_header
from .header import TOP_ROWS, Cells, HeaderFinder, likely_header
from .source import Source

_NO_DELIMITER = "\uffff"  # Unicode reserves it as a non-character.
_HOW_TO_QUOTE = 'Put double quotes around the whole text, and write a quote inside it twice ("").'


class CsvStyle(NamedTuple):
    delimiter: str = ","
    #: Excel needs a byte-order mark to read UTF-8, and where it expects semicolons it expects decimal commas.
    for_excel: bool = False


def read(file: Source, find_header: HeaderFinder) -> Table:
    csv.field_size_limit(2**31 - 1)  # The module has no limit per reader.
    delimiter, position = _locate_header(file, find_header)
    header = next(islice(_top_rows(file, delimiter=delimiter), position, None), [])
    spaced = len(header) > 1 and all(name == f" {name.strip()}" for name in header[1:])
    # One column is saved without quotes around whichever separators its author's program does not use.
    dialect = csv.reader(
        [], delimiter=delimiter if header[1:] else _NO_DELIMITER, skipinitialspace=spaced
    ).dialect
    may_be_plain = delimiter == "\t" or (len(header) == 1 and file.suffix != ".csv")
    plain = may_be_plain and _has_plain_quotes(file, dialect, position, len(header))
    rows = _rows(file, dialect, csv.QUOTE_NONE if plain else csv.QUOTE_MINIMAL, len(header))
    return table_under_header(file, rows, position)._replace(delimiter=delimiter)


def _locate_header(file: Source, find_header: HeaderFinder) -> tuple[str, int]:
    """The delimiter and the header's position. Texts are full of commas, so only the header can tell."""
    tops = {mark: _top_rows(file, delimiter=mark, skipinitialspace=True) or [[]] for mark in ",;\t"}
    found = {mark: at for mark, top in tops.items() if (at := find_header(top)) is not None}
    positions = found or {mark: likely_header(top) for mark, top in tops.items()}
    widths = {mark: len(tops[mark][at]) for mark, at in positions.items()}
    best = min(positions, key=lambda mark: (not found and widths[mark] < 2, positions[mark], -widths[mark]))
    return best, positions[best]


def _top_rows(file: Source, **dialect: Any) -> list[Cells]:
    # Under the wrong delimiter a quote may never close, so the lines are limited too.
    return list(islice(csv.reader(islice(file.lines(), 10 * TOP_ROWS), **dialect), TOP_ROWS))


def _has_plain_quotes(file: Source, dialect: Any, start: int, width: int) -> bool:
    """Many programs never quote between tabs. Their quotes break the rules, and each line is one row."""
    try:
        deque(csv.reader(file.lines(), dialect, strict=True), maxlen=0)
    except csv.Error:
        lines = filter(str.strip, islice(file.lines(), start, None))
        return all(line.count(dialect.delimiter) == width - 1 for line in lines)
    return False


def _rows(file: Source, dialect: Any, quoting: Any, width: int) -> Iterator[Row]:
    @cache
    def quotes_well() -> bool:
        """Whether some field is quoted within one line, which shows that the writer knew the rules."""
        quoted = re.compile(rf'(^|{dialect.delimiter} ?)"(?:[^"]|"")*+"({dialect.delimiter}|$)')
        return any(map(quoted.search, file.lines()))

    lines, copies = tee(file.lines())
    reader = csv.reader(lines, dialect, strict=True, quoting=quoting)
    number, consumed, doubtful = 0, 0, []
    try:
        for number, cells in enumerate(reader, start=1):
            own, consumed = list(islice(copies, reader.line_num - consumed)), reader.line_num
            file.decoded("".join(own), number)
            surely, perhaps = _look_like_rows(file, own, dialect, width) if own[1:] else (False, False)
            if surely and width > 1 and not quotes_well():
                raise ValueError(
                    f"{file}, row {number}: a quote opens here and joins {len(own)} lines into one text, "
                    f"though each looks like a row. {_HOW_TO_QUOTE} If they are one text, put double quotes "
                    "around another field too."
                )
            if surely or (perhaps and not quotes_well()):
                doubtful.append(number)
            yield number, cells
    except csv.Error as error:
        problem = "a field opens a quote that is not closed at its end"
        raise ValueError(f"{file}, row {number + 1}: {problem}. {_HOW_TO_QUOTE}") from error
    if doubtful:
        warn(
            f"{file}: a quote that opens in {name_rows(doubtful)} joins several lines into one text, though "
            f"they look like rows. If it is a stray one, mend it. {_HOW_TO_QUOTE}"
        )


def _look_like_rows(file: Source, lines: list[str], dialect: Any, width: int) -> tuple[bool, bool]:
    """Surely, and perhaps. Two stray quotes, such as an opening one and a mark for inches, join rows."""
    if width == 1:
        sentences = all(re.match(r'"?[A-Z].*[^,\n]$', line) for line in lines)
        return file.suffix == ".txt" or bool(re.search(r'\d"$', lines[-1])), sentences
    if any('""' in line for line in lines):  # its writer knew the rules
        return False, False
    mark, tabs = dialect.delimiter, dialect.delimiter == "\t"
    lines = [lines[0].rstrip("\n").removesuffix(","), *lines[1:]]  # a letter's first line ends in a comma
    if not (tabs or dialect.skipinitialspace):  # in a sentence, a comma is before a space or within a number
        lines = [re.sub(rf"[ $£€]\d{{1,3}}(,\d{{3}})+\b|{mark} ", "", line) for line in lines]
    fit = [line.count(mark) == width - 1 or (tabs and mark in line) for line in lines if line.strip()]
    return all(fit) and (len(fit) > 2 or tabs), fit[0] and fit[-1]


def write(chunks: Iterable[pd.DataFrame], stream: TextIO, style: CsvStyle) -> None:
    def with_decimal_comma(value: object) -> str:
        is_number = isinstance(unformatted(value), float | Decimal)
        return as_written(value).replace(".", ",") if is_number else as_written(value)

    field = with_decimal_comma if style == CsvStyle(";", for_excel=True) else as_written
    stream.write("\ufeff" * style.for_excel)
    writer = csv.writer(stream, delimiter=style.delimiter, lineterminator="\r\n" if style.for_excel else "\n")
    writer.writerows(map(field, row) for row in header_and_rows(chunks))
    stream.flush()
