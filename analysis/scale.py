"""Time and peak memory with many classes and many texts. Each case has a process of its own (Linux)."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from sklearn.neighbors import NearestCentroid

from pyro_corrbm import BeliefClassifier

from .data import dataset
from .markdown import Tables
from .store import Record, stored
from .timing import timed


def around_centres(
    classes: int, dimension: int, noise: float, *counts: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """So many vectors and their labels, for each count. The nearest class mean is a strong rival on them."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((classes, dimension), np.float32)
    return [
        (centres[labels] + noise * rng.standard_normal((len(labels), dimension), np.float32), labels)
        for labels in (np.arange(count) % classes for count in counts)
    ]


def _fit(training: tuple[np.ndarray, np.ndarray], test: tuple[np.ndarray, np.ndarray]) -> Record:
    seconds, classifier = timed(BeliefClassifier(encoder=None, progress=False).fit, *training)
    rival = NearestCentroid().fit(*training)
    return {"seconds": seconds, "accuracy": classifier.score(*test), "rival_accuracy": rival.score(*test)}


def _many_classes(classes: int) -> Record:
    return _fit(*around_centres(classes, 384, 2.5, 30_000, 1000))


def _wide(dimension: int) -> Record:
    return _fit(*around_centres(10, dimension, 0.09 * dimension**0.5, 200, 100))


def project(count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The first 231 vectors, 3 of each class, stand for the labelled ones."""
    rng, labels = np.random.default_rng(seed), np.arange(231 + count) % 77
    vectors = rng.standard_normal((len(labels), 384), np.float32)
    vectors += (0.4 * rng.standard_normal((77, 384), np.float32))[labels]
    return vectors, labels


def _choice(count: int) -> Record:
    vectors, labels = project(count)
    classifier = BeliefClassifier(encoder=None, progress=False).fit(vectors[:231], labels[:231])
    return {"seconds": min(timed(classifier.posterior(vectors[231:]).label_next, 77)[0] for _ in range(3))}


def _small_classifier() -> BeliefClassifier:
    warnings.filterwarnings("ignore", "No class has two rows")
    training = dataset("clinc150").few_shot(1)
    return BeliefClassifier(progress=False).fit(training["text"], training["label"])


def _stream(count: int) -> Record:
    texts = (
        f"{text} {i}"
        for i, text in enumerate(cycle(dataset("clinc150").train["text"].sample(frac=1, random_state=0)))
    )
    chunks = _small_classifier().stream(islice(texts, count))
    return {"seconds": timed(sum, (chunk.mean.sum() for chunk in chunks))[0]}


def _long_text(characters: int) -> Record:
    warnings.filterwarnings("ignore", ".*were truncated")
    # Different sentences, since a repeated window is encoded only once.
    sentences = " ".join(dataset("clinc150").train["text"])
    classifier, text = _small_classifier(), (sentences * (1 + characters // len(sentences)))[:characters]
    return {"seconds": min(timed(classifier.predict_proba, [text])[0] for _ in range(3))}


CASES: dict[str, tuple[Callable[[int], Record], tuple[int, ...]]] = {
    "Fit {:,} classes on 30,000 vectors": (_many_classes, (10_000,)),
    "Fit 200 vectors of {:,} dimensions": (_wide, (300, 30_000)),
    "`label_next` on {:,} vectors of 77 classes": (_choice, (2000, 20_000)),
    "Stream {:,} different texts": (_stream, (10_000, 40_000)),
    "Predict one text of {:,} characters": (_long_text, (10_000_000,)),
}


def _with_peak(work: Callable[[int], Record], size: int) -> Record:
    record = work(size)
    # Unlike ru_maxrss, this does not start from the parent's peak.
    kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return {**record, "peak_gb": int(kilobytes) * 1024 / 1e9}


@stored
def scale(case: str, size: int) -> Record:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, CASES[case][0], size).result()


def _row(case: str, size: int) -> Record:
    record = scale(case, size)
    row = {
        "Case": case.format(size),
        "Seconds": f"{record['seconds']:.3g}",
        "Peak memory, GB": f"{record['peak_gb']:.2f}",
    }
    if "accuracy" in record:
        row["Accuracy; of the nearest class mean"] = "{accuracy:.1%}; {rival_accuracy:.1%}".format(**record)
    return row


def tables() -> Tables:
    return {"scale": [_row(case, size) for case, (_, sizes) in CASES.items() for size in sizes]}
