"""Ordered classes: a P0 that falls with distance, beside no order and beside cumulative links."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

from pyro_corrbm import BeliefClassifier, likelihoods, metrics

from .data import ENCODER, dataset, training_rows
from .markdown import Tables, estimate
from .ordinal_rivals import Cumulative, OneScore, OrdinalLogistic
from .store import Record, stored

ORDERS = {
    "sst5": ["very negative", "negative", "neutral", "positive", "very positive"],
    "cefr": ["A1", "A2", "B1", "B2", "C1", "C2"],
}
SIZES, DRAWS = (60, 200, 600), range(5)
ORDERED, UNORDERED, CUMULATIVE, LOGISTIC = "Ordered", "Unordered", "Cumulative link", "Ordinal regression"
_TILTS, _GROUP, _AUDITED = (-0.6, -0.3, 0.0, 0.3, 0.6), 300, 50


def _build(method: str, seed: int) -> Any:
    options: dict[str, Any] = {
        ORDERED: {},
        UNORDERED: {"likelihood": likelihoods.Categorical()},
        CUMULATIVE: {"likelihood": Cumulative(), "prior": OneScore()},
    }
    if method == LOGISTIC:
        return OrdinalLogistic(ENCODER, seed)
    return BeliefClassifier(encoder=ENCODER, random_state=seed, progress=False, **options[method])


def _group_means(classifier: BeliefClassifier, texts: pd.Series, labels: pd.Categorical, seed: int) -> Record:
    """Each group is drawn from the test file, with the odds of a text multiplied by exp(tilt × rating)."""
    rng, ratings, record = np.random.default_rng(seed), labels.codes + 1.0, {}
    chances = [(odds := np.exp(tilt * ratings)) / odds.sum() for tilt in _TILTS]
    rows, truth = (
        np.concatenate([rng.choice(len(texts), _GROUP, p=own) for own in chances]),
        np.array(chances) @ ratings,
    )
    audit = [label if at % _GROUP < _AUDITED else None for at, label in enumerate(labels[rows])]
    for kind, given in {"plain": None, "audited": audit}.items():
        with warnings.catch_warnings(action="ignore"):
            found = classifier.estimate_shares(
                texts.iloc[rows].tolist(), np.repeat(_TILTS, _GROUP), given
            ).rating()
        record[f"{kind}_held"] = np.mean((found["lower"] <= truth) & (truth <= found["upper"]))
        record[f"{kind}_width"] = np.mean(found["upper"] - found["lower"])
    return record


@stored
def ordered_fit(method: str, name: str, rows: int, seed: int) -> Record:
    training, test = training_rows(name, f"{rows} random", seed), dataset(name).test
    labels, truth = (pd.Categorical(own["label"], ORDERS[name], ordered=True) for own in (training, test))
    classifier = _build(method, seed).fit(training["text"], labels)
    proba = pd.DataFrame(classifier.predict_proba(test["text"]), columns=classifier.classes_)
    proba = proba.reindex(columns=ORDERS[name], fill_value=0.0).div(proba.sum(axis=1), axis=0)
    record = metrics.summary(truth, proba, classes=ORDERS[name])[["rps", "mae", "accuracy"]].to_dict()
    if method != ORDERED:
        return record
    with warnings.catch_warnings(action="ignore"):
        record["sets_hold"] = classifier.conformal_sets(test["text"])[
            np.arange(len(test)), truth.codes
        ].mean()
    return record | _group_means(classifier, test["text"], truth, seed)


def runs(method: str, name: str, rows: int) -> pd.DataFrame:
    return pd.DataFrame([ordered_fit(method, name, rows, seed) for seed in DRAWS])


def _scores(name: str, rows: int) -> Record:
    scores = {
        method: runs(method, name, rows)["rps"] for method in (ORDERED, UNORDERED, CUMULATIVE, LOGISTIC)
    }
    change = estimate(100 * (scores[ORDERED] / scores[UNORDERED] - 1), 1, "+")
    return {
        "Data": name,
        "Rows": rows,
        **{method: f"{own.mean():.3f}" for method, own in scores.items()},
        "From the order, %": change,
    }


def _means(name: str, rows: int) -> Record:
    mean = runs(ORDERED, name, rows).mean(numeric_only=True)
    kinds = {"Without an audit": "plain", f"With {_AUDITED} audited": "audited"}
    cells = {
        title: f"{mean[f'{kind}_held']:.0%} / {mean[f'{kind}_width']:.2f}" for title, kind in kinds.items()
    }
    return {"Data": name, "Rows": rows, **cells, "Sets hold": f"{mean['sets_hold']:.0%}"}


def tables() -> Tables:
    cells = [(name, rows) for name in ORDERS for rows in SIZES]
    return {
        "ordered-scores": [_scores(*cell) for cell in cells],
        "ordered-means": [_means(*cell) for cell in cells],
    }
