"""The order of classes that have one, and the ratings that they stand for."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._utils.label_forms import are_numerals, in_order
from .._utils.messages import listing
from .annotations import Annotations
from .inputs import as_labels
from .labels import as_pandas

_MOST_RATINGS = 21  # more numbers than this are codes


def order_of(y: Any) -> np.ndarray | None:
    """That of an ordered Categorical, which may also be the columns of a table of votes."""
    if isinstance(y := as_pandas(y), pd.DataFrame):
        y = y.columns if y.shape[1] > 1 else y.squeeze("columns")
    dtype: Any = getattr(y, "dtype", None)
    return as_labels(dtype.categories, what="categories") if getattr(dtype, "ordered", False) else None


def on_scale(annotations: Annotations, order: Any, declared: Any, parents: set[Any]) -> Annotations:
    """With every class on offer, since a rating that nobody gave is rare, and not unknown."""
    if order is None:
        names = [name for name in annotations.names.tolist() if name not in parents]
        names = names if declared is None else as_labels(declared, what="classes").tolist()
        if not (names and are_numerals(names)):
            raise ValueError(
                f"The order of the classes {listing(names)} is unknown. Give it as Ordinal(order), or pass "
                "the labels as an ordered Categorical."
            )
        order = in_order(names)
    if declared is not None:  # a Categorical may have categories that are no longer in use
        classes = set(as_labels(declared, what="classes").tolist())
        if absent := classes - set(order):
            raise ValueError(f"The order leaves out the classes {listing(sorted(absent))}.")
        order = [name for name in order if name in classes]
    order, labels = as_labels(order, what="classes in the order"), annotations.counted
    if len(odd := labels[~labels["label"].isin([*order, *parents])]):
        raise ValueError(
            f"The order leaves out the labels {listing(odd['label'].unique())}, which are in rows "
            f"{listing(odd['row'].unique())} (counting from 0). It has {listing(order)}."
        )
    return replace(annotations, scale=order)


def may_be_ratings(classes: np.ndarray) -> bool:
    names = classes.tolist()
    return 2 < len(names) <= _MOST_RATINGS and are_numerals(names) and names == in_order(names)


def ratings_of(classes: Any, is_ordered: bool) -> np.ndarray:
    """Numbers score as their values, and other ordered classes as 1, 2, 3 and so on."""
    if are_numerals(names := list(classes)):
        return np.array(names, float)
    if not is_ordered:
        raise ValueError(
            "A rating needs classes that are ordered or are numbers. Fit with an ordered Categorical, or "
            "with likelihoods.Ordinal(order)."
        )
    return np.arange(1.0, len(names) + 1)
