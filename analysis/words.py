"""Words and long texts: the defaults beside logistic regression on embeddings and on TF-IDF."""

from __future__ import annotations

import pandas as pd

from .data import SETS, WITH_NOTICE
from .markdown import Tables, estimate
from .methods import DEFAULT, LOGISTIC, NO_WORDS, TF_IDF, runs
from .store import Record

CELLS = [
    *((name, count) for name in (*SETS, "news20") for count in (10, 50)),
    *(("scicite", count) for count in (10, 50, 300)),
]
METHODS = {DEFAULT: "CorrBM", NO_WORDS: "Without words", LOGISTIC: "Embeddings", TF_IDF: "TF-IDF"}
LEADS = {NO_WORDS: "Gain from the words", LOGISTIC: "Lead over embeddings", TF_IDF: "Lead over TF-IDF"}


def _runs(name: str, count: int) -> dict[str, pd.DataFrame]:
    return {method: runs(method, [name], f"{count} per class") for method in METHODS}


def _accuracy(name: str, count: int) -> Record:
    by_method = _runs(name, count)
    accuracy = {method: 100 * frame["accuracy"] for method, frame in by_method.items()}
    return {
        "Data": name,
        "Rows per class": count,
        **{title: estimate(accuracy[DEFAULT] - accuracy[rival], 1, "+") for rival, title in LEADS.items()},
        "TF-IDF's accuracy, %": f"{accuracy[TF_IDF].mean():.1f}",
        "Words' weights": ", ".join(f"{weight:g}" for weight in by_method[DEFAULT]["word_weight"]),
    }


def _means() -> list[Record]:
    cells = [_runs(*cell) for cell in CELLS]
    table = []
    for method, heading in METHODS.items():
        mean = pd.concat(cell[method] for cell in cells).mean()
        scores = {"NLL": "nll", "ECE": "ece", "Ranking": "ranking_accuracy"}
        table.append({"Method": heading} | {name: f"{mean[metric]:.3f}" for name, metric in scores.items()})
    return table


def tables() -> Tables:
    return {
        "words-accuracy": [_accuracy(*cell) for cell in [*CELLS, (WITH_NOTICE, 50)]],
        "words-means": _means(),
    }
