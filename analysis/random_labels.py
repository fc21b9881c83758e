"""What a few random labels can state: shares, sets and error rates, and the accuracy beside near-copies."""

from __future__ import annotations

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from pyro_corrbm import BeliefClassifier

from .chosen_labels import ERROR_RATES, NAMES, abstention
from .data import ENCODER, dataset
from .markdown import Tables, estimate
from .methods import DEFAULT, build
from .store import Record, stored

SIZES, _BATCH, _RARE = (60, 300), 1200, (0.01, 0.05)
SEVERAL_LABELS, COPIED = ("goemotions", "reuters"), ("banking77", "scicite", "sst5")


def _shares(classifier: BeliefClassifier, batch: pd.DataFrame, labels: pd.Series, audited: bool) -> Record:
    """Beside counting the ``labels``, and against the batch's own shares."""
    table = classifier.estimate_shares(batch["text"], audit=labels if audited else None, draws=400).to_frame()
    truth, counted = (
        table["label"].map(column.value_counts(normalize=True)).fillna(0)
        for column in (batch["label"], labels)
    )
    return {
        "error": (table["share"] - truth).abs().mean(),
        "counting": (counted - truth).abs().mean(),
        "held": truth.between(table["lower"], table["upper"]).mean(),
        "width": (table["upper"] - table["lower"]).mean(),
    }


@stored
def random_labels(name: str, size: int, seed: int) -> Record:
    """The same rows of a batch both train and audit."""
    train = dataset(name).train.drop_duplicates("text")
    batch = train.sample(_BATCH, random_state=1000 * size + seed)
    rows, rest = batch[:size], batch[size:]
    with warnings.catch_warnings(action="ignore"):
        classifier = build(DEFAULT, name, seed).set_params(classes=sorted(set(train["label"])))
        posterior = classifier.fit(rows["text"], rows["label"]).posterior(rest["text"])
        is_label = rest["label"].to_numpy()[:, None] == classifier.classes_
        return {
            **_shares(classifier, batch, rows["label"], audited=True),
            **abstention(classifier, posterior, is_label),
            "sets": posterior.conformal_sets()[is_label].mean(),
        }


def _questions(name: str) -> pd.DataFrame:
    """A column of yes and no for each label that 1% to 5% of the test file's texts have."""
    path = Path(os.environ["CORRBM_CSV"]).expanduser() / name / "test.csv"
    rows = pd.read_csv(path, keep_default_na=False).drop_duplicates("text").set_index("text")
    answers = rows["labels"].str.get_dummies("|").drop(columns="", errors="ignore")
    return answers.loc[:, answers.mean().between(*_RARE)].replace({0: "no", 1: "yes"})


@stored
def rare_shares(name: str, label: str, seed: int) -> Record:
    """From 300 random labels: the shares of other texts with no audit, and of all with the 300 as one."""
    answers = _questions(name)[label]
    batch = answers.sample(frac=1, random_state=100 * seed + _questions(name).columns.get_loc(label))
    batch = batch.rename("label").reset_index()[:_BATCH]
    rows = batch[:300]
    with warnings.catch_warnings(action="ignore"):
        classifier = BeliefClassifier(
            encoder=ENCODER, classes=["no", "yes"], random_state=seed, progress=False
        )
        classifier.fit(rows["text"], rows["label"])
        audited = _shares(classifier, batch, rows["label"], audited=True)
        plain = _shares(classifier, batch[300:], rows["label"], audited=False)
    return plain | {f"audited {figure}": value for figure, value in audited.items()}


def _near_copy(text: str, rng: np.random.Generator) -> str:
    words = text.split()
    at = int(rng.integers(len(words)))
    dropped, mistyped = ([*words[:at], *put, *words[at + 1 :]] for put in ([], [words[at][:-1] + "x"]))
    return str(
        rng.choice([f"{text} Thanks.", f"Re: {text.upper()}", " ".join(dropped) + ".", " ".join(mistyped)])
    )


@stored
def near_copies(name: str, seed: int) -> Record:
    """Each of 200 texts comes twice, once with a small change."""
    rows, rng = dataset(name).train.sample(1200, random_state=seed), np.random.default_rng(seed)
    rows, fresh = rows[:200], rows[200:]
    rows = pd.concat([rows, rows.assign(text=[_near_copy(text, rng) for text in rows["text"]])])
    with warnings.catch_warnings(action="ignore"):
        classifier = build(DEFAULT, name, seed).set_params(classes=sorted(set(dataset(name).train["label"])))
        _, labels, proba = classifier.fit(rows["text"], rows["label"]).out_of_fold_
    printed = np.mean(classifier.classes_[proba.argmax(1)] == labels)
    return {"printed": printed, "fresh": classifier.score(fresh["text"], fresh["label"])}


def _runs(name: str, size: int) -> pd.DataFrame:
    # Few labels of few classes give the noisiest figures, and the quickest fits.
    draws = 80 if size == SIZES[0] and name in ("scicite", "sst5", "review_nudging") else 20
    records = [random_labels(name, size, seed) for seed in range(draws)]
    return 100 * pd.DataFrame(records).select_dtypes("number")


def _share_cells(runs: pd.DataFrame, prefix: str = "") -> Record:
    error, counting, held, width = (runs[prefix + key] for key in ("error", "counting", "held", "width"))
    ratio = error.mean() / counting.mean()
    return {
        "Error, points": f"{error.mean():.2f}",
        "Error ÷ counting's": f"{ratio:.2f} ± {(error - ratio * counting).sem() / counting.mean():.2f}",
        "Held, % (width)": f"{held.mean():.0f} ({width.mean():.1f})",
    }


def _decisions(name: str, size: int) -> Record:
    runs = _runs(name, size)
    rates = {
        f"At {rate:.0%} errors": "{:.0f} ({:.0f})".format(
            *runs[[f"answered_{rate}", f"exceeded_{rate}"]].mean()
        )
        for rate in ERROR_RATES
    }
    return {"Data set": name, "Labels": size, "90% sets hold": estimate(runs["sets"], 1), **rates}


def _rare(name: str) -> list[Record]:
    records = [rare_shares(name, label, seed) for label in _questions(name) for seed in range(2)]
    runs = 100 * pd.DataFrame(records).select_dtypes("number")
    audits = {"none": "", "the training rows": "audited "}
    return [
        {"Data set": name, "Audit": audit, **_share_cells(runs, prefix)} for audit, prefix in audits.items()
    ]


def _copies(name: str) -> Record:
    runs = 100 * pd.DataFrame([near_copies(name, seed) for seed in range(5)]).select_dtypes("number")
    return {
        "Data set": name,
        "Out of fold, %": estimate(runs["printed"], 1),
        "On new texts, %": estimate(runs["fresh"], 1),
    }


def tables() -> Tables:
    cells = [(name, size) for name in NAMES for size in SIZES]
    return {
        "own-audit": [
            {"Data set": name, "Labels": size, **_share_cells(_runs(name, size))} for name, size in cells
        ],
        "rare-shares": [row for name in SEVERAL_LABELS for row in _rare(name)],
        "random-decisions": [_decisions(*cell) for cell in cells],
        "near-copies": list(map(_copies, COPIED)),
    }
