"""What a command settles about its output before the slow work, so that no work or label is lost."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .._tables import CsvStyle, check_output, delimiter_of, read_chunks
from .options import SeparatorName


def csv_style(
    out: Path | None, separator: SeparatorName | None, excel: bool, source: Path, text: str, sheet: str | None
) -> CsvStyle:
    suffix = ".csv" if out is None else out.suffix.lower()
    if (separator and suffix != ".csv") or (excel and suffix not in (".csv", ".tsv")):
        raise ValueError(f"--{'separator' if separator else 'excel'} is for a CSV file, which {out} is not.")
    if separator is SeparatorName.same:
        return CsvStyle(delimiter_of(source, text, sheet), excel)
    if separator is None:  # Excel splits no CSV file at tabs
        return CsvStyle(";" if excel and delimiter_of(source, text, sheet) == ";" else ",", excel)
    return CsvStyle("\t" if separator is SeparatorName.tab else separator.value, excel)


def require_writable(out: Path) -> None:
    """A folder that exists is written from within, and a new one from its nearest parent."""
    folder = out.expanduser().resolve()
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise ValueError(f"Cannot write {out}: {nearest} is not a folder that you may write to.")


def require_new(out: Path | None, inputs: Iterable[Path]) -> None:
    check_output(out, inputs)
    if out is not None and out.expanduser().exists():
        raise ValueError(f"Cannot write {out}: it exists, and may hold your labels. Choose another name.")


def refuse_labelled(out: Path | None, text: str, written: str = "predicted_label") -> None:
    """An earlier result, known by a column that is ``written``, may be replaced, but no other such table."""
    if out is None or not out.expanduser().exists():
        return
    columns = list[str]()
    for name in (text, "text", "label"):
        # What cannot be read as such a table is not one.
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            columns = columns or next(read_chunks(out, text=name, rows=1)).frame.columns.tolist()
    if len(columns) > 1 and not any(name.endswith(written) for name in columns):
        raise ValueError(
            f"Cannot write {out}: it is no earlier result of this command, and may hold your labels. Choose "
            "another name."
        )
