"""What users wait for, each beside release 0.2.0 or a peer. Run it in a checkout, on an idle machine.

The release runs the same functions in a process of its own, so they use only names that it has.
"""

from __future__ import annotations

import json
import subprocess
import sys
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

from pyro_corrbm import BeliefClassifier, Encoder, datasets

from .data import MINILM, SEEDS, TRUNCATING, dataset, training_rows
from .markdown import Tables, estimate
from .release import run_beside
from .scale import around_centres, project
from .store import Record, stored
from .timing import environment, in_turns, one_thread, processor, timed

_LONG_TEXT = """
import sys, time
sys.path.insert(0, sys.argv[1])
from predictor import Predictor
predictor, text = Predictor(), sys.stdin.read()
for _ in range(3):
    start = time.perf_counter()
    predictor.predict_proba([text])
    print(time.perf_counter() - start)
"""


def _scores(classifier: Any, X: Any, y: Any) -> Record:
    proba, classes = classifier.predict_proba(X), classifier.classes_
    return {"accuracy": np.mean(classes[proba.argmax(1)] == y), "nll": log_loss(y, proba, labels=classes)}


def _by_seed(runs: list[Record]) -> Record:
    return {f"{key} {seed}": value for seed, run in enumerate(runs) for key, value in run.items()}


def _few_labels(build: Callable[[int], Any], name: str, rows: str, read: Callable[[Any], Any]) -> Record:
    runs, test = [], dataset(name).test
    for seed in SEEDS:
        training, classifier = training_rows(name, rows, seed), build(seed)
        fit = partial(classifier.fit, read(training["text"]), training["label"])
        fit()  # which fills the cache
        runs.append(in_turns({"seconds": fit}) | _scores(classifier, read(test["text"]), test["label"]))
    return _by_seed(runs)


def _on_vectors(is_peer: bool) -> Record:
    def build(seed: int) -> Any:
        if is_peer:
            return GridSearchCV(LogisticRegression(max_iter=1000), {"C": [10, 100]}, cv=3)
        return BeliefClassifier(encoder=None, random_state=seed, progress=False)

    with one_thread() if is_peer else nullcontext():  # with two threads, it takes three times as long
        return _few_labels(build, "banking77", "10 per class", partial(TRUNCATING.encode, progress=False))


def _on_texts(name: str, rows: str, embeddings: str) -> Record:
    encoder = Encoder(MINILM, precision="float32", cache=embeddings)
    return _few_labels(
        lambda seed: BeliefClassifier(encoder=encoder, random_state=seed, progress=False), name, rows, list
    )


def _round(_: str) -> Record:
    """A fit with the pool, the pool's posterior and outlook, and the next batch."""

    def work(vectors: np.ndarray, labels: np.ndarray) -> Any:
        classifier, pool = BeliefClassifier(encoder=None, progress=False), vectors[231:]
        posterior = classifier.fit(vectors[:231], labels[:231], unlabelled=pool).posterior(pool)
        posterior.outlook()
        posterior.label_next(77)
        return classifier

    work(*project(200))  # the first fit of a process pays for imports
    runs = []
    for seed in SEEDS:
        vectors, labels = project(20_000, seed)
        seconds, classifier = timed(work, vectors, labels)
        runs.append({"seconds": seconds} | _scores(classifier, vectors[231:], labels[231:]))
    return _by_seed(runs)


def _many_classes(_: str) -> Record:
    training, test = around_centres(2000, 384, 4, 20_000, 4000)
    seconds, classifier = timed(BeliefClassifier(encoder=None, progress=False).fit, *training)
    return _by_seed([{"seconds": seconds} | _scores(classifier, *test)])


def _command(line: str, count: int, turns: int, _: str) -> Record:
    """With 10 classes, 12 groups, weights and an audit. There are 20 different texts."""
    data, at = datasets.demo(), np.arange(count)
    rows = data.test[:20].sample(count, replace=True, random_state=0).reset_index(drop=True)
    rows = rows.assign(month=at % 12, weight=1 + at % 5, label=rows["label"].where(at < 600))
    with TemporaryDirectory() as folder:
        BeliefClassifier(progress=False).fit(data.train["text"], data.train["label"]).save(f"{folder}/model")
        rows.to_csv(f"{folder}/rows.csv", index=False)
        arguments = [word.format(folder) for word in line.split()]
        run = partial(subprocess.check_output, [sys.executable, "-m", "pyro_corrbm", *arguments, "--quiet"])
        return _by_seed([{"seconds": timed(run)[0]} for _ in range(turns)])


_SHARES = (
    "shares {}/model {}/rows.csv --group-column month --weight-column weight --audit-column label "
    "--out {}/shares.csv --report {}/shares.html"
)
_BESIDE_RELEASE: dict[str, Callable[[str], Record]] = {
    "A fit on those texts, from cached embeddings": partial(_on_texts, "banking77", "10 per class"),
    "The same for clinc150, with 5 rows a class": partial(_on_texts, "clinc150", "5 per class"),
    "A round of labelling, with a pool of 20,000 vectors": _round,
    "A fit of 2,000 classes on 20,000 vectors": _many_classes,
    "`corrbm shares` on a million rows of repeated texts": partial(_command, _SHARES, 1_000_000, 1),
    "`corrbm predict` on 3 rows": partial(_command, "predict {}/model {}/rows.csv", 3, 5),
}


@stored
def wait(cpu: str, case: str, is_rival: bool) -> Record:
    return run_beside(is_rival, __name__, case) if case in _BESIDE_RELEASE else _on_vectors(is_rival)


@stored
def long_text_exported(cpu: str, kind: str) -> Record:
    """The predictor has an environment of its own, with the newest tokenizers."""
    training = training_rows("clinc150", "1 per class", 0)
    part = " ".join(dataset("clinc150").train["text"][: 1 if kind == "one sentence repeated" else None])
    text = (f"{part} " * (1 + 600_000 // len(part)))[:600_000]
    classifier = BeliefClassifier(encoder=Encoder(precision="float32"), progress=False)
    classifier.fit(training["text"], training["label"])
    python = environment("export", "onnxruntime", "tokenizers", "numpy")
    with TemporaryDirectory() as folder:
        classifier.export(folder)
        command = [str(python), "-I", "-W", "ignore", "-c", _LONG_TEXT, folder]
        seconds = map(float, subprocess.check_output(command, input=text, encoding="utf-8").split())
    return {"export": sorted(seconds)[1]} | in_turns({"package": partial(classifier.predict_proba, [text])})


@stored
def with_blocks(cpu: str) -> Record:
    """Seconds for banking77's test questions."""
    from sentence_transformers import SentenceTransformer

    training, texts = (
        training_rows("banking77", "10 per class", 0),
        dataset("banking77").test["text"].tolist(),
    )
    ways: dict[str, Callable[[], object]] = {
        "encode": partial(SentenceTransformer(MINILM, device="cpu").encode, texts)
    }
    for precision in ("float32", "int8"):
        for weight in (0, 1):
            encoder = Encoder(MINILM, device="cpu", precision=precision)
            classifier = BeliefClassifier(encoder=encoder, words=weight, layers=weight, progress=False)
            classifier.fit(training["text"], training["label"])
            ways[f"{precision} {weight}"] = partial(classifier.predict_proba, texts)
    return in_turns(ways, 5)


def _row(case: str, rival: str, theirs: float, ours: float) -> Record:
    return {
        "Work": case,
        "Seconds": f"{ours:.3g}",
        "Beside": f"{rival}, {theirs:.3g}",
        "Ratio": f"{ours / theirs:.2f}",
    }


def _compared(case: str, rival: str) -> Record:
    runs = (pd.Series(wait(processor(), case, is_rival)) for is_rival in (True, False))
    theirs, ours = (
        {key: run.filter(like=f"{key} ").astype(float) for key in ("seconds", "accuracy", "nll")}
        for run in runs
    )
    return _row(case, rival, theirs["seconds"].median(), ours["seconds"].median()) | {
        "Accuracy, points": estimate(100 * (ours["accuracy"] - theirs["accuracy"]), 1, "+"),
        "Log loss": estimate(ours["nll"] - theirs["nll"], 3, "+"),
    }


def tables() -> Tables:
    rows = [_compared("A fit on banking77's vectors, with 10 rows a class", "Logistic regression")]
    rows += [_compared(case, "0.2.0") for case in _BESIDE_RELEASE]
    for kind in ("prose", "one sentence repeated"):
        run = long_text_exported(processor(), kind)
        rows += [
            _row(f"The export on 600,000 characters of {kind}", "The package", run["package"], run["export"])
        ]
    run = with_blocks(processor())
    return {
        "waits": rows,
        "with-blocks": [
            {"Precision": precision}
            | {
                heading: f"{run['encode'] / run[f'{precision} {weight}']:.2f}"
                for weight, heading in enumerate(["The embedding alone", "With words and layers"])
            }
            for precision in ("float32", "int8")
        ],
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(_BESIDE_RELEASE[sys.argv[1]](sys.argv[2])))
