"""Several labels a row, as survey and labelling tools save them: in one cell, or in several columns."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._utils.label_forms import Answers, are_flags, is_a_list, items_of, written_list
from .._utils.messages import listing, warn
from . import columns
from .cells import as_text, folded, unguarded
from .source import Source

_YES = ("1", "true", "x", "yes", "y", "checked", "selected", "✓", "✔")
_NO = ("0", "false", "no", "n", "unchecked", "not selected")
MISSING = ("na", "n/a", "nan")
_NOT_ASKED = ("", *MISSING)
_MOSTLY = 0.8
_UNLIKELY = 1e-4
_OF_A_ROUND = r"(?i)^(corrbm\d*_)?(random|likeliest_1)$"


class Several(NamedTuple):
    """What is known of how a file holds several labels a row. Lists and tables of flags show themselves."""

    separator: str | None = None
    columns: Sequence[str] = ()
    expected: bool = False  # then one label is a list of one
    #: Whether a file that may be a pool, and has no column of labels, is searched for columns of flags.
    guess: bool = False

    @property
    def is_stated(self) -> bool:
        return self.expected or self.separator is not None or bool(self.columns)


def has_lists(cells: pd.DataFrame, name: str, classes: Collection[str]) -> bool:
    """Other tools write [] for an unlabelled text, so it shows several labels only in a round of ours."""
    sizes = {len(items) for cell in cells[name] if (items := _items(cell, None, classes)) is not None}
    return max(sizes, default=0) > 1 or (0 in sizes and cells.filter(regex=_OF_A_ROUND).size > 0)


def without_empty_lists(file: object, table: pd.DataFrame) -> pd.DataFrame:
    """For a project's import. Other tools write [] for a text that nobody has seen."""
    is_empty = [isinstance(own, Answers) and not (own or own.asked) for own in table["label"]]
    if not any(is_empty) or table.filter(regex=_OF_A_ROUND).size:
        return table
    rows = columns.name_rows(table.index[is_empty])
    warn(f"{file} has an empty list of labels in {rows}, taken as unlabelled.")
    return table.assign(label=table["label"].mask(is_empty))


def from_cells(
    file: Source, cells: pd.DataFrame, separator: str | None, classes: Collection[str], unlabelled: bool
) -> pd.Series:
    """Each row's labels, from one or several columns that name them."""
    lists = [[_items(cell, separator, classes) for cell in row] for row in cells.to_numpy(object)]
    items = pd.Series([[item for own in row for item in own or ()] for row in lists], cells.index, object)
    names = columns.names(file, items.explode().dropna().rename(cells.columns[0]))
    names = names[names != ""].map(lambda name: name if name in classes else unguarded(name))
    if are_flags(names.groupby(level=0).agg(list)):
        raise ValueError(
            f"The rows of {file} keep repeating {listing(names.unique())}, so those are no labels. Give each "
            "label a column that holds 1 or 0, x or nothing, or TRUE or FALSE."
        )
    columns.refuse_joined(file, names, classes)
    columns.warn_of_look_alikes(file, "labels", names)
    by_row = names.groupby(level=0).unique().to_dict()
    blank = pd.Series([all(own is None for own in row) for row in lists], cells.index, bool)
    asked = (getattr(cell, "asked", None) for cell in cells.iloc[:, 0])  # a project's lists know that
    rows = [
        Answers(by_row.get(row, ()), own and tuple(map(str, own)))
        for row, own in zip(cells.index, asked, strict=True)
    ]
    return _with_blanks(file, rows, blank, unlabelled)


def _items(cell: Any, separator: str | None, classes: Collection[str]) -> list[Any] | None:
    if is_a_list(cell):
        return items_of(cell)
    if not folded(text := as_text(cell).strip()) or columns.is_error(cell):
        return None
    if text in classes:
        return [text]
    if folded(text) in MISSING:
        return None
    if (listed := written_list(text)) is not None:
        return listed
    parts = [unguarded(text)]
    if separator and text[0] + text[-1] in ("[]", "{}"):
        parts = [own.strip(" '\"") for own in text[1:-1].split(separator)]
    elif separator:
        parts = parts[0].split(separator)
    return [re.sub(r"^(\d+)\.0$", r"\1", own) for own in parts]  # codes with gaps may be saved as floats


def from_columns(
    file: Source, cells: pd.DataFrame, separator: str | None, classes: Collection[str], unlabelled: bool
) -> pd.Series:
    """From a column of flags for each label, or else from columns that each hold a code."""
    words = _folded(cells)
    yes, no, filled = words.isin(_YES), words.isin(_NO), ~words.isin(_NOT_ASKED)
    # Numbered codes have ones too, but no row gives a code twice.
    repeats = (yes.sum(axis=1) > 1).any() or (no.sum(axis=1) > 1).any()
    if (yes | no).to_numpy().sum() < (0.5 if repeats else _MOSTLY) * filled.to_numpy().sum():
        return from_cells(file, cells, separator, classes, unlabelled)
    if (odd := filled & ~yes & ~no).any(axis=None):
        name = odd.any().idxmax()
        raise ValueError(
            f"{file}, {columns.name_rows(odd.index[odd.any(axis=1)])}: a label's column must hold 1 or 0, "
            f"x or nothing, or TRUE or FALSE, but {name!r} has {as_text(cells[name][odd[name]].iloc[0])!r}. "
            "In columns of codes, leave the unused cells empty."
        )
    # A blank means no, unless its column is used to saying no, or is empty where others are.
    coded, blank = yes.any(axis=1), ~filled.any(axis=1)
    says_no = no[coded].sum() > (1 - _MOSTLY) * yes.sum()
    if says_no.sum() > len(says_no) / 2 and blank.any() and not unlabelled:
        raise ValueError(
            f"{file} has nothing in the labels' columns in {columns.name_rows(blank.index[blank])}. Fill in "
            "0 if no label applies. If nobody has labelled those, delete them, or fit with --unlabelled."
        )
    has_gaps = (says_no & ~filled[coded].all()) | (~filled.any() & says_no.any())
    asked = filled | ((words == "") & ~has_gaps)
    if (gaps := (~asked[~blank]).sum()).any():
        counted = ", ".join(f"{count:,} in {name!r}" for name, count in gaps[gaps > 0].items())
        warn(f"{file} has empty cells that are taken as not asked: {counted}.")
    spelt = {folded(name): name for name in classes}
    names = np.array(
        [own if own in classes else spelt.get(folded(own), unguarded(own.strip())) for own in cells]
    )
    lists = [tuple(names[own].tolist()) for own in asked.to_numpy()]
    rows = [Answers(names[own].tolist(), of_row) for own, of_row in zip(yes.to_numpy(), lists, strict=True)]
    return _with_blanks(file, rows, blank, unlabelled)


def flag_columns(file: Source, cells: pd.DataFrame, classes: Collection[str], may_guess: bool) -> list[str]:
    """Those named after known classes, or else all that hold flags, if some row has several."""
    cells = cells.loc[:, ~cells.columns.duplicated(keep=False)]
    words = _folded(cells.drop(columns=cells.filter(regex=_OF_A_ROUND).columns))
    flags, filled = words.isin(_YES + _NO).sum(), (~words.isin(_NOT_ASKED)).sum()
    found = words.columns[(flags >= _MOSTLY * filled) & (flags > 0)].tolist()
    if len(named := [name for name in words if folded(name) in set(map(folded, classes))]) > 1 and set(
        named
    ) & set(found):
        return named
    if not (may_guess and (words[found].isin(_YES).sum(axis=1) > 1).any()):
        return []
    warn(
        f"The labels of {file} are taken from the columns {listing(found, 100)}. To choose, use "
        "--label-columns."
    )
    return found


def _folded(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.astype(object).map(folded).replace({r"^1[.,]0+$": "1", r"^0?[.,]0+$": "0"}, regex=True)


def _with_blanks(file: Source, labels: list[Answers], blank: pd.Series, unlabelled: bool) -> pd.Series:
    """A blank row has no label, unless rows may be unlabelled. The uncoded part of a file must not pass."""
    at_the_end = int(blank[::-1].cumprod().sum())
    elsewhere = (blank.sum() - at_the_end + 1) / (len(blank) - at_the_end + 2)
    if not unlabelled and (blank.mean() > 0.5 or elsewhere**at_the_end < _UNLIKELY):
        raise ValueError(
            f"{file} has no labels in {columns.name_rows(blank.index[blank])}. If nobody has labelled those, "
            "delete them, or fit with --unlabelled. If no label applies, write [] in their cells, or 0 in "
            "columns of flags."
        )
    return pd.Series(labels, blank.index, object).mask(blank & unlabelled)
