"""Comparing classifiers over seeds, on the same rows."""

from __future__ import annotations

import tempfile
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone

from ._data.inputs import as_labels, as_texts, as_vectors
from ._data.label_sets import are_label_sets, as_label_sets, names_in
from ._data.labels import as_pandas, label_indices
from ._data.order import order_of
from ._data.schema import Schema
from ._estimators.base import EncoderOption
from ._estimators.baselines import DropoutClassifier
from ._estimators.belief import BeliefClassifier
from ._estimators.text_classifier import TextClassifier
from ._features.blocks import Layers
from ._features.encoder import Encoder
from ._utils.checks import require_count
from ._utils.label_forms import Answers
from ._utils.messages import INTERRUPTED, listing, progress_bar
from .likelihoods import MultiLabel
from .metrics._scores import AllSetScores, TextScores, least_errors, resampled_weights

_TEST_SHARE = 0.3
_OF_LABELS = ["accuracy", "micro_f1", "macro_f1", "mae", "outside_parent", "fit_seconds"]


def compare(
    classifiers: Mapping[str, Any],
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    *,
    seeds: int | Iterable[int] = 3,
    per_class: int | None = None,
    taxonomy: Any = None,
    similarity: pd.DataFrame | None = None,
    baseline: str | None = None,
    per_seed: bool = False,
    same_features: bool = False,
    encoder: EncoderOption = None,
    progress: bool = True,
) -> pd.DataFrame:
    """Fit a copy of each named classifier once a seed, and score it with ``metrics.summary``.

    A seed sets each classifier's ``random_state`` and picks the rows, which all classifiers share.
    Texts are encoded once for all that have the same frozen encoder, and ``fit_seconds`` leaves that
    out. Any scikit-learn classifier can take part. One that cannot be fitted on texts gets their
    embeddings, and one without ``predict_proba`` gets only the metrics of its labels.

    Parameters
    ----------
    classifiers : mapping of str to classifier
        They are left as they are.
    X, y : array-like
        Texts, vectors, or a DataFrame for classifiers with the option ``text`` or ``columns``; and labels.
        Classifiers that read no table get the first such one's texts. With several labels a text, other
        classifiers get a table of 0 and 1, and F1 is that of each one's own ``predict``. An ordered
        Categorical as ``y`` adds the scores of ordered classes.
    X_test, y_test : array-like, optional
        The rows to score. By default each seed holds out 30% of each class.
    seeds : int or iterable of int, default=3
        How many, or which.
    per_class : int, optional
        Train on at most this many rows of each class.
    taxonomy, similarity : optional
        What to score the ranking against.
    baseline : str, optional
        The name of a classifier. Adds each result's paired ``difference`` from it, and ``difference_se``.
    per_seed : bool, default=False
        Give a row for each seed, with the columns ``classifier``, ``seed``, ``metric`` and ``value``.
    same_features : bool, default=False
        Give all of this package's classifiers the encoder and the weights of words, layers and columns that
        the first of them chose, so that an ablation of priors or guides compares only those. If one of them
        cannot read layers, none does.
    encoder : str, path or Encoder, optional
        The source of the embeddings; by default that of the first of this package's classifiers.
    progress : bool, default=True
        Show a progress bar.

    Returns
    -------
    DataFrame
        The columns are ``classifier``, ``metric``, ``mean``, ``se`` and ``seeds``. The standard error
        includes both the spread over seeds and the sampling of the test rows. After a classifier's scores
        come the values that its fits chose, as metrics such as ``chosen_word_weight``.

    Notes
    -----
    The standard error adds two variances: that of the mean over seeds, and that of 200 bootstrap resamples of
    the test rows. For a share such as accuracy it is at least one test row. With one seed it has only the
    second part.

    Examples
    --------
    >>> rivals = {"CorrBM": BeliefClassifier(), "softmax": SoftmaxClassifier()}
    >>> table = compare(rivals, test["text"], test["label"], seeds=1, per_class=2)
    >>> table.query("metric == 'accuracy'")["classifier"].tolist()
    ['CorrBM', 'softmax']
    """
    if not isinstance(classifiers, Mapping):
        raise TypeError(f"classifiers must map names to classifiers; got {type(classifiers).__name__}.")
    if baseline is not None and baseline not in classifiers:
        raise ValueError(f"baseline must be one of the names {listing(classifiers)}; got {baseline!r}.")
    if (X_test is None) != (y_test is None):
        raise ValueError("Give both X_test and y_test, or neither.")
    if per_class is not None:
        require_count("per_class", per_class)
    if not isinstance(seeds, Iterable):
        require_count("seeds", seeds)
        seeds = range(seeds)
    ours = [own for own in classifiers.values() if isinstance(own, TextClassifier)]
    schema = next((own._schema() for own in ours if own._schema().text), None)
    given = [y] if y_test is None else [y, y_test]
    if any(map(are_label_sets, given)) or any(
        isinstance(getattr(own, "likelihood", None), MultiLabel) for own in ours
    ):
        if per_class is not None:
            raise ValueError("per_class needs one label a text. Pass a random sample of the rows instead.")
        y, y_test = _on_all_labels(given, ours)
    data, test = _as_sample(X, y, schema), None if X_test is None else _as_sample(X_test, y_test, schema)
    if test is not None and test.inputs.shape[1:] != data.inputs.shape[1:]:
        raise ValueError("X and X_test must both hold texts, or both hold vectors of the same length.")
    to_all = {"layers": False} if any(Layers.kind in own._obstacles() for own in ours) else {}
    seeds = list(dict.fromkeys(seeds))
    if not classifiers or not seeds:
        raise ValueError("There is nothing to compare: give at least one classifier and one seed.")
    text_scores = partial(TextScores, taxonomy=taxonomy, similarity=similarity)
    for name, classifier in classifiers.items():  # a mistake in the last must not cost the others' fits
        classes = _checked_classes(name, classifier, data)
        if data.names is None:
            label_indices((test or data).labels, classes)
            text_scores(classes, np.eye(len(classes)), classes)

    fits, scored = [], np.zeros(len((test or data).rows), bool)
    with (
        tempfile.TemporaryDirectory() as cache,
        progress_bar(progress, "Comparing", len(seeds) * len(classifiers)) as bar,
    ):
        shared = _shared_encoder(encoder, classifiers.values(), cache)
        for seed in seeds:
            training, scoring = _split(data, test, per_class, seed)
            scored[scoring.rows] = True
            features: dict[str, Any] = {}
            for name, template in classifiers.items():
                classifier = _seeded_copy(template, seed, data.names)
                if same_features and isinstance(classifier, TextClassifier):
                    classifier.set_params(**features or to_all)
                prediction = _fit_and_predict(classifier, training, scoring, shared, cache)
                if same_features and isinstance(classifier, TextClassifier):
                    features = features or _features_of(classifier)
                scored_as = scoring._replace(order=data.order).in_order, prediction.proba, prediction.classes
                scores = text_scores(*scored_as) if prediction.sets is None else AllSetScores(*scored_as)
                if isinstance(scores, AllSetScores):
                    scores.predicted = prediction.sets & scores.asked
                table = _resampled(scores, prediction, scoring.rows, len(scored))
                fits.append(table.assign(classifier=[name] * len(table), seed=seed))
                bar.update()
    values = pd.concat(fits).set_index(["classifier", "seed", "metric"])
    return _table(values, baseline, per_seed, int(scored.sum())).reset_index()


class Sample(NamedTuple):
    inputs: np.ndarray  # vectors or texts
    labels: np.ndarray
    rows: np.ndarray  # positions in what the user gave
    table: pd.DataFrame | None = None  # that the texts are from
    names: np.ndarray | None = None  # of the labels' columns, with several labels a text
    order: np.ndarray | None = None

    def subset(self, rows: np.ndarray) -> Sample:
        table = None if self.table is None else self.table.iloc[rows]
        return Sample(self.inputs[rows], self.labels[rows], self.rows[rows], table, self.names, self.order)

    @property
    def in_order(self) -> Any:
        return self.labels if self.order is None else pd.Categorical(self.labels, self.order, ordered=True)

    def labels_for(self, classifier: Any) -> Any:
        if self.names is None:
            return self.in_order if isinstance(classifier, TextClassifier) else self.labels
        if isinstance(classifier, TextClassifier):
            asked = map(tuple, names_in(~np.isnan(self.labels), self.names))
            return list(map(Answers, names_in(self.labels == 1, self.names), asked))
        if np.isnan(self.labels).any():
            raise ValueError(f"{type(classifier).__name__} cannot learn from labels that were not asked.")
        return self.labels.astype(int)

    def read_by(self, classifier: TextClassifier) -> Any:
        return self.inputs if self.table is None or not classifier._schema().text else self.table


class _Sets(NamedTuple):
    table: np.ndarray
    names: np.ndarray


def _on_all_labels(given: list[Any], ours: list[TextClassifier]) -> tuple[_Sets, _Sets]:
    """The first and the last, with the same columns, so that every fit predicts every label."""
    declared = next((own.classes for own in ours if getattr(own, "classes", None) is not None), None)  # type: ignore[attr-defined]
    sets = [as_label_sets(own, None, [] if declared is None else declared) for own in given]
    found = [np.arange(own.table.shape[1]) if own.names is None else own.names for own in sets]
    names = as_labels(pd.unique(np.concatenate(found)) if declared is None else declared)
    return _Sets(sets[0].on(names), names), _Sets(sets[-1].on(names), names)


def _as_sample(X: Any, y: Any, schema: Schema | None) -> Sample:
    if schema is not None and isinstance(X := as_pandas(X), pd.DataFrame):
        return _as_sample(Schema(schema.text).texts_of(X), y, None)._replace(table=X)
    if isinstance(X, pd.Series | pd.DataFrame):
        X = X.to_numpy()
    elif torch.is_tensor(X):
        X = as_vectors(X).numpy()
    first: Any = X[0] if isinstance(X, list | tuple | np.ndarray) and len(X) else None
    holds_vectors = np.ndim(first) == 1 and not any(isinstance(value, str) for value in first)
    inputs = as_vectors(list(X)).numpy() if holds_vectors else np.array(as_texts(X), dtype=object)
    if isinstance(y, _Sets):
        return Sample(
            inputs, as_label_sets(y.table, len(inputs)).table, np.arange(len(inputs)), None, y.names
        )
    return Sample(inputs, as_labels(y, len(inputs)), np.arange(len(inputs)), order=order_of(y))


def _split(data: Sample, test: Sample | None, per_class: int | None, seed: int) -> tuple[Sample, Sample]:
    """The rows to train on and to score. Every class keeps a row to train on."""
    order = np.random.default_rng(seed).permutation(len(data.labels))
    by_class = pd.Series(order).groupby(data.labels[order] if data.names is None else 0 * order)
    place = by_class.cumcount().to_numpy()  # within its class
    if test is None:
        place = place - np.rint(_TEST_SHARE * by_class.transform("size").to_numpy())
        if (place >= 0).all():
            raise ValueError("No class has two rows, so none can be held out. Give X_test and y_test.")
        test = data.subset(order[place < 0])
    return data.subset(order[(place >= 0) & (place < (per_class or np.inf))]), test


class Prediction(NamedTuple):
    proba: np.ndarray  # one-hot for a classifier that gives only labels
    classes: np.ndarray
    fit_seconds: float
    has_probabilities: bool
    chosen: dict[str, float]
    sets: np.ndarray | None = None  # bool [text, class], by the classifier's own thresholds


def _checked_classes(name: str, classifier: Any, data: Sample) -> np.ndarray:
    """The classes that it will predict, after the checks that its fit would make."""
    if not (hasattr(classifier, "fit") and hasattr(classifier, "predict")):
        raise TypeError(f"The classifier {name!r} has no fit or no predict.")
    if isinstance(classifier, TextClassifier):
        with warnings.catch_warnings(action="ignore"):  # each fit will give them
            plan = _seeded_copy(classifier, 0, data.names)._plan(
                data.read_by(classifier), data.labels_for(classifier)
            )
        return plan.class_info.classes
    return np.unique(data.labels_for(classifier))


def _shared_encoder(given: EncoderOption, classifiers: Iterable[Any], cache: str) -> Encoder:
    """The encoder for classifiers that need vectors: the given one, the first of ours, or the default."""
    ours = (classifier.encoder for classifier in classifiers if isinstance(classifier, TextClassifier))
    option = given or next(filter(None, ours), "auto")
    encoder = option if isinstance(option, Encoder) else Encoder(option)
    return clone(encoder).set_params(cache=encoder.cache or cache)


def _features_of(classifier: TextClassifier) -> dict[str, Any]:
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


def _fit_and_predict(
    classifier: Any, training: Sample, scoring: Sample, encoder: Encoder, cache: str
) -> Prediction:
    if isinstance(classifier, TextClassifier):
        _encode_ahead(classifier, training.read_by(classifier), cache)
        forms: Iterable[list[Any]] = [[own.read_by(classifier) for own in (training, scoring)]]
    else:
        forms = _forms([training, scoring], encoder)
    # Nothing but trying tells whether a pipeline or a search reads a table or texts.
    for given, inputs in forms:  # noqa: B007
        try:
            seconds = _timed_fit(classifier, given, training.labels_for(classifier))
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
    yield [own.inputs for own in samples]
    if samples[0].table is not None:
        yield [own.table for own in samples]
    if samples[0].inputs.ndim == 1:
        yield [encoder.encode(own.inputs, progress=False) for own in samples]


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


def _seeded_copy(classifier: Any, seed: int, labels: np.ndarray | None) -> Any:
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


def _resampled(
    scores: TextScores | AllSetScores, prediction: Prediction, rows: np.ndarray, n_rows: int
) -> pd.DataFrame:
    """A row for each metric, with its ``value`` and a column for each resample, which all fits share."""
    observed = pd.concat(
        [scores.summary(), pd.Series({"fit_seconds": prediction.fit_seconds} | prediction.chosen)]
    )
    if not prediction.has_probabilities:
        observed = observed.filter(_OF_LABELS)
    resampled = pd.DataFrame(scores.weighted(weights[rows]) for weights in resampled_weights(n_rows))
    table = resampled.reindex(columns=observed.index).fillna(observed).T
    return table.assign(value=observed).rename_axis("metric").reset_index()


def _mean_and_error(values: pd.DataFrame, n_scored: int) -> pd.DataFrame:
    groups = values.groupby(["classifier", "metric"], sort=False)
    table = groups["value"].agg(mean="mean", se="sem", seeds="count")
    of_rows = groups.mean().drop(columns="value").std(axis=1)
    of_rows = of_rows.clip(lower=least_errors(table.index.get_level_values("metric"), n_scored))
    # With one seed, a figure that the test rows do not affect has no known error.
    of_seeds = table["se"].mask(table["se"].isna() & (of_rows > 1e-12), 0.0)
    return table.assign(se=np.hypot(of_seeds, of_rows))


def _table(values: pd.DataFrame, baseline: str | None, per_seed: bool, n_scored: int) -> pd.DataFrame:
    table = values[["value"]] if per_seed else _mean_and_error(values, n_scored)
    if baseline is None:
        return table
    rival = values.xs(baseline, level="classifier").reindex(values.index.droplevel("classifier"))
    differences = values - rival.to_numpy()
    if per_seed:
        return table.assign(difference=differences["value"])
    paired = _mean_and_error(differences, n_scored)
    errors = paired["se"].mask(paired.index.isin([baseline], level="classifier"), 0.0)
    return table.assign(difference=paired["mean"], difference_se=errors)
