"""A comparison's scores, and their errors from the seeds and the test texts."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from .._estimators.text_classifier import TextClassifier
from ..metrics._scores import AllSetScores, TextScores, least_errors, resampled_weights
from ..metrics._votes import vote_losses
from .fitting import Prediction
from .samples import Sample

_OF_LABELS = ["accuracy", "micro_f1", "macro_f1", "mae", "outside_parent", "fit_seconds"]
_DRAWS = 3000
_BLOCK = 2**24  # probabilities held at once


def resampled_scores(
    classifier: Any, prediction: Prediction, scoring: Sample, order: np.ndarray | None, **references: Any
) -> pd.DataFrame:
    """A row for each metric, with its ``value`` and a column for each resample, which all fits share."""
    lines, scores = scoring.lines, _scores(prediction, scoring, order, references)
    weights, texts = lines["weight"].to_numpy(), scoring.copies[lines["row"]]
    if has_votes := "votes" in lines:
        losses = _vote_losses(classifier, prediction, scoring).loc[lines["row"]].to_numpy()
        voters = lines.groupby("row")["votes"].transform("sum").to_numpy()

    def of_votes(mass: np.ndarray) -> dict[str, float]:
        """Each text counts by its row's weight, however many votes it has."""
        return {"vote_loss": float(np.average(losses, weights=mass / voters))} if has_votes else {}

    others = of_votes(weights) | {"fit_seconds": prediction.fit_seconds} | prediction.chosen
    observed = pd.concat([scores.summary(weights), pd.Series(others)])
    if not prediction.has_probabilities:
        observed = observed.filter(_OF_LABELS)
    resamples = (weights * own[texts] for own in resampled_weights(len(scoring.copies)))
    resampled = pd.DataFrame(scores.weighted(own) | of_votes(own) for own in resamples)
    table = resampled.reindex(columns=observed.index).fillna(observed).T
    return table.assign(value=observed).rename_axis("metric").reset_index()


def _scores(
    prediction: Prediction, scoring: Sample, order: np.ndarray | None, references: dict[str, Any]
) -> TextScores | AllSetScores:
    rows, labels = scoring.lines["row"], scoring.lines["label"]
    at = np.searchsorted(scoring.rows, rows)
    if prediction.sets is not None:
        scores = AllSetScores(scoring.labels.table[rows], prediction.proba[at], prediction.classes)
        scores.predicted = prediction.sets[at] & scores.asked
        return scores
    proba = _on_all(prediction.proba, prediction.classes, labels)
    in_order = labels if order is None else pd.Categorical(labels, order, ordered=True)
    return TextScores(in_order, proba.to_numpy()[at], proba.columns, **references)


def _on_all(proba: np.ndarray, classes: np.ndarray, labels: pd.Series) -> pd.DataFrame:
    """A class that only held-out texts got votes for has no probability."""
    table = pd.DataFrame(proba, columns=classes)
    return table.reindex(columns=table.columns.union(labels.unique(), sort=False), fill_value=0.0)


def _vote_losses(classifier: Any, prediction: Prediction, scoring: Sample) -> pd.Series:
    """By row. A classifier without a posterior has one draw."""
    lines, n_classes = scoring.lines, len(prediction.classes)
    classes = _on_all(prediction.proba, prediction.classes, lines["label"]).columns
    votes = lines.pivot(index="row", columns="label", values="votes").reindex(columns=classes).fillna(0)
    posterior = (
        classifier.posterior(scoring.read_by(classifier)) if isinstance(classifier, TextClassifier) else None
    )
    step, losses = max(1, _BLOCK // (_DRAWS * len(classes))), []
    for start in range(0, len(votes), step):
        block = slice(start, start + step)
        draws = prediction.proba[None, block] if posterior is None else posterior[block].sample(_DRAWS, start)
        draws = np.pad(draws, [(0, 0), (0, 0), (0, len(classes) - n_classes)])
        losses.append(vote_losses(votes.to_numpy()[block], draws))
    return pd.Series(np.concatenate(losses), votes.index)


def _mean_and_error(values: pd.DataFrame, n_scored: float) -> pd.DataFrame:
    groups = values.groupby(["classifier", "metric"], sort=False)
    table = groups["value"].agg(mean="mean", se="sem", seeds="count")
    of_rows = groups.mean().drop(columns="value").std(axis=1)
    of_rows = of_rows.clip(lower=least_errors(table.index.get_level_values("metric"), n_scored))
    # With one seed, a figure that the test rows do not affect has no known error.
    of_seeds = table["se"].mask(table["se"].isna() & (of_rows > 1e-12), 0.0)
    return table.assign(se=np.hypot(of_seeds, of_rows))


def results(values: pd.DataFrame, baseline: str | None, per_seed: bool, n_scored: float) -> pd.DataFrame:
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
