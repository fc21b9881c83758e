"""Labelling projects that start from the names of the classes and a pool of texts."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np
import pandas as pd

from pyro_corrbm import BeliefClassifier
from pyro_corrbm._data.random_sample import ONE_IN

from .data import SEEDS, dataset, unlabelled_rows
from .markdown import ROOT, Tables, estimate
from .methods import DEFAULT, build, score
from .store import Record, stored

OURS, MARGIN, RANDOM, NO_POOL = "coverage", "margin", "random", "random, without the pool"
STRATEGIES = (OURS, MARGIN, RANDOM, NO_POOL)
# The labels after each round, and those that the tables show.
ROUNDS = {
    "banking77": ((77, 154, 231, 385, 539, 770), (231, 385, 770)),
    "clinc150": ((150, 300, 450), (450,)),
    "arxiv": ((35, 70, 105, 175, 350), (175,)),
    "news20": ((20, 40, 60, 100, 200), (60, 200)),
    "scicite": ((20, 40, 60, 100, 200), (60, 200)),
}


def _scores(classifier: BeliefClassifier, name: str) -> Record:
    test = dataset(name).test
    posterior = classifier.posterior(test["text"])
    scores = score(name, test["label"], posterior.mean, classifier.classes_)
    return {metric: scores[metric] for metric in ("accuracy", "nll", "ece", "ece_floor")}


def _rounds(name: str, strategy: str, seed: int) -> Iterator[tuple[int, Record]]:
    """The training file's labels answer for the person. The pool is in random order."""
    pool = unlabelled_rows(name, seed)
    classifier = build(DEFAULT, name, seed).set_params(classes=sorted(set(dataset(name).train["label"])))
    labelled, sizes = pool[:0], ROUNDS[name][0]
    for goal in (*sizes, None):
        rest = pool.drop(labelled.index)
        if strategy != NO_POOL or len(labelled):
            classifier.fit(
                labelled["text"], labelled["label"], unlabelled=None if strategy == NO_POOL else rest["text"]
            )
            record = _scores(classifier, name)
            if strategy in (OURS, MARGIN):
                posterior = classifier.posterior(rest["text"])
            yield len(labelled), record
        if goal is not None:
            rows = np.arange(goal - len(labelled))
            if strategy in (OURS, MARGIN):
                rows = posterior.label_next(len(rows), strategy)["row"].to_numpy()
            labelled = pd.concat([labelled, rest.iloc[rows]])


@stored
def labelling(name: str, strategy: str, seed: int) -> Record:
    # Margin picks are the plain ones that other tools make, with no random part.
    one_in = 10**9 if strategy == MARGIN else ONE_IN
    with warnings.catch_warnings(), patch("pyro_corrbm._posterior.choosing.ONE_IN", one_in):
        warnings.filterwarnings("ignore", ".*(uncalibrated|not calibrated|held out|Go on labelling)")
        rounds = list(_rounds(name, strategy, seed))
    return {f"{metric} {labels}": value for labels, record in rounds for metric, value in record.items()}


def _runs(name: str, strategy: str) -> pd.DataFrame:
    return pd.DataFrame([labelling(name, strategy, seed) for seed in SEEDS])


def _accuracies(name: str, labels: int) -> Record:
    row = {"Data set": name, "Labels": labels}
    for strategy in STRATEGIES:
        runs = _runs(name, strategy)
        row[strategy.capitalize()] = estimate(100 * runs.get(f"accuracy {labels}", pd.Series()), 1)
    return row | {"ECE of coverage": estimate(_runs(name, OURS)[f"ece {labels}"], 3)}


def _draw_curves() -> None:
    import matplotlib.pyplot as plt

    styles = {
        OURS: ("label_next", "#0072b2", "o-"),
        MARGIN: ("smallest margin", "#d55e00", "s-"),
        RANDOM: ("random", "#555555", "^-"),
        NO_POOL: ("random, unlabelled texts unused", "#999999", "v--"),
    }
    figure, axes = plt.subplots(2, 3, figsize=(10.5, 6), layout="constrained")
    for ax, (name, (sizes, _)) in zip(axes.flat, ROUNDS.items(), strict=False):
        for strategy, (legend, colour, line) in styles.items():
            counts = sizes if strategy == NO_POOL else (0, *sizes)
            runs = 100 * _runs(name, strategy)[[f"accuracy {count}" for count in counts]]
            mean, error = runs.mean().to_numpy(), runs.sem().to_numpy()
            ax.plot(
                counts, mean, line, color=colour, label=legend, markersize=4, zorder=3 + (strategy == OURS)
            )
            ax.fill_between(counts, mean - error, mean + error, color=colour, alpha=0.15, linewidth=0)
        classes = dataset(name).train["label"].nunique()
        ax.set(title=f"{name}, {classes} classes", xlabel="Labels", ylabel="Test accuracy, %")
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(alpha=0.25)
    axes.flat[-1].axis("off")
    axes.flat[-1].legend(*axes.flat[0].get_legend_handles_labels(), loc="center", title="Texts picked by")
    figure.savefig(ROOT / "docs" / "labelling.png", dpi=100)


def tables() -> Tables:
    points = [(name, labels) for name, (_, shown) in ROUNDS.items() for labels in shown]
    result = {
        "labelling": [_accuracies(*point) for point in points],
    }
    _draw_curves()
    return result
