"""Several labels a text: scores beside one-vs-rest regression, intervals, shares, time and memory."""

from __future__ import annotations

import os
import resource
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache, lru_cache, partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from pyro_corrbm import BeliefClassifier, metrics

from .data import ENCODER, SEEDS, dataset
from .markdown import Tables, estimate
from .one_vs_rest import OneVsRest
from .store import CACHE, Record, stored
from .timing import in_turns, processor, timed

NAMES, SIZES = ("nlupp", "goemotions", "reuters"), (100, 400, 0)  # 0 is all rows
DEFAULT, PLAIN, EMBEDDINGS, TF_IDF = "CorrBM", "CorrBM, embedding alone", "Embeddings", "TF-IDF"
SHARE_DRAWS, _AUDITED, _SHIFTED, _RARE = range(10), 300, 1000, 0.02
warnings.filterwarnings("ignore", "No text has the labels|No labelled text of|.* are novel")


@cache
def labelled(name: str, part: str) -> pd.DataFrame:
    """A column of 0 and 1 for each of the training file's labels, indexed by the texts."""
    rows = pd.read_csv(
        Path(os.environ["CORRBM_CSV"]).expanduser() / name / f"{part}.csv", keep_default_na=False
    )
    table = rows["labels"].str.get_dummies().drop(columns="", errors="ignore").set_axis(rows["text"])
    return table if part == "train" else table.reindex(columns=labelled(name, "train").columns, fill_value=0)


def sample(name: str, rows: int, seed: int) -> pd.DataFrame:
    return labelled(name, "train").sample(rows, random_state=seed) if rows else labelled(name, "train")


@lru_cache(maxsize=4)
def fitted(method: str, name: str, rows: int, seed: int) -> Any:
    """Ours is told the labels' names, and nothing else of them."""
    table = sample(name, rows, seed)
    if method in (EMBEDDINGS, TF_IDF):
        return OneVsRest(ENCODER if method == EMBEDDINGS else None, seed).fit(table.index, table.to_numpy())
    blocks: dict[str, Any] = {"words": False, "layers": False} if method == PLAIN else {}
    return BeliefClassifier(encoder=ENCODER, random_state=seed, progress=False, **blocks).fit(
        table.index, table
    )


def _reference(method: str, name: str) -> np.ndarray:
    """What plenty of labels say of the test texts. Delete its file to measure it again."""
    if not (path := CACHE / f"reference {name} {method}.npy").exists():
        np.save(path, fitted(method, name, 0, 0).predict_proba(labelled(name, "test").index))
    return np.load(path)


@stored
def label_scores(method: str, name: str, rows: int, seed: int) -> Record:
    test, classifier = labelled(name, "test"), fitted(method, name, rows, seed)
    is_reference = method in (DEFAULT, EMBEDDINGS) and not rows
    proba = _reference(method, name) if is_reference else classifier.predict_proba(test.index)
    record = metrics.summary(test, proba, classes=test.columns, threshold=classifier.threshold_).to_dict()
    if method in (EMBEDDINGS, TF_IDF):
        return record
    posterior, given = classifier.posterior(test.index), test.to_numpy() == 1
    sets, outlook = posterior.conformal_sets(0.9), posterior.outlook()
    record["sets_hold"] = np.mean((sets & given).sum(1)[given.any(1)] / given.sum(1)[given.any(1)])
    record["outlook_holds"] = outlook["now_lower"] <= record["micro_f1"] <= outlook["now_upper"]
    if rows:
        lower, upper = (bound[proba > 0.1] for bound in posterior.interval(0.9))
        record["interval_width"] = np.mean(upper - lower)
        for key, source in {"held": EMBEDDINGS, "held_own": DEFAULT}.items():
            reference = _reference(source, name)[proba > 0.1]
            record[key] = np.mean((lower - 0.005 <= reference) & (reference <= upper + 0.005))
    return record


@stored
def label_shares(name: str, seed: int) -> Record:
    """300 of the training file's texts train the model, and audit the whole file's shares.

    Then there is no audit, and a batch is drawn from the test file with each label's odds tilted at random.
    """
    batch, classifier = labelled(name, "train"), fitted(DEFAULT, name, _AUDITED, seed)
    audit = batch.reset_index(drop=True).sample(_AUDITED, random_state=seed)
    table, truth = (
        classifier.estimate_shares(pd.Series(batch.index), audit=audit).to_frame(),
        batch.mean().to_numpy(),
    )
    wilson = np.array([binomtest(count, _AUDITED).proportion_ci(0.9, "wilson") for count in audit.sum()])
    held = (table["lower"] <= truth) & (truth <= table["upper"])

    test, rng = labelled(name, "test"), np.random.default_rng(seed)
    shifted = test.sample(
        _SHIFTED,
        weights=np.exp(test.to_numpy() @ rng.normal(0, 0.7, test.shape[1])),
        replace=True,
        random_state=seed,
    )
    blind, moved = classifier.estimate_shares(shifted.index).to_frame(), shifted.mean().to_numpy()
    return {
        "held": held.mean(),
        "rare_held": held[truth < _RARE].mean(),
        "width": (table["upper"] - table["lower"]).mean() / np.diff(wilson).mean(),
        "error": (table["share"] - truth).abs().mean() / (audit.mean() - truth).abs().mean(),
        "unaudited_held": ((blind["lower"] <= moved) & (moved <= blind["upper"])).mean(),
        "unaudited_error": (blind["share"] - moved).abs().mean()
        / np.abs(classifier.predict_proba(shifted.index).mean(0) - moved).mean(),
    }


@stored
def label_fit_seconds(cpu: str, seed: int) -> Record:
    """400 rows of nlupp, beside 400 rows of 48 of banking77's classes, from cached embeddings."""
    several, banking = sample("nlupp", 400, seed), dataset("banking77").train
    classes = banking["label"].drop_duplicates().sample(48, random_state=seed)
    one = (
        banking[banking["label"].isin(classes)]
        .sample(frac=1, random_state=seed)
        .groupby("label")
        .head(9)[:400]
    )
    fit = BeliefClassifier(encoder=ENCODER, random_state=seed, progress=False).fit
    return in_turns(
        {"several": partial(fit, several.index, several), "one": partial(fit, one["text"], one["label"])}
    )


def _many_labels() -> Record:
    """Each vector is noise around the sum of its three labels' centres."""
    rng = np.random.default_rng(0)
    centres, labels = rng.standard_normal((1000, 384), np.float32), rng.integers(1000, size=(22_000, 3))
    vectors = centres[labels].sum(1) + 2 * rng.standard_normal((22_000, 384), np.float32)
    sets, classifier = list(map(set, labels.tolist())), BeliefClassifier(encoder=None, progress=False)
    seconds = timed(classifier.fit, vectors[:20_000], sets[:20_000])[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    options: dict[str, Any] = {"classes": classifier.classes_, "threshold": classifier.threshold_}
    f1 = metrics.micro_f1(sets[20_000:], classifier.predict_proba(vectors[20_000:]), **options)
    return {"seconds": seconds, "gigabytes": peak, "micro_f1": f1}


@stored
def many_labels(cpu: str) -> Record:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_many_labels).result()


def _runs(method: str, name: str, rows: int) -> pd.DataFrame:
    return pd.DataFrame([label_scores(method, name, rows, seed) for seed in (SEEDS if rows else SEEDS[:1])])


def _scores(name: str, rows: int) -> Record:
    means = {
        method: _runs(method, name, rows).mean(numeric_only=True) for method in (DEFAULT, EMBEDDINGS, TF_IDF)
    }
    cells = {
        method: f"{100 * own['micro_f1']:.1f} / {100 * own['mean_average_precision']:.1f} / {own['nll']:.4f}"
        for method, own in means.items()
    }
    ours = means[DEFAULT]
    checks = {"ECE": f"{ours['ece']:.3f}", "Sets hold, %": f"{100 * ours['sets_hold']:.0f}"}
    return {"Data": name, "Rows": rows or "all", **cells, **checks}


def _intervals(name: str, rows: int) -> Record:
    plain, default = (_runs(method, name, rows) for method in (PLAIN, DEFAULT))
    return {
        "Data": name,
        "Rows": rows,
        "Embedding alone": estimate(100 * plain["held"], 0),
        "Default": estimate(100 * default["held"], 0),
        "Default, against its own": estimate(100 * default["held_own"], 0),
        "Outlook holds": f"{default['outlook_holds'].sum():.0f} of {len(default)}",
        "Width": f"{default['interval_width'].mean():.2f}",
    }


def _shares(name: str) -> Record:
    runs = pd.DataFrame([label_shares(name, seed) for seed in SHARE_DRAWS])
    return {
        "Data": name,
        "Held, %": estimate(100 * runs["held"], 0),
        "Of labels under 2%": estimate(100 * runs["rare_held"], 0),
        "Width ÷ Wilson's": estimate(runs["width"], 2),
        "Error ÷ counting's": estimate(runs["error"], 2),
        "No audit: held, %": estimate(100 * runs["unaudited_held"], 0),
        "No audit: error ÷ the mean probability's": estimate(runs["unaudited_error"], 2),
    }


def tables() -> Tables:
    seconds, large = (
        pd.DataFrame([label_fit_seconds(processor(), seed) for seed in SEEDS]),
        many_labels(processor()),
    )
    costs = {
        "400 rows and 48 labels": f"{seconds['several'].mean():.1f} s",
        "With 48 exclusive classes": f"{seconds['one'].mean():.1f} s",
        "20,000 vectors and 1,000 labels": f"{large['seconds']:.0f} s and {large['gigabytes']:.1f} GB",
    }
    return {
        "several-scores": [_scores(name, rows) for name in NAMES for rows in SIZES],
        "several-intervals": [_intervals(name, rows) for name in NAMES for rows in SIZES if rows],
        "several-shares": list(map(_shares, NAMES)),
        "several-costs": [costs],
    }
