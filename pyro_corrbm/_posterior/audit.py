"""Which of a batch's texts are its audit, and how those that the model trained on are predicted."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from .._data.batch import UNAUDITED, Batch
from .._data.random_sample import places
from .._training.result import FittedModel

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
        # A project's own labels are no audit, as most were chosen. Only its random part is one.
        if len(rows) and np.mean(texts[rows] >= 0) <= 0.5:
            return given
        labels = np.where(known.random, known.labels, UNAUDITED)
        labels = np.where(texts >= 0, labels[texts], batch.audit)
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
        return cls(rows, labels[rows], found["weight"].to_numpy(), texts, float(np.nan_to_num(unanswered)))


def is_rest_of_pool(fitted: FittedModel, batch: Batch, digests: np.ndarray) -> bool:
    """Whether these are a labelling project's unlabelled texts, which its random sample speaks for too.

    They are as many as the fit was given, and the sample has left a hole at their front.
    """
    known = fitted.known_rows
    if known is None or known.digests is None or not known.n_unlabelled or batch.groups is not None:
        return False
    own, end = places(np.setdiff1d(digests, known.digests)), places(known.digests[known.random]).max()
    as_many = abs(len(own) / known.n_unlabelled - 1) <= _POOL_TOLERANCE
    return bool(as_many and np.mean(own <= end) < end / 2 and fitted.conformal is None)


def cross_fitted(
    fitted: FittedModel,
    audit: Audit,
    predicted: np.ndarray,
    classify: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """The ``predicted`` classes, with a fold's in place of the model's for each text that it trained on."""
    known, trained = fitted.known_rows, np.flatnonzero(audit.training_text >= 0)
    if known is None or known.text_of_row is None or not len(trained):
        return predicted
    of_texts = np.full(len(known.rows), -1)
    for held_out in filter(None, (fitted.out_of_fold, fitted.sample)):
        of_texts[known.text_of_row[held_out.rows]] = classify(held_out.proba)
    by_fold, result = of_texts[audit.training_text[trained]], predicted.copy()
    result[trained[by_fold >= 0]] = by_fold[by_fold >= 0]
    # An audited text that no fold held out must not give its label away, so it borrows any text's prediction.
    unscored = np.intersect1d(trained[by_fold < 0], audit.rows)
    others = np.delete(result, unscored)
    result[unscored] = rng.choice(others if len(others) else result, len(unscored))
    return result
