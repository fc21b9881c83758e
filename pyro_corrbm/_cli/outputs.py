"""Checks that keep a command from writing over the user's labels."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from .._tables import check_output, read_chunks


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
        with suppress(ValueError):  # what cannot be read as such a table is not one
            columns = columns or next(read_chunks(out, text=name, rows=1)).frame.columns.tolist()
    if len(columns) > 1 and not any(name.endswith(written) for name in columns):
        raise ValueError(
            f"Cannot write {out}: it is no earlier result of this command, and may hold your labels. Choose "
            "another name."
        )
