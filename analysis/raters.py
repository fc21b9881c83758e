"""Raters and language models, beside crowd-kit, cleanlab and ppi-python. It needs the extra ``raters``."""

from __future__ import annotations

import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import KFold, cross_val_predict

from pyro_corrbm import BeliefClassifier, metrics

from .blocks import ANSWERED
from .data import ENCODER, dataset
from .markdown import Tables, estimate
from .store import Record, stored

VOTES, DRAWS, CHECK_DRAWS, _CHECKED = (1, 3, 5), range(5), range(20), 60
#: How raters err together: the spread of a text's own logits, and the share of texts with a decoy.
WAYS = {"Not at all": (0.0, 0.0), "Shared noise": (1.5, 0.0), "A decoy on a fifth of the texts": (0.0, 0.2)}
TEXTS = {"weak": 0.5, "telling": 2.0}


def _scores(method: str, truth: pd.Series, proba: pd.DataFrame) -> Record:
    found = metrics.summary(truth, proba.loc[truth.index], classes=proba.columns)
    return {f"{method} {name}": found[name] for name in ("accuracy", "nll", "ece")}


def _consensus(classifier: BeliefClassifier, texts: pd.Series) -> pd.DataFrame:
    return pd.DataFrame(
        classifier.consensus_proba_, texts.iloc[classifier.consensus()["row"]], classifier.classes_
    )


def _by_crowdlab(votes: pd.DataFrame, seed: int) -> pd.DataFrame:
    """As its tutorial does, with out-of-fold probabilities from a classifier of the majority's labels."""
    from cleanlab.multiannotator import get_label_quality_multiannotator, get_majority_vote_label

    codes, classes = pd.factorize(votes["label"])
    wide = votes.assign(label=codes.astype(float)).pivot_table("label", "text", "rater", "first")
    model = LogisticRegressionCV(Cs=[1, 3, 10, 30], cv=3, scoring="neg_log_loss", max_iter=500)
    vectors, folds = ENCODER.encode(wide.index, progress=False), KFold(5, shuffle=True, random_state=seed)
    proba = cross_val_predict(
        model, vectors, get_majority_vote_label(wide, verbose=False), cv=folds, method="predict_proba"
    )
    found = get_label_quality_multiannotator(
        wide.reset_index(drop=True),
        proba,
        verbose=False,
        return_detailed_quality=False,
        return_annotator_stats=False,
    )["label_quality"]
    # It gives the probability of its consensus alone.
    top, chosen = (
        found["consensus_quality_score"].to_numpy()[:, None],
        np.eye(len(classes))[found["consensus_label"]],
    )
    return pd.DataFrame(np.where(chosen, top, (1 - top) / (len(classes) - 1)), wide.index, classes)


@stored
def crowd(count: int, seed: int) -> Record:
    from crowdkit.aggregation import DawidSkene

    folder = Path(os.environ["CORRBM_CSV"]).expanduser() / "weather"
    votes = pd.read_csv(folder / "votes.csv").sample(frac=1, random_state=seed).groupby("text").head(count)
    gold = pd.read_csv(folder / "gold.csv").set_index("text")["label"]
    classifier = BeliefClassifier(encoder=ENCODER, random_state=seed, progress=False)
    classifier.fit(votes["text"], votes["label"], raters=votes["rater"])
    tasks = votes.rename(columns={"text": "task", "rater": "worker"})
    record = _scores("ours", gold, _consensus(classifier, votes["text"]))
    with warnings.catch_warnings(action="ignore"):
        record |= _scores("dawid_skene", gold, DawidSkene(n_iter=100).fit_predict_proba(tasks))
        # CROWDLAB refuses one vote a text.
        return record | (_scores("crowdlab", gold, _by_crowdlab(votes, seed)) if count > 1 else {})


@stored
def erring_together(way: str, text: str, count: int, seed: int) -> Record:
    """600 vectors of four classes, each labelled by so many of 15 raters with slopes from 0.4 to 1.3."""
    rng, (noise, decoys), marks = np.random.default_rng(seed), WAYS[way], np.eye(4)
    truth, skills = rng.integers(4, size=600), rng.uniform(0.4, 1.3, 15)
    misleading = marks[truth] + 2.5 * marks[(truth + rng.integers(1, 4, 600)) % 4]
    logits = np.where(rng.random((600, 1)) < decoys, misleading, 3 * marks[truth]) + noise * rng.normal(
        size=(600, 4)
    )
    texts, raters = np.arange(600).repeat(count), np.concatenate([rng.permutation(15)[:count] for _ in truth])
    labels = np.array([*"abcd"])[
        (logits[texts] * skills[raters, None] + rng.gumbel(size=(len(texts), 4))).argmax(1)
    ]
    vectors = TEXTS[text] * marks[truth] + rng.normal(size=(600, 4))
    classifier = BeliefClassifier(encoder=None, random_state=seed, progress=False).fit(
        vectors[texts], labels, raters=raters
    )
    smoothed = (pd.crosstab(texts, labels).to_numpy() + 0.5) / (count + 2)
    return {
        method: metrics.negative_log_likelihood(truth, proba, classes=range(4))
        for method, proba in {"ours": classifier.consensus_proba_, "smoothed": smoothed}.items()
    }


@stored
def checked_models(name: str, seed: int) -> Record:
    """Three language models label every text, and people's labels of 60 random ones are trusted."""
    from ppi_py import ppi_mean_ci

    rows = dataset(name).train.sample(frac=1, random_state=seed).set_index("text")
    truth, answers = rows.pop("label"), rows
    lines = (
        answers.assign(people=truth[:_CHECKED])
        .reset_index()
        .melt("text", var_name="rater", value_name="label")
    )
    classifier = BeliefClassifier(encoder=ENCODER, random_state=seed, progress=False)
    classifier.fit(lines["text"], lines["label"], raters=lines["rater"], trusted="people")
    record = _scores("ours", truth[_CHECKED:], _consensus(classifier, lines["text"]))

    # The rivals are told which model is the best on all texts. Its answers get the checks' confusion.
    best = answers[answers.eq(truth, axis=0).mean().idxmax()]
    counts = (
        pd.crosstab(best[:_CHECKED], truth[:_CHECKED])
        .reindex(index=best.unique(), columns=classifier.classes_)
        .fillna(0)
        + 1
    )
    record |= _scores(
        "model", truth[_CHECKED:], counts.div(counts.sum(axis=1), axis=0).loc[best].set_axis(best.index)
    )
    record["raw accuracy"] = np.mean(best[_CHECKED:] == truth[_CHECKED:])

    has, said = (1.0 * (own.to_numpy()[:, None] == classifier.classes_) for own in (truth, best))
    intervals = {
        "ours": classifier.estimate_shares(rows.index).to_frame()[["lower", "upper"]].to_numpy(),
        "wilson": [
            binomtest(int(count), _CHECKED).proportion_ci(0.9, "wilson") for count in has[:_CHECKED].sum(0)
        ],
        "ppi": [
            np.ravel(ppi_mean_ci(y[:_CHECKED], p[:_CHECKED], p[_CHECKED:], 0.1))
            for y, p in zip(has.T, said.T, strict=True)
        ],
    }
    for method, bounds in intervals.items():
        lower, upper = np.transpose(bounds)
        record[f"{method} held"] = np.mean((lower <= has.mean(0)) & (has.mean(0) <= upper))
        record[f"{method} width"] = np.mean(upper - lower)
    return record


def _crowd(count: int) -> Record:
    runs = pd.DataFrame([crowd(count, seed) for seed in DRAWS])
    titles = {"ours": "CorrBM", "dawid_skene": "Dawid–Skene", "crowdlab": "CROWDLAB"}
    cells = {
        title: f"{estimate(100 * runs[f'{key} accuracy'], 1)} / {runs[f'{key} ece'].mean():.3f}"
        for key, title in titles.items()
        if f"{key} accuracy" in runs
    }
    return {"Votes a text": count, **cells}


def _together(way: str) -> Record:
    def cell(text: str, count: int) -> str:
        mean = pd.DataFrame([erring_together(way, text, count, seed) for seed in DRAWS]).mean(
            numeric_only=True
        )
        return f"{mean['ours']:.2f} / {mean['smoothed']:.2f}"

    return {"Raters err together": way} | {
        f"{text.title()} text, {count} votes": cell(text, count) for text in TEXTS for count in (3, 10)
    }


def _models(name: str) -> Record:
    mean = pd.DataFrame([checked_models(name, seed) for seed in CHECK_DRAWS]).mean(numeric_only=True)
    methods = {"Consensus": "ours", "Best model, calibrated": "model"}
    intervals = {"Our shares": "ours", "Wilson": "wilson", "ppi-python": "ppi"}
    return {
        "Data": name,
        **{
            title: f"{100 * mean[f'{key} accuracy']:.1f} / {mean[f'{key} nll']:.2f}"
            for title, key in methods.items()
        },
        "Its own answers": f"{100 * mean['raw accuracy']:.1f}",
        **{
            title: f"{mean[f'{key} held']:.0%} / {100 * mean[f'{key} width']:.1f}"
            for title, key in intervals.items()
        },
    }


def tables() -> Tables:
    return {
        "raters-crowd": list(map(_crowd, VOTES)),
        "raters-together": list(map(_together, WAYS)),
        "raters-models": list(map(_models, ANSWERED)),
    }
