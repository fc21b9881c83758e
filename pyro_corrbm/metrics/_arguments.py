"""The checks that every metric makes on its arguments."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._data.inputs import as_weights
from .._data.labels import as_pandas, label_indices, label_list
from .._utils.messages import listing

Labels = Collection[Any]

# Wide enough for probabilities that were rounded on their way through a file.
_SUM_TOLERANCE = 1e-3


def probabilities(proba: ArrayLike, exclusive: bool = True) -> np.ndarray:
    """``proba`` as float64 ``[text, class]``, each row a distribution if the classes are ``exclusive``."""
    try:
        values = np.asarray(proba, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"proba must be a [text, class] array of numbers: {error}") from error
    if values.ndim != 2:
        raise ValueError(f"proba must have shape [text, class]; got {list(values.shape)}.")
    if not len(values):
        raise ValueError("proba has no rows, so there is nothing to score.")
    _refuse(~np.isfinite(values).all(1), "holds NaN or infinity")
    _refuse((values < 0).any(1), "is negative")
    if exclusive:
        _refuse(~sums_to_one(values), "does not sum to 1")
    else:
        _refuse((values > 1 + _SUM_TOLERANCE).any(1), "is above 1")
    return values


def sums_to_one(values: np.ndarray) -> np.ndarray:
    return np.abs(values.sum(1) - 1) <= _SUM_TOLERANCE


def in_order_of(proba: ArrayLike, classes: Labels, exclusive: bool = True) -> np.ndarray:
    proba, names = as_pandas(proba), label_list("classes", classes)
    values = probabilities(
        _columns_by_label(proba, names) if isinstance(proba, pd.DataFrame) else proba, exclusive
    )
    if values.shape[1] != len(names):
        raise ValueError(f"proba has {values.shape[1]} columns, but there are {len(names)} classes.")
    return values


def checked(labels: Labels, proba: ArrayLike, classes: Labels) -> tuple[np.ndarray, np.ndarray]:
    """The column of each true label, and the probabilities in the order of ``classes``."""
    truth, values = label_indices(labels, classes), in_order_of(proba, classes)
    if len(truth) != len(values):
        raise ValueError(f"There are {len(truth)} labels, but proba has {len(values)} rows.")
    return truth, values


def top_label(labels: Labels, proba: ArrayLike, classes: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Each text's top probability, and whether that class is the true one."""
    truth, values = checked(labels, proba, classes)
    return values.max(1), values.argmax(1) == truth


def _columns_by_label(proba: pd.DataFrame, names: list[Any]) -> pd.DataFrame:
    missing = [name for name in names if name not in proba.columns]
    if not missing:
        return proba.loc[:, proba.columns.isin(names)].reindex(columns=names)
    if isinstance(proba.columns, pd.RangeIndex):  # unnamed columns are as good as an array
        return proba
    raise ValueError(f"Classes missing from the columns of proba: {listing(missing)}.")


def _refuse(rows: ArrayLike, problem: str) -> None:
    if np.any(rows):
        raise ValueError(f"proba {problem} in rows {listing(np.flatnonzero(rows))}.")


def weighted_mean(values: np.ndarray, sample_weight: ArrayLike | None) -> float:
    """The mean over the texts whose value is not NaN; NaN if there are none."""
    weights = as_weights(sample_weight, len(values)) * ~np.isnan(values)
    return float(np.nan_to_num(values) @ weights / weights.sum()) if weights.any() else math.nan
