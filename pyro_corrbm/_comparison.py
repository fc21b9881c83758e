"""Comparing classifiers over seeds, on the same rows."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import train_test_split

from . import metrics
from ._estimator import TextClassifier
from ._inputs import as_labels, as_texts, as_vectors
from ._labels import label_indices
from ._messages import progress_bar
from ._spec import require_count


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
    Texts are encoded once for all that have the same frozen encoder, so the times leave that out
    after the first fit.

    :param X_test, y_test: the rows to score; by default each seed holds out 30% of ``X``.
    :param seeds: how many, or which.
    :param per_class: train on at most this many rows of each class.
    :param taxonomy, similarity: what to score the ranking against.
    :return: the columns ``classifier``, ``metric``, ``mean``, ``se`` (over seeds) and ``seeds``.
    """
    inputs = _as_array(X)
    labels = as_labels(y, len(inputs))
    if (X_test is None) != (y_test is None):
        raise ValueError("Give both X_test and y_test, or neither.")
    if X_test is not None:
        test_inputs = _as_array(X_test)
        test_labels = as_labels(y_test, len(test_inputs))
        label_indices(test_labels, np.unique(labels))
    if per_class is not None:
        require_count("per_class", per_class)
    seed_list = list(seeds) if isinstance(seeds, Iterable) else list(range(seeds))
    if not classifiers or not seed_list:
        raise ValueError("There is nothing to compare: give at least one classifier and one seed.")
    classes = np.unique(labels)
    # Checks the taxonomy and the matrix now, and not after the first fit.
    metrics.summary(classes, np.eye(len(classes)), classes=classes, taxonomy=taxonomy, similarity=similarity)

    scores = []
    with tempfile.TemporaryDirectory() as cache:
        prepared = {name: _with_cache(classifier, cache) for name, classifier in classifiers.items()}
        with progress_bar(progress, "Comparing", len(seed_list) * len(prepared)) as bar:
            for seed in seed_list:
                rows = np.random.default_rng(seed).permutation(len(labels))
                if X_test is None:
                    rows, held_out = train_test_split(
                        rows, test_size=0.3, stratify=labels[rows], random_state=seed
                    )
                    test_inputs, test_labels = inputs[held_out], labels[held_out]
                if per_class is not None:
                    rows = rows[pd.Series(rows).groupby(labels[rows]).cumcount() < per_class]
                for name, template in prepared.items():
                    classifier = clone(template)
                    if "random_state" in classifier.get_params():
                        classifier.set_params(random_state=seed)
                    start = time.perf_counter()
                    classifier.fit(inputs[rows], labels[rows])
                    seconds = time.perf_counter() - start
                    proba = classifier.predict_proba(test_inputs)
                    summary = metrics.summary(
                        test_labels,
                        proba,
                        classes=classifier.classes_,
                        taxonomy=taxonomy,
                        similarity=similarity,
                    )
                    scores += [(name, *score) for score in {**summary, "fit_seconds": seconds}.items()]
                    bar.update()
    grouped = pd.DataFrame(scores, columns=["classifier", "metric", "value"]).groupby(
        ["classifier", "metric"], sort=False
    )
    return grouped["value"].agg(mean="mean", se="sem", seeds="count").reset_index()


def _as_array(X: Any) -> np.ndarray:
    is_matrix = isinstance(X, list | tuple) and len(X) > 0 and np.ndim(X[0]) == 1
    if is_matrix or (getattr(X, "ndim", 1) == 2 and X.shape[1] > 1):
        return as_vectors(X).numpy()
    return np.array(as_texts(X), dtype=object)


def _with_cache(classifier: Any, cache: str) -> Any:
    copy = clone(classifier)
    if isinstance(copy, TextClassifier):
        copy._recipe().check()
        if copy.encoder is not None and copy._part("encoder").cache is None:
            copy.set_params(encoder__cache=cache)
    return copy
