"""The baselines for several labels a text: scikit-learn's logistic regression for each label."""

from __future__ import annotations

from functools import cache
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, precision_recall_curve
from sklearn.model_selection import KFold

from pyro_corrbm import Encoder

_ENOUGH_HELD_OUT, _POWERS = 1500, range(-1, 9)  # as in logistic.py


def _logits(X: Any, table: np.ndarray, new: Any, power: int) -> np.ndarray:
    """A label that is never or always present gets its smoothed share."""
    # liblinear penalises the intercept too, but at this scaling hardly at all.
    model = LogisticRegression(C=3.0**power, solver="liblinear", intercept_scaling=10, tol=1e-3)
    return np.column_stack(
        [
            model.fit(X, own).decision_function(new)
            if own.any() and not own.all()
            else np.full(new.shape[0], logit((own.sum() + 0.5) / (len(own) + 1)))
            for own in table.T
        ]
    )


class OneVsRest:
    """C and Platt's scaling by cross-validated log loss, and the threshold by micro-F1.

    Without an encoder it reads sublinear TF-IDF, and validation also chooses whether to add bigrams.
    """

    def __init__(self, encoder: Encoder | None, seed: int) -> None:
        self.encoder, self.seed = encoder, seed

    def _features(self, training: np.ndarray, new: Any, longest: int) -> list[Any]:
        if self.encoder is not None:
            return [self.encoder.encode(own, progress=False) for own in (training, new)]
        vectorizer = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, longest))
        return [vectorizer.fit_transform(training), vectorizer.transform(new)]

    def fit(self, texts: Any, table: np.ndarray) -> Self:
        self.texts_, self.table_ = np.array(texts, dtype=object), table
        folds = list(KFold(5, shuffle=True, random_state=self.seed).split(table))
        folds = folds[: np.searchsorted(np.cumsum([len(own) for _, own in folds]), _ENOUGH_HELD_OUT) + 1]
        truth = np.vstack([table[held_out] for _, held_out in folds]).ravel()

        @cache
        def features(longest: int) -> list[list[Any]]:
            return [
                self._features(self.texts_[own], self.texts_[held_out], longest) for own, held_out in folds
            ]

        @cache
        def validate(longest: int, power: int) -> tuple[float, LogisticRegression, np.ndarray]:
            pairs = zip(features(longest), folds, strict=True)
            logits = np.vstack([_logits(X, table[own], new, power) for (X, new), (own, _) in pairs]).reshape(
                -1, 1
            )
            proba = (platt := LogisticRegression(C=1e4).fit(logits, truth)).predict_proba(logits)[:, 1]
            return log_loss(truth, proba), platt, proba

        def climbed(longest: int, power: int = 3) -> tuple[int, int]:
            for step in (1, -1):
                while (
                    power + step in _POWERS
                    and validate(longest, power + step)[0] < validate(longest, power)[0]
                ):
                    power += step
            return longest, power

        self.chosen_ = min(map(climbed, (1,) if self.encoder else (1, 2)), key=lambda own: validate(*own)[0])
        _, self.platt_, proba = validate(*self.chosen_)
        precision, recall, thresholds = precision_recall_curve(truth, proba)
        self.threshold_ = float(
            thresholds[np.argmax((precision * recall / (precision + recall + 1e-12))[:-1])]
        )
        return self

    def predict_proba(self, texts: Any) -> np.ndarray:
        X, new = self._features(self.texts_, texts, self.chosen_[0])
        return expit(
            self.platt_.coef_[0] * _logits(X, self.table_, new, self.chosen_[1]) + self.platt_.intercept_
        )
