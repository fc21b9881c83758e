"""Today's default beside that of the release before layers. Run it in a checkout, on an idle machine."""

from __future__ import annotations

import io
import json
import subprocess
import sys
import tarfile
import warnings
from functools import cache
from os import environ
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from pyro_corrbm import BeliefClassifier, Encoder, load, metrics

from .blocks import CELLS
from .data import MINILM, SEEDS, dataset, training_rows
from .markdown import ROOT, Tables
from .methods import DEFAULT, runs
from .store import CACHE, Record, stored
from .timing import processor, timed

RELEASE = "e09915c"
TIMED = {"banking77": "10 per class", "clinc150": "5 per class", "arxiv": "20 per class"}
TIMED |= {"scicite": "700 random"}
_TURNS, _CHARACTERS = 2, 60_000  # of the texts that are predicted


@cache
def _checkout() -> Path:
    folder = CACHE / "releases" / RELEASE
    archive = subprocess.run(
        ["git", "archive", RELEASE, "pyro_corrbm"], cwd=ROOT, check=True, capture_output=True
    )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    return folder


def _run(is_release: bool, task: str, name: str, rows: str) -> Record:
    """A process imports the package that is in its working folder."""
    folder, embeddings = (_checkout(), _checkout()) if is_release else (ROOT, CACHE)
    command = [sys.executable, "-m", __name__, task, name, rows, str(embeddings)]
    environment = environ | {"PYTHONPATH": str(ROOT)}
    return json.loads(subprocess.check_output(command, cwd=folder, env=environment))


def _fitted(name: str, rows: str, seed: int, embeddings: str) -> Any:
    data, encoder = dataset(name), Encoder(MINILM, precision="float32", cache=embeddings)
    training, one_each = training_rows(name, rows, seed), training_rows(name, "1 per class", seed)
    training = pd.concat([training, one_each[~one_each["label"].isin(training["label"])]])
    known: dict[str, Any] = {"taxonomy": data.taxonomy, "descriptions": data.descriptions}
    classifier = BeliefClassifier(encoder=encoder, random_state=seed, progress=False, **known)
    return classifier.fit(training["text"], training["label"])


def _scores(name: str, rows: str, embeddings: str) -> Record:
    test, scores = dataset(name).test, []
    for seed in SEEDS:
        classifier = _fitted(name, rows, seed, embeddings)
        proba = classifier.predict_proba(test["text"])
        scores.append(metrics.summary(test["label"], proba, classes=classifier.classes_))
    return pd.DataFrame(scores).mean()[["accuracy", "nll"]].to_dict()


def _seconds(name: str, rows: str, embeddings: str) -> Record:
    """The fits read cached embeddings, and the predictions encode their texts."""
    _fitted("sst5", "150 random", 0, embeddings)  # the first fit of a process pays for imports
    fits, classifiers = zip(*(timed(_fitted, name, rows, seed, embeddings) for seed in SEEDS), strict=True)
    texts = dataset(name).test["text"]
    texts = texts[texts.str.len().cumsum() < _CHARACTERS]
    with TemporaryDirectory() as folder:
        classifiers[0].set_params(encoder__cache=None).save(folder)
        predict = load(folder).predict_proba
    return {"fit": sum(fits) / len(fits), "predict": min(timed(predict, texts)[0] for _ in range(3))}


@stored
def released(name: str, rows: str) -> Record:
    return _run(True, "scores", name, rows)


@stored
def beside_release(cpu: str, name: str, rows: str) -> Record:
    """The two take turns, and each counts with its quickest."""
    sides = {"release": True, "today": False}
    turns = [
        {
            f"{side} {task}": seconds
            for side in sides
            for task, seconds in _run(sides[side], "seconds", name, rows).items()
        }
        for _ in range(_TURNS)
    ]
    return pd.DataFrame(turns).min().to_dict()


def tables() -> Tables:
    before = pd.DataFrame([released(*cell) for cell in CELLS])
    after = pd.DataFrame([runs(DEFAULT, [name], rows).mean() for name, rows in CELLS])
    gains = 100 * (after["accuracy"] - before["accuracy"])
    scores = {
        "Accuracy, mean": f"{gains.mean():+.1f}",
        "On cefr": f"{gains[before['name'] == 'cefr'].mean():+.1f}",
        "The worst cell": f"{gains.min():+.1f}",
        "Log loss": f"{(after['nll'] / before['nll'] - 1).mean():+.1%}",
    }
    times = [beside_release(processor(), *cell) for cell in TIMED.items()]
    ratios = [
        {"Data": own["name"], "Rows": own["rows"]}
        | {
            task.title(): f"{own[f'today {task}'] / own[f'release {task}']:.2f}"
            for task in ("fit", "predict")
        }
        for own in times
    ]
    return {"release-scores": [scores], "release-times": ratios}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps({"scores": _scores, "seconds": _seconds}[sys.argv[1]](*sys.argv[2:])))
