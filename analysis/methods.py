"""The methods by name, and their scores on the test rows."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from pyro_corrbm import (
    BeliefClassifier,
    DropoutClassifier,
    Encoder,
    SoftmaxClassifier,
    guides,
    metrics,
    priors,
)

from .data import ENCODER, SEEDS, dataset, descriptions, training_rows
from .logistic import TunedLogistic
from .store import Record, stored

DEFAULT = "CorrBM"
PUBLISHED = "CorrBM as published"
TAXONOMY = "CorrBM, taxonomy prior"
WEIGHT_SPACE = "CorrBM, WeightSpace"
LABELS_ONLY = "CorrBM, labels only"
BM = "BM"
DROPOUT = "MC dropout"
SOFTMAX = "Cross-entropy"
LOGISTIC = "Logistic regression"
DESCRIBED = "Logistic regression, descriptions as rows"

DROPOUT_DRAWS = 10


def build(method: str, name: str, seed: int, encoder: Encoder = ENCODER) -> Any:
    """No option depends on the data set; a method is only told what the set knows of its classes."""
    data = dataset(name)
    common: dict[str, Any] = {"encoder": encoder, "random_state": seed, "progress": False}
    known = {**common, "taxonomy": data.taxonomy, "descriptions": data.descriptions}
    # The slides take P0 from knowledge of the classes, not from the rows.
    published_prior = priors.Correlated(similarity="taxonomy" if data.taxonomy else "descriptions")
    return {
        DEFAULT: BeliefClassifier(**known),
        PUBLISHED: BeliefClassifier.published(prior=published_prior, calibrate=True, **known),
        TAXONOMY: BeliefClassifier(prior=priors.Correlated(similarity="taxonomy"), **known),
        WEIGHT_SPACE: BeliefClassifier(guide=guides.WeightSpace(), **known),
        LABELS_ONLY: BeliefClassifier(**common),
        BM: BeliefClassifier(prior=priors.Dirichlet(), **common),
        DROPOUT: DropoutClassifier(draws=DROPOUT_DRAWS, **common),
        SOFTMAX: SoftmaxClassifier(**common),
        LOGISTIC: TunedLogistic(encoder, seed),
        DESCRIBED: TunedLogistic(encoder, seed, descriptions(name)),
    }[method]


@lru_cache(maxsize=32)
def fitted(method: str, name: str, rows: str, seed: int) -> Any:
    training = training_rows(name, rows, seed)
    return build(method, name, seed).fit(training["text"], training["label"])


def score(name: str, labels: pd.Series, proba: np.ndarray, classes: np.ndarray) -> Record:
    data = dataset(name)
    scores = metrics.summary(labels, proba, classes=classes, taxonomy=data.taxonomy).to_dict()
    if data.similarity is not None:
        ranking = metrics.ranking_accuracy(labels, proba, data.similarity, classes=classes)
        scores["ranking_cross_listing"] = ranking
    return scores


@stored
def frozen(method: str, name: str, rows: str, seed: int, test_rows: int | None) -> Record:
    test = dataset(name).test
    if test_rows is not None:
        test = test.sample(test_rows, random_state=seed)
    classifier = fitted(method, name, rows, seed)
    return score(name, test["label"], classifier.predict_proba(test["text"]), classifier.classes_)


def runs(method: str, names: Iterable[str], rows: str, test_rows: int | None = None) -> pd.DataFrame:
    """One row a seed, averaged over the named data sets. With all rows there is one seed."""
    seeds = SEEDS[:1] if rows == "all" else SEEDS
    records = [frozen(method, name, rows, seed, test_rows) for name in names for seed in seeds]
    return pd.DataFrame(records).groupby("seed").mean(numeric_only=True)
