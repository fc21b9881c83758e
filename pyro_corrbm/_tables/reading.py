"""Reading a table of any format, whole or in chunks."""

import os
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

import pandas as pd

from .._utils.checks import column_names
from .._utils.layout import Layout
from .._utils.messages import warn
from .._utils.paths import STANDARD_INPUT, table_path
from . import columns, delimited, excel, folders, json_tables, label_sets, parquet, projects, ris
from .cells import fits_a_float, folded, is_blank, unformatted, unguarded
from .grid import Table, without_later_headers
from .header import USUAL_NAMES, Cells, HeaderFinder, columns_named, find_column, header_with
from .label_sets import Several
from .source import Source

_READERS = {
    **dict.fromkeys([".csv", ".tsv", ".txt"], delimited.read),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], json_tables.read),
    **dict.fromkeys([".xlsx", ".xlsm"], excel.read),
    ".parquet": lambda file, _: parquet.read([file], file.path.parent),
    ".ris": ris.read,
    projects.SUFFIX: projects.read,
}


def read_table(
    path: str | os.PathLike[str],
    *,
    text: str = "text",
    label: str | None = "label",
    sheet: str | None = None,
    numbers: Sequence[str] = (),
    unlabelled: bool = False,
    classes: Collection[Any] | None = None,
    encoding: str | None = None,
    label_separator: str | None = None,
    label_columns: Sequence[str] = (),
) -> pd.DataFrame:
    """Read texts and labels from a CSV, TSV, JSON, Parquet, xlsx or RIS file, a project, or a folder.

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
        column too, unless ``label`` looks like a slip, and rows with neither a text nor a label are left out.
    classes : collection, optional
        Labels that are classes, even if they look like several labels in one cell.
    encoding : str, optional
        That of a file that is neither UTF-8 nor marked as UTF-16, such as ``"cp1251"``. Without it, such a
        file is read as Windows-1252, with a warning.
    label_separator : str, optional
        What stands between several labels in one cell. Lists in JSON need none.
    label_columns : sequence of str, optional
        In place of ``label``: a column of flags for each label, or columns that each hold a code.

    Returns
    -------
    DataFrame
        The file's columns, with those two named ``text`` and ``label`` and holding strings as they were
        typed. The index holds the row numbers that a spreadsheet shows, or the names of a folder's texts.
        With several labels a text, ``label`` holds lists, which also tell a fit what was not asked.

    Raises
    ------
    ValueError
        If the file is broken or ambiguous, or a row lacks its text or its label.

    Warns
    -----
    UserWarning
        If two labels look alike, or a text is repeated with different labels.

    Notes
    -----
    The header must be within the first 50 rows. Empty rows are skipped, and another column that was called
    ``text`` or ``label`` gains the ending ``_original``. The index counts lines in JSON Lines, and rows from
    1 in other JSON and in Parquet.

    A workbook's number is read as its format shows it, such as ``007``, and a formula as its last saved
    value. An error such as ``#N/A`` counts as empty. In a column of ``numbers``, the other cells tell what
    ``1.250`` or ``1,250`` means, and the file is refused if they do not.

    Examples
    --------
    >>> test.rename(columns={"text": "Body"}).to_csv("tickets.csv", sep=";", index=False)
    >>> read_table("tickets.csv", text="body").columns.tolist()
    ['text', 'label']
    """
    file = Source(table_path(path), sheet, encoding)
    if unlabelled and label and label != "label" and not has_label_column([file], text, label, True):
        warn(f"{file} has no column named {label!r}, so no row has a label.")
    declared = set() if classes is None else set(map(str, classes))
    several = Several(label_separator, column_names("label_columns", label_columns))
    return read_rows(file, Layout([text], []), label, numbers, unlabelled, declared, several)


def read_rows(
    file: Source,
    layout: Layout,
    label: str | None,
    numbers: Sequence[str],
    unlabelled: bool,
    classes: Collection[str],
    several: Several,
) -> pd.DataFrame:
    """Its ``text`` is packed, if the layout has several columns."""
    if several.separator == "":
        raise ValueError("The separator between labels cannot be empty.")
    text, *further = layout.names
    wanted = {"text": text} if label is None else {"text": text, "label": label}

    def find_header(top: Sequence[Cells]) -> int | None:
        position = header_with(text, *(several.columns or list(wanted.values())[1:]), *numbers)(top)
        return header_with(text, *numbers)(top) if position is None and label is not None else position

    table = open_table(file, find_header)
    _column_for("text", file, table, text)  # before the whole file is read
    cells, of_labels = filled_rows(table), list(several.columns)
    lacking = label is not None and not columns_named(table.columns, label)
    if lacking and not of_labels:
        others = cells.drop(
            columns=[own for name in (*layout.names, *numbers) for own in columns_named(cells, name)]
        )
        known = classes if several.expected or not unlabelled else ()
        of_labels = label_sets.flag_columns(file, others, known, several.guess or not unlabelled)
    elif unlabelled and of_labels and not any(columns_named(table.columns, name) for name in of_labels):
        of_labels = []  # a pool
    present = {"text": text} if of_labels or (lacking and unlabelled) else wanted
    roles = {_column_for(role, file, table, name): role for role, name in present.items()}
    if len(roles) < len(present):
        raise ValueError(f"The texts and the labels cannot both come from the column {text!r}.")
    numeric = {find_column(file, table.columns, name) for name in numbers}
    named = [*present.values(), *further, *numbers, *of_labels]
    if len({find_column(file, table.columns, name) for name in named}) < len(named):
        raise ValueError(f"A column cannot serve twice; got {named}.")
    sets, reading = None, (several.separator, classes, unlabelled)
    if of_labels:
        sets = label_sets.from_columns(
            file, cells[[find_column(file, table.columns, own) for own in of_labels]], *reading
        )
    elif len(roles) > 1 and (several.is_stated or label_sets.has_lists(cells, list(roles)[1], classes)):
        sets = label_sets.from_cells(file, cells[list(roles)[1:]], *reading)

    def converted(name: str, cells: pd.Series) -> pd.Series:
        if (role := roles.get(name)) is not None:
            if role == "label" and sets is None:
                return columns.labels(file, cells, classes).rename(role)
            return (texts if role == "text" or sets is None else sets).rename(role)
        own = columns.amounts(file, cells, table.delimiter == ";") if name in numeric else _carried(cells)
        return own.rename(name.strip() + "_original" * (name.strip() in wanted))

    texts = _packed(file, table, cells, layout)
    frame = pd.concat([converted(str(name), column) for name, column in cells.items()], axis=1)
    if sets is not None:
        columns.require_filled(file, text=texts[sets.notna()])
        return frame.assign(label=sets)[texts.str.strip() != ""]
    if label is None:
        return frame
    frame["label"] = frame.get("label", "")
    labelled = frame[frame["label"] != ""] if unlabelled else frame
    has_errors = any(columns.is_error(cell) for name in roles for cell in cells[name])
    advice = " An error such as #N/A counts as empty." * has_errors
    if (labelled["label"] == "").any():
        advice += " To fit with unlabelled rows, pass --unlabelled, or unlabelled=True to read_table."
        advice += " If a text may have no label or several, pass --label-separator ';'."
    texts, labels = labelled["text"], labelled["label"]
    columns.require_filled(file, advice, text=texts, label=labels)
    columns.refuse_totals(file, texts, labels)
    columns.warn_of_look_alikes(file, "labels", labels)
    columns.warn_of_mixed(f"{file} repeats texts with conflicting labels", labels, texts.str.strip())
    return frame.assign(label=labels)[frame["text"].str.strip() != ""]


def _carried(column: pd.Series) -> pd.Series:
    """With plain numbers, unless a float would lose some digits."""
    if column.dtype != object:
        return column
    cells = list(map(unformatted, column))
    exact = all(fits_a_float(cell) for cell in cells if isinstance(cell, int | Decimal))
    cells = [float(cell) if exact and isinstance(cell, Decimal) else cell for cell in cells]
    return pd.Series(cells, column.index, None if exact and cells else object)


def read_chunks(file: Source, layout: Layout) -> Iterator[tuple[pd.DataFrame, list[str]]]:
    """The file's own columns by row number, and the texts, with "" for a blank one. There is at least one."""
    table = open_table(file, header_with(layout.text[0]))
    _own_names(file, table, layout)  # now, and not with the first chunk
    return (
        (frame, [cell if cell.strip() else "" for cell in _packed(file, table, frame, layout).tolist()])
        for frame in table.frames
    )


def _own_names(file: Source, table: Table, layout: Layout) -> list[str]:
    texts = [_column_for("text", file, table, name) for name in layout.text]
    return texts + [find_column(file, table.columns, name) for name in layout.columns]


def _packed(file: Source, table: Table, frame: pd.DataFrame, layout: Layout) -> pd.Series:
    own = dict(zip(layout.names, _own_names(file, table, layout), strict=True))
    if layout.is_plain:
        return columns.strings(file, frame[own[layout.text[0]]])
    cells = {name: columns.strings(file, frame[own[name]]).map(unguarded) for name in layout.text}
    cells |= {name: columns.values(file, frame[own[name]], table.delimiter == ";") for name in layout.columns}
    return layout.packed(pd.DataFrame(cells))


def has_column(files: Sequence[Source], name: str) -> bool:
    return any(columns_named(open_table(file, header_with(name)).columns, name) for file in files)


def has_label_column(files: Sequence[Source], text: str, label: str, may_be_new: bool) -> bool:
    """Refuse a name that no file has. Even one that may be new is a slip if it is close to a column's."""
    if has_column(files, label):
        return True
    found = open_table(files[0], header_with(text)).columns
    others = set(map(folded, found)) - {folded(text)}
    if not may_be_new or "label" in others or get_close_matches(folded(label), others, cutoff=0.75):
        find_column(files[0], found, label, " If no text has a label yet, name no column of labels.")
    return False


def _column_for(role: str, file: Source, table: Table, name: str) -> str:
    advice = f" Name the column of {role}s with --{role}-column, or {role}= in read_table."
    if role == "label" and not columns_named(table.columns, name):
        advice += " If the file has no labels, pass --unlabelled. If it has a column for each, pass"
        advice += " --label-columns, or for votes --vote-columns."
    is_a_header = not USUAL_NAMES.isdisjoint(map(folded, table.columns))
    return find_column(file, table.columns, name, advice + ("" if is_a_header else table.advice))


def open_table(file: Source, find_header: HeaderFinder) -> Table:
    path = file.path.expanduser()
    if not (path == STANDARD_INPUT or path.is_file() or path.is_dir()):
        raise FileNotFoundError(f"There is no file at {path}.")
    read = (lambda file, _: folders.read(file)) if path.is_dir() else _READERS.get(file.suffix)
    if read is None:
        raise ValueError(f"Cannot tell how to read {path}. Save it as .csv, .tsv, .json, .parquet or .xlsx.")
    if file.sheet is not None and read is not excel.read:
        raise ValueError(f"{path} has no sheets: only xlsx workbooks do.")
    table = read(file, find_header)
    return table._replace(frames=without_later_headers(file, table))


def filled_rows(table: Table) -> pd.DataFrame:
    """The whole table, less its empty rows and its columns with neither a name nor a value."""
    frame = pd.concat([*table.frames, table.further_labels])
    filled = ~frame.astype(object).map(is_blank).astype(bool)
    kept = [at for at, (name, cells) in enumerate(filled.items()) if not is_blank(name) or cells.any()]
    return frame[filled.any(axis=1)].iloc[:, kept]
