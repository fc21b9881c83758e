"""Fine-tuned encoders on all of clinc150, and whether intervals survive fine-tuning."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.feature_extraction.text import CountVectorizer

from pyro_corrbm import BeliefClassifier, FineTune, guides

from .data import ENCODER, dataset
from .intervals import draw_labels, drawn_weights, interval_cells, interval_scores
from .markdown import Tables, cells
from .methods import BM, DEFAULT, DROPOUT, SOFTMAX, build, score
from .store import CACHE, Record, stored

_SHOWN = ("accuracy", "nll", "ece", "ece_floor", "coverage", "width", "ranking_accuracy")


@stored
def fine_tuned(method: str, seed: int) -> Record:
    data = dataset("clinc150")
    # Fine-tuning for MC dropout is fine-tuning with cross-entropy, so the two share a checkpoint.
    folder = CACHE / "checkpoints" / f"{SOFTMAX if method == DROPOUT else method} {seed}"
    classifier = build(method, "clinc150", seed).set_params(finetune=FineTune(checkpoint=folder))
    proba = classifier.fit(data.train["text"], data.train["label"]).predict_proba(data.test["text"])
    return score("clinc150", data.test["label"], proba, classifier.classes_)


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
        taxonomy=dict(enumerate(parents)),
        guide=guides.WeightSpace(),
        finetune=finetune,
        progress=False,
    ).fit(texts[:800], draw_labels(truth[:800], rng))
    posterior = classifier.posterior(texts[800:])
    # Early stopping may keep the encoder as it was, and then its features are affine in the frozen vectors.
    affine, features = np.c_[vectors, np.ones(len(texts))], classifier.features(texts).numpy()
    changed = np.abs(affine @ np.linalg.lstsq(affine, features)[0] - features).max() > 1e-3
    return {**interval_scores(posterior, truth[800:]), "encoder_changed": changed}


def tables() -> Tables:
    return {
        "fine-tuned": [
            {"Method": method, **cells(pd.DataFrame([fine_tuned(method, 0)]), _SHOWN)}
            for method in (DEFAULT, SOFTMAX, DROPOUT, BM)
        ],
        "fine-tuned-intervals": [
            {"Encoder": "fine-tuned" if finetune else "frozen", "Classes": heading}
            | interval_cells([fine_tuned_intervals(finetune, 1000)], scope)
            for scope, heading in (("all", "all"), ("top", "predicted"))
            for finetune in (False, True)
        ],
    }
