"""Wording shared by errors and warnings."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np


def listing(items: Iterable[object], most: int = 10) -> str:
    """The first few items, and how many more there are."""
    values = [item.item() if isinstance(item, np.generic) else item for item in items]
    shown = ", ".join(map(repr, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most} more"


def require_level(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1; got {value!r}.")
