"""Reading a command's files and model, and matching the files' labels to the model's classes."""

from __future__ import annotations

import csv
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._tables import as_text, as_written, find_column, name_rows, read_table, require_filled, unguarded

if TYPE_CHECKING:
    from .._estimators.text_classifier import TextClassifier

_LABELS_SHOWN = 10


@dataclass(frozen=True)
class Labelled:
    """A file's rows, indexed by their numbers in it."""

    texts: pd.Series
    y: pd.Series | pd.DataFrame  # labels, or votes with a column a class
    weights: pd.Series | None
    suggested: pd.Series | bool = False  # whether ``corrbm suggest`` wrote the row

    @property
    def names(self) -> set[str]:
        """The labels that count."""
        if isinstance(self.y, pd.DataFrame):
            return set(self.y.columns)
        return set(self.y if self.weights is None else self.y[self.weights > 0])

    def without_marks(self, known: Collection[str]) -> Labelled:
        """``predict`` writes -neg as '-neg. A known name keeps its apostrophe."""
        if isinstance(self.y, pd.DataFrame):
            return self
        marked = {name: unguarded(name) for name in self.y.dropna().unique() if name not in known}
        return replace(self, y=self.y.map(lambda name: marked.get(name, name)))

    def whole_votes(self) -> tuple[pd.DataFrame, np.ndarray] | None:
        """The counts and weights of the rows that count, unless the labels are single or soft."""
        if isinstance(self.y, pd.Series) or (self.y % 1).any(axis=None):
            return None
        weights = np.ones(len(self.y)) if self.weights is None else self.weights.to_numpy(float)
        return self.y[weights > 0], weights[weights > 0]

    def one_label_a_line(self) -> pd.DataFrame:
        """``text``, ``label`` and ``weight``. A row of votes gives a line for each class that got some."""
        if isinstance(self.y, pd.DataFrame):
            lines = self.y.melt(var_name="label", value_name="weight", ignore_index=False).sort_index(
                kind="stable"
            )
        else:
            lines = pd.DataFrame({"label": self.y, "weight": 1.0})
        if self.weights is not None:
            lines["weight"] *= self.weights[lines.index].to_numpy()
        return lines.assign(text=self.texts[lines.index].to_numpy())[lines["weight"] > 0]


def comma_separated(names: str) -> list[str]:
    return [name.strip() for name in next(csv.reader([names], skipinitialspace=True), [])]


def read_labelled(
    path: Path,
    text: str,
    label: str,
    sheet: str | None,
    weight: str | None = None,
    votes: str | None = None,
    unlabelled: bool = False,
) -> Labelled:
    """With ``unlabelled``, a row may have no label or votes, and its ``y`` is then missing."""
    voted = [] if votes is None else comma_separated(votes)
    if votes is not None and len(voted) < 2:
        raise ValueError(f"--vote-columns needs at least two names, with commas between them; got {votes!r}.")
    numbers = [*voted, *([] if weight is None else [weight])]
    table = read_table(
        path, text=text, label=None if voted else label, sheet=sheet, numbers=numbers, unlabelled=unlabelled
    )
    if table.empty:
        raise ValueError(f"{path} has a header but no rows.")
    require_filled(path, text=table["text"])
    columns = [find_column(path, table.columns.tolist(), name) for name in numbers]
    weights = None if weight is None else table[columns.pop()]
    y = _votes(path, table[columns], unlabelled) if voted else table["label"]
    if weights is not None and len(given := weights[y.dropna().index]):
        if given.isna().any():
            raise ValueError(f"{path} has no weight in {name_rows(given.index[given.isna()])}.")
        if not given.any():
            raise ValueError(f"All weights in {path} are zero, so no row counts.")
    sources = table.filter(regex=r"(?i)^(corrbm\d*_)?source_row$").astype(object).map(as_text)
    return Labelled(table["text"], y, weights, (sources != "").any(axis=1))


def _votes(path: Path, cells: pd.DataFrame, unlabelled: bool) -> pd.DataFrame:
    counts = cells.fillna(0)  # people leave a count of 0 empty
    counts = counts[counts.any(axis=1)]
    if len(unvoted := cells.index.difference(counts.index)) and not unlabelled:
        raise ValueError(f"{path} has no votes in {name_rows(unvoted)}. Fill in or delete each such row.")
    if len(counts) > 3 and np.allclose(counts.iloc[-1], counts.iloc[:-1].sum()):
        raise ValueError(f"{path}, row {counts.index[-1]} holds the totals of the other rows. Delete it.")
    return counts.reindex(cells.index)


def load_model(folder: Path, quiet: bool, **encoder_options: Any) -> TextClassifier:
    from .._estimators.loading import load

    classifier = load(folder, **encoder_options)
    if classifier.encoder is None:
        raise ValueError(f"The model in {folder} was fitted on vectors, so it cannot read texts.")
    return classifier.set_params(progress=not quiet)


def class_finder(classes: Iterable[Any]) -> Callable[[str], Any]:
    """From a label in a file, which is always text, to the class that it names; itself if there is none."""
    names = list(classes)
    if isinstance(names[0], str):
        by_field = {as_written(name): name for name in names} | {name: name for name in names}
        return lambda label: by_field.get(label, label)  # predict writes -neg as '-neg
    # Either side may hold whole numbers as floats.
    by_spelling = {str(name).removesuffix(".0"): name for name in names}
    return lambda label: by_spelling.get(label.removesuffix(".0"), label)


def describe_labels(labels: pd.Series) -> str:
    """Such as "'cat' (rows 3, 8), 'dog' (row 5)"."""
    groups = [f"{label!r} ({name_rows(same.index)})" for label, same in labels.groupby(labels, sort=False)]
    more = f" and {len(groups) - _LABELS_SHOWN} more" if len(groups) > _LABELS_SHOWN else ""
    return ", ".join(groups[:_LABELS_SHOWN]) + more
