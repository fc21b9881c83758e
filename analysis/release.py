"""Today's default beside that of the release before layers. Run it in a checkout."""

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
from typing import Any

import pandas as pd

from pyro_corrbm import BeliefClassifier, Encoder, metrics

from .blocks import CELLS
from .data import MINILM, SEEDS, dataset, training_rows
from .markdown import ROOT, Tables
from .methods import DEFAULT, runs
from .store import CACHE, Record, stored

RELEASE = "e09915c"


@cache
def _checkout() -> Path:
    folder = CACHE / "releases" / RELEASE
    archive = subprocess.run(
        ["git", "archive", RELEASE, "pyro_corrbm"], cwd=ROOT, check=True, capture_output=True
    )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder)
    return folder


def run_beside(is_release: bool, module: str, *arguments: str) -> Record:
    """A process imports the package that is in its working folder."""
    folder, embeddings = (_checkout(), _checkout()) if is_release else (ROOT, CACHE)
    command = [sys.executable, "-m", module, *arguments, str(embeddings)]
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


@stored
def released(name: str, rows: str) -> Record:
    return run_beside(True, __name__, name, rows)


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
    return {"release-scores": [scores]}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(_scores(*sys.argv[1:])))
