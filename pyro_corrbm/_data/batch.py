"""What is known of a batch's texts before they are read: their groups, weights and audited labels."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._utils.messages import listing
from .inputs import as_groups, as_weights
from .labels import is_missing, label_indices, label_list

UNAUDITED = -1
# Such as 7, 2025-03-31 and 2025 Q1. Other dates, such as 03/04/2025, can be read in two ways.
_IN_SEQUENCE = re.compile(r"\d+|\d{4}([-/. ]?[QWHM]?\d{1,2}){1,2}", re.IGNORECASE)


@dataclass(frozen=True)
class Batch:
    groups: pd.CategoricalIndex | None  # [group]; ordered if they form a sequence
    group_of: np.ndarray  # [text]
    weights: np.ndarray  # [text] at most 1
    audit: np.ndarray  # [text] class indices, or UNAUDITED

    @classmethod
    def of(
        cls, index: pd.Index, classes: np.ndarray, groups: Any = None, audit: Any = None, weights: Any = None
    ) -> Batch:
        """``index`` names the texts, as a Series of audited labels does."""
        names, group_of = (None, np.zeros(len(index), int)) if groups is None else _coded(groups, len(index))
        weights = as_weights(weights, len(index))
        weights = weights / weights.max()
        if names is not None and len(empty := names[np.bincount(group_of, weights) == 0]):
            raise ValueError(f"All weights are zero in the groups {listing(empty)}. Leave their texts out.")
        audited = np.full(len(index), UNAUDITED)
        if audit is not None:
            positions, labels = _audited(audit, index)
            if not weights[positions].any():
                raise ValueError("The audit has no label for any text that counts.")
            audited[positions] = label_indices(pd.Series(labels, index[positions], dtype=object), classes)
        return cls(names, group_of, weights, np.where(weights > 0, audited, UNAUDITED))

    def __len__(self) -> int:
        return len(self.group_of)

    @property
    def n_groups(self) -> int:
        return 1 if self.groups is None else len(self.groups)


def _coded(groups: Any, rows: int) -> tuple[pd.CategoricalIndex, np.ndarray]:
    """Groups keep their categories' order, or their natural one, or else that in which they first appear."""
    codes, found = pd.factorize(pd.Series(as_groups(groups, rows)))
    names, ordered = found.tolist(), True
    if isinstance(dtype := getattr(groups, "dtype", None), pd.CategoricalDtype):
        names, ordered = dtype.categories[dtype.categories.isin(found)].tolist(), bool(dtype.ordered)
    elif all(isinstance(name, str) and _IN_SEQUENCE.fullmatch(name) for name in names):
        names.sort(key=lambda name: [int(number) for number in re.findall(r"\d+", name)])
    elif found.inferred_type in ("integer", "floating", "date", "datetime", "datetime64", "period"):
        names.sort()
    else:
        ordered = False
    categories = pd.Index(names, tupleize_cols=False)
    return pd.CategoricalIndex(categories, categories, ordered), categories.get_indexer(found)[codes]


def _audited(audit: Any, index: pd.Index) -> tuple[np.ndarray, list[Any]]:
    numbered = index.equals(pd.RangeIndex(len(index)))
    if isinstance(audit, Mapping):
        if not numbered:
            raise ValueError(
                "The audit's keys could be positions or the texts' own index. Pass a Series on that index."
            )
        audit = pd.Series(audit, dtype=object)
    labels = label_list("audit", audit)
    positions = np.arange(len(labels))
    if isinstance(audit, pd.Series) and not audit.index.equals(index):
        # Texts in a list have no index to align with, so a label for each of them goes by position.
        in_step = numbered and len(audit) == len(index) and not audit.index.isin(index).all()
        positions = positions if in_step else _aligned(audit.index, index)
    elif len(labels) != len(index):
        raise ValueError(
            f"The lengths differ: {len(index)} texts but {len(labels)} audit labels. Give None for each text "
            "that was not audited, or pass a Series with the index of those that were."
        )
    given = [at for at, label in enumerate(labels) if not is_missing(label)]
    return positions[given], [labels[at] for at in given]


def _aligned(audited: pd.Index, index: pd.Index) -> np.ndarray:
    if audited.has_duplicates or index.has_duplicates:
        raise ValueError("The audit cannot be matched to the texts, as an index has repeats. Reset it.")
    if len(strays := audited[~audited.isin(index)]):
        raise ValueError(f"The audit names rows that the texts do not have: {listing(strays)}.")
    return index.get_indexer(audited)
