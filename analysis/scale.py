"""Time and peak memory with many classes and many texts. Each case has a process of its own (Linux)."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from pyro_corrbm import BeliefClassifier, priors

from .data import dataset
from .markdown import Tables
from .speed import timed
from .store import Record, stored


def _many_classes(classes: int) -> float:
    rng = np.random.default_rng(0)
    labels = np.arange(20 * classes) % classes
    vectors = rng.standard_normal((classes, 384), np.float32)[labels]
    vectors += 4 * rng.standard_normal(vectors.shape, np.float32)
    # Searching these options takes many times as long as the fit.
    prior = priors.Correlated(strength=0.5, sigma0=30.0, weight_scale=6.0)
    return timed(BeliefClassifier(encoder=None, prior=prior, progress=False).fit, vectors, labels)[0]


def _small_classifier() -> BeliefClassifier:
    warnings.filterwarnings("ignore", "No class has two rows")
    training = dataset("clinc150").few_shot(1)
    return BeliefClassifier(progress=False).fit(training["text"], training["label"])


def _stream(count: int) -> float:
    texts = (
        f"{text} {i}"
        for i, text in enumerate(cycle(dataset("clinc150").train["text"].sample(frac=1, random_state=0)))
    )
    chunks = _small_classifier().stream(islice(texts, count), chunk_size=500)
    return timed(sum, (chunk.mean.sum() for chunk in chunks))[0]


def _long_text(characters: int) -> float:
    warnings.filterwarnings("ignore", ".*were truncated")
    classifier, text = _small_classifier(), "tell me a joke, now " * (characters // 20)
    return min(timed(classifier.predict_proba, [text])[0] for _ in range(5))


CASES: dict[str, tuple[Callable[[int], float], tuple[int, ...]]] = {
    "fit {:,} classes with 20 vectors each, options fixed": (_many_classes, (1000,)),
    "stream {:,} distinct texts": (_stream, (1500, 15_000)),
    "predict one text of {:,} characters": (_long_text, (5000, 10_000_000)),
}


def _with_peak(work: Callable[[int], Any], size: int) -> Record:
    seconds = work(size)
    # Unlike ru_maxrss, this does not start from the parent's peak.
    kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return {"seconds": seconds, "peak_gb": int(kilobytes) * 1024 / 1e9}


@stored
def scale(case: str, size: int) -> Record:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, CASES[case][0], size).result()


def tables() -> Tables:
    return {
        "scale": [
            {"Case": case.format(size), "Seconds": f"{record['seconds']:.3g}"}
            | {"Peak memory, GB": f"{record['peak_gb']:.2f}"}
            for case, (_, sizes) in CASES.items()
            for size in sizes
            for record in [scale(case, size)]
        ]
    }
