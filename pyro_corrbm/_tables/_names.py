"""Names of columns, classes and groups that look the same to a reader."""

from __future__ import annotations

import re
import unicodedata
from pathlib import Path

import pandas as pd
import regex

from .._utils.messages import warn
from ._cells import as_text, name_rows, unguarded

_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
_WHOLE_NUMBER = re.compile(r"\+?(-?)0*(\d{1,30})(?:\.0*|,00?)?")
_GROUPS_SHOWN = 10


def folded(cell: object) -> str:
    """The same for any letter case, Unicode form and spacing."""
    text = unicodedata.normalize("NFKC", unguarded(as_text(cell)))
    return " ".join((text if text.isascii() else _INVISIBLE.sub("", text)).casefold().split())


def look_of(name: str) -> str:
    """Also the same for 7, 7.0 and 007, which programs turn into one another. 1.1 and 1.10 may be codes."""
    number = _WHOLE_NUMBER.fullmatch(folded(name))
    return "".join(number.groups()) if number else folded(name)


def warn_of_look_alikes(path: Path, what: str, names: pd.Series) -> None:
    looks = names.map({name: look_of(name) for name in names.unique()})
    kinds = "letter case or Unicode form, spacing or the way that a number is written"
    warn_of_mixed(f"{path} has {what} that differ only in {kinds}", names, looks)


def warn_of_mixed(problem: str, labels: pd.Series, keys: pd.Series) -> None:
    """Name the rows of each key that has more than one label."""
    mixed = labels.groupby(keys).transform("nunique") > 1
    groups = [
        " and ".join(f"{name!r} ({name_rows(same.index)})" for name, same in group.groupby(group, sort=False))
        for _, group in labels[mixed].groupby(keys[mixed], sort=False)
    ]
    if groups:
        more = f"; and {len(groups) - _GROUPS_SHOWN} more" if len(groups) > _GROUPS_SHOWN else ""
        warn(f"{problem}, kept as they are: {'; '.join(groups[:_GROUPS_SHOWN])}{more}.")
