"""The scores and the report's tables for several labels a text."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .. import metrics, plots
from .._utils.checks import require_level
from .._utils.layout import Layout
from . import wording
from .evaluation import as_effective, even_sample
from .tables import EXPLAINED_CHARACTERS

_TEXTS, _WORDS = 12, 4
_CHECKED_CELLS, _CHECKED_TEXTS = 10**5, 1000  # the predictive check holds 200 draws of each cell


@dataclass(frozen=True, eq=False)
class SetEvaluation:
    classifier: Any
    texts: pd.Series  # as in Evaluation
    truth: np.ndarray  # [text, class] 1, 0 or NaN
    weights: np.ndarray  # [text]
    proba: np.ndarray  # [text, class]
    scores: dict[str, float]

    @classmethod
    def of(
        cls, classifier: Any, texts: pd.Series, labels: Any, level: float, weights: Any = None
    ) -> SetEvaluation:
        require_level("level", level)
        truth = metrics.label_table(labels, classes=classifier.classes_).to_numpy()
        if len(truth) != len(texts):
            raise ValueError(f"The lengths differ: {len(texts)} texts but {len(truth)} rows of labels.")
        if weights is not None:  # this refuses bad weights before the slow work
            metrics.accuracy([0] * len(truth), np.ones((len(truth), 1)), classes=[0], sample_weight=weights)
        weights = np.broadcast_to(np.asarray(1 if weights is None else weights, float), len(truth))
        parts = [
            (own.mean, own.conformal_sets(level))
            for own in classifier.stream(Layout.of(classifier).unpacked(texts))
        ]
        proba, sets = map(np.concatenate, zip(*parts, strict=True))
        texts, truth, weights, proba, sets = (
            own[weights > 0] for own in (texts, truth, weights, proba, sets)
        )
        sizes = (truth == 1).sum(1)
        options = {"classes": classifier.classes_, "threshold": classifier.threshold_}
        held = (
            weights @ ((sets & (truth == 1)).sum(1) / sizes.clip(min=1)) / (weights @ (sizes > 0) or np.nan)
        )
        of_sets = {"level": level, "coverage": held, "width": np.average(sets.sum(1), weights=weights)}
        scores = metrics.summary(truth, proba, sample_weight=weights, **options).to_dict()
        return cls(
            classifier,
            texts,
            truth,
            weights,
            proba,
            scores | {f"conformal_{key}": float(own) for key, own in of_sets.items()},
        )

    def page(self) -> dict[str, Any]:
        """What label_sets.html shows."""
        classifier, truth, proba = self.classifier, self.truth, self.proba
        weighted = {"classes": classifier.classes_, "sample_weight": as_effective(self.weights)}
        options = weighted | {"threshold": classifier.threshold_}
        blind = np.broadcast_to(classifier.class_shares_, proba.shape)
        some = np.random.default_rng(0).permutation(even_sample(self.weights, np.arange(len(truth))))[
            : min(_CHECKED_TEXTS, _CHECKED_CELLS // proba.shape[1])
        ]
        posterior = classifier.posterior(Layout.of(classifier).unpacked(self.texts.iloc[some]))
        return {
            "n_texts": len(truth),
            "is_plain": (self.weights == 1).all(),
            "n_checked": len(some),
            "threshold": classifier.threshold_,
            "scores": self.scores,
            "metrics": wording.metrics_in(self.scores),
            "errors": metrics.standard_errors(truth, proba, **options).to_dict(),
            "baseline": metrics.summary(truth, blind, **options).drop("ece_floor").to_dict(),
            "facts": classifier.summary(),
            "outlook": wording.outlook_sentence(posterior.outlook())
            if posterior.outlook_is_reliable
            else None,
            "reliability": plots.reliability(truth, proba, **weighted),
            "check": plots.predictive_check(posterior.to_arviz(truth[some])),
            "correlations": plots.correlations(classifier),
            "labels": self._per_label().to_dict("records"),
            "mistakes": self._confident_mistakes().to_dict("records"),
        }

    def _per_label(self) -> pd.DataFrame:
        given, predicted = self.truth == 1, (self.proba >= self.classifier.threshold_) & ~np.isnan(self.truth)
        texts, calls, hits = (pd.Series(self.weights @ own) for own in (given, predicted, given & predicted))
        figures = {"recall": hits / texts, "precision": hits / calls, "f1": 2 * hits / (texts + calls)}
        return pd.DataFrame({"label": self.classifier.classes_, "texts": texts, **figures}).sort_values(
            "f1", kind="stable"
        )

    def _confident_mistakes(self) -> pd.DataFrame:
        """Half are labels that the model adds, and half are labels that it misses."""
        classes, layout, predicted = (
            self.classifier.classes_,
            Layout.of(self.classifier),
            self.proba >= self.classifier.threshold_,
        )
        rows, columns = np.nonzero(self.truth == ~predicted)
        cells = pd.DataFrame(
            {"at": rows, "label": classes[columns], "probability": self.proba[rows, columns]}
        )
        added = predicted[rows, columns]
        ends = (
            cells[added].nlargest(_TEXTS // 2, "probability"),
            cells[~added].nsmallest(_TEXTS // 2, "probability"),
        )
        cells = pd.concat([ends[0].assign(is_added=True), ends[1].assign(is_added=False)], ignore_index=True)
        if cells.empty:
            return cells
        packed = self.texts.iloc[cells["at"]]
        shown = list(map(layout.shown, packed))
        cut = [
            text.strip()[:EXPLAINED_CHARACTERS] + own.removeprefix(text)
            for text, own in zip(shown, packed, strict=True)
        ]
        reasons = self.classifier.explain(
            layout.unpacked(cut), words=_WORDS, neighbours=0, against=cells["label"]
        )
        given = [classes[own == 1].tolist() for own in self.truth[cells["at"]]]
        return cells.assign(row=packed.index, text=shown, given=pd.Series(given), words=reasons["words"])
