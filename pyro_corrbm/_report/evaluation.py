"""A classifier's predictions for labelled texts, and their scores."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from .. import metrics
from .._core.similarity import match_by_label
from .._data.labels import label_indices
from .._estimators.text_classifier import TextClassifier
from .._posterior.caveats import caveats_of
from .vote_scores import VoteScores
from .wording import INTERVALS, VOTE_INTERVALS


@dataclass(frozen=True, eq=False)
class Evaluation:
    classifier: TextClassifier
    texts: pd.Series  # indexed by the rows of their file
    truth: np.ndarray  # [text] class indices
    proba: np.ndarray  # [text, class]
    covered: np.ndarray  # [text] whether the conformal set holds the label
    scores: dict[str, float]
    interval_meaning: str | None = None  # None where intervals are not known to cover
    trusts_outlook: bool = False
    set_sizes: np.ndarray | int = 1  # [text] of the conformal sets
    training_shares: np.ndarray | None = None  # [class]; equal by default
    facts: dict[str, str] = field(default_factory=dict)  # of the fit, where there is one to explain by

    @classmethod
    def of(
        cls,
        classifier: TextClassifier,
        texts: pd.Series,
        labels: pd.Series,
        level: float,
        similarity: pd.DataFrame | None = None,
        weights: np.ndarray | None = None,
        votes: VoteScores | None = None,
    ) -> Evaluation:
        """Scores as in ``metrics.summary``, and those of the conformal sets at ``level``.

        A row of the file with several labels stands once for each, under one index.
        """
        classes, taxonomy = classifier.classes_, getattr(classifier, "taxonomy", None)
        truth = label_indices(labels, classes)
        if similarity is not None:
            match_by_label(similarity, classes.tolist())  # refuses a missing class before the slow work
        rows = texts[~texts.index.duplicated()]
        stream = classifier.stream(rows) if votes is None else votes.watching(classifier.stream(rows))
        parts = [(part.mean, part.conformal_sets(level), [part.n_truncated]) for part in stream]
        proba, sets, truncated = map(np.concatenate, zip(*parts, strict=True))
        proba, sets = (by_row[rows.index.get_indexer(texts.index)] for by_row in (proba, sets))
        covered = sets[np.arange(len(truth)), truth]
        summary = metrics.summary(
            labels, proba, classes=classes, taxonomy=taxonomy, similarity=similarity, sample_weight=weights
        )
        scores = {
            **summary.to_dict(),
            "conformal_level": level,
            "conformal_coverage": float(np.average(covered, weights=weights)),
            "conformal_width": float(np.average(sets.sum(1), weights=weights)),
            **({} if votes is None else votes.means()),
        }
        caveats, from_votes = (
            caveats_of(classifier._fitted),
            classifier._fitted.spread.disagreement is not None,
        )
        meaning = None if caveats.intervals.message else VOTE_INTERVALS if from_votes else INTERVALS
        return cls(
            classifier,
            texts,
            truth,
            proba,
            covered,
            scores,
            interval_meaning=meaning,
            trusts_outlook=not caveats.outlook.message,
            set_sizes=sets.sum(1),
            training_shares=classifier._fitted.training_shares,
            facts=classifier.summary().to_dict() | {"Scored texts cut short": f"{truncated.sum():,}"},
        )
