"""Do intervals hold a known π(x)? Labels are drawn from a linear softmax model with known weights."""

from __future__ import annotations

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from pyro_corrbm import BeliefClassifier, Posterior, guides, priors

from .coverage_figure import draw_coverage
from .data import ENCODER, dataset
from .markdown import Tables
from .store import Record, stored

LEVELS = (0.5, 0.9, 0.95)
_NEW_TEXTS = 300
# The defaults were developed on lower seeds.
_FIRST_SEED = 1000
_WORLDS: tuple[tuple[str, float | None, int], ...] = (
    *(("simulated", 4, rows) for rows in (100, 1000, 10000)),
    *(("simulated", sigma, 1000) for sigma in (1.5, 15)),
    *(("arxiv", sigma, 800) for sigma in (8, 20, None)),
)
METHODS: dict[str, dict[str, Any]] = {
    "Structured": {"guide": guides.Structured()},
    "Diagonal": {"guide": guides.Diagonal()},
    "LowRank": {"guide": guides.LowRank()},
    "WeightSpace": {"guide": guides.WeightSpace()},
    "BM": {"prior": priors.Dirichlet()},
}


class World(NamedTuple):
    """The training rows and then the new ones, with their true π."""

    vectors: np.ndarray
    truth: np.ndarray
    parents: np.ndarray


def drawn_weights(features: int, parents: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Rows from N(0, σ²P), where siblings have correlation ½."""
    correlation = (np.eye(len(parents)) + (parents[:, None] == parents)) / 2
    return sigma * rng.normal(size=(features, len(parents))) @ np.linalg.cholesky(correlation).T


def draw_labels(truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return rng.multinomial(1, truth).argmax(1)


@cache
def _arxiv() -> tuple[np.ndarray, np.ndarray, LogisticRegression]:
    data = dataset("arxiv")
    vectors = ENCODER.encode(data.train["text"]).astype(float)
    teacher = LogisticRegression(C=10, max_iter=1000).fit(vectors, data.train["label"])
    return vectors, pd.Series(data.taxonomy)[teacher.classes_].to_numpy(str), teacher


def make_world(source: str, sigma: float | None, rows: int, rng: np.random.Generator) -> World:
    """With no ``sigma``, the truth is a logistic regression fitted to all of arxiv's real labels."""
    if source == "simulated":
        vectors, parents = rng.normal(size=(rows + _NEW_TEXTS, 16)), np.repeat(["a", "b"], 4)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    else:
        pool, parents, teacher = _arxiv()
        vectors = rng.choice(pool, rows + _NEW_TEXTS, replace=False)
    if sigma is None:
        return World(vectors, teacher.predict_proba(vectors), parents)
    weights = drawn_weights(vectors.shape[1], parents, sigma, rng)
    return World(vectors, softmax(vectors @ weights, axis=1), parents)


def interval_scores(posterior: Posterior, truth: np.ndarray) -> Record:
    """``truth`` has a column for every class; one that training never saw counts as missed."""
    seen, scores = truth[:, posterior.classes], Record()
    predicted = np.arange(len(seen)), posterior.mean.argmax(1)
    for level in LEVELS:
        lower, upper = posterior.interval(level)
        held, width = (lower <= seen) & (seen <= upper), upper - lower
        near = (lower - 0.01 <= seen) & (seen <= upper + 0.01)
        scores |= {
            f"held_all_{level}": held.sum() / truth.size,
            f"width_all_{level}": width.mean(),
            f"near_all_{level}": near.sum() / truth.size,
            f"near_top_{level}": near[predicted].mean(),
            f"held_top_{level}": held[predicted].mean(),
            f"width_top_{level}": width[predicted].mean(),
        }
    return scores


@stored
def interval_coverage(method: str, source: str, sigma: float | None, rows: int, seed: int) -> Record:
    rng = np.random.default_rng(seed)
    world = make_world(source, sigma, rows, rng)
    classifier = BeliefClassifier(
        encoder=None, taxonomy=dict(enumerate(world.parents)), progress=False, **METHODS[method]
    ).fit(world.vectors[:rows], draw_labels(world.truth[:rows], rng))
    return interval_scores(classifier.posterior(world.vectors[rows:]), world.truth[rows:])


def _runs(method: str, source: str, sigma: float | None, rows: int) -> pd.DataFrame:
    seeds = range(_FIRST_SEED, _FIRST_SEED + (10 if method == "Structured" else 3))
    runs = pd.DataFrame(interval_coverage(method, source, sigma, rows, seed) for seed in seeds)
    truth = "fitted weights" if sigma is None else f"σ = {sigma}"
    return runs.assign(
        setting=f"{source}, {truth}, {rows:,} rows", held=runs["held_top_0.9"], width=runs["width_top_0.9"]
    )


def tables() -> Tables:
    runs = pd.concat(_runs(method, *world) for world in _WORLDS for method in METHODS)
    draw_coverage(runs, "intervals-simulated.png")
    return {}
