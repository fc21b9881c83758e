"""``y`` and ``sample_weight`` as users give them: a label a row, or a table of votes."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._utils.label_forms import rows_of_several, sums_to_100
from .._utils.messages import listing, warn
from .inputs import as_labels, as_weights, refuse_rows
from .labels import as_pandas, label_indices, label_list, refuse_joined

_RATINGS = range(1, 11)  # counts of votes would have some zeros
_BY_RATER = "If each column is a rater, melt the table into a row for each label, and pass raters=."
_AS_COUNTS = 'If these are counts of voters, say so with votes.rename_axis(columns="counts").'


@dataclass(frozen=True)
class Annotations:
    """Checked labels, before they are matched to classes.

    ``entries`` has a line for each label of each row: its ``row``, ``label``, ``count`` and ``weight``.
    """

    entries: pd.DataFrame
    n_rows: int
    columns: np.ndarray | None = None  # those of a table of votes
    scale: np.ndarray | None = None  # all the classes in their order, if they have one

    @classmethod
    def none(cls) -> Annotations:
        types = {"row": int, "label": object, "count": float, "weight": float}
        return cls(pd.DataFrame(columns=list(types)).astype(types), 0)

    @property
    def counted(self) -> pd.DataFrame:
        return self.entries[self.entries["weight"] > 0]

    @property
    def names(self) -> np.ndarray:
        """The different labels. One whose rows all have no weight is left out, as those rows are."""
        given = self.counted["label"].to_numpy() if self.columns is None else self.columns
        return np.unique(given if self.scale is None or not len(given) else np.append(self.scale, given))

    def warn_of_minus_one(self) -> None:
        """With only −1 and 1, they are the two classes."""
        labels = self.entries["label"]
        if self.columns is None and (labels == -1).mean() > 0.5 and set(labels) != {-1, 1}:
            warn(
                "Most labels are -1, which is taken as a class like any other. If it means that a text has "
                "no label, leave those rows out of X and y, and pass their texts as unlabelled=."
            )

    def refuse_joined(self, declared: Collection[Any]) -> None:
        if self.columns is None:
            refuse_joined(self.counted.set_index("row")["label"], declared)

    def refuse_columns_outside(self, classes: Collection[Any], where: str) -> None:
        if self.columns is not None and (odd := [name for name in self.columns if name not in classes]):
            raise ValueError(f"These columns of votes are no class, as {where} lacks them: {listing(odd)}.")


def is_vote_table(y: Any) -> bool:
    """A table of one column holds labels."""
    return isinstance(as_pandas(y), pd.DataFrame) and y.shape[1] > 1


def as_annotations(y: Any, rows: int, sample_weight: Any = None) -> Annotations:
    if is_vote_table(y):
        columns, table = as_votes(y, rows)
        if rows >= 10 and np.isin(table, _RATINGS).all() and np.ptp(table.sum(1)):
            warn(
                f"The columns {listing(columns)} are taken as classes, and their cells as counts. {_BY_RATER}"
            )
        row, column = np.nonzero(table)
        labels, counts = columns[column], table[row, column]
    else:
        columns, row, labels, counts = None, np.arange(rows), as_labels(y, rows), np.ones(rows)
    weights = as_weights(sample_weight, rows)[row]
    entries = {"row": row, "label": pd.Series(labels, dtype=labels.dtype), "count": counts, "weight": weights}
    return Annotations(pd.DataFrame(entries), rows, columns)


def as_votes(table: pd.DataFrame, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns' labels, and the counts or shares ``[row, column]``."""
    if len(table := as_pandas(table)) != rows:
        raise ValueError(f"The lengths differ: {rows} texts but {len(table)} rows of votes.")
    names = table.columns.tolist()
    if table.columns.has_duplicates:
        raise ValueError(
            f"The votes repeat the columns {listing(table.columns[table.columns.duplicated()])}."
        )
    try:
        columns = as_labels(names)
    except ValueError as error:
        raise ValueError(
            f"The columns of votes must be named by all strings or all whole numbers; got {listing(names)}."
        ) from error
    votes = table.apply(pd.to_numeric, errors="coerce").to_numpy(float, na_value=np.nan)
    if (empty := np.isnan(votes).all(0)).any():
        raise ValueError(
            f"These columns of votes hold no numbers: {listing(columns[empty])}. Pass one column a class, "
            f"and nothing else. {_BY_RATER}"
        )
    for problem, bad in (("Missing, infinite or non-numeric", ~np.isfinite(votes)), ("Negative", votes < 0)):
        refuse_rows(f"{problem} votes", bad.any(1), f" See the columns {listing(columns[bad.any(0)])}.")
    if table.columns.name != "counts":
        several = f" As votes, a row of 0 and 1 must sum to 1. {_AS_COUNTS}"
        refuse_rows("There are several labels", rows_of_several(votes), several)
        if sums_to_100(votes):
            raise ValueError(
                f"Each row of votes sums to 100. For percentages, pass votes / 100. {_AS_COUNTS}"
            )
    refuse_rows("No votes", ~votes.any(1))
    return columns, votes


def whole_votes(table: Any, classes: Collection[Any], rows: int) -> np.ndarray:
    """Counts ``[row, class]`` in the order of ``classes``. A class without a column has none."""
    if not isinstance(as_pandas(table), pd.DataFrame):
        raise TypeError(
            f"Votes must be a DataFrame with a column for each class; got {type(table).__name__}."
        )
    columns, values = as_votes(table, rows)
    names = label_list("classes", classes)
    if odd := [name for name in columns if name not in names]:
        raise ValueError(
            f"These columns of votes are no class: {listing(odd)}. The classes are {listing(names)}."
        )
    refuse_rows("Votes that are not whole counts", (values != values.round()).any(1))
    votes = np.zeros((rows, len(names)), np.int64)
    votes[:, label_indices(columns, names)] = values
    return votes
