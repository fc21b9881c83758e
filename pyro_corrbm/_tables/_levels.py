"""Which columns of a taxonomy's file are its levels."""

from __future__ import annotations

from itertools import pairwise
from pathlib import Path

import pandas as pd

from .._utils.messages import warn
from ._header import columns_named, find_column
from ._names import folded, warn_of_look_alikes

NAMED_LEVELS = ("root", "grandparent", "parent")


def level_columns(path: Path, columns: list[str], label: str) -> list[str]:
    others = [name for name in columns if name.strip() and name != label]
    others = [name for name in others if name not in columns_named(others, "description")]
    if others and not columns_named(others, "parent"):
        return [find_column(path, columns, name) for name in others]
    present = [name for name in NAMED_LEVELS if name == "parent" or columns_named(others, name)]
    levels = [find_column(path, columns, name) for name in present]
    if unused := [name for name in others if name not in levels]:
        warn(f"{path}: the taxonomy is read from {levels}, not from {unused}.")
    return levels


def warn_of_doubtful_levels(path: Path, labels: pd.Series, levels: pd.DataFrame) -> None:
    """Counts, identifiers and notes are often kept beside a taxonomy."""
    doubts = {}
    for upper, lower in pairwise(levels):
        both = levels[(levels[upper] != "") & (levels[lower] != "")]
        if both[upper].nunique() > both[lower].nunique():
            warn(
                f"{path}: {upper!r} is read as the level above {lower!r}, though it has more values. "
                "Order the columns from the root down."
            )
        elif (both.groupby(lower)[upper].nunique() > 1).mean() > 0.5:
            doubts[lower] = f"most of its values stand under more than one {upper!r}"
    for name, cells in levels.items():
        warn_of_look_alikes(path, "ancestors", cells)
        filled = cells[cells != ""]
        are_codes = all(label.startswith(code) for label, code in zip(labels, cells, strict=True))
        if folded(name) in NAMED_LEVELS or are_codes:
            continue
        if filled.str.fullmatch(r"\W*\d[\d\W]*").mean() > 0.5:
            doubts[name] = "it holds numbers"
        elif len(filled) > 2 and filled.is_unique:
            doubts[name] = "no two labels share a value in it"
    for name, doubt in doubts.items():
        warn(f"{path}: the column {name!r} is read as a level, though {doubt}. If it is none, delete it.")
