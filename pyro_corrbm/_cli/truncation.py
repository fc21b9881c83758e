"""Naming truncated texts by their rows in the user's file, in place of their positions."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from .._tables import name_rows
from .._utils.messages import TruncationWarning


@contextmanager
def collecting_truncated(index: pd.Index, rows: list[int]) -> Iterator[None]:
    """Add to ``rows`` those of ``index`` that the library would warn of."""
    with warnings.catch_warnings():
        show = warnings.showwarning

        def collect(message: Warning | str, *details: Any, **more: Any) -> None:
            if isinstance(message, TruncationWarning):
                rows.extend(index[message.rows].unique())
            else:
                show(message, *details, **more)

        warnings.simplefilter("always", TruncationWarning)
        warnings.showwarning = collect
        yield


def warn_of_truncated(rows: list[int], texts: int, where: str = "") -> None:
    if rows:
        warnings.warn(
            f"{len(rows)} of {texts} texts were truncated to the encoder's limit. "
            f"See {name_rows(rows)}{where}.",
            stacklevel=2,
        )


@contextmanager
def naming_truncated(index: pd.Index, where: str = "") -> Iterator[None]:
    rows: list[int] = []
    with collecting_truncated(index, rows):
        yield
    warn_of_truncated(rows, index.nunique(), where)
