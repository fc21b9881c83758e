"""The rows of a comparison, with every kind of label, and how a seed divides them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from .._data.annotations import as_annotations, is_vote_table
from .._data.inputs import as_groups, as_labels, as_texts, as_vectors, as_weights
from .._data.label_sets import as_label_sets, names_in
from .._data.labels import as_pandas, label_list
from .._data.order import order_of
from .._data.raters import Ballots
from .._data.schema import Schema
from .._data.targets import first_occurrences
from .._estimators.text_classifier import TextClassifier
from .._utils.label_forms import Answers
from ..metrics import label_lines

_TEST_SHARE = 0.3


class LabelTable(NamedTuple):
    """Several labels a text."""

    table: np.ndarray
    names: np.ndarray


def declared_classes(ours: list[TextClassifier]) -> Any:
    """The option ``classes`` of the first that has one."""
    return next((own for one in ours if (own := getattr(one, "classes", None)) is not None), None)


def on_all_labels(given: list[Any], ours: list[TextClassifier]) -> tuple[LabelTable, LabelTable]:
    """The first and the last, with the same columns, so that every fit predicts every label."""
    declared = declared_classes(ours)
    sets = [as_label_sets(own, None, [] if declared is None else declared) for own in given]
    found = [np.arange(own.table.shape[1]) if own.names is None else own.names for own in sets]
    names = as_labels(pd.unique(np.concatenate(found)) if declared is None else declared)
    return LabelTable(sets[0].on(names), names), LabelTable(sets[-1].on(names), names)


@dataclass(frozen=True)
class Sample:
    """Some rows of what the user gave. Only ``rows`` and ``lines`` differ between its subsets."""

    inputs: np.ndarray  # vectors or texts
    table: pd.DataFrame | None  # that the texts are from
    copies: np.ndarray  # each row's first copy
    labels: Any  # a Series, a table of votes, or a LabelTable
    per_row: dict[str, np.ndarray]  # a fit's sample_weight and raters
    trusted: list[Any]
    rows: np.ndarray
    lines: pd.DataFrame  # to score against, as from label_lines. For a LabelTable, each row has one.

    @classmethod
    def of(
        cls, X: Any, y: Any, schema: Schema | None, sample_weight: Any, raters: Any, trusted: Any
    ) -> Sample:
        table = X if schema is not None and isinstance(X := as_pandas(X), pd.DataFrame) else None
        inputs = _as_inputs(X if schema is None or table is None else Schema(schema.text).texts_of(X))
        # As in a fit, a text with other cells in its row is another text.
        whole = inputs.tolist() if schema is None or table is None else as_texts(schema.texts_of(X))
        copies, rows = (
            first_occurrences(torch.from_numpy(inputs) if inputs.ndim == 2 else whole),
            np.arange(len(inputs)),
        )
        weights = as_weights(sample_weight, len(rows))
        per_row = {} if sample_weight is None else {"sample_weight": weights}
        if isinstance(y, LabelTable):
            if raters is not None or trusted is not None:
                raise ValueError("raters need one class a text, but these texts have several labels.")
            as_label_sets(y.table, len(rows))  # which checks the length
            lines = pd.DataFrame({"row": rows, "label": 0, "weight": weights})[weights > 0]
        else:
            lines = label_lines(copies, y, sample_weight=sample_weight, raters=raters, trusted=trusted)
            y = _as_column_or_votes(y, len(rows), may_be_blank=raters is not None)
        if raters is not None:
            per_row["raters"] = as_groups(raters, len(rows), "raters")
        named = [] if trusted is None else [trusted] if np.isscalar(trusted) else list(trusted)
        return cls(inputs, table, copies, y, per_row, named, rows, lines)

    @property
    def names(self) -> np.ndarray | None:
        """Of the labels, with several a text."""
        return self.labels.names if isinstance(self.labels, LabelTable) else None

    def subset(self, rows: np.ndarray) -> Sample:
        return replace(self, rows=rows, lines=self.lines[self.lines["row"].isin(rows)])

    def read_by(self, classifier: TextClassifier) -> Any:
        if self.table is None or not classifier._schema().text:
            return self.inputs[self.rows]
        return self.table.iloc[self.rows]

    def for_ours(self) -> dict[str, Any]:
        """The arguments of a fit, after X."""
        options: dict[str, Any] = {name: own[self.rows] for name, own in self.per_row.items()}
        if self.trusted:
            options["trusted"] = [name for name in self.trusted if name in options["raters"].tolist()]
        if self.names is None:
            return options | {"y": self.labels.iloc[self.rows]}
        table = self.labels.table[self.rows]
        asked = map(tuple, names_in(~np.isnan(table), self.names))
        return options | {"y": list(map(Answers, names_in(table == 1, self.names), asked))}

    def for_others(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """A row for each label or vote, that label, and weights unless each is 1."""
        if self.names is not None:
            entries = self.lines.assign(count=1.0)
            labels = self.labels.table[rows := entries["row"].to_numpy()]
        else:
            y, weight, raters, trusted = map(self.for_ours().get, ("y", "sample_weight", "raters", "trusted"))
            if raters is None:
                entries = as_annotations(y, len(self.rows), weight).counted
            else:
                entries = Ballots.of(y, raters, trusted, weight, self.copies[self.rows]).annotations().entries
            rows, labels = self.rows[entries["row"]], as_labels(entries["label"])
        # The weights' units must not move a penalty, so the mean vote counts as one row.
        weights = (
            entries["count"] * entries["weight"] / np.average(entries["weight"], weights=entries["count"])
        )
        return rows, labels, None if np.allclose(weights, 1) else weights.to_numpy()


def _as_inputs(X: Any) -> np.ndarray:
    if isinstance(X := as_pandas(X), pd.Series | pd.DataFrame):
        X = X.to_numpy()
    elif torch.is_tensor(X):
        X = as_vectors(X).numpy()
    first: Any = X[0] if isinstance(X, list | tuple | np.ndarray) and len(X) else None
    holds_vectors = np.ndim(first) == 1 and not any(isinstance(value, str) for value in first)
    return as_vectors(list(X)).numpy() if holds_vectors else np.array(as_texts(X), dtype=object)


def _as_column_or_votes(y: Any, rows: int, may_be_blank: bool) -> pd.Series | pd.DataFrame:
    """In a form of which no subset could be taken for another kind of label."""
    if is_vote_table(y := as_pandas(y)):
        return y.rename_axis(columns="counts")
    if isinstance(y, pd.DataFrame):
        y = y.squeeze("columns")
    if order_of(y) is not None:
        return pd.Series(y)
    return pd.Series(label_list("labels", y), dtype=object) if may_be_blank else pd.Series(as_labels(y, rows))


def split(
    data: Sample, test: Sample | None, parents: list[Any], per_class: int | None, seed: int
) -> tuple[Sample, Sample]:
    """The rows to train on and to score. A text's rows stay together, and every class keeps a text.

    A text with nothing to score, such as one with only a parent or no trusted label, is trained on.
    """
    texts = np.random.default_rng(seed).permutation(np.unique(data.copies))
    scorable = data.lines[~data.lines["label"].isin(parents)]
    held_out = texts[:0]
    if test is None:
        by_class = _by_leading_label(texts, scorable, data.copies)
        place = by_class.cumcount() - np.rint(_TEST_SHARE * by_class.transform("size"))
        if not len(held_out := place.index[place < 0].to_numpy()):
            raise ValueError(
                "No class has two different texts, so none can be held out. Give X_test and y_test."
            )
    left_out = held_out
    if per_class is not None:
        place = _by_leading_label(texts[~np.isin(texts, held_out)], data.lines, data.copies).cumcount()
        left_out = np.append(held_out, place.index[place >= per_class])
    rows = np.argsort(pd.Index(texts).get_indexer(data.copies), kind="stable")
    if test is None:
        test = replace(data, lines=scorable[np.isin(data.copies[scorable["row"]], held_out)])
    return data.subset(rows[~np.isin(data.copies[rows], left_out)]), test.subset(np.unique(test.lines["row"]))


def _by_leading_label(texts: np.ndarray, lines: pd.DataFrame, copies: np.ndarray) -> Any:
    """Those of the texts that have lines, in their order."""
    heaviest = lines.assign(text=copies[lines["row"]]).sort_values("weight", kind="stable")
    leading = heaviest.groupby("text")["label"].last()
    leading = leading.loc[texts[np.isin(texts, leading.index)]]
    return leading.groupby(leading.to_numpy())
