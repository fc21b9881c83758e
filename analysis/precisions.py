"""What bfloat16 and int8 do to a classifier's answers."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from pyro_corrbm import BeliefClassifier, Encoder, metrics

from .data import MINILM, SEEDS, SETS, dataset, training_rows
from .markdown import Tables, estimate
from .store import CACHE, Record, stored

_TEST_ROWS, _ALONE = {"clinc150": 3000, "banking77": 3000, "arxiv": 1000}, 200


def _encoder(precision: Any, cached: bool = True) -> Encoder:
    return Encoder(MINILM, precision=precision, long_texts="truncate", cache=CACHE if cached else None)


def _test(name: str) -> pd.DataFrame:
    return dataset(name).test.sample(_TEST_ROWS[name], random_state=0)


@cache
def _fitted(name: str, precision: str, seed: int) -> BeliefClassifier:
    training = training_rows(name, "10 per class", seed)
    vectors = _encoder(precision).encode(training["text"], progress=False)
    return BeliefClassifier(encoder=None, random_state=seed, progress=False).fit(vectors, training["label"])


@stored
def precision_effect(name: str, fitted_in: str, precision: str, seed: int) -> Record:
    test, classifier = _test(name), _fitted(name, fitted_in, seed)
    posterior = classifier.posterior(_encoder(precision).encode(test["text"], progress=False))
    exact = _fitted(name, "float32", seed).predict(_encoder("float32").encode(test["text"], progress=False))
    truth = np.searchsorted(classifier.classes_, test["label"])
    scores = metrics.summary(test["label"], posterior.mean, classes=classifier.classes_)
    return {
        **scores[["accuracy", "ece"]].to_dict(),
        "conformal": posterior.conformal_sets(0.9)[np.arange(len(test)), truth].mean(),
        "agreement": np.mean(classifier.classes_[posterior.mean.argmax(1)] == exact),
    }


@stored
def batch_dependence(name: str, precision: str) -> Record:
    """The greatest change in any probability between a text alone and the same text among others."""
    texts, encoder = _test(name)["text"][:_ALONE].tolist(), _encoder(precision, cached=False)
    alone = np.vstack([encoder.encode([text], progress=False) for text in texts])
    first, second = map(_fitted(name, precision, 0).predict_proba, (alone, encoder.encode(texts, False)))
    return {"largest": np.abs(first - second).max()}


def _runs(fitted_in: str, precision: str) -> pd.DataFrame:
    runs = [precision_effect(name, fitted_in, precision, seed) for name in SETS for seed in SEEDS]
    return pd.DataFrame(runs).groupby("seed").mean(numeric_only=True)


def tables() -> Tables:
    exact, rows = _runs("float32", "float32"), []
    lower = ["bfloat16", "int8"]  # without the instructions, PyTorch emulates bfloat16 slowly
    for fitted_in, precision in [("float32", "float32"), *((a, b) for b in lower for a in (b, "float32"))]:
        runs = _runs(fitted_in, precision)
        change = estimate(100 * (runs - exact)["accuracy"], 2, "+") if precision != "float32" else ""
        of_batch = max(batch_dependence(name, precision)["largest"] for name in SETS)
        rows.append(
            {
                "Fitted in": fitted_in,
                "Predicts in": precision,
                "Change in accuracy, points": change,
                "Same label, %": f"{100 * runs['agreement'].mean():.1f}",
                "ECE": f"{runs['ece'].mean():.3f}",
                "90% sets hold, %": f"{100 * runs['conformal'].mean():.1f}",
                "Effect of the batch": f"{of_batch:.1g}",
            }
        )
    return {"precisions": rows}
