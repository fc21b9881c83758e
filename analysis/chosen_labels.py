"""Whether the stated figures hold when ``label_next`` chose the labels, and what its random part costs."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import pandas as pd

from pyro_corrbm import BeliefClassifier, Posterior
from pyro_corrbm._utils.hashing import places

from .data import dataset
from .markdown import Tables, estimate
from .methods import DEFAULT, build
from .store import Record, stored

NAMES = ("banking77", "clinc150", "arxiv", "scicite", "sst5", "review_nudging")
POOLS, ROUNDS = range(5), (60, 150, 300, 450, 600)
ERROR_RATES = (0.05, 0.1, 0.2)
_POOL, _FRESH, _RARE = 2000, 500, 0.05


def abstention(classifier: BeliefClassifier, posterior: Posterior, is_label: np.ndarray) -> Record:
    """For each rate at a confidence of 0.9: the share answered, and whether those erred more often."""
    wrong, record = ~is_label[np.arange(len(posterior)), posterior.mean.argmax(1)], {}
    for rate in ERROR_RATES:
        answered = posterior.mean.max(1) >= classifier.abstention_threshold(rate, confidence=0.9)
        record[f"answered_{rate}"] = answered.mean()
        record[f"exceeded_{rate}"] = float((answered & wrong).sum() > rate * answered.sum())
    return record


def _figures(
    classifier: BeliefClassifier, posterior: Posterior, pool: pd.DataFrame, rest: pd.DataFrame
) -> Record:
    """What was stated, beside the truth about the ``rest`` of the pool, which has no labels."""
    is_label = rest["label"].to_numpy()[:, None] == classifier.classes_
    right = is_label[np.arange(len(rest)), posterior.mean.argmax(1)]
    record = {
        "accuracy": right.mean(),
        **posterior.outlook(),
        "sets": posterior.conformal_sets()[is_label].mean(),
        "false_alarms": np.mean(posterior.novelty > classifier.novelty_threshold()),
    }
    for part, rows in {"pool": pool, "rest": rest}.items():
        table = classifier.estimate_shares(rows["text"], draws=400).to_frame()
        truth = table["label"].map(rows["label"].value_counts(normalize=True)).fillna(0)
        held = truth.between(table["lower"], table["upper"])
        record[f"{part}_held"] = held.mean()
        if (truth < _RARE).any():
            record[f"{part}_rare_held"] = held[truth < _RARE].mean()
    return record | abstention(classifier, posterior, is_label)


def _rounds(name: str, random_part: bool, seed: int) -> Iterator[tuple[int, Record]]:
    """The documented loop. The training file's labels answer for the person."""
    rows = dataset(name).train.drop_duplicates("text").sample(frac=1, random_state=seed)
    fresh, pool, labelled = rows[:_FRESH], rows[_FRESH : _FRESH + _POOL], rows[:0]
    classifier = build(DEFAULT, name, seed).set_params(classes=sorted(set(rows["label"])))
    for goal in (*ROUNDS, None):
        classifier.fit(labelled["text"], labelled["label"], unlabelled=pool["text"])
        posterior = classifier.posterior((rest := pool.drop(labelled.index))["text"])
        if len(labelled):
            record = _figures(classifier, posterior, pool, rest) if random_part else {}
            is_label, new = (
                fresh["label"].to_numpy()[:, None] == classifier.classes_,
                classifier.posterior(fresh["text"]),
            )
            record["fresh"] = is_label[np.arange(_FRESH), new.mean.argmax(1)].mean()
            if random_part:
                record["fresh_sets"] = new.conformal_sets()[is_label].mean()
                record["fresh_alarms"] = np.mean(new.novelty > classifier.novelty_threshold())
            yield len(labelled), record
        if goal is not None:
            labelled = pd.concat([labelled, rest.iloc[posterior.label_next(goal - len(labelled))["row"]]])


@stored
def chosen_labels(name: str, random_part: bool, seed: int) -> Record:
    # A text keeps its place in every pool. Pools from one file would share their samples, so each is turned.
    turned = lambda digests: (places(digests) + seed * 0.618) % 1  # noqa: E731
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        for module in ("_data.random_sample", "_posterior.audit"):
            stack.enter_context(patch(f"pyro_corrbm.{module}.places", turned))
        if not random_part:
            stack.enter_context(patch("pyro_corrbm._posterior.choosing.ONE_IN", 10**9))
        rounds = list(_rounds(name, random_part, seed))
    return {f"{figure} {labels}": value for labels, record in rounds for figure, value in record.items()}


def _runs(name: str, random_part: bool = True) -> pd.DataFrame:
    """In percent, by pool and round."""
    records = pd.DataFrame([chosen_labels(name, random_part, seed) for seed in POOLS]).filter(like=" ")
    records.columns = pd.MultiIndex.from_tuples([(key.split()[0], int(key.split()[1])) for key in records])
    return 100 * records.stack().rename_axis(["pool", "labels"])


def _by_pool(values: pd.Series, sign: str = "") -> str:
    return estimate(values.groupby("pool").mean(), 1, sign)


def _outlook(name: str) -> Record:
    runs = _runs(name)
    miss, width = runs["now"] - runs["accuracy"], runs["now_upper"] - runs["now_lower"]
    held = runs["accuracy"].between(runs["now_lower"], runs["now_upper"])
    return {
        "Data set": name,
        "Accuracy, %": f"{runs['accuracy'].mean():.1f}",
        "`now` less the accuracy": _by_pool(miss, "+"),
        "Typical miss": f"{miss.abs().mean():.1f}",
        "Interval holds, %": f"{100 * held.mean():.0f}",
        "Width from 300 labels": f"{width.loc[:, 300:].mean():.1f}",
        "Cost of the random part": _by_pool(_runs(name, False)["fresh"] - runs["fresh"]),
    }


def _decisions(name: str) -> Record:
    runs = _runs(name)
    alarms = runs[["false_alarms", "fresh_alarms"]].groupby("labels").mean()
    shares = {"Pool's shares": "pool", "Shares of the rest": "rest"}
    return {
        "Data set": name,
        "Sets, on the rest": _by_pool(runs["sets"]),
        "Sets, on new texts": _by_pool(runs["fresh_sets"]),
        "Novel, worst round": f"{alarms.max(axis=None):.1f}",
        **{
            heading: f"{runs[f'{part}_held'].mean():.0f}"
            + (f" ({runs[rare].mean():.0f})" if (rare := f"{part}_rare_held") in runs else "")
            for heading, part in shares.items()
        },
        "Answered (rate exceeded)": "{:.0f} ({:.0f})".format(
            *(runs.filter(like=key).mean(axis=None) for key in ("answered", "exceeded"))
        ),
    }


def tables() -> Tables:
    return {"chosen-outlook": list(map(_outlook, NAMES)), "chosen-decisions": list(map(_decisions, NAMES))}
