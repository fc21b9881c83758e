"""Checks on the texts, vectors, labels and pools that users pass, made before any slow work."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.utils import check_array
from torch import Tensor

from .._utils.hashing import digests_of
from .._utils.messages import listing
from .labels import as_pandas, is_missing, label_list, single_labels
from .schema import Schema, key_of, reworded

#: The most unlabelled texts that are compared with each other, in a fit and in choosing what to label.
MOST_POOLED = 20_000
_HINTS = {
    "texts": " For vectors, use encoder=None.",
    "labels": " This takes one label a text. Votes go in a DataFrame, a column a class.",
}


def _as_column(values: Any, what: str) -> list[Any]:
    if hasattr(values := as_pandas(values), "__array__") and not isinstance(values, Iterable):
        values = np.asarray(values)
    if getattr(values, "ndim", 1) == 2:
        if values.shape[1] != 1:
            hint = _HINTS.get(what, "")
            raise ValueError(f"Expected one column of {what}; got shape {tuple(values.shape)}.{hint}")
        values = np.asarray(values)[:, 0]
    column = label_list(what, values)
    if not column:
        raise ValueError(f"There are no {what}.")
    return column


def refuse_rows(problem: str, bad: ArrayLike, advice: str = "", first_row: int = 0) -> None:
    if np.any(bad):
        raise ValueError(
            f"{problem} in rows {listing(first_row + np.flatnonzero(bad))} (counting from 0).{advice}"
        )


def as_texts(texts: Any, first_row: int = 0) -> list[str]:
    column = _as_column(texts, "texts")
    refuse_rows("Missing or empty texts", [is_missing(text) for text in column], "", first_row)
    not_text = [not isinstance(text, str) for text in column]
    refuse_rows("Texts that are not strings", not_text, " For vectors, use encoder=None.", first_row)
    return [text if text.isascii() else reworded(text, whole_characters(text)) for text in column]


def whole_characters(text: str) -> str:
    """Half an emoji, a lone surrogate that no tokenizer takes, becomes the replacement character."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def as_vectors(vectors: Any, *, first_row: int = 0) -> Tensor:
    if torch.is_tensor(vectors := as_pandas(vectors)):
        vectors = vectors.detach().cpu().float().numpy()
    elif isinstance(vectors, pd.Series):  # a column with a vector in each cell
        vectors = vectors.tolist()
    try:
        with np.errstate(over="ignore"):  # reported below, with its rows
            array = check_array(vectors, dtype=np.float32, order="C", copy=True, ensure_all_finite=False)
    except (TypeError, ValueError) as error:
        expected = "a dense array of numbers with shape [row, dimension]"
        raise ValueError(f"With encoder=None, X must be {expected}: {error!s:.500}") from error
    refuse_rows("Vectors with NaN or infinite values", ~np.isfinite(array).all(1), "", first_row)
    return torch.from_numpy(array)


def as_labels(labels: Any, rows: int | None = None, what: str = "labels") -> np.ndarray:
    """Labels that are all strings, in an object array, or all whole numbers."""
    column = _as_column(labels, what)
    if rows is not None and len(column) != rows:
        raise ValueError(f"The lengths differ: {rows} texts but {len(column)} labels.")
    column = single_labels(column, range(len(column)))
    refuse_rows(f"Missing or empty {what}", [is_missing(label) for label in column])
    strings = isinstance(column[0], str)
    alike = [
        isinstance(label, str) if strings else isinstance(label, Real) and float(label).is_integer()
        for label in column
    ]
    problem = f"The {what} cannot be continuous. They must be all strings or all whole numbers, and are not"
    refuse_rows(problem, ~np.array(alike))
    return np.array(column, dtype=object if strings else None)


def as_groups(groups: Any, rows: int, what: str = "groups") -> np.ndarray:
    if isinstance(groups, np.ndarray) and groups.ndim == 1:
        groups = pd.Series(groups)  # which keeps dates from turning into nanoseconds
    column = _as_column(groups, what)
    if len(column) != rows:
        raise ValueError(f"The lengths differ: {rows} texts but {len(column)} {what}.")
    refuse_rows(f"Missing or empty {what}", [is_missing(group) for group in column])
    return pd.Series(column).to_numpy()


def feature_names(X: Any) -> list[str] | None:
    """The names of a table's columns, if they are all different strings."""
    names = list(getattr(X, "columns", []))
    return names if names and len({name for name in names if isinstance(name, str)}) == len(names) else None


def as_weights(sample_weight: Any, rows: int, may_all_be_zero: bool = False) -> np.ndarray:
    """A weight of at least 0 for each row; all 1 for None."""
    if sample_weight is None or isinstance(sample_weight, Real):
        sample_weight = np.full(rows, 1.0 if sample_weight is None else sample_weight)
    sample_weight = np.asarray(sample_weight)
    if np.shape(sample_weight) != (rows,):
        raise ValueError(
            f"sample_weight must have shape ({rows},), one a row; got {np.shape(sample_weight)}."
        )
    weights = pd.to_numeric(pd.Series(sample_weight), errors="coerce").to_numpy(float, na_value=np.nan)
    refuse_rows("Weights that are missing, infinite or not numbers", ~np.isfinite(weights))
    refuse_rows("Negative weights", weights < 0)
    if not (may_all_be_zero or weights.any()):
        raise ValueError("All weights are zero, so no row counts.")
    return weights


def is_empty(values: Any) -> bool:
    return tuple(values.shape[:1]) == (0,) if hasattr(values, "shape") else values in ([], ())


def take(inputs: list[str] | Tensor, rows: np.ndarray) -> list[str] | Tensor:
    return inputs[rows] if isinstance(inputs, Tensor) else [inputs[row] for row in rows]


def digests(inputs: list[str] | Tensor) -> np.ndarray:
    return digests_of(inputs.contiguous().numpy() if isinstance(inputs, Tensor) else map(key_of, inputs))


def as_pool(unlabelled: Any, X: Any, schema: Schema | None) -> list[str] | Tensor | None:
    """None if there is nothing in it. Without a schema it holds vectors."""
    if unlabelled is None or is_empty(unlabelled):
        return None
    if schema is None and (names := feature_names(X)) and feature_names(unlabelled) not in (None, names):
        raise ValueError("The columns of unlabelled must be those of X, in the same order.")
    try:
        return as_vectors(unlabelled) if schema is None else as_texts(schema.texts_of(unlabelled))
    except (TypeError, ValueError) as error:
        raise type(error)(f"In unlabelled: {error}") from error


def new_texts(of_pool: np.ndarray, of_labelled: np.ndarray) -> np.ndarray:
    """By their digests, the first row of each text in the pool that has no label."""
    return np.flatnonzero(~pd.Series(of_pool).duplicated().to_numpy() & ~np.isin(of_pool, of_labelled))


def sampled(rows: np.ndarray, seed: int = 0) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(rows)[:MOST_POOLED])


def pool_beside(
    pool: list[str] | Tensor | None, labelled: list[str] | Tensor, seed: int
) -> tuple[list[str] | Tensor | None, np.ndarray]:
    """The unlabelled texts that a fit reads, and the digests of all that there are."""
    if pool is None:
        return None, np.empty(0, np.int64)
    if isinstance(pool, Tensor) and isinstance(labelled, Tensor) and pool.shape[1] != labelled.shape[1]:
        raise ValueError(
            f"The vectors in unlabelled have {pool.shape[1]} dimensions, but those in X have "
            f"{labelled.shape[1]}."
        )
    new = new_texts(of_pool := digests(pool), digests(labelled))
    return take(pool, sampled(new, seed)) if len(new) else None, of_pool[new]
