"""A folder as a table: the parts of a Parquet file, or text files with a subfolder for each class."""

from __future__ import annotations

import re
from pathlib import Path

from .._utils.atomic import is_systems_own
from .._utils.messages import listing, warn
from . import _parquet
from ._grid import Table, table_of
from ._source import Source

_TEXT_SUFFIX = re.compile(r"|\.(txt|text|md|eml|\d+)", re.IGNORECASE)
_PART = re.compile(r"\.(parquet|parq|pq)(\.\w+)?$", re.IGNORECASE)
_SPLIT = re.compile(r"(?:(?<![a-z=])|(?<=split=))(train|test|val|dev)(?:ing|id|idation)?(?![a-z])")


def read(folder: Path, size: int) -> Table:
    files = _files_in(folder)
    # Spark and Dask keep their own records under names such as _temporary.
    parts = [file for file in files if _PART.search(file.name) and not re.search("(^|/)_", file.as_posix())]
    if not parts:
        return _texts(folder, files, size)
    if len(splits := {name for part in parts for name in _SPLIT.findall(part.as_posix().lower())}) > 1:
        raise ValueError(f"{folder} holds several splits: {listing(sorted(splits))}. Name the files of one.")
    return _parquet.read([Source(folder / part) for part in parts], size, folder)


def _files_in(folder: Path) -> list[Path]:
    """Relative to the folder, with part-2 before part-10."""

    def in_natural_order(path: Path) -> list[str]:
        return [piece.zfill(30) if piece.isdigit() else piece for piece in re.split(r"(\d+)", path.name)]

    files: list[Path] = []
    for path in sorted(folder.iterdir(), key=in_natural_order):
        is_a_class = path.is_dir() and path.name.isupper() and path.name.startswith(".")  # such as .NET
        if is_a_class or not (is_systems_own(path) or path.name == "__MACOSX"):
            files += [path.name / file for file in _files_in(path)] if path.is_dir() else [Path(path.name)]
    return files


def _texts(folder: Path, files: list[Path], size: int) -> Table:
    """Without subfolders, the texts have no labels. The files' names stand in for row numbers."""
    of_classes = [file for file in files if len(file.parts) > 1]
    texts = of_classes or files
    odd = [file for file in texts if len(file.parts) > 2 or not _TEXT_SUFFIX.fullmatch(file.suffix)]
    if odd or not texts:
        raise ValueError(
            f"{folder} must hold the parts of a Parquet file, or .txt files with one subfolder for each class"
            + (f", but it holds {listing(map(str, odd), most=3)}." if texts else ", but it is empty.")
        )
    if of_classes and (loose := [file.name for file in files if len(file.parts) == 1]):
        warn(f"{folder} has files outside its classes' subfolders, which are left out: {listing(loose)}.")
    columns = ["file", "text", "label"] if of_classes else ["file", "text"]
    rows = ((file.as_posix(), [file.as_posix(), _text(folder / file), *file.parts[:-1]]) for file in texts)
    return table_of(columns, rows, size)


def _text(path: Path) -> str:
    if "\0" in (text := "".join(Source(path).lines())):
        raise ValueError(f"{path} is not a text file.")
    return text.removesuffix("\n")
