"""What words, inner layers and columns add, beside logistic regression on embeddings and on TF-IDF."""

from __future__ import annotations

import numpy as np
import pandas as pd

from pyro_corrbm import BeliefClassifier, metrics

from .data import ENCODER, dataset
from .logistic import TunedTfIdf
from .markdown import Tables, estimate
from .methods import DEFAULT, LOGISTIC, NO_LAYERS, NO_WORDS, TF_IDF, runs
from .store import Record, stored

_PER_CLASS = {"banking77": (2, 9), "clinc150": (2, 5), "arxiv": (4, 20), "news20": (8, 35)}
CELLS = [
    *((name, f"{count} per class") for name, counts in _PER_CLASS.items() for count in counts),
    *((name, f"{count} random") for name in ("scicite", "sst5", "cefr") for count in (150, 700)),
]
METHODS = {
    DEFAULT: "CorrBM",
    NO_WORDS: "Without words",
    NO_LAYERS: "Without layers",
    LOGISTIC: "Embeddings",
    TF_IDF: "TF-IDF",
}
LEADS = {
    NO_WORDS: "Gain from words",
    NO_LAYERS: "Gain from layers",
    LOGISTIC: "Lead over embeddings",
    TF_IDF: "Lead over TF-IDF",
}
ANSWERED, DRAWS, _LABELS = ("llm_politeness", "llm_stance", "llm_ideology"), range(10), 60


def _accuracy(name: str, rows: str) -> Record:
    accuracy = {method: 100 * runs(method, [name], rows)["accuracy"] for method in METHODS}
    weights = runs(DEFAULT, [name], rows).median()
    return {
        "Data": name,
        "Rows": rows,
        "Accuracy, %": f"{accuracy[DEFAULT].mean():.1f}",
        **{title: estimate(accuracy[DEFAULT] - accuracy[rival], 1, "+") for rival, title in LEADS.items()},
        "Weights": f"{weights['word_weight']:g}, {weights['layer_weight']:g}",
    }


def _means(method: str) -> Record:
    mean = pd.concat(runs(method, [name], rows) for name, rows in CELLS).mean()
    scores = {"NLL": "nll", "ECE": "ece", "Ranking": "ranking_accuracy"}
    row = {"Method": METHODS[method], "Accuracy, %": f"{100 * mean['accuracy']:.1f}"}
    return row | {name: f"{mean[metric]:.3f}" for name, metric in scores.items()}


@stored
def answers_as_columns(name: str, seed: int) -> Record:
    """Three language models' answers, with 60 of people's labels. The other texts are scored."""
    rows = dataset(name).train.sample(frac=1, random_state=seed)
    training, rest, models = rows[:_LABELS], rows[_LABELS:], list(rows.columns.drop(["text", "label"]))
    best = max(models, key=lambda model: (training[model] == training["label"]).mean())
    record = {"model accuracy": (rest[best] == rest["label"]).mean()}
    for way, columns in {"text": None, "columns": models}.items():
        classifier = BeliefClassifier(
            encoder=ENCODER, text="text", columns=columns, random_state=seed, progress=False
        )
        proba, classes = classifier.fit(training, training["label"]).predict_proba(rest), classifier.classes_
        record[f"{way} accuracy"] = metrics.accuracy(rest["label"], proba, classes=classes)
        record[f"{way} nll"] = metrics.negative_log_likelihood(rest["label"], proba, classes=classes)
    return record


def _with_answers(name: str) -> Record:
    records = pd.DataFrame([answers_as_columns(name, seed) for seed in DRAWS])
    ways = {"The text alone": "text", "With the three answers": "columns"}
    return {
        "Data": name,
        "The best model's answer": estimate(100 * records["model accuracy"], 1),
        **{
            title: f"{estimate(100 * records[f'{way} accuracy'], 1)} / {records[f'{way} nll'].mean():.2f}"
            for title, way in ways.items()
        },
    }


@stored
def one_emoji(seed: int) -> Record:
    """One of three emoji, at a random place in a sentence of sst5, is the label."""
    rng, emoji = np.random.default_rng(seed), np.array(["🙂", "😡", "😢"])
    labels, texts = rng.integers(3, size=_LABELS + 300), []
    for label, words in zip(
        labels, dataset("sst5").train["text"].sample(len(labels), random_state=seed).str.split(), strict=True
    ):
        words.insert(rng.integers(len(words) + 1), emoji[label])
        texts.append(" ".join(words))
    # scikit-learn's TF-IDF drops symbols, so it gets each emoji as a word.
    spelt = pd.Series(texts).replace({sign: f"emoji{k}" for k, sign in enumerate(emoji)}, regex=True)
    ours, record = BeliefClassifier(encoder=ENCODER, random_state=seed, progress=False), {}
    for name, own, X in ((DEFAULT, ours, pd.Series(texts)), (TF_IDF, TunedTfIdf(seed), spelt)):
        proba = own.fit(X[:_LABELS], labels[:_LABELS]).predict_proba(X[_LABELS:])
        record[name] = np.mean(proba.argmax(1) == labels[_LABELS:])
    return record


def tables() -> Tables:
    emoji = pd.DataFrame([one_emoji(seed) for seed in DRAWS[:5]])
    return {
        "blocks-accuracy": [_accuracy(*cell) for cell in CELLS],
        "blocks-means": list(map(_means, METHODS)),
        "blocks-columns": list(map(_with_answers, ANSWERED)),
        "blocks-emoji": [{name: estimate(100 * emoji[name], 1) for name in (DEFAULT, TF_IDF)}],
    }
