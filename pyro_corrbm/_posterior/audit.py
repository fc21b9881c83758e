"""Which of a batch's texts are its audit, and how those that the model trained on are predicted."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from .._data.batch import UNAUDITED, Batch
from .._data.random_sample import sketch
from .._training.result import FittedModel
from .._utils.hashing import places

_POOL_TOLERANCE = 0.1  # as a user may have dropped the skipped texts


class Audit(NamedTuple):
    rows: np.ndarray  # [audited] positions in the batch
    labels: np.ndarray  # [audited]
    weights: np.ndarray  # [audited]
    training_text: np.ndarray  # [text of the batch] which of the model's texts it is, or −1
    unanswered: float = 0.0  # as in RandomSample

    @classmethod
    def of(cls, fitted: FittedModel, batch: Batch, digests: np.ndarray) -> Self:
        """The audit that was given, or else the random sample of a labelling project on these texts."""
        known, rows = fitted.known_rows, np.flatnonzero(batch.audit != UNAUDITED)
        texts = np.full(len(digests), -1)
        if known is not None and known.digests is not None:
            texts = pd.Index(known.digests).get_indexer(digests)
        given = cls(rows, batch.audit[rows], batch.weights[rows], texts)
        if known is None or known.random is None or known.digests is None:
            return given
        labels, is_random = batch.audit, (texts >= 0) & known.random[texts]
        if not len(rows):
            labels = np.where(is_random, known.labels[texts], UNAUDITED)
        elif 2 * np.sum(is_random[rows]) > is_random.sum():
            # These are the project's own labels, and of those only the random ones are an audit.
            labels = np.where(is_random | (texts < 0), labels, UNAUDITED)
        else:
            return given
        in_front = (places(digests) <= places(known.digests[known.random]).max()) & (batch.weights > 0)
        unanswered = np.mean(pd.Series(labels[in_front] < 0).groupby(digests[in_front]).all())
        if not (len(rows) or unanswered <= 0.5):  # another batch, with a few of the pool's texts by chance
            return given
        # The sample is of different texts, so a text counts once, with the weight of all its copies.
        found = pd.DataFrame({"row": np.arange(len(batch)), "weight": batch.weights})
        found = found[(labels >= 0) & (batch.weights > 0)]
        found = found.groupby([batch.group_of[found.index], digests[found.index]]).agg(
            {"row": "first", "weight": "sum"}
        )
        rows = found["row"].to_numpy()
        return cls(rows, labels[rows], found["weight"].to_numpy(), texts, float(unanswered))


def is_rest_of_pool(fitted: FittedModel, batch: Batch, digests: np.ndarray) -> bool:
    """Whether these are a labelling project's unlabelled texts, which its random sample speaks for too."""
    known = fitted.known_rows
    if known is None or known.digests is None or known.pool_sketch is None or not known.n_unlabelled:
        return False
    own = np.setdiff1d(digests, known.digests)
    as_many = abs(len(own) / known.n_unlabelled - 1) <= _POOL_TOLERANCE
    alike = np.isin(known.pool_sketch, sketch(own, known.n_unlabelled)).mean() > 1 / 3
    return bool(as_many and alike and batch.groups is None and fitted.conformal is None)


def predicted_by_folds(fitted: FittedModel, classify: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """``[training text]``: the class that a fold gave it, or −1. An older model does not know its texts."""
    if (known := fitted.known_rows) is None or known.text_of_row is None:
        return np.empty(0, int)
    predicted = np.full(len(known.rows), -1)
    for held_out in filter(None, (fitted.out_of_fold, fitted.sample)):
        predicted[known.text_of_row[held_out.rows]] = classify(held_out.proba)
    return predicted


def cross_fitted(
    audit: Audit, predicted: np.ndarray, by_folds: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The ``predicted`` classes, with a fold's in place of the model's for each text that it trained on."""
    if not len(trained := np.flatnonzero(audit.training_text >= 0)) or not len(by_folds):
        return predicted
    by_fold, result = by_folds[audit.training_text[trained]], predicted.copy()
    result[trained[by_fold >= 0]] = by_fold[by_fold >= 0]
    # An audited text that no fold held out must not give its label away, so it borrows any text's prediction.
    unscored = np.intersect1d(trained[by_fold < 0], audit.rows)
    others = np.delete(result, unscored)
    result[unscored] = rng.choice(others if len(others) else result, len(unscored))
    return result
