"""The unlabelled texts of a fit, checked and cut down to those that it reads."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from .inputs import as_texts, as_vectors, digests, feature_names, is_empty, take

#: The most unlabelled texts that are compared with each other, in a fit and in choosing what to label.
MOST_POOLED = 20_000


def as_pool(unlabelled: Any, X: Any, of_texts: bool) -> list[str] | Tensor | None:
    """None if there is nothing in it."""
    if unlabelled is None or is_empty(unlabelled):
        return None
    if not of_texts and (names := feature_names(X)) and feature_names(unlabelled) not in (None, names):
        raise ValueError("The columns of unlabelled must be those of X, in the same order.")
    try:
        return as_texts(unlabelled) if of_texts else as_vectors(unlabelled)
    except (TypeError, ValueError) as error:
        raise type(error)(f"In unlabelled: {error}") from error


def new_texts(of_pool: np.ndarray, of_labelled: np.ndarray) -> np.ndarray:
    """By their digests, the first row of each text in the pool that has no label."""
    return np.flatnonzero(~pd.Series(of_pool).duplicated().to_numpy() & ~np.isin(of_pool, of_labelled))


def sampled(rows: np.ndarray, seed: int = 0) -> np.ndarray:
    return np.sort(np.random.default_rng(seed).permutation(rows)[:MOST_POOLED])


def pool_beside(
    pool: list[str] | Tensor, labelled: list[str] | Tensor, seed: int
) -> list[str] | Tensor | None:
    if isinstance(pool, Tensor) and isinstance(labelled, Tensor) and pool.shape[1] != labelled.shape[1]:
        raise ValueError(
            f"The vectors in unlabelled have {pool.shape[1]} dimensions, but those in X have "
            f"{labelled.shape[1]}."
        )
    rows = sampled(new_texts(digests(pool), digests(labelled)), seed)
    return take(pool, rows) if len(rows) else None
