"""Checks on the texts, vectors and labels that users pass, made before any slow work."""

from __future__ import annotations

from collections.abc import Mapping, Set
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ._messages import listing


def _as_column(values: Any, what: str) -> list[Any]:
    if isinstance(values, str | bytes):
        raise TypeError(
            f"Expected a list of {what} but got a single string. Wrap it in a list: [{values!r:.40}]."
        )
    if values is None or isinstance(values, Mapping | Set | Real):
        raise TypeError(f"Expected a list, array or Series of {what}; got {type(values).__name__}.")
    if getattr(values, "ndim", 1) != 1:
        if values.ndim != 2 or values.shape[1] != 1:
            hint = " For vectors, use encoder=None." if what == "texts" else ""
            raise ValueError(f"Expected one column of {what}; got shape {tuple(values.shape)}.{hint}")
        values = np.asarray(values)[:, 0]
    column = values.tolist() if hasattr(values, "tolist") else list(values)
    if not column:
        raise ValueError(f"There are no {what}.")
    return column


def _refuse(problem: str, bad: list[bool] | np.ndarray, advice: str = "", first_row: int = 0) -> None:
    if np.any(bad):
        raise ValueError(
            f"{problem} in rows {listing(first_row + np.flatnonzero(bad))} (counting from 0).{advice}"
        )


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else pd.isna(value) is True


def as_texts(texts: Any, first_row: int = 0) -> list[str]:
    column = _as_column(texts, "texts")
    _refuse("Missing or empty texts", [_is_blank(text) for text in column], "", first_row)
    not_text = [not isinstance(text, str) for text in column]
    _refuse("Texts that are not strings", not_text, " For vectors, use encoder=None.", first_row)
    return column


def as_vectors(vectors: Any, dimension: int | None = None, first_row: int = 0) -> Tensor:
    try:
        array = np.array(
            vectors.detach().cpu().float().numpy() if torch.is_tensor(vectors) else vectors, np.float32
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"With encoder=None, X must be a dense array of numbers: {error}") from error
    if array.ndim != 2 or 0 in array.shape:
        raise ValueError(f"With encoder=None, X must have shape [row, dimension]; got {array.shape}.")
    if dimension not in (None, array.shape[1]):
        raise ValueError(
            f"The vectors have {array.shape[1]} dimensions, but the training rows have {dimension}."
        )
    _refuse("Vectors with NaN or infinite values", ~np.isfinite(array).all(1), "", first_row)
    return torch.from_numpy(array)


def as_labels(labels: Any, rows: int | None = None) -> np.ndarray:
    """Labels that are all strings, in an object array, or all whole numbers."""
    column = _as_column(labels, "labels")
    if rows is not None and len(column) != rows:
        raise ValueError(f"The lengths differ: {rows} texts but {len(column)} labels.")
    _refuse("Missing or empty labels", [_is_blank(label) for label in column])
    if isinstance(column[0], str):
        _refuse(
            "Labels that are not strings, as the first is,", [not isinstance(label, str) for label in column]
        )
        return np.array([str(label) for label in column], dtype=object)
    whole = [isinstance(label, Real | np.bool_) and float(label).is_integer() for label in column]
    _refuse("Labels must be all strings or all whole numbers; they are not", ~np.array(whole))
    return np.array(column)
