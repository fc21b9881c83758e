"""Comparing classifiers over seeds, on the same rows."""

from __future__ import annotations

import tempfile
import time
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone

from .. import metrics
from .._data.inputs import as_labels, as_texts, as_vectors
from .._data.labels import label_indices
from .._utils.checks import require_count
from .._utils.messages import INTERRUPTED, progress_bar
from .base import TextClassifier
from .baselines import DropoutClassifier

_TEST_SHARE = 0.3


class _Data(NamedTuple):
    inputs: np.ndarray
    labels: np.ndarray

    def subset(self, rows: np.ndarray) -> _Data:
        return _Data(self.inputs[rows], self.labels[rows])


def compare(
    classifiers: Mapping[str, Any],
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    *,
    seeds: int | Iterable[int] = 3,
    per_class: int | None = None,
    taxonomy: Any = None,
    similarity: pd.DataFrame | None = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit a copy of each named classifier once a seed, and score it with ``metrics.summary``.

    A seed sets each classifier's ``random_state`` and picks the rows, which all classifiers share.
    Texts are encoded once for all that have the same frozen encoder, and ``fit_seconds`` leaves that
    out. Any scikit-learn classifier with ``predict_proba`` can take part; it gets ``X`` as it is.

    :param X_test, y_test: the rows to score; by default each seed holds out 30% of each class.
    :param seeds: how many, or which.
    :param per_class: train on at most this many rows of each class.
    :param taxonomy, similarity: what to score the ranking against.
    :return: the columns ``classifier``, ``metric``, ``mean``, ``se`` (over seeds) and ``seeds``.
    """
    if not isinstance(classifiers, Mapping):
        raise TypeError(f"classifiers must map names to classifiers; got {type(classifiers).__name__}.")
    if (X_test is None) != (y_test is None):
        raise ValueError("Give both X_test and y_test, or neither.")
    if per_class is not None:
        require_count("per_class", per_class)
    if not isinstance(seeds, Iterable):
        require_count("seeds", seeds)
        seeds = range(seeds)
    data, test = _data(X, y), None if X_test is None else _data(X_test, y_test)
    if test is not None and test.inputs.shape[1:] != data.inputs.shape[1:]:
        raise ValueError("X and X_test must both hold texts, or both hold vectors of the same length.")
    seeds = list(seeds)
    if not classifiers or not seeds:
        raise ValueError("There is nothing to compare: give at least one classifier and one seed.")
    summary = partial(metrics.summary, taxonomy=taxonomy, similarity=similarity)
    for name, classifier in classifiers.items():  # a mistake in the last must not cost the others' fits
        classes = _checked_classes(name, classifier, data)
        label_indices((test or data).labels, classes)
        summary(classes, np.eye(len(classes)), classes=classes)

    rows = []
    with (
        tempfile.TemporaryDirectory() as cache,
        progress_bar(progress, "Comparing", len(seeds) * len(classifiers)) as bar,
    ):
        for seed in seeds:
            training, scoring = _split(data, test, per_class, seed)
            for name, template in classifiers.items():
                classifier = _seeded_copy(template, seed)
                _encode_ahead(classifier, training.inputs, cache)
                start = time.perf_counter()
                _fit_whole(classifier, training)
                seconds = time.perf_counter() - start
                proba = classifier.predict_proba(scoring.inputs)
                scores = summary(scoring.labels, proba, classes=classifier.classes_)
                rows += [(name, *score) for score in {**scores, "fit_seconds": seconds}.items()]
                bar.update()
    table = pd.DataFrame(rows, columns=["classifier", "metric", "value"])
    values = table.groupby(["classifier", "metric"], sort=False)["value"]
    return values.agg(mean="mean", se="sem", seeds="count").reset_index()


def _fit_whole(classifier: Any, training: _Data) -> None:
    """Ctrl-C ends the comparison, where a fit alone would go on with a half-trained encoder."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", INTERRUPTED)
        try:
            classifier.fit(*training)
        except UserWarning as warning:
            if str(warning).startswith(INTERRUPTED):
                raise KeyboardInterrupt from None
            raise


def _data(X: Any, y: Any) -> _Data:
    if isinstance(X, pd.Series | pd.DataFrame):
        X = X.to_numpy()
    elif torch.is_tensor(X):
        X = as_vectors(X).numpy()
    first: Any = X[0] if isinstance(X, list | tuple | np.ndarray) and len(X) else None
    holds_vectors = np.ndim(first) == 1 and not any(isinstance(value, str) for value in first)
    inputs = as_vectors(list(X)).numpy() if holds_vectors else np.array(as_texts(X), dtype=object)
    return _Data(inputs, as_labels(y, len(inputs)))


def _checked_classes(name: str, classifier: Any, data: _Data) -> np.ndarray:
    """The classes that it will predict, after the checks that its fit would make."""
    if not hasattr(classifier, "predict_proba"):
        raise TypeError(f"The classifier {name!r} has no predict_proba.")
    if isinstance(classifier, TextClassifier):
        return clone(classifier)._job(*data).knowledge.classes
    return np.unique(data.labels)


def _split(data: _Data, test: _Data | None, per_class: int | None, seed: int) -> tuple[_Data, _Data]:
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


def _seeded_copy(classifier: Any, seed: int) -> Any:
    names = [name for name in classifier.get_params() if name.split("__")[-1] == "random_state"]
    return clone(classifier).set_params(**dict.fromkeys(names, seed))


def _encode_ahead(classifier: Any, texts: np.ndarray, cache: str) -> None:
    """Fill a shared cache before the clock starts, so that the first classifier does not pay for all."""
    if not isinstance(classifier, TextClassifier) or classifier.encoder is None:
        return
    if classifier._part("encoder").cache is None:
        classifier.set_params(encoder__cache=cache)
    if not isinstance(classifier, DropoutClassifier):  # whose passes are never cached
        classifier._part("encoder")._load().encode(texts.tolist(), classifier.progress)
