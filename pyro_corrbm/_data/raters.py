"""Who gave each label, and whose labels are the truth."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._utils.messages import listing, warn
from .annotations import Annotations, is_vote_table
from .inputs import as_groups, as_labels, as_weights
from .label_sets import are_label_sets
from .labels import as_pandas, is_missing, label_list

_MOST_CELLS = 2 * 10**7  # of raters × classes², and of labels × classes


@dataclass(frozen=True)
class Ballots:
    """``lines`` has the ``row``, ``text``, ``rater``, ``label`` and ``weight`` of each label that counts.

    The texts are numbered by their first rows, and include those that have only blanks.
    """

    lines: pd.DataFrame
    raters: list[Any]
    is_trusted: np.ndarray  # [rater]
    first_rows: np.ndarray  # [text]
    text_of_row: np.ndarray
    copies: np.ndarray  # [text] the most rows that one rater has of it

    @classmethod
    def of(cls, y: Any, raters: Any, trusted: Any, sample_weight: Any, copies: np.ndarray) -> Ballots:
        if raters is None:
            raise ValueError("trusted= names some of the raters, so it needs raters=.")
        if is_vote_table(y) or are_label_sets(y):
            raise ValueError(
                "With raters, each row has one label, of classes that exclude each other. Melt a table with "
                "a column for each rater into a row for each label."
            )
        y = y.squeeze("columns") if isinstance(y := as_pandas(y), pd.DataFrame) else y
        if len(answers := label_list("labels", y)) != len(copies):
            raise ValueError(f"The lengths differ: {len(copies)} texts but {len(answers)} labels.")
        rater, names = pd.factorize(as_labels(as_groups(raters, len(copies), "raters"), what="raters"))
        weights, named = as_weights(sample_weight, len(copies)), [] if trusted is None else trusted
        named = [named] if np.isscalar(named) else label_list("trusted", list(named))
        if unknown := [name for name in named if name not in names.tolist()]:
            raise ValueError(f"trusted names no rater: {listing(unknown)}. The raters are {listing(names)}.")
        given = np.array([not is_missing(answer) for answer in answers])
        if not len(rows := np.flatnonzero(given & (weights > 0))):
            raise ValueError("No rater has given a label in any row that counts.")
        # Blanks borrow a label, so that an error names the right rows.
        labels = as_labels(
            [answer if own else answers[rows[0]] for answer, own in zip(answers, given, strict=True)]
        )
        text, first_rows = pd.factorize(copies)
        lines = pd.DataFrame(
            {"text": text, "rater": rater, "label": pd.Series(labels, dtype=labels.dtype), "weight": weights}
        )
        repeats = lines.value_counts(["text", "rater"]).groupby("text").max().to_numpy(copy=True)
        # A rater who gives a repeated text the same label again adds no opinion.
        lines = lines.iloc[rows].drop_duplicates(["text", "rater", "label"]).rename_axis("row").reset_index()
        return cls(lines, names.tolist(), pd.Index(names).isin(named), first_rows, text, repeats)

    @property
    def by_trusted(self) -> np.ndarray:
        """Bool ``[line]``."""
        return self.is_trusted[self.lines["rater"]]

    def annotations(self) -> Annotations:
        """What the head learns from. A trusted label takes the place of its text's other labels."""
        lines, trusted = self.lines, self.by_trusted
        replaced = ~trusted & lines["text"].isin(lines["text"][trusted]).to_numpy()
        usual = lines["text"][~trusted].value_counts().median() if not trusted.all() else 1.0
        counts = np.where(trusted, usual, 1.0)
        entries = lines[["row", "label", "weight"]].assign(count=counts)[~replaced].reset_index(drop=True)
        return Annotations(entries, len(self.text_of_row))

    def require_classes(self, declared: Any) -> None:
        """Unless they are declared, the classes are those that trusted raters use, if there are such."""
        labels = self.lines["label"]
        used = labels[self.by_trusted] if self.by_trusted.any() else labels
        known = np.unique(used) if declared is None else as_labels(declared, what="classes")
        if len(odd := self.lines[~labels.isin(known)]):
            raise ValueError(
                f"The answers {listing(odd['label'].unique())} in rows {listing(odd['row'])} (counting from "
                f"0) are no class. The classes are {listing(known)}. If they are classes, list all with "
                "classes=. Otherwise leave them blank."
            )
        if declared is None and len(once := labels.drop_duplicates(keep=False)):
            warn(f"These answers occur only once, and may be no class: {listing(once)}. Give classes=.")
        if max(len(self.raters) * len(known), len(labels)) * len(known) > _MOST_CELLS:
            raise ValueError(
                f"{len(labels):,} labels by {len(self.raters):,} raters, of {len(known):,} classes, are too "
                "many to learn how each rater errs. Leave out raters=, and the labels count as plain votes."
            )
