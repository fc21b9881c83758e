"""The published comparison of BM, CorrBM and MC dropout, on public data with 10 rows a class."""

from __future__ import annotations

import time

import numpy as np
import pandas as pd
from sklearn.base import clone

from pyro_corrbm import Encoder, plots

from .data import ENCODER, MINILM, SEEDS, SETS, dataset, training_rows, validation_rows
from .markdown import METRICS, ROOT, Tables, cells, estimate
from .methods import (
    BM,
    DEFAULT,
    DROPOUT,
    LOGISTIC,
    PUBLISHED,
    TAXONOMY,
    WEIGHT_SPACE,
    build,
    build_plain,
    score,
)
from .speed import DRAWS
from .store import CACHE, Record, stored
from .timing import one_thread

ROWS = "10 per class"
METHODS = (PUBLISHED, DEFAULT, WEIGHT_SPACE, BM, LOGISTIC)
# Each dropout draw is a pass of the encoder, so it is scored on this many test rows, new for each seed.
DROPOUT_ROWS = {"clinc150": 600, "banking77": 500, "arxiv": 200}
_SHOWN = (
    "accuracy",
    "nll",
    "ece",
    "ece_floor",
    "coverage",
    "width",
    "ranking_accuracy",
    "ranking_cross_listing",
)
SETFIT = "SetFit"
_SAMPLED_TEXTS = {"clinc150": 32, "banking77": 24, "arxiv": 2}


@stored
def on_embeddings(method: str, name: str, seed: int, test_rows: int | None) -> Record:
    training, test = training_rows(name, ROWS, seed), dataset(name).test
    if test_rows is not None:
        test = test.sample(test_rows, random_state=seed)
    classifier = build_plain(method, name, seed).fit(training["text"], training["label"])
    return score(name, test["label"], classifier.predict_proba(test["text"]), classifier.classes_)


def _runs(method: str, name: str, test_rows: int | None = None) -> pd.DataFrame:
    return pd.DataFrame(on_embeddings(method, name, seed, test_rows) for seed in SEEDS).select_dtypes(
        "number"
    )


@stored
def against_setfit(method: str, seed: int) -> Record:
    """banking77 with 5 rows a class. The time includes encoding, so no cache is used."""
    training, test = training_rows("banking77", "5 per class", seed), dataset("banking77").test
    if method == SETFIT:
        from .setfit_baseline import SetFit

        classifier = SetFit(MINILM, seed, CACHE / "setfit")
    else:
        classifier = build(method, "banking77", seed, clone(ENCODER).set_params(cache=None))
    # A second thread would spin between logistic regression's small products, and be counted.
    with one_thread():
        clone(ENCODER).set_params(cache=None).encode(["Loading the model is not counted."])
        start = time.process_time()
        classifier.fit(training["text"], training["label"])
        seconds = time.process_time() - start
    if method == SETFIT:
        spare = validation_rows("banking77", training, 500)
        classifier.calibrate(spare["text"], spare["label"])
    proba = classifier.predict_proba(test["text"])
    return {**score("banking77", test["label"], proba, classifier.classes_), "core_seconds": seconds}


@stored
def sampling_speed(name: str) -> Record:
    """Seconds a text for 200 draws, encoding included. The rows that a model saw do not affect this."""
    training, record = training_rows(name, "2 per class", 0), {}
    taxonomy = [TAXONOMY] if name == "clinc150" else []
    for method in (PUBLISHED, DEFAULT, *taxonomy, WEIGHT_SPACE, BM, DROPOUT):
        classifier = build_plain(method, name, 0, Encoder(MINILM, precision="float32"))
        if method == DROPOUT:
            classifier.set_params(draws=DRAWS)
        classifier.fit(training["text"], training["label"])
        for seed in SEEDS:
            texts = dataset(name).test["text"].sample(_SAMPLED_TEXTS[name], random_state=seed)
            start = time.perf_counter()
            classifier.posterior(texts).sample(DRAWS, seed)
            record[f"{method} {seed}"] = (time.perf_counter() - start) / len(texts)
    return record


def _sampling_times(method: str, name: str) -> np.ndarray:
    return np.array([sampling_speed(name)[f"{method} {seed}"] for seed in SEEDS])


def _table(name: str) -> list[Record]:
    def row(method: str, test_rows: int | None = None) -> Record:
        times = np.empty(0) if method == LOGISTIC else _sampling_times(method, name)
        return {
            "Method": method + (f" ({test_rows} test rows)" if test_rows else ""),
            **cells(_runs(method, name, test_rows), _SHOWN),
            "200 draws, ms a text": estimate(1000 * times, 1),
        }

    methods = (*METHODS[:2], TAXONOMY, *METHODS[2:]) if name == "clinc150" else METHODS
    return [*map(row, methods), row(DROPOUT, DROPOUT_ROWS[name]), row(DEFAULT, DROPOUT_ROWS[name])]


def _draw_figure() -> None:
    tidy = []
    for method in (*METHODS, DROPOUT):
        scores = _runs(method, "clinc150", DROPOUT_ROWS["clinc150"] if method == DROPOUT else None)
        for metric in ("accuracy", "nll", "ranking_accuracy"):  # ECE would depend on the number of rows
            heading, factor, _ = METRICS[metric]
            tidy.append((method, heading, factor * scores[metric].mean(), factor * scores[metric].sem()))
    figure = plots.comparison(pd.DataFrame(tidy, columns=["classifier", "metric", "mean", "se"]))
    figure.savefig(ROOT / "docs" / "comparison.png", dpi=110)


def tables() -> Tables:
    result = {f"comparison-{name}": _table(name) for name in SETS}
    _draw_figure()
    result["setfit"] = [
        {"Method": method, **cells(pd.DataFrame([record]), _SHOWN[:3])}
        | {"Training, core-seconds": f"{record['core_seconds']:.0f}"}
        for method in (DEFAULT, LOGISTIC, SETFIT)
        for record in [against_setfit(method, 0)]
    ]
    return result
