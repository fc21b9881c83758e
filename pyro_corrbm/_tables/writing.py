"""Writing a stream of DataFrames as one table."""

import sys
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from pathlib import Path

import pandas as pd

from . import delimited, excel, json_tables, parquet
from .delimited import CsvStyle

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")


def write_chunks(
    chunks: Iterable[pd.DataFrame], path: Path | None, style: CsvStyle, question: excel.Question | None = None
) -> None:
    """Write frames without their index, to ``path`` or as CSV to standard output. Only xlsx can ask."""
    if path is None:
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")  # The same bytes as a file, in any locale.
        delimited.write(chunks, sys.stdout, style)
    elif (suffix := path.suffix.lower()) == ".xlsx":
        excel.write(as_held(chunks, path), path, question)
    elif suffix in (".jsonl", ".parquet"):
        (json_tables if suffix == ".jsonl" else parquet).write(as_held(chunks, path), path)
    else:
        with path.open("w", encoding="utf-8", newline="") as stream:
            delimited.write(chunks, stream, style._replace(delimiter="\t") if suffix == ".tsv" else style)


def as_held(chunks: Iterable[pd.DataFrame], path: Path | None) -> Iterator[pd.DataFrame]:
    """Refuse what the format of ``path`` cannot hold. Where it finds a value by name, name each column."""
    suffix = path and path.suffix.lower()
    for chunk in excel.within_limits(chunks, path) if path and suffix == ".xlsx" else chunks:
        if path and suffix in (".jsonl", ".parquet"):
            names = pd.Index([str(name) or f"column_{at}" for at, name in enumerate(chunk.columns, start=1)])
            if names.has_duplicates:
                raise ValueError(
                    f"Cannot write {path.name}: its format cannot hold two columns named "
                    f"{names[names.duplicated()][0]!r}. Rename one, or write .csv or .xlsx."
                )
            chunk = chunk.set_axis(names, axis=1)
        yield chunk
