import itertools
import math
import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics
import torch

from pyro_corrbm import metrics
from pyro_corrbm._core.credible_sets import credible_sets
from pyro_corrbm._data.labels import ancestor_paths, label_indices

CLASSES = ["cat", "dog", "oak", "elm"]
TAXONOMY = {"cat": "animal", "dog": "animal", "oak": "tree", "elm": "tree"}
LABELS = ["cat", "dog", "oak", "elm"]
PROBA = np.array(
    [
        [1.0, 0.0, 0.0, 0.0],  # right
        [0.7, 0.2, 0.06, 0.04],  # wrong, same parent
        [0.1, 0.05, 0.7, 0.15],  # right
        [0.4, 0.1, 0.2, 0.3],  # wrong, other parent
    ]
)
SCORES = [
    metrics.accuracy,
    metrics.macro_f1,
    metrics.negative_log_likelihood,
    metrics.brier_score,
    metrics.expected_calibration_error,
    metrics.reliability,
    metrics.coverage,
    metrics.risk_coverage,
    partial(metrics.ranking_accuracy, similarity=TAXONOMY),
    partial(metrics.outside_parent_rate, taxonomy=TAXONOMY),
    partial(metrics.summary, taxonomy=TAXONOMY),
]


def calibrated(n_texts, n_classes, seed=0):
    generator = np.random.default_rng(seed)
    proba = generator.dirichlet(np.full(n_classes, 0.3), n_texts)
    return generator.multinomial(1, proba).argmax(1), proba


def test_scores_agree_with_scikit_learn():
    labels, proba = calibrated(300, 6)
    expected = {
        metrics.accuracy: sklearn.metrics.accuracy_score(labels, proba.argmax(1)),
        metrics.macro_f1: sklearn.metrics.f1_score(labels, proba.argmax(1), average="macro"),
        metrics.negative_log_likelihood: sklearn.metrics.log_loss(labels, proba),
        metrics.brier_score: sklearn.metrics.mean_squared_error(np.eye(6)[labels], proba) * 6,
    }
    for score, value in expected.items():
        assert score(labels, proba, classes=range(6)) == pytest.approx(value)


def test_macro_f1_leaves_out_a_class_that_never_occurs():
    assert metrics.macro_f1(["cat", "dog"], np.eye(4)[:2], classes=CLASSES) == 1


def test_nll_of_an_impossible_label_is_finite():
    assert metrics.negative_log_likelihood(["dog"], PROBA[:1], classes=CLASSES) == pytest.approx(36.04, 1e-3)


@pytest.mark.parametrize("score", SCORES)
def test_columns_are_matched_by_label(score):
    expected = np.asarray(score(LABELS, PROBA, classes=CLASSES))
    frame = pd.DataFrame(PROBA, columns=CLASSES)[CLASSES[::-1]]
    for proba, classes in ((PROBA[:, ::-1], CLASSES[::-1]), (frame, CLASSES), (pd.DataFrame(PROBA), CLASSES)):
        result = score(pd.Series(LABELS, index=[9, 3, 5, 1]), proba, classes=np.array(classes))
        np.testing.assert_allclose(np.asarray(result), expected)


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize(
    ("labels", "proba", "message"),
    [
        (LABELS[:3], PROBA, "3 labels, but proba has 4 rows"),
        (["cat", "cow", "oak", "cow"], PROBA, "Unknown labels 'cow' in rows 1, 3"),
        (["cat", None, "oak", math.nan], PROBA, "missing in rows 1, 3"),
        (np.array(LABELS)[:, None], PROBA, "one dimension"),
        (LABELS, PROBA * [[1], [1], [math.nan], [1]], "NaN or infinity in rows 2"),
        (LABELS, PROBA * [[1], [2], [1], [1]], "does not sum to 1 in rows 1"),
        (["cat"], [[1.5, -0.5, 0, 0]], "negative in rows 0"),
        (["cat"], [[0.5, 0.5]], "2 columns, but there are 4 classes"),
        (["cat"], PROBA[0], r"shape \[text, class\]"),
        (LABELS, LABELS, "array of numbers"),
        ([], PROBA[:0], "no rows"),
        (LABELS, pd.DataFrame(PROBA, columns=["cat", "dog", "oak", "ash"]), "columns of proba: 'elm'"),
    ],
)
def test_bad_input_names_its_cause(score, labels, proba, message):
    with pytest.raises(ValueError, match=message):
        score(labels, proba, classes=CLASSES)


@pytest.mark.parametrize("level", [0, 1, 95, math.nan])
def test_level_must_be_inside_the_unit_interval(level):
    with pytest.raises(ValueError, match="level must lie strictly between"):
        metrics.coverage(LABELS, PROBA, classes=CLASSES, level=level)


@pytest.mark.parametrize("bins", [0, 2.5, True])
def test_bins_must_be_a_count(bins):
    with pytest.raises(ValueError, match="bins must be a whole number"):
        metrics.expected_calibration_error(LABELS, PROBA, classes=CLASSES, bins=bins)


def test_reliability_and_ece_put_certainty_in_the_last_bin():
    table = metrics.reliability(LABELS, PROBA, classes=CLASSES, bins=3)
    assert table.index.tolist() == [1, 2]
    assert list(table) == ["confidence", "accuracy", "count"]
    np.testing.assert_allclose(table, [[0.4, 0, 1], [0.8, 2 / 3, 3]])
    error = metrics.expected_calibration_error(LABELS, PROBA, classes=CLASSES, bins=3)
    assert error == pytest.approx(0.25 * 0.4 + 0.75 * (0.8 - 2 / 3))


def test_ece_gaps_in_different_bins_do_not_cancel():
    proba = [[0.6, 0.4], [0.9, 0.1]]
    assert metrics.expected_calibration_error([0, 1], proba, classes=[0, 1]) == pytest.approx(0.65)


def test_floor_is_the_mean_ece_of_labels_drawn_from_the_predictions():
    _, proba = calibrated(160, 5)
    generator = np.random.default_rng(1)
    draws = [generator.multinomial(1, proba).argmax(1) for _ in range(200)]
    errors = [metrics.expected_calibration_error(labels, proba, classes=range(5)) for labels in draws]
    assert metrics.calibration_floor(proba) == pytest.approx(np.mean(errors), rel=0.08)
    assert metrics.calibration_floor(proba) == metrics.calibration_floor(proba)
    assert metrics.calibration_floor(proba) != metrics.calibration_floor(proba, random_state=1)
    assert metrics.calibration_floor(np.eye(3)) == 0


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("row", "level", "expected"),
    [
        ([0.1, 0.6, 0.3], 0.9, [0, 1, 1]),
        ([0.1, 0.6, 0.3], 0.901, [1, 1, 1]),
        ([0.1, 0.6, 0.3], 1e-12, [0, 1, 0]),
        ([0.05, 0.95, 0.0], 0.95, [0, 1, 0]),
        ([0.25, 0.25, 0.5], 0.7, [1, 0, 1]),
        ([0.4999, 0.0, 0.5], 0.99999, [1, 0, 1]),
    ],
)
def test_credible_set_is_the_shortest_prefix(row, level, expected, dtype):
    sets = credible_sets(np.array([row], dtype), level)
    assert sets.dtype == bool
    assert sets.tolist() == [expected]


def test_coverage_and_width():
    assert metrics.coverage(LABELS, PROBA, classes=CLASSES, level=0.7)._asdict() == {
        "coverage": 0.75,
        "width": 1.25,
    }


def test_calibrated_coverage_is_the_sets_mean_mass():
    labels, proba = calibrated(5000, 8)
    mass = (proba * credible_sets(proba, 0.8)).sum(1)
    covered = metrics.coverage(labels, proba, classes=range(8), level=0.8).coverage
    assert abs(covered - mass.mean()) < 3 * math.sqrt((mass * (1 - mass)).sum()) / len(mass)
    assert covered > 0.85


def test_risk_coverage_keeps_ties_together():
    curve = metrics.risk_coverage(LABELS, PROBA, classes=CLASSES)
    assert list(curve) == ["threshold", "coverage", "risk", "count"]
    np.testing.assert_allclose(curve, [[1, 0.25, 0, 1], [0.7, 0.75, 1 / 3, 3], [0.4, 1, 0.5, 4]])


def ranking_by_definition(labels, proba, similarity):
    shares = []
    for true, row in zip(labels, proba, strict=True):
        others = [k for k in range(len(row)) if k != true]
        points = [
            0.5 if row[a] == row[b] else float(row[a] > row[b])
            for a, b in itertools.permutations(others, 2)
            if similarity[true, a] > similarity[true, b]
        ]
        if points:
            shares.append(np.mean(points))
    return np.mean(shares), len(shares)


@pytest.mark.parametrize("levels", [2, 4, 1000])
def test_ranking_accuracy_follows_its_definition(levels, monkeypatch):
    monkeypatch.setattr("pyro_corrbm.metrics._ranking._CELLS_PER_BLOCK", 50)
    generator = np.random.default_rng(0)
    labels = generator.integers(7, size=60)
    proba = generator.multinomial(10, np.full(7, 1 / 7), size=60) / 10  # many ties
    similarity = generator.integers(levels, size=(7, 7)).astype(float)
    similarity += similarity.T
    similarity[0] = similarity[:, 0] = 0  # class 0 has no pair
    shuffled = pd.DataFrame(similarity).iloc[generator.permutation(7), generator.permutation(7)]

    score = metrics.ranking_accuracy(labels, proba, shuffled, classes=range(7))

    expected, n_texts = ranking_by_definition(labels, proba, similarity)
    assert score == pytest.approx(expected)
    assert score.n_texts == n_texts < 60
    assert np.isfinite(shuffled.to_numpy()).all()


def test_ranking_accuracy_against_a_taxonomy():
    score = metrics.ranking_accuracy(LABELS, PROBA, pd.Series(TAXONOMY), classes=CLASSES)
    assert score == pytest.approx((0.5 + 1 + 1 + 0.5) / 4)
    restored = pickle.loads(pickle.dumps(score))
    assert (restored, restored.n_texts) == (score, 4)


def test_ranking_accuracy_uses_every_level_of_a_taxonomy():
    taxonomy = {"a": ("x", "p"), "sibling": ("x", "p"), "cousin": ("x", "q"), "stranger": ("y", "p")}
    score = partial(metrics.ranking_accuracy, ["a"], similarity=taxonomy, classes=list(taxonomy))
    assert score([[0.1, 0.4, 0.3, 0.2]]) == 1
    assert score([[0.1, 0.3, 0.4, 0.2]]) == pytest.approx(2 / 3)
    assert score([[0.1, 0.2, 0.3, 0.4]]) == 0


@pytest.mark.parametrize("taxonomy", [{"a": "x", "b": "y"}, {"a": None, "b": None}])
def test_ranking_accuracy_without_pairs_is_nan(taxonomy):
    score = metrics.ranking_accuracy(["a"], [[0.6, 0.4]], taxonomy, classes=["a", "b"])
    assert math.isnan(score)
    assert score.n_texts == 0


def test_ranking_accuracy_refuses_an_unlabelled_matrix():
    with pytest.raises(TypeError, match="DataFrame with the labels"):
        metrics.ranking_accuracy(LABELS, PROBA, np.eye(4), classes=CLASSES)


def test_ranking_accuracy_holds_no_pair_array_per_text():
    labels, proba = calibrated(100, 1000)
    taxonomy = {k: k // 10 for k in range(1000)}
    tracemalloc.start()
    try:
        score = metrics.ranking_accuracy(labels, proba, taxonomy, classes=range(1000))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert score == pytest.approx(0.5, abs=0.04)
    assert peak < 50e6  # [text, class, class] booleans alone would take 100 MB


def test_outside_parent_rate():
    assert metrics.outside_parent_rate(LABELS, PROBA, TAXONOMY, classes=CLASSES) == 0.25
    assert metrics.outside_parent_rate(LABELS, PROBA, dict.fromkeys(CLASSES), classes=CLASSES) == 0.5


def test_a_deeper_class_is_still_under_the_parent():
    taxonomy = {"shallow": "x", "deep": ("x", "p")}
    rate = partial(metrics.outside_parent_rate, taxonomy=taxonomy, classes=list(taxonomy))
    assert rate(["shallow"], [[0, 1]]) == 0
    assert rate(["deep"], [[1, 0]]) == 1


def test_summary_holds_what_applies():
    summary = partial(metrics.summary, LABELS, PROBA, classes=CLASSES, level=0.7)
    plain = {
        "accuracy": 0.5,
        "macro_f1": 0.375,
        "nll": -math.log(0.2 * 0.7 * 0.3) / 4,
        "brier": (1.1352 + 0.125 + 0.7) / 4,
        "ece": 0.2,
        "ece_floor": metrics.calibration_floor(PROBA),
        "coverage": 0.75,
        "width": 1.25,
    }
    assert summary().to_dict() == pytest.approx(plain)
    ranked = {**plain, "ranking_accuracy": 0.75, "ranking_texts": 4}
    assert summary(similarity=TAXONOMY).to_dict() == pytest.approx(ranked)
    assert summary(taxonomy=TAXONOMY).to_dict() == pytest.approx({**ranked, "outside_parent": 0.25})
    opposite = -pd.DataFrame(np.kron(np.eye(2), np.ones((2, 2))), CLASSES, CLASSES)
    assert summary(taxonomy=TAXONOMY, similarity=opposite)["ranking_accuracy"] == 0.25


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series, pd.Categorical, torch.tensor])
def test_label_indices_take_any_container(container):
    assert label_indices(container([7, 3, 7]), np.array([3, 7])).tolist() == [1, 0, 1]


def test_label_errors():
    with pytest.raises(ValueError, match=r"Unknown labels '1' in rows 12\. The classes are 1, 2"):
        label_indices(pd.Series([2, "1"], index=[11, 12]), [1, 2])
    with pytest.raises(ValueError, match="missing in rows 1, 2"):
        label_indices(["a", pd.NA, " "], ["a"])
    with pytest.raises(ValueError, match=r"Unknown labels \{'a': 1\} in rows 0"):
        label_indices([{"a": 1}], ["a"])
    with pytest.raises(ValueError, match="classes repeats 'a'"):
        label_indices(["a"], ["a", "b", "a"])
    with pytest.raises(TypeError, match="labels must be a list"):
        label_indices("ab", ["a", "b"])


@pytest.mark.parametrize("container", [dict, pd.Series])
def test_ancestor_paths(container):
    taxonomy = {"a": "x", "b": ("x", "y"), "c": ["x", math.nan], "d": None, "e": math.nan, "f": (), "g": 0}
    paths = ancestor_paths(container({**taxonomy, "unused": "z"}), list("gfedcba"))
    assert paths == [(0,), (), (), (), ("x",), ("x", "y"), ("x",)]


def test_taxonomy_errors():
    with pytest.raises(ValueError, match="missing from the taxonomy: 'b', 'c'"):
        ancestor_paths({"a": "x"}, ["a", "b", "c"])
    with pytest.raises(ValueError, match="taxonomy repeats 'a'"):
        ancestor_paths(pd.Series(["x", "y"], index=["a", "a"]), ["a"])
    with pytest.raises(TypeError, match="mapping or Series"):
        ancestor_paths(["x"], ["a"])
    with pytest.raises(TypeError, match="give 'a' a parent"):
        ancestor_paths({"a": {"x": "y"}}, ["a"])
