"""Each score with its sampling error, for the model and for a baseline that ignores the texts."""

from __future__ import annotations

import numpy as np
import pandas as pd

from .._core.credible_sets import credible_sets
from ..metrics._scores import TextScores, least_errors, resampled_weights
from .evaluation import Evaluation


def beside_baseline(evaluation: Evaluation) -> pd.DataFrame:
    """``value``, ``error``, ``baseline`` and ``baseline_error`` by metric; NaN where one has no meaning."""
    truth, proba, level = evaluation.truth, evaluation.proba, evaluation.scores["conformal_level"]
    shares = np.ones(proba.shape[1]) if evaluation.training_shares is None else evaluation.training_shares
    blind = (shares / shares.sum(dtype=float))[None]
    commonest = credible_sets(blind, level)[0]
    own = _estimates(truth, proba, evaluation.covered, evaluation.set_sizes)
    baseline = _estimates(truth, np.broadcast_to(blind, proba.shape), commonest[truth], commonest.sum())
    columns = {"error": own["error"], "baseline": baseline["value"], "baseline_error": baseline["error"]}
    return pd.Series(evaluation.scores).to_frame("value").assign(**columns)


def _estimates(
    truth: np.ndarray, proba: np.ndarray, covered: np.ndarray, sizes: np.ndarray | int
) -> pd.DataFrame:
    scores = TextScores(truth, proba, np.arange(proba.shape[1]))

    def weighted(weights: np.ndarray) -> dict[str, float]:
        of_sets = {"conformal_coverage": covered, "conformal_width": np.broadcast_to(sizes, len(truth))}
        return scores.weighted(weights) | {
            name: np.average(x, weights=weights) for name, x in of_sets.items()
        }

    errors = pd.DataFrame(map(weighted, resampled_weights(len(truth)))).std()
    errors = errors.clip(lower=least_errors(errors.index, len(truth)))
    return pd.DataFrame({"value": weighted(np.ones(len(truth))), "error": errors})
