"""``compare``, and the checks that come before its first fit."""

from __future__ import annotations

import tempfile
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._data.inputs import as_labels
from .._data.label_sets import are_label_sets
from .._data.labels import label_indices
from .._data.order import order_of
from .._data.taxonomy import parent_labels
from .._estimators.base import EncoderOption
from .._estimators.text_classifier import TextClassifier
from .._features.blocks import Layers
from .._utils.checks import require_count
from .._utils.messages import UNTRUSTED_RATERS, listing, progress_bar, warn
from .._utils.weights import effective_count
from ..likelihoods import MultiLabel
from ..metrics._scores import TextScores
from .fitting import checked_classes, features_of, fit_and_predict, seeded_copy, shared_encoder
from .samples import Sample, declared_classes, on_all_labels, split
from .scoring import resampled_scores, results


def compare(
    classifiers: Mapping[str, Any],
    X: Any,
    y: Any,
    X_test: Any = None,
    y_test: Any = None,
    *,
    sample_weight: Any = None,
    raters: Any = None,
    trusted: Any = None,
    sample_weight_test: Any = None,
    raters_test: Any = None,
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
        Texts, vectors, or a DataFrame for classifiers with the option ``text`` or ``columns``; and labels in
        any form that ``fit`` takes. Each vote is scored as a label, and whole counts add ``vote_loss``.
        Parents as labels are trained on, and not scored.
        Classifiers that read no table get the first such one's texts. With several labels a text, other
        classifiers get a table of 0 and 1, and F1 is that of each one's own ``predict``. An ordered
        Categorical as ``y`` adds the scores of ordered classes.
    X_test, y_test : array-like, optional
        The rows to score. By default each seed holds out 30% of each class's texts, with all their rows.
    sample_weight, raters, trusted : optional
        As for ``fit``. Weights count in the scores too. The scores are against the trusted raters' labels,
        or else against all, as votes. Other classifiers get votes and raters' labels as weighted rows, in
        which a trusted label replaces its text's others.
    sample_weight_test, raters_test : array-like, optional
        Those of ``X_test``. Without raters, ``y_test`` is the truth.
    seeds : int or iterable of int, default=3
        How many, or which.
    per_class : int, optional
        Train on at most this many texts of each class. Those without a trusted label are not limited.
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

    Raises
    ------
    ValueError
        Before the first fit, if a classifier cannot learn from this kind of label.

    Notes
    -----
    The standard error adds two variances: that of the mean over seeds, and that of 200 bootstrap resamples of
    the test texts. For a share such as accuracy it is at least one test text. With one seed it has only the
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
    if X_test is None and not (sample_weight_test is None and raters_test is None):
        raise ValueError("sample_weight_test and raters_test need X_test and y_test.")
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
        y, y_test = on_all_labels(given, ours)
    data, test = Sample.of(X, y, schema, sample_weight, raters, trusted), None
    if X_test is not None:
        of_raters = raters_test, None if raters_test is None else trusted
        test = Sample.of(X_test, y_test, schema, sample_weight_test, *of_raters)
    if test is not None and test.inputs.shape[1:] != data.inputs.shape[1:]:
        raise ValueError("X and X_test must both hold texts, or both hold vectors of the same length.")
    to_all = {"layers": False} if any(Layers.kind in own._obstacles() for own in ours) else {}
    seeds = list(dict.fromkeys(seeds))
    if not classifiers or not seeds:
        raise ValueError("There is nothing to compare: give at least one classifier and one seed.")
    references = {"taxonomy": taxonomy, "similarity": similarity}
    parents = _parents(
        [data, test or data], [taxonomy, *(getattr(own, "taxonomy", None) for own in ours)], ours
    )
    test = test and _without_parents(test, parents)
    order = _checked_order(classifiers, data, test, parents, references)
    if "raters" in (test or data).per_row and not (test or data).trusted:
        warn(UNTRUSTED_RATERS)

    fits, scored = [], {}  # the weight of each text that some seed scores
    with (
        tempfile.TemporaryDirectory() as cache,
        progress_bar(progress, "Comparing", len(seeds) * len(classifiers)) as bar,
    ):
        shared = shared_encoder(encoder, classifiers.values(), cache)
        for seed in seeds:
            training, scoring = split(data, test, parents, per_class, seed)
            scored.update(scoring.lines["weight"].groupby(scoring.copies[scoring.lines["row"]]).sum())
            features: dict[str, Any] = {}
            for name, template in classifiers.items():
                classifier = seeded_copy(template, seed, data.names)
                if same_features and isinstance(classifier, TextClassifier):
                    classifier.set_params(**features or to_all)
                prediction = fit_and_predict(classifier, training, scoring, shared, cache)
                if same_features and isinstance(classifier, TextClassifier):
                    features = features or features_of(classifier)
                table = resampled_scores(classifier, prediction, scoring, order, **references)
                fits.append(table.assign(classifier=[name] * len(table), seed=seed))
                bar.update()
    values = pd.concat(fits).set_index(["classifier", "seed", "metric"])
    return results(values, baseline, per_seed, effective_count(np.array([*scored.values()]))).reset_index()


def _parents(samples: list[Sample], taxonomies: list[Any], ours: list[TextClassifier]) -> list[Any]:
    """The labels that stand for one of the classes under them, in any of the taxonomies."""
    if samples[0].names is not None:
        return []
    labels = list({label for own in samples for label in own.lines["label"].unique().tolist()})
    declared = None if (given := declared_classes(ours)) is None else as_labels(given)
    with warnings.catch_warnings(action="ignore"):  # each fit will give them
        return sorted({label for own in taxonomies for label in parent_labels(labels, own, declared)})


def _without_parents(test: Sample, parents: list[Any]) -> Sample:
    if (is_parent := test.lines["label"].isin(parents)).all():
        raise ValueError(
            "Every label of y_test is a parent in the taxonomy, but the metrics need some classes."
        )
    if is_parent.any():
        warn(f"The scores leave out {is_parent.sum():,} labels of y_test, which are parents.")
    return replace(test, lines=test.lines[~is_parent])


def _checked_order(
    classifiers: Mapping[str, Any],
    data: Sample,
    test: Sample | None,
    parents: list[Any],
    references: dict[str, Any],
) -> np.ndarray | None:
    """That of the classes, if any. A mistake in the last classifier must not cost the others' fits."""
    order, lines = order_of(data.labels), (test or data).lines
    for name, classifier in classifiers.items():
        classes, are_ordered = checked_classes(name, classifier, data)
        if data.names is not None:
            continue
        if mistaken := [label for label in parents if label in classes.tolist()]:
            raise ValueError(
                f"The classifier {name!r} has no taxonomy, so it would take the parents {listing(mistaken)} "
                "for classes. Compare it on the other rows, with the same X_test."
            )
        label_indices(lines.set_index("row")["label"].loc[lambda own: ~own.isin(parents)], classes)
        TextScores(classes, np.eye(len(classes)), classes, **references)
        order = classes if are_ordered and order is None else order
    return order
