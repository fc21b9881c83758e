"""Timings, each beside its peer in the same run. Run them on an idle machine."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cache
from statistics import median
from typing import Any

import numpy as np
import torch

from pyro_corrbm import BeliefClassifier, Encoder

from .data import MINILM, SEEDS, SETS, dataset, training_rows
from .markdown import Tables, estimate
from .methods import BM, DEFAULT, DROPOUT, PUBLISHED, TAXONOMY, WEIGHT_SPACE, build, build_plain
from .store import Record, stored

DRAWS = 200
_PREDICTED_TEXTS = {"banking77": 3080, "arxiv": 400}
_READ_TEXTS = {"banking77": 1500, "news20": 100}
_READINGS: dict[str, tuple[Any, Any]] = {
    "First window": ("truncate", False),
    "All windows": ("chunk", False),
    "All windows and words": ("chunk", 2.0),
}
_SAMPLED_TEXTS = {"clinc150": 32, "banking77": 24, "arxiv": 2}


def timed(work: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*args)
    return time.perf_counter() - start, result


@cache
def _peer() -> Any:
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(MINILM, device="cpu")
    model.encode(["A first call is slower."])
    return model


@stored
def prediction_speed(name: str, precision: str) -> Record:
    """``predict_proba`` on texts against ``encode`` alone, taking turns three times. Both truncate."""
    training, test = training_rows(name, "5 per class", 0), dataset(name).test[: _PREDICTED_TEXTS[name]]
    classes, labels = np.unique(training["label"], return_inverse=True)
    encoder = Encoder(MINILM, device="cpu", precision=precision, long_texts="truncate")  # type: ignore[arg-type]
    ours = BeliefClassifier(encoder=encoder, words=False, progress=False).fit(training["text"], labels)
    texts = test["text"].tolist()
    turns = [(timed(_peer().encode, texts), timed(ours.predict_proba, texts)) for _ in range(3)]
    (_, vectors), (_, proba) = turns[0]
    reference = BeliefClassifier(encoder=None, progress=False)
    reference.fit(_peer().encode(training["text"].tolist()), labels)
    return {
        "texts": len(texts),
        "peer_seconds": median(peer[0] for peer, _ in turns),
        "seconds": median(own[0] for _, own in turns),
        "agreement": np.mean(proba.argmax(1) == reference.predict(vectors)),
        "accuracy": np.mean(classes[proba.argmax(1)] == test["label"]),
        "peer_accuracy": np.mean(classes[reference.predict(vectors)] == test["label"]),
    }


@stored
def reading_cost(name: str) -> Record:
    """Seconds of ``predict_proba`` for each way of reading, in the quickest of three turns."""
    training, test = training_rows(name, "10 per class", 0), dataset(name).test
    texts, classifiers = test["text"].sample(_READ_TEXTS[name], random_state=0), {}
    for reading, (long_texts, words) in _READINGS.items():
        encoder = Encoder(MINILM, precision="float32", long_texts=long_texts)
        classifier = BeliefClassifier(encoder=encoder, words=words, progress=False)
        classifiers[reading] = classifier.fit(training["text"], training["label"])
    turns = [{key: timed(c.predict_proba, texts)[0] for key, c in classifiers.items()} for _ in range(3)]
    return {reading: min(turn[reading] for turn in turns) for reading in _READINGS}


@stored
def head_speed(name: str) -> Record:
    """The whole default fit, with the embeddings already in the cache, against encoding the rows."""
    training, classifier = dataset(name).train, build(DEFAULT, name, 0)
    classifier.encoder.encode(training["text"])
    return {
        "peer_seconds": timed(_peer().encode, training["text"].tolist())[0],
        "seconds": timed(classifier.fit, training["text"], training["label"])[0],
    }


@stored
def sampling_speed(name: str) -> Record:
    """Seconds a text for 200 draws, encoding included. The rows that a model saw do not affect this."""
    training, record = training_rows(name, "2 per class", 0), {}
    taxonomy = [TAXONOMY] if name == "clinc150" else []
    for method in (PUBLISHED, DEFAULT, *taxonomy, WEIGHT_SPACE, BM, DROPOUT):
        classifier = build_plain(method, name, 0, Encoder(MINILM, precision="float32"))
        if method == DROPOUT:
            classifier.set_params(draws=DRAWS)
        classifier.fit(training["text"], training["label"])
        for seed in SEEDS:
            texts = dataset(name).test["text"].sample(_SAMPLED_TEXTS[name], random_state=seed)
            start = time.perf_counter()
            classifier.posterior(texts).sample(DRAWS, seed)
            record[f"{method} {seed}"] = (time.perf_counter() - start) / len(texts)
    return record


def sampling_times(method: str, name: str) -> np.ndarray:
    return np.array([sampling_speed(name)[f"{method} {seed}"] for seed in SEEDS])


def tables() -> Tables:
    precisions = ["float32", *(["bfloat16"] if torch.cpu._is_avx512_bf16_supported() else [])]
    head = head_speed("clinc150")
    return {
        "prediction-speed": [
            {
                "Data": name,
                "Texts": f"{record['texts']:,.0f}",
                "Precision": precision,
                "`encode`, s": f"{record['peer_seconds']:.1f}",
                "`predict_proba`, s": f"{record['seconds']:.1f}",
                "Ratio": f"{record['peer_seconds'] / record['seconds']:.2f}×",
                "Same label, %": f"{100 * record['agreement']:.1f}",
                "Change in accuracy, points": f"{100 * (record['accuracy'] - record['peer_accuracy']):+.2f}",
            }
            for precision in precisions
            for name in _PREDICTED_TEXTS
            for record in [prediction_speed(name, precision)]
        ],
        "reading-cost": [
            {"Data": name}
            | {f"{key}, ms a text": f"{1000 * reading_cost(name)[key] / count:.1f}" for key in _READINGS}
            for name, count in _READ_TEXTS.items()
        ],
        "head-speed": [
            {
                "`encode`, s": f"{head['peer_seconds']:.1f}",
                "`fit` from cached embeddings, s": f"{head['seconds']:.1f}",
                "Ratio": f"{head['seconds'] / head['peer_seconds']:.2f}",
            }
        ],
        "sampling-speed": [
            {"Data": name, "Texts a call": _SAMPLED_TEXTS[name]}
            | {
                method: estimate(sampling_times(DROPOUT, name) / sampling_times(method, name), 0)
                for method in (DEFAULT, WEIGHT_SPACE, BM)
            }
            for name in SETS
        ],
    }
