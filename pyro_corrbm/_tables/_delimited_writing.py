"""Writing CSV and TSV."""

from __future__ import annotations

import csv
import sys
from collections.abc import Iterable
from decimal import Decimal
from io import TextIOWrapper
from pathlib import Path
from typing import NamedTuple, TextIO

import pandas as pd

from ._cells import as_written, header_and_rows


class CsvStyle(NamedTuple):
    delimiter: str = ","
    #: Excel needs a byte-order mark to read UTF-8, and where it expects semicolons it expects decimal commas.
    for_excel: bool = False


def write(chunks: Iterable[pd.DataFrame], path: Path, style: CsvStyle) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        _write_rows(chunks, file, style)


def write_standard_output(chunks: Iterable[pd.DataFrame], style: CsvStyle) -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")  # The same bytes as a file, in any locale.
    _write_rows(chunks, sys.stdout, style)


def _write_rows(chunks: Iterable[pd.DataFrame], file: TextIO, style: CsvStyle) -> None:
    def with_decimal_comma(value: object) -> str:
        return (
            as_written(value).replace(".", ",") if isinstance(value, float | Decimal) else as_written(value)
        )

    field = with_decimal_comma if style == CsvStyle(";", for_excel=True) else as_written
    file.write("\ufeff" * style.for_excel)
    writer = csv.writer(file, delimiter=style.delimiter, lineterminator="\r\n" if style.for_excel else "\n")
    writer.writerows(map(field, row) for row in header_and_rows(chunks))
    file.flush()
