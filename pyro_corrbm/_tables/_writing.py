"""Writing a stream of DataFrames as one table."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from .._utils.atomic import replacing
from . import _delimited, _excel, _jsonl, _parquet
from ._reading import PathLike

WRITERS: dict[str, Callable[[Iterable[pd.DataFrame], Path], None]] = {
    ".csv": _delimited.write,
    ".tsv": partial(_delimited.write, delimiter="\t"),
    ".jsonl": lambda chunks, path: _jsonl.write(_with_distinct_names(chunks), path),
    ".parquet": lambda chunks, path: _parquet.write(_with_distinct_names(chunks), path),
    ".xlsx": _excel.write,
}


def write_chunks(
    chunks: Iterable[pd.DataFrame], path: PathLike | None, question: _excel.Question | None = None
) -> None:
    """Write frames with the same columns, without their index: to ``path``, or as CSV to standard output.

    The file appears only once it is complete. Only xlsx can show a ``question``.
    """
    if path is None:
        _delimited.write_standard_output(chunks)
        return
    check_output(path)
    writers = WRITERS | {".xlsx": partial(_excel.write, question=question)}
    with replacing(Path(path).expanduser()) as temporary:
        writers[temporary.suffix.lower()](chunks, temporary)


def check_output(
    path: PathLike | None, inputs: Iterable[PathLike | None] = (), *, suffixes: Iterable[str] = tuple(WRITERS)
) -> None:
    """Refuse, before any work is done, a ``path`` that cannot be written or is one of ``inputs``."""
    if path is None:
        return
    path, suffixes = Path(path).expanduser(), list(suffixes)
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"Cannot tell how to write {path}. End its name in one of {', '.join(suffixes)}.")
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path.parent, os.W_OK):
        raise ValueError(f"Cannot write {path}: you may not write to {path.parent}.")
    if path.is_dir():
        raise ValueError(f"Cannot write {path}: it is a folder.")
    sources = (Path(source).expanduser() for source in inputs if source is not None)
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise ValueError(f"Cannot write {path}: it is one of the inputs. Choose another name.")


def _with_distinct_names(chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """For formats that find a value by its column's name."""
    for chunk in chunks:
        names = pd.Index(
            [str(name) or f"column_{number}" for number, name in enumerate(chunk.columns, start=1)]
        )
        if names.has_duplicates:
            raise ValueError(
                f"This format cannot hold two columns named {names[names.duplicated()][0]!r}. "
                "Rename one, or write .csv or .xlsx."
            )
        yield chunk.set_axis(names, axis=1)
