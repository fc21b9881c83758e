"""The rows that each seed trains on and scores."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

from .._data.inputs import as_labels, as_texts, as_vectors

_TEST_SHARE = 0.3


class Sample(NamedTuple):
    inputs: np.ndarray
    labels: np.ndarray
    rows: np.ndarray  # positions in what the user gave

    def subset(self, rows: np.ndarray) -> Sample:
        return Sample(self.inputs[rows], self.labels[rows], self.rows[rows])


def as_sample(X: Any, y: Any) -> Sample:
    if isinstance(X, pd.Series | pd.DataFrame):
        X = X.to_numpy()
    elif torch.is_tensor(X):
        X = as_vectors(X).numpy()
    first: Any = X[0] if isinstance(X, list | tuple | np.ndarray) and len(X) else None
    holds_vectors = np.ndim(first) == 1 and not any(isinstance(value, str) for value in first)
    inputs = as_vectors(list(X)).numpy() if holds_vectors else np.array(as_texts(X), dtype=object)
    return Sample(inputs, as_labels(y, len(inputs)), np.arange(len(inputs)))


def split(data: Sample, test: Sample | None, per_class: int | None, seed: int) -> tuple[Sample, Sample]:
    """The rows to train on and to score. Every class keeps a row to train on."""
    order = np.random.default_rng(seed).permutation(len(data.labels))
    by_class = pd.Series(order).groupby(data.labels[order])
    place = by_class.cumcount().to_numpy()  # within its class
    if test is None:
        place = place - np.rint(_TEST_SHARE * by_class.transform("size").to_numpy())
        if (place >= 0).all():
            raise ValueError("No class has two rows, so none can be held out. Give X_test and y_test.")
        test = data.subset(order[place < 0])
    return data.subset(order[(place >= 0) & (place < (per_class or np.inf))]), test
