"""The time of a default fit on vectors, beside logistic regression's. Run it on an idle machine."""

from __future__ import annotations

from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from pyro_corrbm import BeliefClassifier

from .data import SEEDS, TRUNCATING, dataset, training_rows
from .markdown import Tables, estimate
from .store import Record, stored
from .timing import in_turns, one_thread, processor

_WIDE_ROWS, _DIMENSIONS = 3000, (384, 3840)


def _vectors(rows: pd.DataFrame) -> np.ndarray:
    return TRUNCATING.encode(rows["text"], progress=False)


@stored
def few_label_fit(cpu: str, seed: int) -> Record:
    """Banking77 with 10 rows a class, on one thread."""
    training, test = training_rows("banking77", "10 per class", seed), dataset("banking77").test
    vectors, new = _vectors(training), _vectors(test)
    models = {
        "ours": BeliefClassifier(encoder=None, random_state=seed, progress=False),
        "logistic": GridSearchCV(LogisticRegression(max_iter=1000), {"C": [10, 100]}, cv=3),
    }
    with one_thread():
        seconds = in_turns(
            {key: partial(one.fit, vectors, training["label"]) for key, one in models.items()}, 5
        )
    return seconds | {f"{key} accuracy": one.score(new, test["label"]) for key, one in models.items()}


@stored
def wide_fit(cpu: str) -> Record:
    """The wide vectors are random cosine features of the narrow ones, so they have full rank."""
    training, test = training_rows("banking77", f"{_WIDE_ROWS} random", 0), dataset("banking77").test
    narrow, rng = np.vstack([_vectors(training), _vectors(test)]), np.random.default_rng(0)
    phases = narrow @ rng.normal(size=_DIMENSIONS) + rng.uniform(0, 2 * np.pi, _DIMENSIONS[1])
    vectors = dict(zip(map(str, _DIMENSIONS), (narrow, np.cos(phases).astype(np.float32)), strict=True))
    models = {key: BeliefClassifier(encoder=None, progress=False) for key in vectors}
    fits = {key: partial(models[key].fit, x[:_WIDE_ROWS], training["label"]) for key, x in vectors.items()}
    seconds = in_turns(fits)
    return seconds | {
        f"{key} accuracy": models[key].score(x[_WIDE_ROWS:], test["label"]) for key, x in vectors.items()
    }


def tables() -> Tables:
    few = pd.DataFrame([few_label_fit(processor(), seed) for seed in SEEDS])
    wide = wide_fit(processor())
    return {
        "few-label-fit": [
            {
                "Method": method,
                "Seconds": estimate(few[key], 2),
                "Ratio": estimate(few[key] / few["logistic"], 1) if key == "ours" else "1",
                "Accuracy, %": estimate(100 * few[f"{key} accuracy"], 1),
            }
            for key, method in (("logistic", "Logistic regression"), ("ours", "CorrBM"))
        ],
        "wide-fit": [
            {
                "Dimensions": f"{size:,}",
                "Seconds": f"{wide[str(size)]:.1f}",
                "Ratio": f"{wide[str(size)] / wide[str(_DIMENSIONS[0])]:.1f}",
                "Accuracy, %": f"{100 * wide[f'{size} accuracy']:.1f}",
            }
            for size in _DIMENSIONS
        ],
    }
