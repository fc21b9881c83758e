"""The export, in an environment that has nothing but what its predictor needs."""

from __future__ import annotations

import json
import subprocess
import tempfile
from functools import partial
from typing import Any

import numpy as np

from pyro_corrbm import BeliefClassifier, Encoder

from .data import dataset, training_rows
from .markdown import Tables
from .store import Record, stored
from .timing import environment, in_turns, processor

_TEXTS = {"banking77": 2000, "arxiv": 400}
_SCRIPT = """
import importlib.util, json, sys
sys.path.insert(0, sys.argv[1])
from predictor import Predictor
assert importlib.util.find_spec("torch") is None
print(json.dumps(Predictor().predict_proba(json.load(sys.stdin)).tolist()))
"""


def _exported_proba(folder: str, texts: list[str]) -> np.ndarray:
    command: list[Any] = [
        environment("export", "onnxruntime", "tokenizers", "numpy"),
        "-I",
        "-c",
        _SCRIPT,
        folder,
    ]
    answer = subprocess.run(command, input=json.dumps(texts), stdout=subprocess.PIPE, text=True, check=True)
    return np.array(json.loads(answer.stdout))


@stored
def export_agreement(cpu: str, name: str, precision: Any) -> Record:
    """With words and windows. The first text's time includes starting Python."""
    training = training_rows(name, "10 per class", 0)
    texts = dataset(name).test["text"].sample(_TEXTS[name], random_state=0).tolist()
    classifier = BeliefClassifier(encoder=Encoder(precision=precision), words=True, progress=False)
    expected = classifier.fit(training["text"], training["label"]).predict_proba(texts)
    with tempfile.TemporaryDirectory() as folder:
        classifier.export(folder)
        found = _exported_proba(folder, texts)
        return in_turns({"first": partial(_exported_proba, folder, texts[:1])}, 5) | {
            "agreement": np.mean(found.argmax(1) == expected.argmax(1)),
            "largest": np.abs(found - expected).max(),
        }


def tables() -> Tables:
    precisions = ["float32", *["bfloat16"] * ("bfloat16" in processor()), "int8"]
    return {
        "export": [
            {
                "Classifier's precision": precision,
                "Data": name,
                "Same label, %": f"{100 * run['agreement']:.2f}",
                "Largest change in a probability": f"{run['largest']:.1g}",
                "First text, s": f"{run['first']:.2f}",
            }
            for precision in precisions
            for name in _TEXTS
            for run in [export_agreement(processor(), name, precision)]
        ]
    }
