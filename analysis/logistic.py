"""The baseline that a user would pick: scikit-learn's logistic regression, tuned and calibrated."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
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


class TunedLogistic:
    """C and a temperature by cross-validated log loss. Descriptions, if given, are one more row a class."""

    def __init__(self, encoder: Encoder, seed: int, descriptions: Mapping[str, str] | None = None) -> None:
        self.encoder, self.seed, self.descriptions = encoder, seed, descriptions

    def fit(self, texts: Any, labels: Any) -> Self:
        self.classes_, y = np.unique(labels, return_inverse=True)
        X = self.encoder.encode(texts, progress=False)
        splitter = StratifiedKFold(min(5, np.bincount(y).max()), shuffle=True, random_state=self.seed)
        # A class's only row stays in training.
        spare = np.flatnonzero(np.bincount(y)[y] > 1)
        folds = [spare[held_out] for _, held_out in splitter.split(spare, y[spare])]
        folds = folds[: np.searchsorted(np.cumsum([len(fold) for fold in folds]), _ENOUGH_HELD_OUT) + 1]
        if self.descriptions:
            X = np.vstack([X, self.encoder.encode([self.descriptions[c] for c in self.classes_])])
            y = np.concatenate([y, np.arange(len(self.classes_))])
        models = [LogisticRegression(max_iter=1000, tol=1e-5, warm_start=True) for _ in folds]

        @cache
        def validate(power: int) -> tuple[float, float]:
            logits = [
                model.set_params(C=3.0**power)
                .fit(np.delete(X, fold, 0), np.delete(y, fold))
                .decision_function(X[fold])
                for model, fold in zip(models, folds, strict=True)
            ]
            return best_temperature(np.vstack(logits), y[np.concatenate(folds)])

        power = 3
        for step in (1, -1):
            while power + step in _POWERS and validate(power)[0] > validate(power + step)[0]:
                power += step
        self.temperature_ = validate(power)[1]
        self.model_ = models[0].set_params(C=3.0**power).fit(X, y)
        return self

    def predict_proba(self, texts: Any) -> np.ndarray:
        logits = self.model_.decision_function(self.encoder.encode(texts, progress=False))
        return softmax(logits.astype(float) / self.temperature_, axis=1)
