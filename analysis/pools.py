"""What unlabelled texts add to random labels."""

from __future__ import annotations

import pandas as pd

from .data import SEEDS, dataset, training_rows, unlabelled_rows
from .markdown import Tables, estimate
from .methods import DEFAULT, build, score
from .store import Record, stored

TOPICAL = ("banking77", "clinc150", "arxiv", "news20")
NONE, CLEAN, MIXED = "none", "clean", "a fifth out of scope"


def _out_of_scope(name: str, count: int) -> pd.Series:
    """The set's own such texts, as far as they go, and then texts of a like length from another set."""
    data = dataset(name)
    other = {"clinc150": "scicite", "banking77": "scicite", "news20": "arxiv"}.get(name, "news20")
    # A bank's customers also ask what clinc150 leaves out.
    own = dataset("clinc150").out_of_scope if name == "banking77" else data.out_of_scope
    borrowed = unlabelled_rows(other, 0)["text"]
    return pd.concat([borrowed[:0] if own is None else own["text"], borrowed])[:count]


def _pool(name: str, kind: str, seed: int) -> pd.Series | None:
    rows = unlabelled_rows(name, seed)
    if kind == MIXED:
        return pd.concat([rows["text"][len(rows) // 5 :], _out_of_scope(name, len(rows) // 5)])
    return rows["text"] if kind == CLEAN else None


@stored
def pools(name: str, per_class: int, kind: str, seed: int) -> Record:
    training, test = training_rows(name, f"{per_class} per class", seed), dataset(name).test
    classifier = build(DEFAULT, name, seed)
    classifier.fit(training["text"], training["label"], unlabelled=_pool(name, kind, seed))
    scores = score(name, test["label"], classifier.predict_proba(test["text"]), classifier.classes_)
    return {key: scores[key] for key in ("accuracy", "nll", "ece")} | {"pool_weight": classifier.pool_weight_}


def _runs(names: tuple[str, ...], per_class: int, kind: str) -> pd.DataFrame:
    records = [pools(name, per_class, kind, seed) for name in names for seed in SEEDS]
    return pd.DataFrame(records).groupby("seed").mean(numeric_only=True)


def _row(names: tuple[str, ...], per_class: int) -> Record:
    without = _runs(names, per_class, NONE)
    gains = {kind: _runs(names, per_class, kind) - without for kind in (CLEAN, MIXED)}
    return {
        "Data set": names[0] if len(names) == 1 else "mean of those four",
        "Rows per class": per_class,
        "Gain": estimate(100 * gains[CLEAN]["accuracy"], 1, "+"),
        "Change in NLL": estimate(gains[CLEAN]["nll"], 2, "+"),
        "Gain, a fifth out of scope": estimate(100 * gains[MIXED]["accuracy"], 1, "+"),
    }


def tables() -> Tables:
    groups = [*((name,) for name in TOPICAL), TOPICAL, ("scicite",)]
    return {"pools": [_row(names, per_class) for per_class in (2, 10) for names in groups]}
