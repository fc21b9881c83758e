"""The defaults beside tuned logistic regression, from 2 rows a class to all of them."""

from __future__ import annotations

import numpy as np
import pandas as pd

from pyro_corrbm import BeliefClassifier

from .data import ENCODER, SEEDS, SETS, dataset, training_rows
from .markdown import Tables, cells
from .methods import DEFAULT, DESCRIBED, LABELS_ONLY, LOGISTIC, TAXONOMY, TF_IDF, runs, score
from .store import Record, stored

_SHOWN = ("accuracy", "macro_f1", "nll", "ece", "ece_floor")
_RIVALS = (LOGISTIC, DESCRIBED)


@stored
def meaningless_names(name: str, labelling: str, seed: int) -> Record:
    """Fit with 2 rows a class, which are called C17 and the like, or numbered and so not described."""
    training, test = training_rows(name, "2 per class", seed), dataset(name).test
    classes = np.random.default_rng(seed).permutation(np.unique(training["label"]))
    codes = [f"C{i:03}" if labelling == "codes" else i for i in range(len(classes))]
    labels = training["label"].map(dict(zip(classes, codes, strict=True)))
    classifier = BeliefClassifier(encoder=ENCODER, random_state=seed, progress=False)
    proba = classifier.fit(training["text"], labels).predict_proba(test["text"])
    return score(name, test["label"], proba, classes)


def _by_set(rows: str, methods: tuple[str, ...], names: tuple[str, ...] = SETS) -> list[Record]:
    return [
        {"Data": name, "Method": method, **cells(runs(method, [name], rows), _SHOWN)}
        for name in names
        for method in methods
    ]


def _gains() -> list[Record]:
    settings = [("2 per class", SETS), ("10 per class", SETS), ("800 random", ("arxiv",))]
    return [
        {"Rows": rows, "Data": names[0] if len(names) == 1 else "mean of three", "Against": rival}
        | cells(runs(DEFAULT, names, rows) - runs(rival, names, rows), _SHOWN[:4], "+")
        for rows, names in settings
        for rival in _RIVALS
    ]


def _names() -> list[Record]:
    table = [{"Labels": "their real names", **cells(runs(LABELS_ONLY, SETS, "2 per class"), _SHOWN)}]
    for labelling, heading in (("codes", "codes such as `C017`"), ("numbers", "integers")):
        records = pd.DataFrame(meaningless_names(name, labelling, seed) for name in SETS for seed in SEEDS)
        table.append({"Labels": heading, **cells(records.groupby("seed").mean(numeric_only=True), _SHOWN)})
    return table


def _headline() -> list[Record]:
    def summary(method: str, rows: str) -> str:
        mean = runs(method, SETS, rows).mean()
        return f"{100 * mean['accuracy']:.1f}% / {mean['nll']:.2f} / {mean['ece']:.3f}"

    return [
        {"Training rows": rows, **{method: summary(method, rows) for method in (DEFAULT, *_RIVALS, TF_IDF)}}
        for rows in ("2 per class", "10 per class", "all")
    ]


def tables() -> Tables:
    methods = (DEFAULT, *_RIVALS)
    return {
        "two-rows": _by_set("2 per class", methods),
        "ten-rows": _by_set("10 per class", methods),
        "imbalanced": _by_set("800 random", methods, ("arxiv",)),
        "all-rows": [
            {
                "Data": name,
                "Method": method,
                **cells(runs(method, [name], "all"), (*_SHOWN, "ranking_accuracy")),
            }
            for name in SETS
            for method in (methods if name != "clinc150" else (DEFAULT, TAXONOMY, *_RIVALS))
        ],
        "gains": _gains(),
        "names": _names(),
        "headline": _headline(),
    }
