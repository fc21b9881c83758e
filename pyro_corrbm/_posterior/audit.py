"""Which of a batch's texts are its audit, and how those that the model trained on are predicted."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from .._data.batch import UNAUDITED
from .._data.overlap import digest_sums, evidence_of_overlap
from .._data.random_sample import find_sample, rough_places
from .._training.result import FittedModel, KnownRows
from .._utils.hashing import places
from .share_summary import COPIES, WEIGHT, ShareSummary

_POOL_TOLERANCE = 0.1  # as a user may have dropped the skipped texts
# In standard deviations. A false alarm at the first costs an audit some precision, but never its validity.
_OVERLAP, _CLEAR_OVERLAP = 2.5, 3.5


class Audit(NamedTuple):
    rows: np.ndarray  # [audited] positions among the summary's records
    labels: np.ndarray  # [audited]
    weights: np.ndarray  # [audited]
    training_text: np.ndarray  # [record] which of the model's texts it is, or −1
    unanswered: float = 0.0  # as in RandomSample

    @classmethod
    def of(cls, fitted: FittedModel, summary: ShareSummary) -> Self:
        """The audit that was given, or else the random sample of a labelling project on these texts."""
        known, records, weights = fitted.known_rows, summary.records, summary.records.sums[:, WEIGHT]
        digests, rows = records.digest, np.flatnonzero(records.audit != UNAUDITED)
        texts = np.full(len(digests), -1)
        if known is not None and known.digests is not None:
            texts = pd.Index(known.digests).get_indexer(digests)
        elif known is not None and known.digest_sums is not None and len(rows):
            return cls._without_rows(fitted, known, summary)
        given = cls(rows, records.audit[rows], weights[rows], texts)
        if known is None or known.random is None or known.digests is None:
            return given
        labels, is_random = records.audit, (texts >= 0) & known.random[texts]
        if not len(rows):
            labels = np.where(is_random, known.labels[texts], UNAUDITED)
        elif 2 * np.sum(is_random[rows]) > records.sums[is_random, COPIES].sum():
            # These are the project's own labels, and of those only the random ones are an audit.
            labels = np.where(is_random | (texts < 0), labels, UNAUDITED)
        else:
            return given
        unanswered = _unanswered(summary, labels >= 0, places(known.digests[known.random]).max())
        if not (len(rows) or unanswered <= 0.5):  # another batch, with a few of the pool's texts by chance
            return given
        # The sample is of different texts, so a text counts once, with the weight of all its copies.
        found = pd.DataFrame({"row": np.arange(len(digests)), "weight": weights})[
            (labels >= 0) & (weights > 0)
        ]
        found = found.groupby([records.group[found.index], digests[found.index]]).agg(
            {"row": "first", "weight": "sum"}
        )
        rows = found["row"].to_numpy()
        return cls(rows, labels[rows], found["weight"].to_numpy(), texts, unanswered)

    @classmethod
    def _without_rows(cls, fitted: FittedModel, known: KnownRows, summary: ShareSummary) -> Self:
        """The model cannot tell which texts it trained on, but only whether the audit as a whole has some."""
        assert known.digest_sums is not None
        records, digests = summary.records, summary.records.digest
        rows, texts = np.flatnonzero(records.audit != UNAUDITED), np.full(len(digests), -1)
        audited, first = np.unique(digests[rows], return_index=True)
        is_all = len(audited) == len(known.rows) and np.array_equal(digest_sums(audited), known.digest_sums)
        # A text's copies must all be in one stratum, and those among the summary's totals cannot be moved.
        if is_all and (summary.sampled_part == 1 or len(audited) == len(rows)):
            # They are the training texts. Which is which within a class changes no table of the audit.
            random = np.zeros(len(audited), bool) if known.random is None else known.random
            given = np.stack([records.audit[rows[first]], np.arange(len(audited)) < random.sum()])
            own = np.stack([known.labels, random])
            if np.array_equal(given[:, np.lexsort(given)], own[:, np.lexsort(own)]):
                matched = audited[np.lexsort(given)][np.argsort(np.lexsort(own))]
                return cls.of(replace(fitted, known_rows=replace(known, digests=matched)), summary)
        if evidence_of_overlap(known.digest_sums, audited) > _OVERLAP:
            texts[rows] = len(known.rows)  # as texts that no fold held out, which are then simply counted
            if known.random is not None and (sample := find_sample(audited, np.setdiff1d(digests, audited))):
                rows = rows[first][sample.texts]
        return cls(rows, records.audit[rows], records.sums[rows, WEIGHT], texts)


def _unanswered(summary: ShareSummary, has_label: np.ndarray, front: float) -> float:
    """Of the different texts up to this place, the share without a label; NaN if there are none."""
    digests = summary.records.digest
    in_front = (places(digests) <= front) & (summary.records.sums[:, COPIES] > 0)
    answered = np.unique(digests[in_front & has_label])
    others = len(np.setdiff1d(digests[in_front & summary.in_sample], answered))
    missing = others * max(1, front / summary.sampled_part)
    return missing / (missing + len(answered) or np.nan)


def part_of_pool(fitted: FittedModel, summary: ShareSummary) -> Literal["rest", "whole"] | None:
    """Whether these are a labelling project's unlabelled texts, or all its texts. Its sample speaks for both.

    A model that has its rows finds the sample itself in a whole pool, and needs no such guess.
    """
    known = fitted.known_rows
    if known is None or known.pool_sketch is None or not known.n_unlabelled:
        return None
    digests = summary.records.digest[summary.in_sample]
    own = np.setdiff1d(digests, digests[:0] if known.digests is None else known.digests)
    size = len(own) / summary.sampled_part
    is_whole = known.digests is None and size > known.n_unlabelled + len(known.rows) / 2
    as_many = abs(size / (known.n_unlabelled + is_whole * len(known.rows)) - 1) <= _POOL_TOLERANCE
    alike = np.isin(known.pool_sketch, rough_places(own, known.n_unlabelled)).mean() > 1 / 3
    if as_many and alike and summary.groups is None and fitted.conformal is None:
        return "whole" if is_whole else "rest"
    return None


def has_unknown_training_texts(fitted: FittedModel, digests: np.ndarray) -> bool:
    """Whether a model that was saved without its rows has clearly trained on some of these texts."""
    known = fitted.known_rows
    sums = None if known is None else known.digest_sums
    return sums is not None and evidence_of_overlap(sums, digests) > _CLEAR_OVERLAP


def predicted_by_folds(fitted: FittedModel, classify: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """``[training text]``: the class that a fold gave it, or −1. An older model does not know its texts."""
    if (known := fitted.known_rows) is None or known.text_of_row is None:
        return np.empty(0, int)
    predicted = np.full(len(known.rows), -1)
    for held_out in filter(None, (fitted.out_of_fold, fitted.sample)):
        predicted[known.text_of_row[held_out.rows]] = classify(held_out.proba)
    return predicted


def unscored(audit: Audit, by_folds: np.ndarray) -> np.ndarray:
    """Bool ``[audited]``: the texts that the model trained on, and that no fold is known to have held out."""
    texts = audit.training_text[audit.rows]
    return (texts >= 0) & (np.append(by_folds, -1)[texts.clip(max=len(by_folds))] < 0)


def cross_fitted(
    summary: ShareSummary, audit: Audit, predicted: np.ndarray, by_folds: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The ``predicted`` classes, with a fold's in place of the model's for each text that it trained on."""
    if not len(trained := np.flatnonzero(audit.training_text >= 0)) or not len(by_folds):
        return predicted
    by_fold, result = np.append(by_folds, -1)[audit.training_text[trained]], predicted.copy()
    result[trained[by_fold >= 0]] = by_fold[by_fold >= 0]
    # An audited text that no fold held out must not give its label away, so it borrows any text's prediction.
    borrowing = np.sort(audit.rows[unscored(audit, by_folds)])
    chances = summary.sample * summary.records.sums[:, COPIES]
    chances[borrowing] = 1e-12  # unless there are no others
    result[borrowing] = rng.choice(result, len(borrowing), p=chances / chances.sum())
    return result
