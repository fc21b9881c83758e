"""The public function, which checks its arguments and runs the fits."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._data.labels import label_indices
from .._estimators.base import EncoderOption
from .._utils.checks import require_count
from .._utils.messages import listing, progress_bar
from ..metrics._summary import TextScores
from .contestants import checked_classes, fit_and_predict, shared_encoder
from .results import Results
from .splits import as_sample, split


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
    baseline: str | None = None,
    per_seed: bool = False,
    encoder: EncoderOption = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit a copy of each named classifier once a seed, and score it with ``metrics.summary``.

    A seed sets each classifier's ``random_state`` and picks the rows, which all classifiers share.
    Texts are encoded once for all that have the same frozen encoder, and ``fit_seconds`` leaves that
    out. Any scikit-learn classifier can take part. One that cannot be fitted on texts gets their
    embeddings, and one without ``predict_proba`` gets only the metrics of its labels.

    Parameters
    ----------
    classifiers : mapping of str to classifier
        They are left as they are.
    X, y : array-like
        Texts or vectors, and their labels.
    X_test, y_test : array-like, optional
        The rows to score. By default each seed holds out 30% of each class.
    seeds : int or iterable of int, default=3
        How many, or which.
    per_class : int, optional
        Train on at most this many rows of each class.
    taxonomy, similarity : optional
        What to score the ranking against.
    baseline : str, optional
        The name of a classifier. Adds each result's paired ``difference`` from it, and ``difference_se``.
    per_seed : bool, default=False
        Give a row for each seed, with the columns ``classifier``, ``seed``, ``metric`` and ``value``.
    encoder : str, path or Encoder, optional
        The source of the embeddings; by default that of the first of this package's classifiers.
    progress : bool, default=True
        Show a progress bar.

    Returns
    -------
    DataFrame
        The columns are ``classifier``, ``metric``, ``mean``, ``se`` and ``seeds``. The standard error
        includes both the spread over seeds and the sampling of the test rows.

    Notes
    -----
    The standard error adds two variances: that of the mean over seeds, and that of 200 bootstrap resamples of
    the test rows. For a share such as accuracy it is at least one test row. With one seed it has only the
    second part.

    Examples
    --------
    >>> rivals = {"CorrBM": BeliefClassifier(), "softmax": SoftmaxClassifier()}
    >>> table = compare(rivals, test["text"], test["label"], seeds=1, per_class=2)
    >>> table.query("metric == 'accuracy'")["classifier"].tolist()
    ['CorrBM', 'softmax']
    """
    if not isinstance(classifiers, Mapping):
        raise TypeError(f"classifiers must map names to classifiers; got {type(classifiers).__name__}.")
    if baseline is not None and baseline not in classifiers:
        raise ValueError(f"baseline must be one of the names {listing(classifiers)}; got {baseline!r}.")
    if (X_test is None) != (y_test is None):
        raise ValueError("Give both X_test and y_test, or neither.")
    if per_class is not None:
        require_count("per_class", per_class)
    if not isinstance(seeds, Iterable):
        require_count("seeds", seeds)
        seeds = range(seeds)
    data, test = as_sample(X, y), None if X_test is None else as_sample(X_test, y_test)
    if test is not None and test.inputs.shape[1:] != data.inputs.shape[1:]:
        raise ValueError("X and X_test must both hold texts, or both hold vectors of the same length.")
    seeds = list(dict.fromkeys(seeds))
    if not classifiers or not seeds:
        raise ValueError("There is nothing to compare: give at least one classifier and one seed.")
    text_scores = partial(TextScores, taxonomy=taxonomy, similarity=similarity)
    for name, classifier in classifiers.items():  # a mistake in the last must not cost the others' fits
        classes = checked_classes(name, classifier, data)
        label_indices((test or data).labels, classes)
        text_scores(classes, np.eye(len(classes)), classes)

    results = Results(len((test or data).rows))
    with (
        tempfile.TemporaryDirectory() as cache,
        progress_bar(progress, "Comparing", len(seeds) * len(classifiers)) as bar,
    ):
        shared = shared_encoder(encoder, classifiers.values(), cache)
        for seed in seeds:
            training, scoring = split(data, test, per_class, seed)
            for name, template in classifiers.items():
                prediction = fit_and_predict(template, seed, training, scoring, shared, cache)
                scores = text_scores(scoring.labels, prediction.proba, prediction.classes)
                results.add(name, seed, scores, scoring.rows, prediction)
                bar.update()
    return results.per_seed(baseline) if per_seed else results.over_seeds(baseline)
