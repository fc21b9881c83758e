"""A classifier's predictions for labelled texts, and their scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .. import Posterior, metrics
from .._utils.checks import require_level
from .._utils.label_forms import items_of
from .._utils.layout import Layout

_DRAWS = 3000
_BLOCK = 2**24  # probabilities held at once


@dataclass(frozen=True, eq=False)
class Evaluation:
    classifier: Any
    texts: pd.Series  # indexed by the rows of their file, and packed as by Layout
    truth: np.ndarray  # [text] class indices
    proba: np.ndarray  # [text, class]
    sets: np.ndarray  # [text, class] the conformal sets
    scores: dict[str, float]
    n_truncated: int = 0

    @classmethod
    def of(
        cls, classifier: Any, table: pd.DataFrame, level: float, similarity: Any = None, votes: Any = None
    ) -> Evaluation:
        """Scores as in ``metrics.summary``, those of the conformal sets, and those of whole ``votes``.

        ``table`` has a ``text``, a ``label`` and perhaps a ``weight``. A row with votes stands once for each
        class that got some, under its index in ``votes``.
        """
        require_level("level", level)
        classes, labels, weights = classifier.classes_, table["label"], table.get("weight")
        # These refuse a label or a matrix that does not match the classes before the slow work.
        uniform = np.broadcast_to(1 / len(classes), (len(labels), len(classes)))
        metrics.accuracy(labels, uniform, classes=classes)
        if similarity is not None:
            metrics.ranking_accuracy(labels[:1], uniform[:1], similarity, classes=classes)

        rows = table["text"][~table.index.duplicated()]
        parts, of_votes, done = [], [], 0
        for part in classifier.stream(Layout.of(classifier).unpacked(rows)):
            parts.append((part.mean, part.conformal_sets(level), [part.n_truncated]))
            if votes is not None:
                of_votes += _vote_scores(part, votes.loc[rows.index[done : done + len(part)]], level, table)
            done += len(part)
        proba, sets, truncated = map(np.concatenate, zip(*parts, strict=True))
        proba, sets = (by_row[rows.index.get_indexer(table.index)] for by_row in (proba, sets))
        truth = pd.Index(classes).get_indexer([items_of(label)[0] for label in labels])
        references = {
            "taxonomy": getattr(classifier, "taxonomy", None),
            "similarity": similarity,
            "ordered": classifier.is_ordered_,
        }
        scores = metrics.summary(
            labels, proba, classes=classes, sample_weight=weights, **references
        ).to_dict()
        scores["conformal_level"] = level
        scores |= {
            name: float(np.average(x, weights=weights)) for name, x in _set_scores(truth, sets).items()
        }
        if of_votes:
            *means, totals = np.transpose(of_votes)
            scores["vote_loss"], scores["vote_coverage"] = np.average(means, 1, totals).tolist()
        return cls(classifier, table["text"], truth, proba, sets, scores, int(truncated.sum()))

    @property
    def covered(self) -> np.ndarray:
        return _set_scores(self.truth, self.sets)["conformal_coverage"]

    def beside_baseline(self) -> pd.DataFrame:
        """``value``, ``error``, ``baseline`` and ``baseline_error`` by metric. The baseline reads no text."""
        shares = self.classifier.class_shares_ / self.classifier.class_shares_.sum(dtype=float)
        order = np.argsort(-shares, kind="stable")
        commonest = (shares[order].cumsum() - shares[order] < self.scores["conformal_level"] - 1e-7)[
            order.argsort()
        ]
        blind, sets = (np.broadcast_to(row, self.proba.shape) for row in (shares, commonest))
        classes = self.classifier.classes_
        baseline = metrics.summary(
            classes[self.truth], blind, classes=classes, ordered=self.classifier.is_ordered_
        ).drop("ece_floor")
        of_sets = pd.DataFrame(_set_scores(self.truth, sets)).mean()
        columns = {
            "error": _errors(self.classifier, self.truth, self.proba, self.sets),
            "baseline": pd.concat([baseline, of_sets]),
            "baseline_error": _errors(self.classifier, self.truth, blind, sets),
        }
        return pd.Series(self.scores).to_frame("value").assign(**columns)


def _set_scores(truth: np.ndarray, sets: np.ndarray) -> dict[str, np.ndarray]:
    return {"conformal_coverage": sets[np.arange(len(truth)), truth], "conformal_width": sets.sum(1)}


def _errors(classifier: Any, truth: np.ndarray, proba: np.ndarray, sets: np.ndarray) -> pd.Series:
    # A coverage that no text contradicts is still uncertain by about one text.
    of_sets = pd.DataFrame(_set_scores(truth, sets), dtype=float).sem(ddof=0).clip([1 / len(truth), 0])
    options = {"classes": classifier.classes_, "ordered": classifier.is_ordered_}
    return pd.concat([metrics.standard_errors(classifier.classes_[truth], proba, **options), of_sets])


def _vote_scores(posterior: Posterior, votes: pd.DataFrame, level: float, table: pd.DataFrame) -> list[Any]:
    """The loss, the coverage and the total weight of each block of texts whose draws fit in memory."""
    weights = table["weight"].groupby(level=0).sum()[votes.index] / votes.sum(axis=1)
    step, found = max(1, _BLOCK // (_DRAWS * len(posterior.classes))), []
    for start in range(0, len(posterior), step):
        rows = slice(start, start + step)
        own, draws = votes.iloc[rows], posterior[rows].sample(_DRAWS, start)
        options = {"classes": posterior.classes, "sample_weight": weights.iloc[rows]}
        held = metrics.vote_coverage(own, draws, level=level, **options)
        found.append((metrics.vote_loss(own, draws, **options), held, weights.iloc[rows].sum()))
    return found
