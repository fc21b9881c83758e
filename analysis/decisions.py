"""Novelty and conformal sets on real data."""

from __future__ import annotations

from copy import copy

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from .data import SEEDS, dataset
from .markdown import Tables, estimate
from .methods import DEFAULT, fitted
from .store import Record, stored

LEVEL = 0.95


@stored
def decisions(name: str, rows: str, seed: int) -> Record:
    data, classifier = dataset(name), fitted(DEFAULT, name, rows, seed)
    assert data.out_of_scope is not None
    known, novel = (classifier.posterior(part["text"]) for part in (data.test, data.out_of_scope))
    is_novel = np.repeat([False, True], [len(known), len(novel)])
    threshold = classifier.novelty_threshold(0.05)
    record = {
        "auroc": roc_auc_score(is_novel, np.r_[known.novelty, novel.novelty]),
        "auroc_top_probability": roc_auc_score(is_novel, -np.r_[known.mean.max(1), novel.mean.max(1)]),
        "false_alarms": np.mean(known.novelty > threshold),
        "caught": np.mean(novel.novelty > threshold),
    }
    sets = {"out_of_fold": known.conformal_sets(LEVEL)}
    if data.validation is not None:
        calibrated = copy(classifier).conformalize(data.validation["text"], data.validation["label"])
        sets["validation"] = calibrated.conformal_sets(data.test["text"], LEVEL)
    is_label = data.test["label"].to_numpy()[:, None] == classifier.classes_
    for source, members in sets.items():
        record |= {f"coverage_{source}": members[is_label].mean(), f"size_{source}": members.sum(1).mean()}
    return record


def tables() -> Tables:
    novelty, conformal = [], []
    for name in ("clinc150", "arxiv"):
        for rows, seeds in (("10 per class", SEEDS), ("all", SEEDS[:1])):
            runs = pd.DataFrame(decisions(name, rows, seed) for seed in seeds)
            setting = {"Data": name, "Rows": rows}
            novelty.append(
                setting
                | {
                    "AUROC": estimate(runs["auroc"], 4),
                    "AUROC of the top probability": estimate(runs["auroc_top_probability"], 3),
                    "False alarms, %": estimate(100 * runs["false_alarms"], 1),
                    "Novel texts caught, %": estimate(100 * runs["caught"], 1),
                }
            )
            conformal += [
                setting
                | {
                    "Calibrated on": heading,
                    "Coverage, %": estimate(100 * runs[f"coverage_{source}"], 1),
                    "Classes a set": estimate(runs[f"size_{source}"], 2),
                }
                for source, heading in (
                    ("validation", "validation file"),
                    ("out_of_fold", "out-of-fold rows"),
                )
                if f"size_{source}" in runs
            ]
    return {"novelty": novelty, "conformal": conformal}
