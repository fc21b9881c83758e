"""What each stage and tuned constant of the default earns, on rows held out of the training files."""

from __future__ import annotations

import math
import warnings
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from pyro_corrbm import BeliefClassifier, _tuned, guides, metrics, priors

from .data import ENCODER, dataset
from .logistic import TunedLogistic
from .markdown import Tables, estimate
from .reference_intervals import interval_scores
from .store import Record, stored

NAMES = ("banking77", "clinc150", "arxiv", "news20", "scicite", "sst5")
SEEDS, PER_CLASS = (0, 1), (4, 16)
_CLASSES, _PROJECT_CLASSES, _HELD_OUT, _POOL = 16, 64, 400, 1500
DEFAULT = "the default"


class ModeOnly(guides.Structured):
    def training_stages(self) -> list[guides.ModeStage]:
        return [guides.ModeStage()]


def _neutral(**constants: float) -> dict[str, dict[str, Any]]:
    return {f"`{name}`": {name: value} for name, value in constants.items()}


# What is switched off, by the classifier's options and by the neutral values of constants, in capitals.
OF_FITS: dict[str, dict[str, Any]] = {
    "Prior: P0": {"prior": priors.Independent()},
    "Prior: the mean from names": {"prior": priors.Correlated(description_weight=0.0)},
    "Prior: the penalty on the weights": {"prior": priors.Correlated(weight_scale=None)},
    "Features: the words": {"words": False},
    "Features: the layers": {"layers": False},
    "Guide: P": {"guide": guides.Diagonal()},
    "Guide: the Adam stage": {"guide": ModeOnly()},
    "Calibration: the width": {"psi": 30.0**-2},
    "Calibration: all of it": {"calibrate": False},
}
OF_FITS |= _neutral(
    FITTED_CURVATURE=1.0,
    LOG_SCALE_SD=math.inf,
    WEIGHT_SD=0.0,
    SIGMA0_MARGIN=0.005,
    PAIR_AND_PIECE_WEIGHT=0.0,
    BLOCK_WEIGHT_SD=math.inf,
    NEGLIGIBLE_WEIGHT=0.0,
    LIGHTEST_WEIGHT=math.inf,
    LAYER_FLOOR=1e-6,
    NOVELTY_SHRINKAGE=1e6,
    NOVELTY_LOGIT_WEIGHT=0.0,
    NOVELTY_CAP=math.inf,
)
OF_PROJECTS = {"The pool": {"unlabelled": None}} | _neutral(
    LIKENESS_POWER=1,
    SHARPENING=1,
    NEIGHBOURS_SHARE=0.0,
    POOL_SHRINKAGE=1e6,
    TELLING_COSINE=1e-6,
)
SWITCHES: dict[str, dict[str, Any]] = {DEFAULT: {}} | OF_FITS | OF_PROJECTS


class Task(NamedTuple):
    """Some of a training file's classes. Its other classes give the texts that are out of scope."""

    rest: pd.DataFrame  # in random order
    held_out: pd.DataFrame
    out_of_scope: pd.Series
    classes: list[str]


@cache
def _task(name: str, seed: int, most: int = _CLASSES) -> Task:
    train = dataset(name).train.sample(frac=1, random_state=seed)
    classes = sorted(np.random.default_rng(seed).permutation(np.unique(train["label"]))[:most])
    own = train["label"].isin(classes)
    return Task(train[own][_HELD_OUT:], train[own][:_HELD_OUT], train["text"][~own][:_HELD_OUT], classes)


@cache
def _reference(name: str, seed: int) -> np.ndarray:
    rest, held_out, *_ = _task(name, seed)
    return TunedLogistic(ENCODER, seed).fit(rest["text"], rest["label"]).predict_proba(held_out["text"])


def _switched(switch: str, seed: int, stack: ExitStack) -> BeliefClassifier:
    stack.enter_context(warnings.catch_warnings(action="ignore"))
    for name in filter(str.isupper, SWITCHES[switch]):
        stack.enter_context(mock.patch.object(_tuned, name, SWITCHES[switch][name]))
    options = {name: value for name, value in SWITCHES[switch].items() if hasattr(BeliefClassifier(), name)}
    return BeliefClassifier(encoder=ENCODER, random_state=seed, progress=False, **options)


def _scores(labels: pd.Series, proba: np.ndarray, classes: list[str]) -> Record:
    return {
        "accuracy": metrics.accuracy(labels, proba, classes=classes),
        "nll": metrics.negative_log_likelihood(labels, proba, classes=classes),
        "ece": metrics.expected_calibration_error(labels, proba, classes=classes),
    }


@stored
def ablated_fit(switch: str, name: str, per_class: int, seed: int) -> Record:
    (rest, held_out, out_of_scope, classes), reference = _task(name, seed), _reference(name, seed)
    training, taxonomy = rest.groupby("label").head(per_class), dataset(name).taxonomy
    with ExitStack() as stack:
        classifier = _switched(switch, seed, stack).fit(training["text"], training["label"])
        posterior = classifier.posterior(held_out["text"])
        record = _scores(held_out["label"], posterior.mean, classes) | interval_scores(posterior, reference)
        if taxonomy:  # which the fit was not told
            record["ranking"] = metrics.ranking_accuracy(
                held_out["label"], posterior.mean, taxonomy, classes=classes
            )
        if len(out_of_scope):
            novelty = np.r_[posterior.novelty, classifier.posterior(out_of_scope).novelty]
            record["novelty"] = roc_auc_score(np.arange(len(novelty)) >= len(held_out), novelty)
    return record


@stored
def ablated_project(switch: str, name: str, seed: int) -> Record:
    """From the names and a pool, two rounds of label_next; the mean of the scores before and after each."""
    rest, held_out, _, classes = _task(name, seed, _PROJECT_CLASSES)
    pool, labelled, rounds = rest[:_POOL], rest[:0], list[Record]()
    with ExitStack() as stack:
        classifier = _switched(switch, seed, stack).set_params(classes=classes, words=False, layers=False)
        stack.enter_context(mock.patch("pyro_corrbm._posterior.choosing.ONE_IN", 10**9))  # no random part
        for _ in range(3):
            unlabelled = pool["text"]
            if rounds:
                chosen = classifier.posterior(pool["text"]).label_next(max(20, len(classes)))["row"]
                labelled = pd.concat([labelled, pool.iloc[chosen]])
                unlabelled = SWITCHES[switch].get("unlabelled", unlabelled)
            classifier.fit(labelled["text"], labelled["label"], unlabelled=unlabelled)
            rounds.append(_scores(held_out["label"], classifier.predict_proba(held_out["text"]), classes))
    return pd.DataFrame(rounds).mean().to_dict()


def fits(switch: str) -> pd.DataFrame:
    records = [
        ablated_fit(switch, name, size, seed) for name in NAMES for size in PER_CLASS for seed in SEEDS
    ]
    return pd.DataFrame(records).select_dtypes("number")


def projects(switch: str) -> pd.DataFrame:
    records = [ablated_project(switch, name, seed) for name in NAMES for seed in SEEDS]
    return pd.DataFrame(records).select_dtypes("number")


_COLUMNS = {
    "accuracy": ("Accuracy, points", 100, 1),
    "nll": ("NLL", 1, 3),
    "ece": ("ECE", 1, 3),
    "ranking": ("Ranking", 1, 3),
    "held": ("Held, points", 100, 1),
    "interval_width": ("Width", 1, 3),
    "novelty": ("Novelty AUROC", 1, 3),
}


def changes(switch: str, runs: Any) -> Record:
    """A cell is empty where the switch cannot reach that figure, and so nothing changed at all."""
    values = runs(DEFAULT) if switch == DEFAULT else runs(switch) - runs(DEFAULT)
    cells = {
        heading: estimate(unit * values[key].dropna(), digits, "" if switch == DEFAULT else "+")
        if values[key].abs().max() > 1e-5
        else ""
        for key, (heading, unit, digits) in _COLUMNS.items()
        if key in values
    }
    return {"Without": switch if switch != DEFAULT else "Nothing: the default itself", **cells}


def tables() -> Tables:
    return {
        "ablation-fits": [changes(switch, fits) for switch in (DEFAULT, *OF_FITS)],
        "ablation-projects": [changes(switch, projects) for switch in (DEFAULT, *OF_PROJECTS)],
    }
