"""All the single-number metrics at once."""

from __future__ import annotations

import pandas as pd
from numpy.typing import ArrayLike

from .._data.labels import Taxonomy
from ._arguments import Labels, checked
from ._calibration import calibration_floor, expected_calibration_error
from ._coverage import coverage
from ._ranking import outside_parent_rate, ranking_accuracy
from ._scores import accuracy, brier_score, macro_f1, negative_log_likelihood


def summary(
    labels: Labels,
    proba: ArrayLike,
    *,
    classes: Labels,
    taxonomy: Taxonomy | None = None,
    similarity: pd.DataFrame | Taxonomy | None = None,
    level: float = 0.95,
) -> pd.Series:
    """``accuracy``, ``macro_f1``, ``nll``, ``brier``, ``ece``, ``ece_floor``, ``coverage`` and ``width``.

    ``ranking_accuracy`` and ``ranking_texts`` are added against ``similarity``, or failing that against
    ``taxonomy``. A taxonomy also adds ``outside_parent``.
    """
    _, proba = checked(labels, proba, classes)
    scores = {
        "accuracy": accuracy(labels, proba, classes=classes),
        "macro_f1": macro_f1(labels, proba, classes=classes),
        "nll": negative_log_likelihood(labels, proba, classes=classes),
        "brier": brier_score(labels, proba, classes=classes),
        "ece": expected_calibration_error(labels, proba, classes=classes),
        "ece_floor": calibration_floor(proba),
        **coverage(labels, proba, classes=classes, level=level)._asdict(),
    }
    reference = taxonomy if similarity is None else similarity
    if reference is not None:
        ranking = ranking_accuracy(labels, proba, reference, classes=classes)
        scores.update(ranking_accuracy=float(ranking), ranking_texts=ranking.n_texts)
    if taxonomy is not None:
        scores["outside_parent"] = outside_parent_rate(labels, proba, taxonomy, classes=classes)
    return pd.Series(scores, dtype=float)
