"""Fine-tuned encoders on all of clinc150, and whether intervals survive fine-tuning."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.feature_extraction.text import CountVectorizer

from pyro_corrbm import BeliefClassifier, FineTune, guides

from .data import ENCODER, SEEDS, dataset
from .intervals import draw_labels, drawn_weights, interval_scores
from .markdown import Tables, cells, estimate
from .methods import BM, DEFAULT, DROPOUT, SOFTMAX, build, score
from .store import CACHE, Record, stored

_SHOWN = ("accuracy", "nll", "ece", "ece_floor", "coverage", "width", "ranking_accuracy")
SETTINGS: dict[str, dict[str, Any]] = {"default": {}, "gentle": {"epochs": 3, "learning_rate": 1e-4}}


@stored
def fine_tuned(method: str, setting: str, seed: int) -> Record:
    data = dataset("clinc150")
    folder = CACHE / "checkpoints" / f"{_trained_as(method)} {setting} {seed}"
    finetune = FineTune(checkpoint=folder, **SETTINGS[setting])
    classifier = build(method, "clinc150", seed).set_params(finetune=finetune, words=False, layers=False)
    classifier.fit(data.train["text"], data.train["label"])

    def scores(rows: pd.DataFrame) -> Record:
        return score("clinc150", rows["label"], classifier.predict_proba(rows["text"]), classifier.classes_)

    chooses = seed == SEEDS[0] and method != DROPOUT
    return scores(data.test) | ({"validation_nll": scores(data.validation)["nll"]} if chooses else {})


def _trained_as(method: str) -> str:
    """Fine-tuning for MC dropout is fine-tuning with cross-entropy, so the two share their checkpoints."""
    return SOFTMAX if method == DROPOUT else method


def best_setting(method: str) -> str:
    return min(SETTINGS, key=lambda name: fine_tuned(_trained_as(method), name, SEEDS[0])["validation_nll"])


@stored
def fine_tuned_intervals(finetune: bool, seed: int) -> Record:
    """800 clinc150 texts, relabelled with 8 classes by known weights on the 16 commonest words.

    A truth that is linear in the frozen vectors would leave fine-tuning nothing to learn.
    """
    rng = np.random.default_rng(seed)
    texts = dataset("clinc150").train["text"].sample(1100, random_state=seed).to_numpy()
    vectors, parents = ENCODER.encode(texts).astype(float), np.repeat(["a", "b"], 4)
    words = CountVectorizer(max_features=16, binary=True).fit_transform(texts).toarray()
    truth = softmax(words @ drawn_weights(16, parents, 3, rng), axis=1)
    classifier = BeliefClassifier(
        encoder=ENCODER,
        words=False,
        layers=False,
        taxonomy=dict(enumerate(parents)),
        guide=guides.WeightSpace(),
        finetune=finetune,
        progress=False,
    ).fit(texts[:800], draw_labels(truth[:800], rng))
    posterior = classifier.posterior(texts[800:])
    # Early stopping may keep the encoder as it was, and then its features are affine in the frozen vectors.
    affine, features = np.c_[vectors, np.ones(len(texts))], classifier.features(texts).numpy()
    changed = np.abs(affine @ np.linalg.lstsq(affine, features)[0] - features).max() > 1e-3
    # A fine-tuned classifier refuses intervals because of this study, so they come from its draws.
    draws = posterior.sample(2000, random_state=0)
    bounds = lambda level: np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=0)  # noqa: E731
    from_draws: Any = SimpleNamespace(classes=posterior.classes, mean=posterior.mean, interval=bounds)
    return {**interval_scores(from_draws, truth[800:]), "encoder_changed": changed}


def _intervals(finetune: bool) -> Record:
    runs = pd.DataFrame(fine_tuned_intervals(finetune, 1000 + seed) for seed in range(5))
    return {
        "Encoder": "fine-tuned" if finetune else "frozen",
        "Held, %": estimate(100 * runs["held_top_0.9"], 0),
        "Held to within 0.01, %": estimate(100 * runs["near_top_0.9"], 0),
        "Mean width": f"{runs['width_top_0.9'].mean():.2f}",
    }


def tables() -> Tables:
    return {
        "fine-tuned": [
            {"Method": method, "Setting": setting}
            | cells(pd.DataFrame([fine_tuned(method, setting, seed) for seed in SEEDS[:2]]), _SHOWN)
            for method in (DEFAULT, SOFTMAX, DROPOUT, BM)
            for setting in [best_setting(method)]
        ],
        "fine-tuned-intervals": [_intervals(finetune) for finetune in (False, True)],
    }
