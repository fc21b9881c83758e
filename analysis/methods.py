"""The methods by name, and their scores on the test rows."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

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
from .logistic import TunedLogistic, TunedTfIdf
from .store import Record, stored

DEFAULT = "CorrBM"
PUBLISHED = "CorrBM as published"
TAXONOMY = "CorrBM, taxonomy prior"
WEIGHT_SPACE = "CorrBM, WeightSpace"
LABELS_ONLY = "CorrBM, labels only"
NO_WORDS = "CorrBM, no words"
NO_LAYERS = "CorrBM, no layers"
BM = "BM"
DROPOUT = "MC dropout"
SOFTMAX = "Cross-entropy"
LOGISTIC = "Logistic regression"
DESCRIBED = "Logistic regression, descriptions as rows"
TF_IDF = "TF-IDF"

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
        NO_WORDS: BeliefClassifier(words=False, **known),
        NO_LAYERS: BeliefClassifier(layers=False, **known),
        BM: BeliefClassifier(prior=priors.Dirichlet(), **common),
        DROPOUT: DropoutClassifier(draws=DROPOUT_DRAWS, **common),
        SOFTMAX: SoftmaxClassifier(**common),
        LOGISTIC: TunedLogistic(encoder, seed),
        DESCRIBED: TunedLogistic(encoder, seed, descriptions(name)),
        TF_IDF: TunedTfIdf(seed),
    }[method]


def build_plain(method: str, name: str, seed: int, encoder: Encoder = ENCODER) -> Any:
    """The method on nothing but the embedding of a text's first window."""
    classifier = build(method, name, seed, clone(encoder).set_params(long_texts="truncate"))
    return classifier.set_params(words=False, layers=False) if hasattr(classifier, "words") else classifier


@lru_cache(maxsize=32)
def fitted(method: str, name: str, rows: str, seed: int) -> Any:
    training, one_each = training_rows(name, rows, seed), training_rows(name, "1 per class", seed)
    training = pd.concat([training, one_each[~one_each["label"].isin(training["label"])]])  # a rare class
    return build(method, name, seed).fit(training["text"], training["label"])


def score(name: str, labels: pd.Series, proba: np.ndarray, classes: np.ndarray) -> Record:
    data = dataset(name)
    scores = metrics.summary(labels, proba, classes=classes, taxonomy=data.taxonomy).to_dict()
    if data.similarity is not None:
        ranking = metrics.ranking_accuracy(labels, proba, data.similarity, classes=classes)
        scores["ranking_cross_listing"] = ranking
    return scores


@stored
def frozen(method: str, name: str, rows: str, seed: int) -> Record:
    test, classifier = dataset(name).test, fitted(method, name, rows, seed)
    scores = score(name, test["label"], classifier.predict_proba(test["text"]), classifier.classes_)
    return scores | {
        f"{block}_weight": getattr(classifier, f"{block}_weight_", 0) for block in ("word", "layer")
    }


def runs(method: str, names: Iterable[str], rows: str) -> pd.DataFrame:
    """One row a seed, averaged over the named data sets. With all rows there is one seed."""
    seeds = SEEDS[:1] if rows == "all" else SEEDS
    records = [frozen(method, name, rows, seed) for name in names for seed in seeds]
    return pd.DataFrame(records).groupby("seed").mean(numeric_only=True)
