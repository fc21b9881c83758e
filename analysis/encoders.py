"""Accuracy against cost for several encoders, scored on rows of the training files alone."""

from __future__ import annotations

from typing import Any

import pandas as pd
from sklearn.base import clone

from pyro_corrbm import Encoder, FineTune

from .data import MINILM, SETS, TRUNCATING, training_rows, validation_rows
from .markdown import Tables, cells, estimate
from .methods import NO_WORDS, build, score
from .store import Record, stored
from .timing import timed

PLAIN = "distilbert/distilbert-base-uncased"
# Each with the prompt that its authors ask for.
ENCODERS = {
    MINILM: None,
    "sentence-transformers/all-MiniLM-L12-v2": None,
    "sentence-transformers/all-mpnet-base-v2": None,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": None,
    "intfloat/e5-small-v2": "query: ",
    PLAIN: None,
}
_PARTS = range(3)
_TIMED_TEXTS = {"banking77": 200, "arxiv": 10}


def _encoder(model: str) -> Encoder:
    return clone(TRUNCATING).set_params(name=model, prompt=ENCODERS[model])


def _scores(model: str, name: str, training: pd.DataFrame, scored: pd.DataFrame, **options: Any) -> Record:
    classifier = build(NO_WORDS, name, 0, _encoder(model)).set_params(**options)
    proba = classifier.fit(training["text"], training["label"]).predict_proba(scored["text"])
    return score(name, scored["label"], proba, classifier.classes_)


@stored
def encoders(model: str, name: str, part: int) -> Record:
    """Of 15 rows a class, one third is trained on and the rest are scored."""
    pool = training_rows(name, "15 per class", 0)
    trained = pool.groupby("label").cumcount() % len(_PARTS) == part
    return _scores(model, name, pool[trained], pool[~trained])


@stored
def encoder_cost(model: str) -> Record:
    """Seconds a text, in the quickest of three turns."""
    encoder, costs = _encoder(model).set_params(cache=None), {}
    for name, count in _TIMED_TEXTS.items():
        texts = training_rows(name, f"{count} random", 0)["text"]
        costs[name] = min(timed(encoder.encode, texts, False)[0] for _ in range(3)) / count
    return costs


@stored
def fine_tuned_on_few_rows(model: str, batch_size: int | None) -> Record:
    """With no ``batch_size``, the encoder is frozen."""
    training = training_rows("banking77", "20 per class", 0)
    finetune = False if batch_size is None else FineTune(batch_size=batch_size)
    return _scores(
        model, "banking77", training, validation_rows("banking77", training, 3000), finetune=finetune
    )


def _runs(model: str) -> pd.DataFrame:
    records = [encoders(model, name, part) for name in SETS for part in _PARTS]
    return pd.DataFrame(records).set_index(["name", "part"])[["accuracy", "nll"]]


def _row(model: str) -> Record:
    runs = _runs(model)
    gain = (runs - _runs(MINILM)).groupby("part").mean()
    costs = (encoder_cost(model)[name] / encoder_cost(MINILM)[name] for name in _TIMED_TEXTS)
    return {
        "Encoder": f"`{model}`",
        **{name: f"{100 * runs.loc[name, 'accuracy'].mean():.1f}" for name in SETS},
        "Gain in accuracy": "" if model == MINILM else estimate(100 * gain["accuracy"], 1, "+"),
        "Change in NLL": "" if model == MINILM else estimate(gain["nll"], 3, "+"),
        "Cost: short, long texts": ", ".join(f"{cost:.1f}" for cost in costs),
    }


def tables() -> Tables:
    return {
        "encoders": [_row(model) for model in ENCODERS],
        "few-rows-fine-tuned": [
            {"Encoder": f"`{model}`", "Fine-tuned": f"in batches of {size}" if size else "no"}
            | cells(pd.DataFrame([fine_tuned_on_few_rows(model, size)]), ("accuracy", "nll", "ece"))
            for model in (MINILM, PLAIN)
            for size in (None, 64, 16)
        ],
    }
