"""The columns that a command reads, where its options leave them to the model."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from .._saving.manifest import read_manifest
from .._tables import find_column, has_column, read_chunks


def column_of(role: str, given: str | None, model: Path | None, files: list[Path], sheet: str | None) -> str:
    """The option, or the name that the model was fitted with, or failing that ``text`` or ``label``."""
    if given is not None:
        return given
    fitted = role
    if model is not None:
        with suppress(OSError, ValueError, LookupError, TypeError):  # loading it will say what is wrong
            fitted = str(read_manifest(model.expanduser())["columns"][role])
    if fitted == role:
        return role
    return next((name for name in (fitted, role) if _in_some_file(name, files, sheet)), fitted)


def require_label_column(given: str | None, text: str, files: list[Path], sheet: str | None) -> None:
    """Some of a project's files may lack the column of labels, but one that was named must be somewhere."""
    if given is not None and not _in_some_file(given, files, sheet):
        columns = next(read_chunks(files[0], text=text, sheet=sheet, rows=1)).frame.columns.tolist()
        find_column(files[0], columns, given, " If no text has a label yet, leave out --label-column.")


def _in_some_file(name: str, files: list[Path], sheet: str | None) -> bool:
    return any(
        has_column(file, name, own) for file, own in (dict.fromkeys(files) | {files[0]: sheet}).items()
    )
