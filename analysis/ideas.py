"""Ideas that could replace the defaults, scored on rows of the training files alone."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from itertools import combinations

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.kernel_approximation import Nystroem

from pyro_corrbm import BeliefClassifier, metrics

from .data import SEEDS, SETS, TRUNCATING, dataset, descriptions, training_rows, validation_rows
from .markdown import Tables
from .methods import DEFAULT, build_plain, score
from .store import Record, stored

Predict = Callable[[pd.Series], np.ndarray]


@lru_cache(maxsize=4)
def _fitted(name: str, rows: str, seed: int) -> BeliefClassifier:
    training = training_rows(name, rows, seed)
    return build_plain(DEFAULT, name, seed).fit(training["text"], training["label"])


def _kernel_features(name: str, rows: str, seed: int) -> Predict:
    """Features of the kernel exp(cos − 1), anchored at up to 768 training rows and descriptions."""
    training, described = training_rows(name, rows, seed), descriptions(name)
    vectors, anchors = TRUNCATING.encode(training["text"]), TRUNCATING.encode(described.values())
    kernel = Nystroem(gamma=0.5, n_components=min(768, len(vectors) + len(anchors)), random_state=seed)
    kernel.fit(np.vstack([vectors, anchors]))
    classifier = build_plain(DEFAULT, name, seed).set_params(
        encoder=None, descriptions=dict(zip(described, kernel.transform(anchors), strict=True))
    )
    classifier.fit(kernel.transform(vectors), training["label"])
    return lambda texts: classifier.predict_proba(kernel.transform(TRUNCATING.encode(texts)))


def _learned_blend(name: str, rows: str, seed: int) -> Predict:
    """P0 from whichever subset of the sources has the least out-of-fold log loss."""

    def loss(classifier: BeliefClassifier) -> float:
        _, labels, proba = classifier.out_of_fold_
        return metrics.negative_log_likelihood(labels, proba, classes=classifier.classes_)

    training, default = training_rows(name, rows, seed), _fitted(name, rows, seed)
    sources = ["centroids", "descriptions", *(["taxonomy"] if dataset(name).taxonomy else [])]
    candidates = [
        clone(default)
        .set_params(prior=default.prior_, prior__similarity=list(blend))
        .fit(training["text"], training["label"])
        for size in range(1, len(sources) + 1)
        for blend in combinations(sources, size)
    ]
    return min([default, *candidates], key=loss).predict_proba


IDEAS: dict[str, Callable[[str, str, int], Predict]] = {
    "defaults": lambda *setting: _fitted(*setting).predict_proba,
    "kernel features": _kernel_features,
    "learned blend": _learned_blend,
}


@stored
def ideas(idea: str, name: str, rows: str, seed: int) -> Record:
    training = training_rows(name, rows, seed)
    held_out = validation_rows(name, training, 3000)
    proba = IDEAS[idea](name, rows, seed)(held_out["text"])
    return score(name, held_out["label"], proba, np.unique(training["label"]))


def tables() -> Tables:
    def runs(idea: str, name: str, rows: str) -> pd.DataFrame:
        seeds = SEEDS if rows == "2 per class" else SEEDS[:1]
        return pd.DataFrame(ideas(idea, name, rows, seed) for seed in seeds).select_dtypes("number")

    def change(idea: str, name: str, rows: str) -> str:
        mean = (runs(idea, name, rows) - runs("defaults", name, rows)).mean()
        return f"{100 * mean['accuracy']:+.1f}, {mean['nll']:+.3f}"

    return {
        "ideas": [
            {"Idea": idea, "Rows": rows} | {name: change(idea, name, rows) for name in SETS}
            for idea in list(IDEAS)[1:]
            for rows in ("2 per class", "10 per class")
        ]
    }
