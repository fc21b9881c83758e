"""The report of an evaluation."""

from __future__ import annotations

import warnings
from pathlib import Path

from scipy.stats import binomtest

from .. import plots
from ..diagnostics import _coverage_table
from ..plots._checks import CURVE_LEVELS, coverage_figure
from . import tables
from .evaluation import Evaluation
from .rendering import write_page
from .scores import beside_baseline
from .wording import metrics_in


def write_report(evaluation: Evaluation, path: Path, title: str, caution: str | None = None) -> None:
    classifier, truth, proba = evaluation.classifier, evaluation.truth, evaluation.proba
    classes = classifier.classes_
    right = int((proba.argmax(1) == truth).sum())
    coverage = _coverage_table(truth, proba, CURVE_LEVELS)
    pairs = tables.correlated_pairs(evaluation)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* texts were truncated")  # the evaluation has said so
        doubtful = tables.with_intervals(evaluation, tables.doubtful_texts(evaluation))
        mistakes = tables.with_reasons(evaluation, tables.confident_mistakes(evaluation))
        outlook = tables.outlook(evaluation)

    write_page(
        "page.html",
        path,
        title=title,
        caution=caution,
        n_texts=len(truth),
        n_right=right,
        accuracy_range=binomtest(right, len(truth)).proportion_ci(0.95, "wilson"),
        facts=evaluation.facts,
        confidence=proba.max(1).mean(),
        scores=evaluation.scores,
        metrics=metrics_in(evaluation.scores),
        estimates=beside_baseline(evaluation).to_dict("index"),
        reliability=plots.reliability(classes[truth], proba, classes=classes),
        coverage=coverage_figure(coverage, title="Hit rate"),
        levels_too_low=int((coverage["coverage"] < coverage["lower"]).sum()),
        levels_too_high=int((coverage["coverage"] > coverage["upper"]).sum()),
        risk=plots.risk_coverage(classes[truth], proba, classes=classes),
        thresholds=tables.answered_above_thresholds(evaluation).to_dict("records"),
        correlations=plots.correlations(classifier) if len(pairs) else None,
        pairs=pairs.to_dict("records"),
        classes=tables.per_class(evaluation).to_dict("records"),
        confused=tables.confused_pairs(evaluation).to_dict("records"),
        mistakes=mistakes.to_dict("records"),
        explained_characters=tables.EXPLAINED_CHARACTERS,
        doubtful=doubtful.to_dict("records"),
        intervals=evaluation.interval_meaning,
        outlook=outlook,
    )
