"""Which of a table's columns a classifier reads, and the texts that carry their row's other cells."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._utils.checks import column_names
from .._utils.messages import listing
from .._utils.records import category_of, joined_text, number_of, row_key, spelling
from .labels import as_pandas

MOST_COLUMNS = 50


class Entry(str):
    """A text with its row's cells, so that they stay together through every subset, fold and chunk."""

    cells: tuple[str, ...]  # their spellings
    #: For each, whether the table declared it a category. Only a fit looks at this.
    declared: tuple[bool, ...]

    @classmethod
    def of(cls, text: str, cells: tuple[str, ...], declared: tuple[bool, ...]) -> Entry:
        entry = cls(text)
        entry.cells, entry.declared = cells, declared
        return entry


def reworded(original: str, text: str) -> str:
    """Another text with the cells of the ``original``, if that has any."""
    return Entry.of(text, original.cells, original.declared) if isinstance(original, Entry) else text


def key_of(text: str) -> str:
    return row_key(text, text.cells) if isinstance(text, Entry) else text


def cells_in(entries: Sequence[Any], column: int) -> np.ndarray:
    """``[row, (category, number, whether it was declared a category)]``."""
    codes, found = pd.factorize(np.array([entry.cells[column] for entry in entries], dtype=object))
    is_declared = any(entry.declared[column] for entry in entries)
    return np.array([(category_of(cell), number_of(cell), is_declared) for cell in found], float).reshape(
        -1, 3
    )[codes]


def numbers_in(cells: np.ndarray) -> np.ndarray:
    """As a fit takes them: NaN for a category."""
    return np.where(cells[:, 2], np.nan, cells[:, 1])


@dataclass(frozen=True)
class Schema:
    """Without names, X holds the texts themselves."""

    text: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()

    @classmethod
    def of(cls, text: Any, columns: Any) -> Schema:
        """From the classifier's options of those names."""
        others = column_names("columns", columns)
        schema = cls(column_names("text", text) or ("text",) * bool(others), others)
        if len(others) > MOST_COLUMNS:
            raise ValueError(f"columns names {len(others):,} columns, and the limit is {MOST_COLUMNS}.")
        if len(set(names := [*schema.text, *others])) < len(names):
            raise ValueError(f"A column cannot serve twice; got {listing(names)} in text and columns.")
        return schema

    def texts_of(self, X: Any) -> Any:
        """A text for each row of a table or of a list of dictionaries. Anything else comes back as it is."""
        X, names = as_pandas(X), [*self.text, *self.columns]
        if not names:
            return X
        if not isinstance(X, pd.DataFrame):
            rows = list(X) if isinstance(X, Iterable) and not isinstance(X, str | Mapping) else [None]
            if all(isinstance(row, Entry) and len(row.cells) == len(self.columns) for row in rows):
                return rows
            if all(isinstance(row, Mapping) for row in rows):
                X = pd.DataFrame(rows, dtype=object)
            elif self.columns:
                raise TypeError(f"X must be a DataFrame or a list of dictionaries, with {listing(names)}.")
            else:
                return X if rows == [None] else rows
        if odd := [name for name in names if list(X.columns).count(name) != 1]:
            raise ValueError(
                f"X must have one column each named {listing(odd)}. Its columns are {listing(X.columns, 50)}."
            )
        for name in names:
            if X[name].dtype == object and not X[name].map(pd.api.types.is_scalar).all():
                raise ValueError(f"Each cell of the column {name!r} must hold one value, and not several.")
        texts = map(joined_text, zip(*(X[name] for name in self.text), strict=True))
        if not self.columns:
            return list(texts)
        declared = tuple(isinstance(X[name].dtype, pd.CategoricalDtype) for name in self.columns)
        cells = zip(
            *(map(spelling, X[name].to_numpy(_as_stored(X[name]))) for name in self.columns), strict=True
        )
        return [Entry.of(text, own, declared) for text, own in zip(texts, cells, strict=True)]


def _as_stored(column: pd.Series) -> Any:
    """As a Python float, 0.1 in float32 would be spelt 0.10000000149."""
    return None if column.dtype == "float32" else object
