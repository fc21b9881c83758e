"""A file of texts and labels, with what is doubtful in it reported by row."""

from __future__ import annotations

from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

import pandas as pd

from .._utils.paths import table_path
from ._columns import is_error, names, require_filled, strings
from ._header import columns_named, find_column, first_found, header_with
from ._names import warn_of_look_alikes, warn_of_mixed
from ._numbers import amounts
from ._reading import PathLike, column_for, filled_rows, open_table


def read_table(
    path: PathLike,
    *,
    text: str = "text",
    label: str | None = "label",
    sheet: str | None = None,
    numbers: Sequence[str] = (),
    unlabelled: bool = False,
) -> pd.DataFrame:
    """Read texts and labels from a CSV, TSV, JSON, Parquet or xlsx file, or from a folder.

    Parameters
    ----------
    path : path
        A file, whose suffix gives the format and may be followed by ``.gz``; ``"-"`` for standard input; or a
        folder, of Parquet parts or with a subfolder of text files for each class.
    text : str, default="text"
        The name of the column of texts, in any letter case.
    label : str or None, default="label"
        The name of the column of labels, or None for a file without labels.
    sheet : str, optional
        The name of a workbook's sheet; by default the first that has the columns.
    numbers : sequence of str, optional
        The names of columns of weights or votes. They must hold numbers of at least 0, and an empty cell
        gives NaN.
    unlabelled : bool, default=False
        Whether rows may lack a label, which is then missing in the result. The file may then lack that
        column too, and rows with neither a text nor a label are left out.

    Returns
    -------
    DataFrame
        The file's columns, with those two named ``text`` and ``label`` and holding strings as they were
        typed. The index holds the row numbers that a spreadsheet shows, or the names of a folder's texts.

    Raises
    ------
    ValueError
        If the file is broken or ambiguous, or a row lacks its text or its label.

    Warns
    -----
    UserWarning
        If two labels look alike, or a text is repeated with different labels.

    Examples
    --------
    >>> test.rename(columns={"text": "Body"}).to_csv("tickets.csv", sep=";", index=False)
    >>> read_table("tickets.csv", text="body").columns.tolist()
    ['text', 'label']
    """
    path = table_path(path)
    wanted = {"text": text} if label is None else {"text": text, "label": label}
    finders = [header_with(*wanted.values(), *numbers), *[header_with(text, *numbers)] * unlabelled]
    table = open_table(path, first_found(finders), sheet)
    lacking = unlabelled and label is not None and not columns_named(table.columns, label)
    present = {"text": text} if lacking else wanted
    roles = {column_for(role, path, table, name): role for role, name in present.items()}
    if len(roles) < len(present):
        raise ValueError(f"The texts and the labels cannot both come from the column {text!r}.")
    numeric = {find_column(path, table.columns, name) for name in numbers}
    if len(numeric - set(roles)) < len(numbers):
        raise ValueError(f"A column cannot serve twice; got {[*wanted.values(), *numbers]}.")

    frame = filled_rows(table)
    columns = [
        (names if roles[name] == "label" else strings)(path, column).rename(roles[name])
        if name in roles
        else _other_column(amounts(path, column) if name in numeric else column, taken=list(wanted))
        for name, column in frame.items()
    ]
    result = pd.concat(columns, axis=1)
    if label is None:
        return result
    has_errors = any(is_error(cell) for name in roles for cell in frame[name].tolist())
    return _with_checked_labels(
        path, result, unlabelled, " An error such as #N/A counts as empty." * has_errors
    )


def _with_checked_labels(path: Path, frame: pd.DataFrame, unlabelled: bool, advice: str) -> pd.DataFrame:
    frame["label"] = frame.get("label", "")
    labelled = frame[frame["label"] != ""] if unlabelled else frame
    if (labelled["label"] == "").any():
        advice += " To fit with unlabelled rows, pass --unlabelled, or unlabelled=True to read_table."
    require_filled(path, advice, text=labelled["text"], label=labelled["label"])
    warn_of_look_alikes(path, "labels", labelled["label"])
    warn_of_mixed(
        f"{path} repeats texts with conflicting labels", labelled["label"], labelled["text"].str.strip()
    )
    frame["label"] = labelled["label"]
    return frame[frame["text"].str.strip() != ""]


def _other_column(column: pd.Series, taken: list[str]) -> pd.Series:
    name = str(column.name).strip()
    if column.dtype == object:
        column = column.map(lambda cell: float(cell) if isinstance(cell, Decimal) else cell)
    return column.rename(f"{name}_original" if name in taken else name)
