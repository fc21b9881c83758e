"""The speed of predictions and draws, each beside its peers in the same run. Run it on an idle machine."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from pyro_corrbm import BeliefClassifier, Encoder

from . import peer
from .data import MINILM, dataset, training_rows
from .markdown import Tables
from .methods import DEFAULT, DROPOUT, build_plain
from .store import Record, stored
from .timing import environment, in_turns, processor, timed

DRAWS = 200
_PREDICTED_TEXTS = {"banking77": 3080, "arxiv": 300}
_ENCODERS: dict[str, dict[str, Any]] = {
    "`predict_proba`": {},
    '`predict_proba`, `precision="float32"`': {"precision": "float32"},
    '`predict_proba`, `precision="int8"`': {"precision": "int8"},
    '`predict_proba`, `runtime="torch"`': {"runtime": "torch"},
    "`predict_proba`, float32 on PyTorch": {"precision": "float32", "runtime": "torch"},
}
_READ_TEXTS = {"banking77": 1500, "news20": 100}
_READINGS: dict[str, tuple[Any, float, float]] = {
    "First window": ("truncate", 0, 0),
    "All windows": ("chunk", 0, 0),
    "And words": ("chunk", 2, 0),
    "And layers": ("chunk", 2, 2),
}
# Dropout's passes all cost the same, so on long texts fewer are timed and their time is scaled up.
_SAMPLED_TEXTS, _TIMED_PASSES = 300, {"clinc150": 200, "banking77": 40, "arxiv": 5}


@contextmanager
def _peer() -> Iterator[Callable[[str, Sequence[str]], None]]:
    same_torch = f"torch=={torch.__version__.split('+')[0]}"
    python = environment("peer", same_torch, "sentence-transformers[onnx,openvino]")
    command = [str(python), "-I", peer.__file__, MINILM]
    silent = os.environ | {"CI": "true", "ORT_DISABLE_TELEMETRY": "1"}  # or the runtimes report their use
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=silent
    ) as child:

        def encode(back_end: str, texts: Sequence[str]) -> None:
            assert child.stdin and child.stdout
            print(json.dumps([back_end, texts]), file=child.stdin, flush=True)
            assert int(child.stdout.readline()) == len(texts)

        yield encode


def _fitted(method: str, name: str, encoder: Encoder, **options: Any) -> Any:
    """The rows that a model saw do not affect its speed."""
    training = training_rows(name, "2 per class", 0)
    return (
        build_plain(method, name, 0, encoder).set_params(**options).fit(training["text"], training["label"])
    )


@stored
def prediction_speed(cpu: str, name: str) -> Record:
    """Seconds for the same test texts, which all truncate."""
    texts = dataset(name).test["text"].sample(_PREDICTED_TEXTS[name], random_state=0).tolist()
    with _peer() as encode:
        ways: dict[str, Callable[[Sequence[str]], object]] = {
            back_end: partial(encode, back_end) for back_end in peer.BACK_ENDS
        }
        for way, options in _ENCODERS.items():
            ways[way] = _fitted(DEFAULT, name, Encoder(MINILM, device="cpu", **options)).predict_proba
        for work in ways.values():
            work(texts[:40])  # a first call is slower
        return in_turns({way: partial(work, texts) for way, work in ways.items()})


@stored
def reading_cost(cpu: str, name: str) -> Record:
    """Seconds of the default ``predict_proba`` for each way of reading."""
    training, test = training_rows(name, "10 per class", 0), dataset(name).test
    texts, ways = test["text"].sample(_READ_TEXTS[name], random_state=0), {}
    for reading, (long_texts, words, layers) in _READINGS.items():
        classifier = BeliefClassifier(
            encoder=Encoder(long_texts=long_texts), words=words, layers=layers, progress=False
        )
        ways[reading] = partial(classifier.fit(training["text"], training["label"]).predict_proba, texts)
    return in_turns(ways, turns=5)


@stored
def draws_speed(cpu: str, name: str, precision: Any) -> Record:
    """Seconds for 200 draws of each text's probabilities, encoding included."""
    texts = dataset(name).test["text"].sample(_SAMPLED_TEXTS, random_state=0)
    on_torch, best = (Encoder(MINILM, precision=precision, runtime=runtime) for runtime in ("torch", "auto"))
    passes = _TIMED_PASSES[name]
    dropout = _fitted(DROPOUT, name, on_torch, draws=passes)

    def draw(classifier: Any, count: int) -> None:
        classifier.posterior(texts).sample(count, 0)

    ours = {"torch": _fitted(DEFAULT, name, on_torch), "best": _fitted(DEFAULT, name, best)}
    ways = {way: partial(draw, classifier, DRAWS) for way, classifier in ours.items()}
    before, seconds, after = in_turns(ways, 5), timed(draw, dropout, passes)[0], in_turns(ways, 5)
    return {way: (before[way] + after[way]) / 2 for way in ways} | {"dropout": seconds * DRAWS / passes}


def _draws_row(name: str, precision: str) -> Record:
    run = draws_speed(processor(), name, precision)
    return {
        "Data": name,
        "Precision": precision,
        "MC dropout, s": f"{run['dropout']:,.0f}",
        "Ratio, both on PyTorch": f"{run['dropout'] / run['torch']:.0f}",
        "Ratio, each at its best": f"{run['dropout'] / min(run['best'], run['torch']):.0f}",
    }


def tables() -> Tables:
    runs = {name: prediction_speed(processor(), name) for name in _PREDICTED_TEXTS}
    precisions = ["float32", "bfloat16"] if "bfloat16" in processor() else ["float32"]
    return {
        "processor": [{"Processor": processor(), "PyTorch": torch.__version__.split("+")[0]}],
        "prediction-speed": [
            {"Call": way}
            | {name: f"{run['`encode`'] / run[way]:.2f} ({run[way]:.1f} s)" for name, run in runs.items()}
            for way in (*peer.BACK_ENDS, *_ENCODERS)
        ],
        "reading-cost": [
            {"Data": name}
            | {way: f"{1000 * reading_cost(processor(), name)[way] / count:.2f}" for way in _READINGS}
            for name, count in _READ_TEXTS.items()
        ],
        "draws-speed": [_draws_row(name, precision) for name in _TIMED_PASSES for precision in precisions],
    }
