"""Class shares of shifted batches, beside QuaPy and ppi-python. It needs the extra ``quantification``."""

from __future__ import annotations

import warnings
from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.base import clone

from pyro_corrbm import BeliefClassifier, ClassShares, Posterior, datasets

from .batches import DOMINANT, Population
from .data import ENCODER, SEEDS, dataset
from .logistic import TunedLogistic
from .markdown import Tables
from .store import Record, stored

DOMAINS = "clinc150's domains"
CELLS = [(name, per_class) for name in ("news20", "arxiv", DOMAINS) for per_class in (10, 50)]
REPEATS, AUDITED = 12, 100  # batches of each kind a fit, and texts an audit
_DRAWS = 400

Figures = defaultdict[str, list[float]]


def share_data(name: str) -> datasets.Dataset:
    if name != DOMAINS:
        return dataset(name)
    data = dataset("clinc150")
    train, test = (part.assign(label=part["label"].map(data.taxonomy)) for part in (data.train, data.test))
    return datasets.Dataset(name, train, test)


def fitted(data: datasets.Dataset, training: pd.DataFrame, seed: int) -> BeliefClassifier:
    known: dict[str, Any] = {"taxonomy": data.taxonomy, "descriptions": data.descriptions}
    classifier = BeliefClassifier(encoder=ENCODER, random_state=seed, progress=False, **known)
    return classifier.fit(training["text"], training["label"])


def _fit(data: datasets.Dataset, training: pd.DataFrame, seed: int) -> tuple[BeliefClassifier, pd.DataFrame]:
    """The default classifier, and all the rows that it has not seen."""
    unseen = pd.concat([data.train.drop(training.index), data.test], ignore_index=True)
    return fitted(data, training, seed), unseen


def estimated(classifier: BeliefClassifier, posterior: Posterior, **options: Any) -> ClassShares:
    """The posterior is passed in, so that a text is predicted once for all the batches that it is in."""
    scores = SimpleNamespace(digests=posterior._digests, proba=posterior.mean, novelty=posterior.novelty)
    with (
        patch.object(classifier, "_scores", lambda *_: [scores]),
        warnings.catch_warnings(action="ignore"),  # they are counted from the result
    ):
        return classifier.estimate_shares(posterior.texts, **{"draws": _DRAWS, **options})


def _note(figures: Figures, kind: str, lower: Any, upper: Any, truth: np.ndarray) -> np.ndarray:
    held = np.asarray((lower <= truth) & (truth <= upper))
    figures[f"held {kind}"] += list(held)
    figures[f"width {kind}"] += list(upper - lower)
    return held


def means(figures: Figures) -> Record:
    return {name: np.mean(values) for name, values in figures.items()}


@stored
def shares(name: str, per_class: int, seed: int) -> Record:
    from quapy.method.aggregative import EMQ, PACC

    training = share_data(name).few_shot(per_class, seed)
    classifier, unseen = _fit(share_data(name), training, seed)
    texts, labels = unseen["text"].to_numpy(), np.searchsorted(classifier.classes_, unseen["label"])
    logistic = TunedLogistic(ENCODER, seed).fit(training["text"], training["label"])
    y = np.searchsorted(classifier.classes_, training["label"])
    pacc = PACC(clone(logistic.model_)).fit(ENCODER.encode(training["text"], progress=False), y)
    known, vectors = classifier.posterior(texts), ENCODER.encode(texts, progress=False)
    of_logistic = logistic.predict_proba(texts)
    population, usual = Population(labels, np.random.default_rng(seed)), np.bincount(y) / len(y)
    figures: Figures = defaultdict(list)
    for _ in range(REPEATS):
        truth = population.shifted_shares()
        (rows,) = population.batches(truth)
        own = np.bincount(labels[rows], minlength=len(truth)) / len(rows)
        estimate, posterior = estimated(classifier, known[rows]), known[rows]
        table, told = estimate.to_frame(), pd.Series(truth, classifier.classes_)
        points = {
            "ours": table["share"],
            "mean": posterior.mean.mean(0),
            "EMQ": EMQ.EM(usual, of_logistic[rows])[0],
            "PACC": pacc.predict(vectors[rows]),
            "told": classifier.predict_proba(texts[rows], class_shares=told).mean(0),
        }
        for method, point in points.items():
            figures[f"error {method}"].append(np.abs(point - own).mean())
        held = _note(figures, "shifted", table["lower"], table["upper"], truth)
        figures["held doubled"] += list(held[truth >= 2 * usual])
        figures["held own"] += list((table["lower"] <= own) & (own <= table["upper"]))
        figures["warned"].append(bool(estimate.cautions))

        (rows,) = population.batches(usual)
        table = estimated(classifier, known[rows]).to_frame()
        _note(figures, "unshifted", table["lower"], table["upper"], usual)

        first, second = population.shifted_shares(2), population.shifted_shares(2)
        for kind, other in {"change": second, "no change": first}.items():
            rows, groups = (
                np.concatenate(population.batches(first, other)),
                np.repeat([1, 2], population.size),
            )
            table = estimated(classifier, known[rows], groups=groups).difference(1, 2)
            _note(figures, kind, table["lower"], table["upper"], other - first)
    for _ in range(REPEATS):
        dominant, rows = population.dominated_batch()
        table = estimated(classifier, known[rows]).to_frame().iloc[[dominant]]
        _note(figures, "dominant", table["lower"], table["upper"], np.array([DOMINANT]))
        figures["share dominant"] += list(table["share"])
    return means(figures)


def length_rank(rows: pd.DataFrame, pct: bool) -> pd.Series:
    return rows["text"].str.len().groupby(rows["label"]).rank(method="first", pct=pct)


@stored
def audited_shares(name: str, per_class: int, seed: int) -> Record:
    """The fit sees each class's short texts, and the batches hold its long ones."""
    from ppi_py import ppi_mean_ci

    data = share_data(name)
    short = (length_rank(data.train, pct=True) <= 0.4) | (length_rank(data.train, pct=False) <= per_class)
    classifier, unseen = _fit(data, replace(data, train=data.train[short]).few_shot(per_class, seed), seed)
    unseen = unseen[length_rank(unseen, pct=True) > 0.5]
    texts, labels = unseen["text"].to_numpy(), np.searchsorted(classifier.classes_, unseen["label"])
    population, known = Population(labels, np.random.default_rng(seed)), classifier.posterior(texts)
    figures: Figures = defaultdict(list)
    for _ in range(REPEATS):
        truth = population.shifted_shares()
        (rows,) = population.batches(truth)  # in random order
        plain = estimated(classifier, known[rows])
        audit = dict(enumerate(classifier.classes_[labels[rows[:AUDITED]]]))
        for kind, estimate in {
            "plain": plain,
            "ours": estimated(classifier, known[rows], audit=audit),
        }.items():
            table = estimate.to_frame()
            _note(figures, kind, table["lower"], table["upper"], truth)
        figures["warned"].append(bool(plain.cautions))

        found = np.eye(len(truth))[labels[rows[:AUDITED]]]
        bounds = [binomtest(int(count), AUDITED).proportion_ci(0.9, "wilson") for count in found.sum(0)]
        lower, upper = np.transpose(bounds)
        _note(figures, "alone", lower, upper, truth)
        proba = classifier.predict_proba(texts[rows], class_shares=plain)
        bounds = [
            ppi_mean_ci(y, p[:AUDITED], p[AUDITED:], 0.1) for y, p in zip(found.T, proba.T, strict=True)
        ]
        lower, upper = np.reshape(bounds, (-1, 2)).T.clip(0, 1)
        _note(figures, "ppi", lower, upper, truth)
    return means(figures)


def _table(measure: Any, columns: dict[str, tuple[str, ...]], decimals: int = 1) -> list[Record]:
    """Each column has one figure, or a share held and then a width in brackets."""
    rows = []
    for name, per_class in CELLS:
        mean = 100 * pd.DataFrame([measure(name, per_class, seed) for seed in SEEDS]).mean(numeric_only=True)
        row = {"Data set": name, "Rows per class": per_class}
        for heading, (figure, *width) in columns.items():
            row[heading] = f"{mean[figure]:.{decimals}f}" + "".join(f" ({mean[key]:.1f})" for key in width)
        rows.append(row)
    return rows


def _interval(kind: str) -> tuple[str, str]:
    return f"held {kind}", f"width {kind}"


def tables() -> Tables:
    methods = {
        "`estimate_shares`": "ours",
        "Mean probability": "mean",
        "EMQ": "EMQ",
        "PACC": "PACC",
        "Told the source's shares": "told",
    }
    intervals = {
        "Shifted": _interval("shifted"),
        "Doubled classes": ("held doubled",),
        "A class at 80%": _interval("dominant"),
        "Unshifted": _interval("unshifted"),
        "A change": _interval("change"),
        "No change": _interval("no change"),
    }
    audits = {"With the audit": "ours", "Audit alone": "alone", "ppi-python": "ppi", "No audit": "plain"}
    return {
        "share-errors": _table(shares, {heading: (f"error {key}",) for heading, key in methods.items()}, 2),
        "share-intervals": _table(shares, intervals, 0),
        "share-audits": _table(
            audited_shares, {heading: _interval(key) for heading, key in audits.items()}, 0
        ),
    }
