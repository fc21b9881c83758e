"""A file of texts and labels, with what is doubtful in it reported by row."""

from __future__ import annotations

import unicodedata
import warnings
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import pandas as pd

from ._grid import name_rows
from ._header import find_column, header_with
from ._numbers import amounts
from ._reading import PathLike, filled_rows, open_table, require_filled, strings

GROUPS_SHOWN = 10


def read_table(
    path: PathLike,
    *,
    text: str = "text",
    label: str | None = "label",
    sheet: str | None = None,
    numbers: Sequence[str] = (),
) -> pd.DataFrame:
    """Read texts and labels from a CSV, TSV, JSON Lines, Parquet or xlsx file.

    Args:
        path: The file; its suffix gives the format.
        text: The name of the column of texts, in any letter case.
        label: The name of the column of labels, or None for a file without labels.
        sheet: The name of a workbook's sheet; by default the first that has the columns.
        numbers: The names of columns of weights or votes, in any letter case. They must hold numbers of at
            least 0, and an empty cell gives NaN.

    Returns:
        The file's columns, with those two named ``text`` and ``label`` and holding strings as they were
        typed. The index holds the row numbers that a spreadsheet shows.

    Raises:
        ValueError: If the file is broken or ambiguous, or a row lacks its text or its label.

    Warns:
        UserWarning: If labels differ only in letter case, or a text is repeated with different labels.
    """
    path = Path(path)
    wanted = {"text": text} if label is None else {"text": text, "label": label}
    table = open_table(path, header_with(*wanted.values(), *numbers), sheet)
    roles = {find_column(path, table.columns, name): role for role, name in wanted.items()}
    if len(roles) < len(wanted):
        raise ValueError(f"The texts and the labels cannot both come from the column {text!r}.")
    numeric = {find_column(path, table.columns, name) for name in numbers}
    if len(numeric - set(roles)) < len(numbers):
        raise ValueError(f"A column cannot serve twice; got {[*wanted.values(), *numbers]}.")

    frame = filled_rows(table)
    columns = [
        strings(path, column).rename(roles[name])
        if name in roles
        else _other_column(amounts(path, column) if name in numeric else column, taken=list(wanted))
        for name, column in frame.items()
    ]
    frame = pd.concat(columns, axis=1)
    if label is not None:
        frame["label"] = frame["label"].str.strip()
        require_filled(path, text=frame["text"], label=frame["label"])
        warn_of_look_alikes(path, "labels", frame["label"])
        _warn_of_mixed_labels(
            f"{path} repeats texts with conflicting labels", frame["label"], frame["text"].str.strip()
        )
    return frame


def warn_of_look_alikes(path: Path, what: str, names: pd.Series) -> None:
    spelling = names.map(lambda name: unicodedata.normalize("NFC", name).casefold())
    _warn_of_mixed_labels(
        f"{path} has {what} that differ only in letter case or Unicode form", names, spelling
    )


def _other_column(column: pd.Series, taken: list[str]) -> pd.Series:
    name = str(column.name).strip()
    if column.dtype == object:
        column = column.map(lambda cell: float(cell) if isinstance(cell, Decimal) else cell)
    return column.rename(f"{name}_original" if name in taken else name)


def _warn_of_mixed_labels(problem: str, labels: pd.Series, keys: pd.Series) -> None:
    mixed = labels.groupby(keys).transform("nunique") > 1
    groups = [
        " and ".join(f"{name!r} ({name_rows(same.index)})" for name, same in group.groupby(group, sort=False))
        for _, group in labels[mixed].groupby(keys[mixed], sort=False)
    ]
    if groups:
        more = f"; and {len(groups) - GROUPS_SHOWN} more" if len(groups) > GROUPS_SHOWN else ""
        warnings.warn(f"{problem}, kept as they are: {'; '.join(groups[:GROUPS_SHOWN])}{more}.", stacklevel=3)
