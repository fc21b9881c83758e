"""Scores for predicted class probabilities.

``labels`` holds the true label of each text, ``proba`` is ``[text, class]``, and ``classes`` names the
columns of ``proba``. Labels, taxonomies and similarity matrices are matched by label, never by position.
``sample_weight`` gives each text a weight, and a weight of 2 counts it twice. With several labels a text,
``labels`` holds lists or a table of 0 and 1, and the log loss and the Brier score are means over its cells.
"""

from ._calibration import (
    Coverage,
    calibration_floor,
    coverage,
    expected_calibration_error,
    reliability,
    risk_coverage,
)
from ._label_sets import label_table
from ._lines import label_lines
from ._ordered import agreement, mean_absolute_error, ranked_probability_score
from ._ranking import RankingAccuracy, outside_parent_rate, ranking_accuracy
from ._scores import (
    accuracy,
    brier_score,
    macro_f1,
    mean_average_precision,
    micro_f1,
    negative_log_likelihood,
    standard_errors,
    summary,
)
from ._votes import vote_coverage, vote_loss

__all__ = [
    "Coverage",
    "RankingAccuracy",
    "accuracy",
    "agreement",
    "brier_score",
    "calibration_floor",
    "coverage",
    "expected_calibration_error",
    "label_lines",
    "label_table",
    "macro_f1",
    "mean_absolute_error",
    "mean_average_precision",
    "micro_f1",
    "negative_log_likelihood",
    "outside_parent_rate",
    "ranked_probability_score",
    "ranking_accuracy",
    "reliability",
    "risk_coverage",
    "standard_errors",
    "summary",
    "vote_coverage",
    "vote_loss",
]
