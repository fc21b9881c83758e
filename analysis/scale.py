"""Time and peak memory with many classes and many texts. Each case has a process of its own (Linux)."""

from __future__ import annotations

import re
import runpy
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, suppress
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.neighbors import NearestCentroid

from pyro_corrbm import BeliefClassifier, datasets

from .data import ENCODER, dataset, training_rows
from .markdown import Tables
from .store import Record, stored
from .timing import timed


def _many_classes(classes: int) -> Record:
    """Noise around known centres, so that the nearest class mean is a strong rival."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((classes, 384), np.float32)

    def draw(count: int) -> tuple[np.ndarray, np.ndarray]:
        labels = np.arange(count) % classes
        return centres[labels] + 4 * rng.standard_normal((count, 384), np.float32), labels

    training, test = draw(20_000), draw(4000)
    seconds, classifier = timed(BeliefClassifier(encoder=None, progress=False).fit, *training)
    rival = NearestCentroid().fit(*training)
    return {"seconds": seconds, "accuracy": classifier.score(*test), "rival_accuracy": rival.score(*test)}


def _with_words(count: int) -> Record:
    training = training_rows("arxiv", f"{count} random", 0)
    ENCODER.encode(training["text"], progress=False)
    classifier = BeliefClassifier(encoder=ENCODER, words=True, progress=False)
    return {"seconds": timed(classifier.fit, training["text"], training["label"])[0]}


def _project(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The first 231 vectors, 3 of each class, stand for the labelled ones."""
    rng, labels = np.random.default_rng(0), np.arange(231 + count) % 77
    vectors = rng.standard_normal((len(labels), 384), np.float32)
    vectors += (0.4 * rng.standard_normal((77, 384), np.float32))[labels]
    return vectors, labels


def _choice(count: int) -> Record:
    vectors, labels = _project(count)
    classifier = BeliefClassifier(encoder=None, progress=False).fit(vectors[:231], labels[:231])
    return {"seconds": min(timed(classifier.posterior(vectors[231:]).label_next, 77)[0] for _ in range(3))}


def _round(count: int) -> Record:
    """A fit with the pool, the pool's posterior and outlook, and the next batch."""
    vectors, labels = _project(count)
    classifier, pool = BeliefClassifier(encoder=None, progress=False), vectors[231:]

    def work() -> None:
        posterior = classifier.fit(vectors[:231], labels[:231], unlabelled=pool).posterior(pool)
        posterior.outlook()
        posterior.label_next(77)

    return {"seconds": timed(work)[0], "pool_weight": classifier.pool_weight_}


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


def _shares(count: int) -> Record:
    """With 10 classes, 12 groups, weights and an audit. The texts repeat, so that few are encoded."""
    data, at = datasets.demo(), np.arange(count)
    rows = data.test[:20].sample(count, replace=True, random_state=0).reset_index(drop=True)
    rows = rows.assign(month=at % 12, weight=1 + at % 5, label=rows["label"].where(at < 600))
    command = "corrbm shares model batch.csv --group-column month --weight-column weight --audit-column label"
    sys.argv = [*command.split(), "--out", "shares.csv", "--report", "shares.html", "--quiet"]
    with TemporaryDirectory() as folder, chdir(folder):
        BeliefClassifier(progress=False).fit(data.train["text"], data.train["label"]).save("model")
        rows.to_csv("batch.csv", index=False)
        del rows
        start = time.perf_counter()
        with suppress(SystemExit):
            runpy.run_module("pyro_corrbm", run_name="__main__")
        return {"seconds": time.perf_counter() - start, "bytes": Path("shares.html").stat().st_size}


def _long_text(characters: int) -> Record:
    warnings.filterwarnings("ignore", ".*were truncated")
    # Different sentences, since a repeated window is encoded only once.
    sentences = " ".join(dataset("clinc150").train["text"])
    classifier, text = _small_classifier(), (sentences * (1 + characters // len(sentences)))[:characters]
    return {"seconds": min(timed(classifier.predict_proba, [text])[0] for _ in range(3))}


Cases = dict[str, tuple[Callable[[int], Record], tuple[int, ...]]]
CASES: Cases = {
    "fit {:,} classes on 20,000 vectors": (_many_classes, (1000, 2000)),
    "fit {:,} abstracts with words, from cached embeddings": (_with_words, (2000, 8000)),
    "stream {:,} distinct texts": (_stream, (10_000, 100_000)),
    "predict one text of {:,} characters": (_long_text, (5000, 10_000_000)),
}
OF_POOLS: Cases = {
    "`label_next`, 77 classes and a pool of {:,} vectors": (_choice, (2000, 20_000)),
    "a round of labelling, 77 classes and a pool of {:,} vectors": (_round, (5000, 20_000, 100_000)),
    "`corrbm shares` on {:,} rows of repeated texts": (_shares, (100_000, 1_000_000)),
}


def _with_peak(work: Callable[[int], Record], size: int) -> Record:
    record = work(size)
    # Unlike ru_maxrss, this does not start from the parent's peak.
    kilobytes = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return {**record, "peak_gb": int(kilobytes) * 1024 / 1e9}


@stored
def scale(case: str, size: int) -> Record:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_with_peak, (CASES | OF_POOLS)[case][0], size).result()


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
    return {
        name: [_row(case, size) for case, (_, sizes) in cases.items() for size in sizes]
        for name, cases in (("scale", CASES), ("scale-of-pools", OF_POOLS))
    }
