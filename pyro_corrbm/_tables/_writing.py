"""Writing a stream of DataFrames as one table."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from .._utils.atomic import replacing
from . import _delimited_writing, _excel, _json, _parquet
from ._delimited_writing import CsvStyle
from ._reading import PathLike

SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx")
_PLAIN = CsvStyle()


def write_chunks(
    chunks: Iterable[pd.DataFrame],
    path: PathLike | None,
    question: _excel.Question | None = None,
    style: CsvStyle = _PLAIN,
) -> None:
    """Write frames with the same columns, without their index: to ``path``, or as CSV to standard output.

    The file appears only once it is complete. Only xlsx can show a ``question``.
    """
    if path is None:
        _delimited_writing.write_standard_output(chunks, style)
        return
    check_output(path)
    path = Path(path).expanduser()
    writers: dict[str, Any] = {
        ".csv": partial(_delimited_writing.write, style=style),
        ".tsv": partial(_delimited_writing.write, style=style._replace(delimiter="\t")),
        ".jsonl": _json.write,
        ".parquet": _parquet.write,
        ".xlsx": partial(_excel.write, question=question),
    }
    with replacing(path) as temporary:
        writers[path.suffix.lower()](_as_held(chunks, path), temporary)


def check_rows(chunks: Iterable[pd.DataFrame], path: Path | None) -> None:
    """Read all the rows, and refuse those that the format of ``path`` cannot hold."""
    deque(chunks if path is None else _as_held(chunks, path), maxlen=0)


def _as_held(chunks: Iterable[pd.DataFrame], path: Path) -> Iterable[pd.DataFrame]:
    if path.suffix.lower() == ".xlsx":
        return _excel.within_limits(chunks, path)
    return _with_distinct_names(chunks, path) if path.suffix.lower() in (".jsonl", ".parquet") else chunks


def check_output(
    path: PathLike | None, inputs: Iterable[PathLike | None] = (), *, suffixes: Iterable[str] = SUFFIXES
) -> None:
    """Refuse, before any work is done, a ``path`` that cannot be written or is one of ``inputs``."""
    if path is None:
        return
    path, suffixes = Path(path).expanduser(), list(suffixes)
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"Cannot tell how to write {path}. End its name in one of {', '.join(suffixes)}.")
    folder = (path.resolve() if path.is_symlink() else path).parent
    if not folder.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {folder}.")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise ValueError(f"Cannot write {path}: you may not write to {folder}.")
    if path.exists() and not path.is_file():
        raise ValueError(f"Cannot write {path}: it is {'a folder' if path.is_dir() else 'no regular file'}.")
    sources = [Path(source).expanduser() for source in inputs if source is not None]
    refuse_within_inputs(path, sources)
    if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
        raise ValueError(f"Cannot write {path}: it is one of the inputs. Choose another name.")


def refuse_within_inputs(path: Path, inputs: Iterable[Path]) -> None:
    target, sources = path.expanduser().resolve(), (source.expanduser().resolve() for source in inputs)
    if any(source.is_dir() and target.is_relative_to(source) for source in sources):
        raise ValueError(f"Cannot write {path}: it is in the folder that is read. Choose another place.")


def _with_distinct_names(chunks: Iterable[pd.DataFrame], path: Path) -> Iterator[pd.DataFrame]:
    """For formats that find a value by its column's name."""
    for chunk in chunks:
        names = pd.Index(
            [str(name) or f"column_{number}" for number, name in enumerate(chunk.columns, start=1)]
        )
        if names.has_duplicates:
            raise ValueError(
                f"Cannot write {path}: its format cannot hold two columns named "
                f"{names[names.duplicated()][0]!r}. "
                "Rename one, or write .csv or .xlsx."
            )
        yield chunk.set_axis(names, axis=1)
