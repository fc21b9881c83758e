"""A table's rows as one string each, so that the commands and the report can treat them as they do texts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from .checks import column_names
from .records import SEPARATOR, joined_text, row_key, spelling


class Layout(NamedTuple):
    """The names of the columns that a classifier reads."""

    text: list[str]
    columns: list[str]

    @classmethod
    def of(cls, classifier: Any) -> Layout:
        text, columns = (column_names(option, getattr(classifier, option, None)) for option in cls._fields)
        return cls([*text] or ["text"], [*columns])

    @property
    def names(self) -> list[str]:
        return self.text + self.columns

    @property
    def is_plain(self) -> bool:
        return len(self.names) == 1

    def packed(self, table: pd.DataFrame) -> pd.Series:
        """From a table with these names. A row without a text gives an empty string."""
        count, rows = len(self.text), table[self.names].itertuples(index=False)
        pairs = ((joined_text(row[:count]), row[count:]) for row in rows)
        keys = [row_key(text, map(spelling, cells)) if text and cells else text for text, cells in pairs]
        return pd.Series(keys, table.index, dtype=str)

    def record(self, packed: str) -> dict[str, str] | str:
        """What the classifier takes for one row. Cells that the string lacks are missing."""
        if self.is_plain:
            return packed
        text, *cells = packed.rsplit(SEPARATOR, len(self.columns))
        return (
            dict.fromkeys(self.names, "")
            | {self.text[0]: text}
            | dict(zip(self.columns, cells, strict=False))
        )

    def unpacked(self, packed: Iterable[str]) -> Any:
        """What the classifier takes, with the same index."""
        if self.is_plain:
            return packed
        index = packed.index if isinstance(packed, pd.Series) else None
        return pd.DataFrame(list(map(self.record, packed)), index, self.names, dtype=object)

    def shown(self, packed: str) -> str:
        """The text alone."""
        return packed.rsplit(SEPARATOR, len(self.columns))[0]
