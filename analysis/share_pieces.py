"""What each stage and constant of ``estimate_shares`` contributes, on rows held out of training files."""

from __future__ import annotations

import math
from collections import defaultdict
from contextlib import nullcontext
from itertools import product
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from pyro_corrbm._model.shares import prior_texts
from pyro_corrbm._posterior.share_estimation import _implied_confusion

from .batches import BATCH, DOMINANT, Population
from .data import SEEDS
from .markdown import Tables, estimate
from .shares import AUDITED, DOMAINS, Figures, estimated, fitted, length_rank, means, share_data
from .store import Record, stored

# Each set is fitted on 10 rows per class, and on this many random rows.
RANDOM_ROWS = {"banking77": 1540, DOMAINS: 500, "arxiv": 1400, "news20": 800, "scicite": 600, "sst5": 600}
POOL, SMALL, REPEATS, DRAWS = 3000, 30, 6, 200

SHIFTED, UNSHIFTED, DOMINATED, AUDIT = "Shifted", "Unshifted", "A class at 80%", "Long texts, audited"
FEW_SHIFTED, FEW_DOMINATED = f"Shifted, {SMALL} texts", f"A class at 80%, {SMALL} texts"
_MODEL, _ESTIMATION = "_model.shares", "_posterior.share_estimation"
# The batches that each piece is there for, and what switches it off.
PIECES: dict[str, tuple[str, str, Any]] = {
    "The cap on Jeffreys' prior": (FEW_DOMINATED, "_tuned.SHARES_MOST_PRIOR_TEXTS", math.inf),
    "Jeffreys' prior": (FEW_SHIFTED, f"{_MODEL}.prior_texts", lambda k, n: prior_texts(k)[[1] * n]),
    "Perks' prior": (FEW_DOMINATED, f"{_MODEL}.prior_texts", lambda k, n: prior_texts(k)[[0] * n]),
    "The residual step": (DOMINATED, f"{_MODEL}._residual_step", lambda shares, *_: shares),
    "The training shares' power": (
        UNSHIFTED,
        "_posterior.share_strata.minimize_scalar",
        lambda *_, **__: SimpleNamespace(x=1.0),
    ),
    "The held-out texts in EM": (
        FEW_DOMINATED,
        f"{_ESTIMATION}._implied_confusion",
        lambda likelihoods, weights, held_out: _implied_confusion(likelihoods, weights, held_out[:0]),
    ),
    "The implied confusion's 2.5": (SHIFTED, "_tuned.SHARES_IMPLIED_WORTH", 1.0),
    "Its limit of 100": (SHIFTED, "_tuned.SHARES_MOST_IMPLIED_WORTH", math.inf),
    "An out-of-fold text's 0.3": (SHIFTED, "_tuned.SHARES_OUT_OF_FOLD_WORTH", 1.0),
    "The chance of no shift": (UNSHIFTED, "_tuned.SHARES_UNSHIFTED", 1e-9),
    "The small-sample correction": (AUDIT, f"{_ESTIMATION}._small_sample", lambda within: within),
}


def _batch(
    kind: str, labels: np.ndarray, long: np.ndarray, rng: np.random.Generator
) -> tuple[Any, pd.Series]:
    """A batch's rows, and the source's shares of the classes that are scored."""
    among = long if kind == AUDIT else np.arange(len(labels))
    population = Population(labels[among], rng, SMALL if kind in (FEW_SHIFTED, FEW_DOMINATED) else BATCH)
    if kind == UNSHIFTED:
        return rng.choice(among, population.size), pd.Series(labels).value_counts(normalize=True)
    if kind in (DOMINATED, FEW_DOMINATED):
        dominant, rows = population.dominated_batch()
        return rows, pd.Series({dominant: DOMINANT})
    truth = population.shifted_shares()
    return among[population.batches(truth)[0]], pd.Series(truth)


@stored
def share_pieces(name: str, random: bool, seed: int) -> Record:
    data = share_data(name)
    training = data.train.sample(RANDOM_ROWS[name], random_state=seed) if random else data.few_shot(10, seed)
    classifier = fitted(data, training, seed)
    pool = data.train.drop(training.index).sample(frac=1, random_state=seed).head(POOL)
    posterior, labels = (
        classifier.posterior(pool["text"]),
        np.searchsorted(classifier.classes_, pool["label"]),
    )
    long, rng = np.flatnonzero(length_rank(pool, pct=True) > 0.5), np.random.default_rng(seed)
    figures: Figures = defaultdict(list)
    for kind, _ in product(dict.fromkeys(kind for kind, *_ in PIECES.values()), range(REPEATS)):
        rows, truth = _batch(kind, labels, long, rng)
        batch, own = posterior[rows], np.bincount(labels[rows], minlength=len(posterior.classes)) / len(rows)
        audit = dict(enumerate(pool["label"].iloc[rows[:AUDITED]])) if kind == AUDIT else None
        variants: dict[str, Any] = {kind: nullcontext()} | {
            piece: patch(f"pyro_corrbm.{target}", off)
            for piece, (of, target, off) in PIECES.items()
            if of == kind
        }
        for variant, switch in variants.items():
            with switch:
                table = estimated(classifier, batch, audit=audit, draws=DRAWS).to_frame().loc[truth.index]
            figures[f"error {variant}"] += list((table["share"] - own[truth.index]).abs())
            figures[f"held {variant}"] += list(truth.between(table["lower"], table["upper"]))
            figures[f"width {variant}"] += list(table["upper"] - table["lower"])
    return means(figures)


def tables() -> Tables:
    fits = pd.DataFrame([share_pieces(*fit) for fit in product(RANDOM_ROWS, (False, True), SEEDS)])

    def change(figure: str, piece: str, kind: str) -> str:
        usual = fits.groupby(["name", "random"])[f"{figure} {kind}"].transform("mean")
        gaps = fits[f"{figure} {piece}"] - fits[f"{figure} {kind}"]
        return estimate(100 * (gaps if figure == "held" else gaps / usual), 1, "+")

    headings = {"Error, %": "error", "Coverage, points": "held", "Width, %": "width"}
    rows = [
        {"Without": piece, "Batches": kind}
        | {head: change(key, piece, kind) for head, key in headings.items()}
        for piece, (kind, *_) in PIECES.items()
    ]
    return {"share-pieces": rows}
