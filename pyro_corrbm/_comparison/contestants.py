"""Fitting and running one classifier of a comparison, ours or scikit-learn's."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .._estimators.base import EncoderOption
from .._estimators.baselines import DropoutClassifier
from .._estimators.text_classifier import TextClassifier
from .._features.encoder import DEFAULT_ENCODER, Encoder
from .._utils.messages import INTERRUPTED
from .splits import Sample


class Prediction(NamedTuple):
    proba: np.ndarray  # one-hot for a classifier that gives only labels
    classes: np.ndarray
    fit_seconds: float
    has_probabilities: bool


def checked_classes(name: str, classifier: Any, data: Sample) -> np.ndarray:
    """The classes that it will predict, after the checks that its fit would make."""
    if not (hasattr(classifier, "fit") and hasattr(classifier, "predict")):
        raise TypeError(f"The classifier {name!r} has no fit or no predict.")
    if isinstance(classifier, TextClassifier):
        with warnings.catch_warnings(action="ignore"):  # each fit will give them
            return clone(classifier)._plan(data.inputs, data.labels).class_info.classes
    return np.unique(data.labels)


def shared_encoder(given: EncoderOption, classifiers: Iterable[Any], cache: str) -> Encoder:
    """The encoder for classifiers that need vectors: the given one, the first of ours, or the default."""
    ours = (classifier.encoder for classifier in classifiers if isinstance(classifier, TextClassifier))
    option = given or next(filter(None, ours), DEFAULT_ENCODER)
    encoder = option if isinstance(option, Encoder) else Encoder(option)
    return clone(encoder).set_params(cache=encoder.cache or cache)


def fit_and_predict(
    template: Any, seed: int, training: Sample, scoring: Sample, encoder: Encoder, cache: str
) -> Prediction:
    classifier, inputs = _seeded_copy(template, seed), scoring.inputs
    _encode_ahead(classifier, training.inputs, cache)
    try:
        seconds = _timed_fit(classifier, training.inputs, training.labels)
    except (TypeError, ValueError):
        # Nothing but trying tells whether a pipeline or a search reads texts.
        if isinstance(classifier, TextClassifier) or training.inputs.ndim == 2:
            raise
        vectors, inputs = (encoder.encode(sample.inputs, progress=False) for sample in (training, scoring))
        seconds = _timed_fit(classifier, vectors, training.labels)
    classes = np.asarray(classifier.classes_)
    if hasattr(classifier, "predict_proba"):
        return Prediction(classifier.predict_proba(inputs), classes, seconds, True)
    return Prediction(1.0 * (classifier.predict(inputs)[:, None] == classes), classes, seconds, False)


def _timed_fit(classifier: Any, inputs: np.ndarray, labels: np.ndarray) -> float:
    """Ctrl-C ends the comparison, where a fit alone would go on with a half-trained encoder."""
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", INTERRUPTED)
        try:
            classifier.fit(inputs, labels)
        except UserWarning as warning:
            if str(warning).startswith(INTERRUPTED):
                raise KeyboardInterrupt from None
            raise
    return time.perf_counter() - start


def _seeded_copy(classifier: Any, seed: int) -> Any:
    names = [name for name in classifier.get_params() if name.split("__")[-1] == "random_state"]
    return clone(classifier).set_params(**dict.fromkeys(names, seed))


def _encode_ahead(classifier: Any, texts: np.ndarray, cache: str) -> None:
    """Fill a shared cache before the clock starts, so that the first classifier does not pay for all."""
    if not isinstance(classifier, TextClassifier) or classifier.encoder is None:
        return
    if classifier._part("encoder").cache is None:
        classifier.set_params(encoder__cache=cache)
    if not isinstance(classifier, DropoutClassifier):  # whose passes are never cached
        classifier._part("encoder")._load().encode(texts.tolist(), classifier.progress)
