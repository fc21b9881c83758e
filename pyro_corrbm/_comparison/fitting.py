"""Fitting one of a comparison's classifiers, ours or scikit-learn's, and what it predicts."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from .._data.inputs import as_texts
from .._estimators.base import EncoderOption
from .._estimators.baselines import DropoutClassifier
from .._estimators.belief import BeliefClassifier
from .._estimators.text_classifier import TextClassifier
from .._features.blocks import Layers
from .._features.encoder import Encoder
from .._utils.messages import INTERRUPTED
from .samples import Sample


class Prediction(NamedTuple):
    proba: np.ndarray  # one-hot for a classifier that gives only labels
    classes: np.ndarray
    fit_seconds: float
    has_probabilities: bool
    chosen: dict[str, float]
    sets: np.ndarray | None = None  # bool [text, class], by the classifier's own thresholds


def checked_classes(name: str, classifier: Any, data: Sample) -> tuple[np.ndarray, bool]:
    """The classes that it will predict and whether they are ordered, after the checks of its fit."""
    if not (hasattr(classifier, "fit") and hasattr(classifier, "predict")):
        raise TypeError(f"The classifier {name!r} has no fit or no predict.")
    if isinstance(classifier, TextClassifier):
        with warnings.catch_warnings(action="ignore"):  # each fit will give them
            plan = seeded_copy(classifier, 0, data.names)._plan(data.read_by(classifier), **data.for_ours())
        return plan.class_info.classes, plan.spec.likelihood.is_ordered
    _, labels, weights = data.for_others()
    if weights is not None and _weight_argument(classifier) is None:
        raise ValueError(
            f"The classifier {name!r} takes no sample_weight, which these weights or votes need."
        )
    if data.names is not None and np.isnan(labels).any():
        raise ValueError(f"The classifier {name!r} cannot learn from labels that were not asked.")
    if data.names is not None and _needs_one_label(classifier):
        raise ValueError(f"The classifier {name!r} takes one label a text. Wrap it in OneVsRestClassifier.")
    return np.unique(labels), False


def _weight_argument(classifier: Any) -> str | None:
    """The name under which its fit takes the rows' weights, if it does."""
    if isinstance(classifier, Pipeline):
        name, last = classifier.steps[-1]
        return (inner := _weight_argument(last)) and f"{name}__{inner}"
    if hasattr(classifier, "refit") and hasattr(classifier, "estimator"):  # a search passes them on
        return _weight_argument(classifier.estimator)
    return "sample_weight" if has_fit_parameter(classifier, "sample_weight") else None


def _needs_one_label(classifier: Any) -> bool:
    """Tried on a toy, since scikit-learn's tags deny several labels to some that take them."""
    last = clone(classifier[-1] if isinstance(classifier, Pipeline) else classifier)
    table = np.arange(1, 25)[:, None] >> np.arange(3) & 1
    try:
        with warnings.catch_warnings(action="ignore"):
            last.fit(table, table)
    except Exception as error:  # any other complaint is about the toy
        return "should be a 1d array" in str(error)
    return False


def shared_encoder(given: EncoderOption, classifiers: Iterable[Any], cache: str) -> Encoder:
    """The encoder for classifiers that need vectors: the given one, the first of ours, or the default."""
    ours = (classifier.encoder for classifier in classifiers if isinstance(classifier, TextClassifier))
    option = given or next(filter(None, ours), "auto")
    encoder = option if isinstance(option, Encoder) else Encoder(option)
    return clone(encoder).set_params(cache=encoder.cache or cache)


def features_of(classifier: TextClassifier) -> dict[str, Any]:
    """The options that give another classifier this one's features, which refuses any that it cannot read."""
    options = {name: getattr(classifier, name, None) for name in ("encoder", "text")}
    if classifier.encoder_name_ is not None:
        options["encoder"] = clone(classifier._part("encoder")).set_params(name=classifier.encoder_name_)
    weights = {"words": classifier.word_weight_, "layers": classifier.layer_weight_}
    return options | weights | {"columns": classifier.column_weights_ or None}


def _chosen(classifier: Any) -> dict[str, float]:
    if not isinstance(classifier, TextClassifier):
        return {}
    values = {f"weight of {name}": weight for name, weight in classifier.column_weights_.items()}
    if classifier.encoder is not None:
        values |= {"word_weight": classifier.word_weight_, "layer_weight": classifier.layer_weight_}
    if isinstance(classifier, BeliefClassifier):
        parts = classifier.prior_, classifier.chosen_guide_, classifier.likelihood_
        values |= {name: own for part in parts for name, own in part.get_params().items()} | {
            "psi": classifier.psi_
        }
    values["temperature"] = classifier.temperature_
    return {f"chosen_{name}": float(value) for name, value in values.items() if isinstance(value, Real)}


def fit_and_predict(
    classifier: Any, training: Sample, scoring: Sample, encoder: Encoder, cache: str
) -> Prediction:
    if isinstance(classifier, TextClassifier):
        _encode_ahead(classifier, training.read_by(classifier), cache)
        forms: Iterable[list[Any]] = [[own.read_by(classifier) for own in (training, scoring)]]
        options = training.for_ours()
        labels = options.pop("y")
    else:
        rows, labels, weights = training.for_others()
        labels = labels if training.names is None else labels.astype(int)
        options = {} if weights is None else {str(_weight_argument(classifier)): weights}
        forms = _forms([training.subset(rows), scoring], encoder)
    # Nothing but trying tells whether a pipeline or a search reads a table or texts.
    for given, inputs in forms:  # noqa: B007
        try:
            seconds = _timed_fit(classifier, given, labels, options)
            break
        except (TypeError, ValueError, LookupError) as error:
            failure = error
    else:
        raise failure
    if training.names is not None:
        sets, has_probabilities = classifier.predict(inputs) == 1, hasattr(classifier, "predict_proba")
        proba = classifier.predict_proba(inputs) if has_probabilities else 1.0 * sets
        if isinstance(proba, list):  # for each label, a column for each value that it had
            proba = np.column_stack(
                [own @ values for own, values in zip(proba, classifier.classes_, strict=True)]
            )
        return Prediction(proba, training.names, seconds, has_probabilities, _chosen(classifier), sets)
    classes = np.asarray(classifier.classes_)
    if hasattr(classifier, "predict_proba"):
        return Prediction(classifier.predict_proba(inputs), classes, seconds, True, _chosen(classifier))
    return Prediction(1.0 * (classifier.predict(inputs)[:, None] == classes), classes, seconds, False, {})


def _forms(samples: list[Sample], encoder: Encoder) -> Iterator[list[Any]]:
    """The texts come before their table, since a vectoriser would take its columns' names for the texts."""
    yield (inputs := [own.inputs[own.rows] for own in samples])
    if len(tables := [own.table.iloc[own.rows] for own in samples if own.table is not None]) == len(samples):
        yield tables
    if inputs[0].ndim == 1:
        yield [encoder.encode(own, progress=False) for own in inputs]


def _timed_fit(classifier: Any, inputs: Any, labels: Any, options: dict[str, Any]) -> float:
    """Ctrl-C ends the comparison, where a fit alone would go on with a half-trained encoder."""
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", INTERRUPTED)
        try:
            classifier.fit(inputs, labels, **options)
        except UserWarning as warning:
            if str(warning).startswith(INTERRUPTED):
                raise KeyboardInterrupt from None
            raise
    return time.perf_counter() - start


def seeded_copy(classifier: Any, seed: int, labels: np.ndarray | None) -> Any:
    names = [name for name in classifier.get_params() if name.split("__")[-1] == "random_state"]
    declared = {"classes": labels} if labels is not None and isinstance(classifier, BeliefClassifier) else {}
    return clone(classifier).set_params(**dict.fromkeys(names, seed), **declared)


def _encode_ahead(classifier: Any, inputs: Any, cache: str) -> None:
    """Fill a shared cache before the clock starts, so that the first classifier does not pay for all."""
    if not isinstance(classifier, TextClassifier) or classifier.encoder is None:
        return
    if classifier._part("encoder").cache is None:
        classifier.set_params(encoder__cache=cache)
    if not isinstance(classifier, DropoutClassifier):  # whose passes are never cached
        encoder = classifier._part("encoder")._load().reading([Layers.kind])
        encoder.encode(as_texts(classifier._schema().texts_of(inputs)), classifier.progress)
