"""A file of texts and labels, with what is doubtful in it reported by row."""

from __future__ import annotations

import unicodedata
import warnings
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import pandas as pd

from ._grid import name_rows
from ._header import columns_named, find_column, first_found, header_with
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
    unlabelled: bool = False,
) -> pd.DataFrame:
    """Read texts and labels from a CSV, TSV, JSON Lines, Parquet or xlsx file.

    Args:
        path: The file; its suffix gives the format.
        text: The name of the column of texts, in any letter case.
        label: The name of the column of labels, or None for a file without labels.
        sheet: The name of a workbook's sheet; by default the first that has the columns.
        numbers: The names of columns of weights or votes, in any letter case. They must hold numbers of at
            least 0, and an empty cell gives NaN.
        unlabelled: Whether rows may lack a label, which is then missing in the result. The file may then
            lack that column too, and rows with neither a text nor a label are left out.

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
    finders = [header_with(*wanted.values(), *numbers), *[header_with(text, *numbers)] * unlabelled]
    table = open_table(path, first_found(finders), sheet)
    lacking = unlabelled and label is not None and not columns_named(table.columns, label)
    present = {"text": text} if lacking else wanted
    roles = {find_column(path, table.columns, name): role for role, name in present.items()}
    if len(roles) < len(present):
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
    return frame if label is None else _with_checked_labels(path, frame, unlabelled)


def _with_checked_labels(path: Path, frame: pd.DataFrame, unlabelled: bool) -> pd.DataFrame:
    frame["label"] = frame["label"].str.strip() if "label" in frame else ""
    labelled = frame[frame["label"] != ""] if unlabelled else frame
    advice = " To fit with unlabelled rows, pass --unlabelled, or unlabelled=True to read_table."
    require_filled(
        path, advice * (labelled["label"] == "").any().item(), text=labelled["text"], label=labelled["label"]
    )
    warn_of_look_alikes(path, "labels", labelled["label"])
    _warn_of_mixed_labels(
        f"{path} repeats texts with conflicting labels", labelled["label"], labelled["text"].str.strip()
    )
    frame["label"] = labelled["label"]
    return frame[frame["text"].str.strip() != ""]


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
