"""Does the posterior predict how twenty people divide over a sentence that it has not seen?"""

from __future__ import annotations

from typing import Any

import pandas as pd

from pyro_corrbm import BeliefClassifier, SoftmaxClassifier, guides, metrics, priors

from .data import ENCODER, SEEDS, dataset
from .markdown import Tables, estimate
from .store import Record, stored

_TEXTS, _DRAWS = 1500, 3000
REPEATED_ROWS = "CorrBM, a row for each vote"
METHODS: dict[str, tuple[Any, dict[str, Any]]] = {
    "CorrBM": (BeliefClassifier, {}),
    REPEATED_ROWS: (BeliefClassifier, {}),
    "Diagonal guide": (BeliefClassifier, {"guide": guides.Diagonal()}),
    "Dirichlet pair": (BeliefClassifier, {"prior": priors.Dirichlet()}),
    "No spread": (SoftmaxClassifier, {}),
}


def row_for_each_vote(table: pd.DataFrame) -> pd.DataFrame:
    counts = table.melt("text", var_name="label", value_name="votes", ignore_index=False)
    return counts.iloc[pd.RangeIndex(len(counts)).repeat(counts["votes"])]


@stored
def vote_intervals(method: str, seed: int) -> Record:
    data, (cls, options) = dataset("ratings"), METHODS[method]
    train, classifier = (
        data.train.sample(_TEXTS, random_state=seed),
        cls(encoder=ENCODER, random_state=seed, progress=False, **options),
    )
    if method == REPEATED_ROWS:
        train = row_for_each_vote(train).sample(frac=1, random_state=seed)
    classifier.fit(train["text"], train["label"] if method == REPEATED_ROWS else train.drop(columns="text"))
    posterior, votes = classifier.posterior(data.test["text"]), data.test.drop(columns="text")
    draws, classes, single = posterior.sample(_DRAWS, seed), posterior.classes, row_for_each_vote(data.test)
    return {
        "vote_loss": metrics.vote_loss(votes, draws, classes=classes),
        "held": metrics.vote_coverage(votes, draws, classes=classes),
        "ece": metrics.expected_calibration_error(
            single["label"], posterior.mean[single.index], classes=classes
        ),
    }


def tables() -> Tables:
    rows = []
    for method in METHODS:
        runs = pd.DataFrame(vote_intervals(method, seed) for seed in SEEDS)
        rows.append(
            {
                "Method": method,
                "Vote loss": estimate(runs["vote_loss"], 2),
                "Counts held by 90% intervals, %": estimate(100 * runs["held"], 1),
                "ECE": estimate(runs["ece"], 3),
            }
        )
    return {"votes": rows}
