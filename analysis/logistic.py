"""The baselines that a user would pick: scikit-learn's logistic regression, tuned and calibrated."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any, Self

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold

from pyro_corrbm import Encoder

# As in BeliefClassifier's own validation, further folds are left out after this many held-out rows.
_ENOUGH_HELD_OUT = 1500
_POWERS = range(-2, 10)  # C = 3 ** power


def best_temperature(logits: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """The least log loss, and the temperature that gives it."""

    def loss(log_temperature: float) -> float:
        return -log_softmax(logits / np.exp(log_temperature), axis=1)[np.arange(len(labels)), labels].mean()

    best = minimize_scalar(loss, bounds=(-7, 3), method="bounded", options={"xatol": 0.01})
    return best.fun, np.exp(best.x)


def _folds(y: np.ndarray, seed: int) -> list[np.ndarray]:
    splitter = StratifiedKFold(min(5, np.bincount(y).max()), shuffle=True, random_state=seed)
    spare = np.flatnonzero(np.bincount(y)[y] > 1)  # a class's only row stays in training
    folds = [spare[held_out] for _, held_out in splitter.split(spare, y[spare])]
    return folds[: np.searchsorted(np.cumsum([len(fold) for fold in folds]), _ENOUGH_HELD_OUT) + 1]


def _logistic(power: int = 0) -> LogisticRegression:
    return LogisticRegression(C=3.0**power, max_iter=1000, tol=1e-5, warm_start=True)


def _tuned(splits: list[tuple[Any, np.ndarray, Any]], labels: np.ndarray) -> tuple[float, float, int]:
    """The least log loss, its temperature and its power, from (X, y, held-out X) and held-out labels."""
    models = [_logistic() for _ in splits]

    @cache
    def validate(power: int) -> tuple[float, float]:
        logits = [
            model.set_params(C=3.0**power).fit(X, y).decision_function(held_out)
            for model, (X, y, held_out) in zip(models, splits, strict=True)
        ]
        return best_temperature(np.vstack(logits), labels)

    power = 3
    for step in (1, -1):
        while power + step in _POWERS and validate(power)[0] > validate(power + step)[0]:
            power += step
    return *validate(power), power


class TunedLogistic:
    """C and a temperature by cross-validated log loss. Descriptions, if given, are one more row a class."""

    def __init__(self, encoder: Encoder, seed: int, descriptions: Mapping[str, str] | None = None) -> None:
        self.encoder, self.seed, self.descriptions = encoder, seed, descriptions

    def fit(self, texts: Any, labels: Any) -> Self:
        self.classes_, y = np.unique(labels, return_inverse=True)
        X, folds = self.encoder.encode(texts, progress=False), _folds(y, self.seed)
        if self.descriptions:
            X = np.vstack([X, self.encoder.encode([self.descriptions[c] for c in self.classes_])])
            y = np.concatenate([y, np.arange(len(self.classes_))])
        splits = [(np.delete(X, fold, 0), np.delete(y, fold), X[fold]) for fold in folds]
        _, self.temperature_, power = _tuned(splits, y[np.concatenate(folds)])
        self.model_ = _logistic(power).fit(X, y)
        return self

    def predict_proba(self, texts: Any) -> np.ndarray:
        logits = self.model_.decision_function(self.encoder.encode(texts, progress=False))
        return softmax(logits.astype(float) / self.temperature_, axis=1)


class TfIdf:
    """scikit-learn's sublinear TF-IDF of some training texts, with n-grams up to ``longest``.

    With far more terms than texts, it gives coordinates in the span of the training rows. An L2 penalty
    keeps the weights in that span, so the regression is the same, and much quicker.
    """

    def __init__(self, texts: np.ndarray, longest: int) -> None:
        self.vectorizer = TfidfVectorizer(sublinear_tf=True, ngram_range=(1, longest))
        self.training = self.rows = self.vectorizer.fit_transform(texts)
        if self.rows.shape[1] > 10 * len(texts):
            gram = (self.rows @ self.rows.T).toarray()
            self.training = cholesky(gram + 1e-8 * np.eye(len(gram)), lower=True)

    def __call__(self, texts: Any) -> Any:
        rows = self.vectorizer.transform(texts)
        if self.training is self.rows:
            return rows
        return solve_triangular(self.training, (self.rows @ rows.T).toarray(), lower=True).T


class TunedTfIdf:
    """As TunedLogistic, on TF-IDF. Validation also chooses between unigrams alone and bigrams too."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def fit(self, texts: Any, labels: Any) -> Self:
        self.classes_, y = np.unique(labels, return_inverse=True)
        texts, folds = np.array(texts, dtype=object), _folds(y, self.seed)

        def split(fold: np.ndarray, longest: int) -> tuple[Any, np.ndarray, Any]:
            features = TfIdf(np.delete(texts, fold), longest)
            return features.training, np.delete(y, fold), features(texts[fold])

        _, self.temperature_, power, longest = min(
            (*_tuned([split(fold, longest) for fold in folds], y[np.concatenate(folds)]), longest)
            for longest in (1, 2)
        )
        self.features_ = TfIdf(texts, longest)
        self.model_ = _logistic(power).fit(self.features_.training, y)
        return self

    def predict_proba(self, texts: Any) -> np.ndarray:
        return softmax(self.model_.decision_function(self.features_(texts)) / self.temperature_, axis=1)
