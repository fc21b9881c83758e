"""Accuracy against cost for several encoders, scored on rows of the training files alone."""

from __future__ import annotations

import time

from sklearn.base import clone

from .data import ENCODER, MINILM, training_rows, validation_rows
from .markdown import Tables
from .methods import DEFAULT, build, score
from .store import Record, stored

ENCODERS = (MINILM, "sentence-transformers/all-MiniLM-L12-v2", "sentence-transformers/all-mpnet-base-v2")
_SETS = ("banking77",)


@stored
def encoders(model: str, name: str) -> Record:
    encoder = clone(ENCODER).set_params(name=model)
    training = training_rows(name, "5 per class", 0)
    held_out = validation_rows(name, training, 1000)
    classifier = build(DEFAULT, name, 0, encoder).fit(training["text"], training["label"])
    proba = classifier.predict_proba(held_out["text"])
    start = time.process_time()
    clone(encoder).set_params(cache=None).encode(held_out["text"][:100], progress=False)
    cost = (time.process_time() - start) / 100
    return {**score(name, held_out["label"], proba, classifier.classes_), "core_seconds_a_text": cost}


def tables() -> Tables:
    def cost(model: str) -> float:
        return sum(encoders(model, name)["core_seconds_a_text"] for name in _SETS)

    return {
        "encoders": [
            {"Encoder": f"`{model}`"}
            | {
                f"{name}: accuracy, NLL": "{accuracy:.1%}, {nll:.2f}".format(**encoders(model, name))
                for name in _SETS
            }
            | {"Relative cost": f"{cost(model) / cost(MINILM):.1f}"}
            for model in ENCODERS
        ]
    }
