"""A folder as a table: the parts of a Parquet file, or text files with a subfolder for each class."""

import re
from pathlib import Path

from .._utils.atomic import is_systems_own
from .._utils.messages import listing, warn
from . import parquet
from .grid import Table, table_of
from .source import Source

_TEXT_SUFFIX = re.compile(r"|\.(txt|text|md|eml|\d+)", re.IGNORECASE)
_PART = re.compile(r"\.(parquet|parq|pq)(\.\w+)?$", re.IGNORECASE)
_SPLIT = re.compile(r"(?:(?<![a-z=])|(?<=split=))(train|test|val|dev)(?:ing|id|idation)?(?![a-z])")
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


def read(source: Source) -> Table:
    folder = source.path.expanduser()
    for log, kind in _LOGS.items():
        if any(folder.rglob(log)) or any(any(above.glob(log)) for above in folder.resolve().parents):
            raise ValueError(
                f"{source} is stored as {kind}, whose files keep deleted and outdated rows. Read it with "
                f"a library for {kind}, and save the result as Parquet."
            )
    files = _files_in(folder)
    # Spark and Dask keep their own records under names such as _temporary.
    parts = [file for file in files if _PART.search(file.name) and not re.search("(^|/)_", file.as_posix())]
    if not parts:
        return _texts(folder, files, source.encoding)
    if len(splits := {name for part in parts for name in _SPLIT.findall(part.as_posix().lower())}) > 1:
        raise ValueError(f"{folder} holds several splits: {listing(sorted(splits))}. Name the files of one.")
    return parquet.read([Source(folder / part) for part in parts], folder)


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


def _texts(folder: Path, files: list[Path], encoding: str | None) -> Table:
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
    contents = (_text(Source(folder / file, encoding=encoding, folder=folder)) for file in texts)
    rows = ([file.as_posix(), text, *file.parts[:-1]] for file, text in zip(texts, contents, strict=True))
    return table_of(columns, ((row[0], row) for row in rows))


def _text(file: Source) -> str:
    if "\0" in (text := "".join(file.lines())):
        raise ValueError(f"{file} is not a text file.")
    return file.decoded(text).removesuffix("\n")
