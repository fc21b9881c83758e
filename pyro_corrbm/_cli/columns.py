"""The columns that a command reads, where its options leave them to the model."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from .._saving.manifest import read_manifest
from .._tables import has_column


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
    sheets = dict.fromkeys(files) | {files[0]: sheet}
    present = (
        name for name in (fitted, role) if any(has_column(file, name, own) for file, own in sheets.items())
    )
    return next(present, fitted)
