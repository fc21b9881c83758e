"""Finding flipped labels, beside cleanlab on the same embeddings. It needs the extra ``cleanlab``."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import clone
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from .data import ENCODER, SEEDS, dataset, training_rows
from .logistic import TunedLogistic
from .markdown import Tables, estimate
from .methods import DEFAULT, build
from .store import Record, stored

# The largest has more rows than a fit's own folds hold out.
ROWS = {
    "banking77": "40 per class",
    "clinc150": "10 per class",
    "arxiv": "30 per class",
    "news20": "50 per class",
}
AT_RANDOM, TO_SIBLINGS = "at random", "to siblings"
_CLEANLAB_SCORES = ("self_confidence", "normalized_margin")


def _siblings(name: str, training: pd.DataFrame) -> dict[str, list[str]]:
    """The other classes under a class's parent, or where there are none, the three with the nearest means."""
    vectors = pd.DataFrame(ENCODER.encode(training["text"], progress=False))
    means = vectors.groupby(training["label"].to_numpy()).mean()
    likeness, parents = (means - means.mean()).T.corr(), dataset(name).taxonomy or {}
    return {
        label: [
            other
            for other in means.index.drop(label)
            if label in parents and parents[other] == parents[label]
        ]
        or likeness[label].drop(label).nlargest(3).index.tolist()
        for label in means.index
    }


def _flipped(name: str, training: pd.DataFrame, flips: str, seed: int) -> np.ndarray:
    rng, labels = np.random.default_rng(seed), training["label"].to_numpy(object, copy=True)
    classes, siblings = sorted(set(labels)), _siblings(name, training)
    for row in rng.choice(len(labels), len(labels) // 10, replace=False):
        others = [other for other in classes if other != labels[row]]
        labels[row] = str(rng.choice(siblings[labels[row]] if flips == TO_SIBLINGS else others))
    return labels


def _by_cleanlab(texts: pd.Series, labels: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """From five folds of the tuned and calibrated logistic regression. Larger is more suspect."""
    from cleanlab.rank import get_label_quality_scores

    tuned, y = TunedLogistic(ENCODER, seed).fit(texts, labels), np.unique(labels, return_inverse=True)[1]
    folds = StratifiedKFold(5, shuffle=True, random_state=seed)
    vectors = ENCODER.encode(texts, progress=False)
    logits = cross_val_predict(clone(tuned.model_), vectors, y, cv=folds, method="decision_function")
    proba = softmax(logits.astype(float) / tuned.temperature_, axis=1)
    return {method: -get_label_quality_scores(y, proba, method=method) for method in _CLEANLAB_SCORES}


@stored
def wrong_labels(name: str, flips: str, seed: int) -> Record:
    training = training_rows(name, ROWS[name], seed)
    labels, truth = _flipped(name, training, flips, seed), training["label"].to_numpy()
    wrong = labels != truth
    suspects = build(DEFAULT, name, seed).fit(training["text"], labels).suspect_labels().sort_values("row")
    probability = suspects["probability_wrong"].to_numpy()
    record = {
        "expected": probability.mean(),
        "flipped_if_likely": wrong[probability > 0.9].mean(),
        "mended": (suspects["suggested"].to_numpy() == truth)[wrong].mean(),
    }
    for method, scores in {"ours": probability, **_by_cleanlab(training["text"], labels, seed)}.items():
        record[f"found {method}"] = wrong[np.argsort(-scores)[: len(wrong) // 10]].sum() / wrong.sum()
        record[f"precision {method}"] = average_precision_score(wrong, scores)
    return record


def _row(name: str, flips: str) -> Record:
    runs = 100 * pd.DataFrame([wrong_labels(name, flips, seed) for seed in SEEDS]).select_dtypes("number")
    rival = max((runs[f"found {method}"] for method in _CLEANLAB_SCORES), key=pd.Series.mean)
    return {
        "Data set": f"{name}, {ROWS[name]}",
        "Flips": flips,
        "Found, %": estimate(runs["found ours"], 1),
        "By cleanlab, %": estimate(rival, 1),
        "Mean probability, %": f"{runs['expected'].mean():.1f}",
        "`suggested` is right, %": f"{runs['mended'].mean():.0f}",
    }


def tables() -> Tables:
    return {"wrong-labels": [_row(name, flips) for flips in (AT_RANDOM, TO_SIBLINGS) for name in ROWS]}
