"""Do intervals from few labels hold what a model with plenty of labels says, on real data?"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from pyro_corrbm import Encoder, Posterior

from . import methods
from .coverage_figure import draw_coverage
from .data import ENCODER, SEEDS, SETS, TRUNCATING, dataset, training_rows
from .logistic import TunedLogistic
from .markdown import Tables, cells, estimate
from .store import Record, stored

NAMES = (*SETS, "news20")
UNTUNED = ("cefr", "goemotions", "reuters")  # no constant of the width was set on these
PER_CLASS = (4, 10, 30)
FIXED_WIDTH = "CorrBM, width 1"
_TEST_ROWS, _DROPOUT_TEST_ROWS, _DROPOUT_DRAWS = 1000, 100, 40
# These two read only the embedding of a text's start, as does their reference.
_PLAIN: dict[str, dict[str, int]] = {methods.BM: {}, methods.DROPOUT: {"draws": _DROPOUT_DRAWS}}
_TOLERANCE = 0.005
_BIN_EDGES = (0.3, 0.45, 0.6, 0.75, 0.9, 0.97, 0.995)


@cache
def _reference(name: str, encoder: Encoder) -> TunedLogistic:
    train = dataset(name).train
    return TunedLogistic(encoder, seed=0).fit(train["text"], train["label"])


def interval_score(lower: np.ndarray, upper: np.ndarray, truth: np.ndarray) -> float:
    """For 90% intervals: the width, plus 20 times the distance by which the truth lies outside."""
    return float(np.mean(upper - lower + 20 * np.abs(truth - truth.clip(lower, upper))))


def score_floor(predicted: np.ndarray, truth: np.ndarray) -> float:
    """The score of an oracle that knows the truth's 5% and 95% quantiles in each bin of predictions."""
    bins = pd.Series(truth).groupby(np.digitize(predicted, _BIN_EDGES))
    lower, upper = (bins.transform("quantile", share).to_numpy() for share in (0.05, 0.95))
    return interval_score(lower, upper, truth)


def interval_scores(posterior: Posterior, reference: np.ndarray) -> Record:
    """Of the predicted classes' 90% intervals, against the reference's probabilities."""
    predicted = np.arange(len(posterior)), posterior.mean.argmax(1)
    truth, (lower, upper) = reference[predicted], (bound[predicted] for bound in posterior.interval(0.9))
    return {
        "held": np.mean((lower - _TOLERANCE <= truth) & (truth <= upper + _TOLERANCE)),
        "interval_width": np.mean(upper - lower),
        "score": interval_score(lower, upper, truth) / score_floor(posterior.mean[predicted], truth),
    }


def _fitted(method: str, name: str, rows: str, seed: int) -> Any:
    if method == FIXED_WIDTH:
        default = methods.fitted(methods.DEFAULT, name, rows, seed)
        classifier = clone(default).set_params(
            prior=default.prior_, psi=default.psi_, words=default.word_weight_, layers=default.layer_weight_
        )
    elif method in _PLAIN:
        classifier = methods.build_plain(method, name, seed).set_params(**_PLAIN[method])
    else:
        return methods.fitted(method, name, rows, seed)
    training = training_rows(name, rows, seed)
    return classifier.fit(training["text"], training["label"])


@stored
def reference_intervals(method: str, name: str, per_class: int, seed: int) -> Record:
    test = dataset(name).test.sample(frac=1, random_state=seed)
    test = test.head(_DROPOUT_TEST_ROWS if method == methods.DROPOUT else _TEST_ROWS)
    posterior = _fitted(method, name, f"{per_class} per class", seed).posterior(test["text"])
    reference = _reference(name, TRUNCATING if method in _PLAIN else ENCODER).predict_proba(test["text"])
    outlook = posterior.outlook()
    return methods.score(name, test["label"], posterior.mean, posterior.classes) | {
        **interval_scores(posterior, reference),
        "now": outlook["now"],
        "plenty": outlook["plenty"],
        "reference_accuracy": np.mean(posterior.classes[reference.argmax(1)] == test["label"]),
    }


def _runs(method: str) -> pd.DataFrame:
    # Each of dropout's draws is a pass of the encoder.
    seeds = SEEDS[:1] if method == methods.DROPOUT else SEEDS
    runs = pd.DataFrame(reference_intervals(method, *cell) for cell in product(NAMES, PER_CLASS, seeds))
    return runs.assign(
        gain=runs["plenty"] - runs["now"], true_gain=runs["reference_accuracy"] - runs["accuracy"]
    )


def _intervals(runs: pd.DataFrame) -> Record:
    return {
        "Held, %": estimate(100 * runs["held"], 0),
        "Mean width": f"{runs['interval_width'].mean():.2f}",
        "Score ÷ floor": f"{runs['score'].mean():.2f}",
    }


def _outlook(name: str, runs: pd.DataFrame) -> Record:
    gains = {
        f"Gain from {count}": f"{100 * own['gain'].mean():.1f} ({100 * own['true_gain'].mean():.1f})"
        for count, own in runs.groupby("per_class")
    }
    return {"Data": name, **gains}


@stored
def intervals_against_own_limit(name: str, per_class: int, seed: int) -> Record:
    """The reference is the default itself on all rows, which reads words too."""
    texts = dataset(name).test["text"].sample(_TEST_ROWS, random_state=seed)
    posterior = methods.fitted(methods.DEFAULT, name, f"{per_class} per class", seed).posterior(texts)
    return interval_scores(posterior, methods.fitted(methods.DEFAULT, name, "all", 0).predict_proba(texts))


def _on_scicite(per_class: int) -> Record:
    measures: dict[str, Callable[..., Record]] = {
        "No words": partial(reference_intervals, methods.NO_WORDS),
        "The default": partial(reference_intervals, methods.DEFAULT),
        "The default, against itself on all rows": intervals_against_own_limit,
    }
    return {"Rows per class": per_class} | {
        heading: estimate(pd.Series([100 * measure("scicite", per_class, seed)["held"] for seed in SEEDS]), 0)
        for heading, measure in measures.items()
    }


def _untuned(name: str) -> Record:
    runs = pd.DataFrame(
        reference_intervals(methods.DEFAULT, name, *cell) for cell in product(PER_CLASS, SEEDS)
    )
    held = {f"Held at {count}, %": estimate(100 * own["held"], 0) for count, own in runs.groupby("per_class")}
    return {"Data": name, **held, **_intervals(runs.groupby("seed").mean(numeric_only=True))}


def tables() -> Tables:
    runs = {
        method: _runs(method)
        for method in (methods.DEFAULT, FIXED_WIDTH, methods.WEIGHT_SPACE, methods.BM, methods.DROPOUT)
    }
    by_method = []
    for method, frame in runs.items():
        by_seed = frame.groupby("seed").mean(numeric_only=True)
        worst = frame.groupby(["name", "per_class"])["held"].mean().min()
        scores = {} if method in _PLAIN else cells(by_seed, ("accuracy", "nll", "ece", "ranking_accuracy"))
        by_method.append(
            {"Method": method, **_intervals(by_seed), "Worst cell, %": f"{100 * worst:.0f}", **scores}
        )
    every = pd.concat(runs.values())
    setting = every["name"] + ", " + every["per_class"].astype(str) + " per class"
    draw_coverage(every.assign(setting=setting, width=every["interval_width"]), "intervals-real.png")
    outlook = [_outlook(name, frame) for name, frame in runs[methods.DEFAULT].groupby("name", sort=False)]
    scicite = [_on_scicite(per_class) for per_class in (*PER_CLASS, 100)]
    return {
        "reference-methods": by_method,
        "reference-outlook": outlook,
        "reference-scicite": scicite,
        "reference-untuned": list(map(_untuned, UNTUNED)),
    }
