import numpy as np
import pytest
from sets_support import NAMES, draw, lists
from sklearn import metrics as reference

from pyro_corrbm import metrics

_, TABLE, PROBA = draw(300)
TABLE.loc[:3, "rare"] = 1


@pytest.mark.parametrize("weights", [None, np.random.default_rng(0).integers(0, 4, 300)])
@pytest.mark.parametrize(
    "proba", [PROBA, PROBA.round(1).clip(0.01, 0.99).astype(np.float32)], ids=["", "ties"]
)
def test_the_scores_are_scikit_learns(weights, proba):
    predicted, options = proba >= 0.35, {"sample_weight": weights}
    cells = TABLE.to_numpy().ravel(), proba.ravel().astype(float)
    of_cells = {"sample_weight": None if weights is None else weights.repeat(len(NAMES))}
    expected = {
        "accuracy": reference.accuracy_score(TABLE, predicted, **options),
        "micro_f1": reference.f1_score(TABLE, predicted, average="micro", **options),
        "macro_f1": reference.f1_score(TABLE, predicted, average="macro", **options),
        "mean_average_precision": reference.average_precision_score(TABLE, proba, **options),
        "nll": reference.log_loss(*cells, **of_cells),
        "brier": reference.brier_score_loss(*cells, **of_cells),
    }
    options["classes"] = NAMES
    found = metrics.summary(lists(TABLE), proba, threshold=0.35, **options)
    assert found[list(expected)].to_dict() == pytest.approx(expected)
    for name in ("accuracy", "micro_f1", "macro_f1"):
        assert getattr(metrics, name)(TABLE, proba, threshold=0.35, **options) == found[name]
    alone = {"nll": metrics.negative_log_likelihood, "brier": metrics.brier_score}
    alone |= {
        "ece": metrics.expected_calibration_error,
        "mean_average_precision": metrics.mean_average_precision,
    }
    assert {name: score(TABLE, proba, **options) for name, score in alone.items()} == found[
        list(alone)
    ].to_dict()


def test_a_cell_that_was_not_asked_counts_nowhere():
    table, other = TABLE.astype(float), PROBA.copy()
    table.iloc[:150, 1], other[:150, 1] = np.nan, 0.99
    assert metrics.summary(table, PROBA, classes=NAMES).equals(metrics.summary(table, other, classes=NAMES))


def test_calibration_is_judged_on_the_likely_cells_alone():
    proba = [[0.9, 0.01], [0.9, 0.01], [0.05, 0.3]]
    found = metrics.expected_calibration_error([["a"], ["b"], []], proba, classes=["a", "b"])
    assert found == pytest.approx((2 * 0.4 + 0.3) / 3)


def test_lists_of_one_are_told_from_single_labels_by_their_probabilities():
    assert "micro_f1" in metrics.summary([["a"], ["b"]], [[0.9, 0.4], [0.2, 0.6]], classes=["a", "b"])
    assert "coverage" in metrics.summary([["a"], ["b"]], [[0.9, 0.1], [0.4, 0.6]], classes=["a", "b"])


def test_the_standard_errors_are_those_of_new_samples():
    spread = np.std([metrics.micro_f1(*draw(300, seed)[1:], classes=NAMES) for seed in range(100)])
    assert metrics.standard_errors(TABLE, PROBA, classes=NAMES)["micro_f1"] == pytest.approx(spread, rel=0.3)
