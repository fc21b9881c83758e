"""Checks on the texts, vectors and labels that users pass, made before any slow work."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .._utils.messages import listing
from .labels import is_missing, label_list


def _as_column(values: Any, what: str) -> list[Any]:
    if getattr(values, "ndim", 1) == 2:
        if values.shape[1] != 1:
            hint = " For vectors, use encoder=None." if what == "texts" else ""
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
    return column


def as_vectors(vectors: Any, dimension: int | None = None, first_row: int = 0) -> Tensor:
    if torch.is_tensor(vectors):
        vectors = vectors.detach().cpu().float().numpy()
    elif isinstance(vectors, pd.Series):  # a column with a vector in each cell
        vectors = vectors.tolist()
    try:
        with np.errstate(over="ignore"):  # reported below, with its rows
            array = np.array(vectors, np.float32, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"With encoder=None, X must be a dense array of numbers: {error}") from error
    if array.ndim != 2 or 0 in array.shape:
        raise ValueError(f"With encoder=None, X must have shape [row, dimension]; got {array.shape}.")
    if dimension not in (None, array.shape[1]):
        raise ValueError(
            f"The vectors have {array.shape[1]} dimensions, but the training rows have {dimension}."
        )
    refuse_rows("Vectors with NaN or infinite values", ~np.isfinite(array).all(1), "", first_row)
    return torch.from_numpy(array)


def as_labels(labels: Any, rows: int | None = None, what: str = "labels") -> np.ndarray:
    """Labels that are all strings, in an object array, or all whole numbers."""
    column = _as_column(labels, what)
    if rows is not None and len(column) != rows:
        raise ValueError(f"The lengths differ: {rows} texts but {len(column)} labels.")
    refuse_rows(f"Missing or empty {what}", [is_missing(label) for label in column])
    strings = isinstance(column[0], str)
    alike = [
        isinstance(label, str) if strings else isinstance(label, Real) and float(label).is_integer()
        for label in column
    ]
    refuse_rows(f"The {what} must be all strings or all whole numbers; they are not", ~np.array(alike))
    return np.array(column, dtype=object if strings else None)
