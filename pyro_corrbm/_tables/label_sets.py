"""Several labels a row, as survey and labelling tools save them: in one cell, or in several columns."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._utils.label_forms import Answers, is_a_list, items_of, written_list
from .._utils.messages import listing, warn
from . import columns
from .cells import as_text, folded, unguarded
from .source import Source

_YES, _NO = ("1", "1.0", "1,0", "true", "x", "yes", "y", "✓"), ("0", "0.0", "0,0", "false", "no", "n")
_NOT_ASKED = ("", "na", "n/a", "nan")
_MOSTLY = 0.8
_UNLIKELY = 1e-4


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


def has_lists(column: pd.Series, classes: Collection[str]) -> bool:
    return any(len(_items(cell, None, classes) or ()) > 1 for cell in column)


def from_cells(
    file: Source, cells: pd.DataFrame, separator: str | None, classes: Collection[str], unlabelled: bool
) -> pd.Series:
    """Each row's labels, from one or several columns that name them."""
    lists = [[_items(cell, separator, classes) for cell in row] for row in cells.to_numpy(object)]
    items = pd.Series([[item for own in row for item in own or ()] for row in lists], cells.index, object)
    names = columns.names(file, items.explode().dropna().rename(cells.columns[0]))
    names = names[names != ""].map(lambda name: name if name in classes else unguarded(name))
    columns.refuse_joined(file, names, classes)
    columns.warn_of_look_alikes(file, "labels", names)
    by_row = names.groupby(level=0).unique().to_dict()
    blank = pd.Series([all(own is None for own in row) for row in lists], cells.index, bool)
    return _with_blanks(file, [Answers(by_row.get(row, ())) for row in cells.index], blank, unlabelled)


def _items(cell: Any, separator: str | None, classes: Collection[str]) -> list[Any] | None:
    if is_a_list(cell):
        return items_of(cell)
    if not folded(text := as_text(cell).strip()) or columns.is_error(cell):
        return None
    if text in classes:
        return [text]
    if (listed := written_list(text)) is not None:
        return listed
    # A column of numbered codes with gaps may have been saved as floats.
    return [
        re.sub(r"^(\d+)\.0$", r"\1", own)
        for own in (unguarded(text).split(separator) if separator else [text])
    ]


def from_columns(
    file: Source, cells: pd.DataFrame, separator: str | None, classes: Collection[str], unlabelled: bool
) -> pd.Series:
    """From a column of flags for each label, or else from columns that each hold a code."""
    words = _folded(cells)
    yes, no, filled = words.isin(_YES), words.isin(_NO), ~words.isin(_NOT_ASKED)
    # Numbered codes have ones too, but no row gives a code twice.
    repeats = (yes.sum(axis=1) > 1).any() or (no.sum(axis=1) > 1).any()
    if (yes | no).sum(axis=None) < (0.5 if repeats else _MOSTLY) * filled.sum(axis=None):
        return from_cells(file, cells, separator, classes, unlabelled)
    if (odd := filled & ~yes & ~no).any(axis=None):
        name = odd.any().idxmax()
        raise ValueError(
            f"{file}, {columns.name_rows(odd.index[odd.any(axis=1)])}: a label's column must hold 1 or 0, "
            f"x or nothing, or TRUE or FALSE, but {name!r} has {as_text(cells[name][odd[name]].iloc[0])!r}."
        )
    # A blank means no, unless the file says no beside a yes. Even then a column may have only ticks.
    says_no = (no.any() | ~filled.any()) & (no.any(axis=1) & yes.any(axis=1)).any()
    asked, names = filled | ((words == "") & ~says_no), np.array([unguarded(own.strip()) for own in cells])
    lists = [tuple(names[own].tolist()) for own in asked.to_numpy()]
    rows = [Answers(names[own].tolist(), of_row) for own, of_row in zip(yes.to_numpy(), lists, strict=True)]
    return _with_blanks(file, rows, ~filled.any(axis=1), unlabelled)


def flag_columns(file: Source, cells: pd.DataFrame, classes: Collection[str], may_guess: bool) -> list[str]:
    """Those named after known classes, or else all that hold flags, if some row has several."""
    cells = cells.loc[:, ~cells.columns.duplicated(keep=False)]
    words = _folded(cells.drop(columns=cells.filter(regex=r"(?i)^(corrbm\d*_)?random$").columns))
    flags, filled = words.isin(_YES + _NO).sum(), (~words.isin(_NOT_ASKED)).sum()
    found = words.columns[(flags >= _MOSTLY * filled) & (flags > 0)].tolist()
    if len(named := [name for name in words if name.strip() in classes]) > 1 and set(named) & set(found):
        return named
    if not (may_guess and (words[found].isin(_YES).sum(axis=1) > 1).any()):
        return []
    warn(
        f"The labels of {file} are taken from the columns {listing(found, 100)}. To choose, use "
        "--label-columns."
    )
    return found


def _folded(cells: pd.DataFrame) -> pd.DataFrame:
    return cells.astype(object).map(folded)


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
