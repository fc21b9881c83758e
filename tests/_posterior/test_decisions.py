import copy

import numpy as np
import pandas as pd
import pytest
import quick
from mapie.classification import SplitConformalClassifier
from sklearn.metrics import roc_auc_score

from pyro_corrbm import BeliefClassifier, guides
from pyro_corrbm._posterior.thresholds import abstention_threshold, conformal_sets
from pyro_corrbm._training.result import HeldOut

NOISE = 1.5  # about one text in five is misclassified
SHARES = {"dog": 70, "cat": 20, "bee": 7, "ant": 3}


@pytest.fixture(scope="module")
def training(blobs):
    return blobs(100, noise=NOISE)


@pytest.fixture(scope="module")
def fitted(training):
    return quick.brief().fit(*training)


@pytest.fixture
def classifier(fitted):
    return copy.copy(fitted)


@pytest.fixture(scope="module")
def calibration(blobs):
    return blobs(60, seed=1, noise=NOISE)


@pytest.fixture(scope="module")
def fresh(blobs):
    return blobs(400, seed=2, noise=NOISE)


def mapie_sets(classifier, calibration, X, level):
    reference = SplitConformalClassifier(classifier, confidence_level=level, conformity_score="lac")
    return reference.conformalize(*calibration).predict_set(X)[1][..., 0]


@pytest.mark.parametrize("level", [0.6, 0.9, 0.97])
def test_sets_equal_mapies(classifier, calibration, fresh, level):
    sets = classifier.conformalize(*calibration).conformal_sets(fresh[0], level)
    np.testing.assert_array_equal(sets, mapie_sets(classifier, calibration, fresh[0], level))


@pytest.mark.filterwarnings("ignore:.*(unique labels|only one|single)")
def test_sets_per_class_equal_mapies_on_each_class(classifier, calibration, fresh):
    X, y = calibration
    sets = classifier.conformalize(X, y).conformal_sets(fresh[0], 0.9, per_class=True)
    for column, label in enumerate(classifier.classes_):
        expected = mapie_sets(classifier, (X[y == label], y[y == label]), fresh[0], 0.9)
        np.testing.assert_array_equal(sets[:, column], expected[:, column])


@pytest.mark.parametrize(
    ("rows", "level", "covered"), [(9, 0.9, 9), (19, 0.95, 19), (10, 0.8, 9), (4, 0.5, 3)]
)
def test_the_finite_sample_correction_is_exact(rows, level, covered):
    """Leave out each of n + 1 rows in turn: exactly ⌈(n + 1)·level⌉ of them are covered."""
    proba, hits = np.random.default_rng(0).dirichlet([1, 1], rows + 1), 0
    for row in range(rows + 1):
        others = HeldOut(np.arange(rows), np.zeros(rows, int), np.delete(proba, row, 0), np.zeros(rows))
        hits += conformal_sets(others, proba[[row]], np.arange(2), level, per_class=False)[0, 0]
    assert hits == covered


def test_without_calibration_rows_the_out_of_fold_predictions_serve(classifier, training, fresh):
    held_out, (X, y) = classifier.out_of_fold_, fresh
    np.testing.assert_array_equal(held_out.labels, training[1][held_out.rows])
    of_truth = held_out.proba[held_out.labels[:, None] == classifier.classes_]
    # These rows chose the options, so the level must be reached with a standard error to spare.
    levels = np.arange(len(of_truth), 0, -1) / (len(of_truth) + 1)
    floor = np.sort(of_truth)[levels - np.sqrt(levels * (1 - levels) / len(levels)) >= 0.9][-1]
    sets = classifier.conformal_sets(X, 0.9)
    np.testing.assert_array_equal(sets, classifier.predict_proba(X) >= floor)
    assert sets[y[:, None] == classifier.classes_].mean() == pytest.approx(0.9, abs=0.04)


def test_out_of_fold_predictions_have_not_seen_their_labels():
    X, y = np.random.default_rng(0).normal(size=(60, 80)), np.arange(60) % 2
    classifier = quick.dirichlet().fit(X, y)
    held_out = classifier.out_of_fold_
    assert classifier.score(X, y) > 0.95
    assert (held_out.proba.argmax(1) == held_out.labels).mean() < 0.7


def test_a_low_level_gives_empty_sets_to_the_doubtful(classifier, fresh):
    empty, top = ~classifier.conformal_sets(fresh[0], 0.5).any(1), classifier.predict_proba(fresh[0]).max(1)
    assert top[empty].max() < top[~empty].min()


def test_refitting_clears_the_calibration_rows(blobs, calibration):
    X, y = blobs(5, noise=NOISE)
    classifier = quick.dirichlet().fit(X, y)
    before = classifier.novelty_threshold(0.2)
    assert classifier.conformalize(*calibration).novelty_threshold(0.2) != before
    assert classifier.fit(X, y).novelty_threshold(0.2) == before


def test_too_few_rows_give_the_wide_answer_and_a_warning(classifier, calibration):
    X, y = calibration
    classifier.conformalize(X[:18], y[:18])
    with pytest.warns(UserWarning, match="Too few calibration rows.*needs 19|No threshold") as caught:
        assert classifier.conformal_sets(X, 0.95).all()
        assert classifier.novelty_threshold(0.05) == np.inf
        assert classifier.abstention_threshold(0.05) == np.inf
    assert [warning.filename for warning in caught] == [__file__] * 3


def test_a_class_with_too_few_rows_is_in_every_set(classifier, calibration):
    X, y = calibration
    classifier.conformalize(X[y != "cat"], y[y != "cat"])
    with pytest.warns(UserWarning, match="needs 9 of each class, so every set holds the classes 'cat'"):
        sets = classifier.conformal_sets(X, 0.9, per_class=True)
    assert sets.all(0).tolist() == [False, False, True, False]


def test_one_row_a_class_leaves_nothing_to_calibrate_on(blobs):
    X, y = blobs(1)
    with pytest.warns(UserWarning, match="No class has two rows"):
        classifier = quick.dirichlet().fit(X, y)
    with pytest.warns(UserWarning, match="Too few|No threshold"):
        assert classifier.conformal_sets(X).all()
        assert classifier.novelty_threshold() == classifier.abstention_threshold() == np.inf


def test_novelty_picks_out_a_class_that_was_never_seen(blobs):
    X, y = blobs(40, classes=tuple("abcde"), dimension=16, noise=0.6)
    seen = (y != "e") & (np.arange(len(y)) < 60)
    novelty = quick.dirichlet().fit(X[seen], y[seen]).posterior(X[~seen]).novelty
    assert roc_auc_score(y[~seen] == "e", novelty) > 0.97


def test_the_novelty_threshold_gives_its_false_alarm_rate(classifier, calibration, fresh):
    novelty = classifier.posterior(fresh[0]).novelty
    assert (novelty > classifier.novelty_threshold(0.1)).mean() == pytest.approx(0.1, abs=0.04)
    threshold = classifier.conformalize(*calibration).novelty_threshold(0.1)
    assert (classifier.posterior(calibration[0]).novelty > threshold).sum() == 23  # ⌊0.1·241⌋ − 1


def bayes(proba, ratio):
    return proba * ratio / (proba * ratio).sum(-1, keepdims=True)


def test_class_shares_apply_bayes_rule_to_every_draw(training, fresh):
    X, classifier = fresh[0][:20], quick.brief(psi=0.001).fit(*training)
    shifted = classifier.posterior(X, class_shares=SHARES)
    expected = bayes(classifier.posterior(X).sample(4000, random_state=0), np.array([3, 7, 20, 70]))
    np.testing.assert_allclose(shifted.sample(4000, random_state=0), expected, atol=1e-5)
    np.testing.assert_allclose(classifier.predict_proba(X, class_shares=SHARES), expected.mean(0), atol=0.015)


def test_a_width_from_the_data_follows_the_shifted_mean(training, fresh):
    X, classifier = fresh[0][:20], quick.brief().fit(*training)
    shifted = classifier.posterior(X, class_shares=SHARES)
    narrow = quick.brief(psi=classifier.psi_).fit(*training)
    np.testing.assert_array_equal(shifted.mean, narrow.predict_proba(X, class_shares=SHARES))
    np.testing.assert_allclose(shifted.sample(8000, random_state=0).mean(0), shifted.mean, atol=0.015)


def test_class_shares_are_relative_to_the_training_rows(training):
    X, y = (part[(training[1] != "ant") | (np.arange(400) < 100)] for part in training)
    classifier, counts = quick.dirichlet().fit(X, y), pd.Series(y).value_counts()
    proba = classifier.predict_proba(X)
    np.testing.assert_allclose(classifier.predict_proba(X, class_shares=counts), proba, atol=1e-5)
    expected = bayes(proba, (pd.Series(SHARES) / counts).sort_index().to_numpy())
    np.testing.assert_allclose(classifier.predict_proba(X, class_shares=SHARES), expected, atol=1e-5)


def test_a_share_of_zero_rules_a_class_out(classifier, fresh):
    posterior = classifier.posterior(fresh[0], class_shares=SHARES | {"dog": 0})
    assert posterior.mean[:, 3].max() == 0
    assert np.isfinite(posterior.uncertainty()).all(axis=None)


def test_class_shares_leave_the_sets_and_their_guarantee_alone(classifier, fresh):
    shifted = classifier.posterior(fresh[0], class_shares=SHARES)[:200]
    expected = classifier.conformal_sets(fresh[0][:200], per_class=True)
    np.testing.assert_array_equal(shifted.conformal_sets(per_class=True), expected)


@pytest.mark.parametrize(
    ("shares", "message"),
    [
        ([1, 1, 1, 1], "must be a mapping"),
        ({"ant": 1, "bee": 1, "cat": 1, "eel": 1}, "differs in 'dog', 'eel'"),
        (SHARES | {"ant": -1}, "at least 0"),
        (SHARES | {"ant": "few"}, "finite numbers"),
        (dict.fromkeys(SHARES, 0), "not all 0"),
    ],
)
def test_bad_class_shares(classifier, fresh, shares, message):
    with pytest.raises((TypeError, ValueError), match=message):
        classifier.predict(fresh[0], class_shares=shares)


def test_the_abstention_threshold_is_the_lowest_that_keeps_the_error_rate():
    top = np.linspace(0.99, 0.6, 40)
    labels = np.isin(np.arange(40), [5, 25, 28, 30, 33]).astype(int)
    held_out = HeldOut(np.arange(40), labels, np.c_[top, 1 - top], np.zeros(40))
    # The first 25 rows hold one error: (1 + 1)/(25 + 1) passes, and (2 + 1)/(28 + 1) does not.
    assert abstention_threshold(held_out, 0.1) == top[24]


def test_abstaining_meets_the_target_on_new_rows(classifier, fresh):
    X, y = fresh
    proba = classifier.predict_proba(X)
    wrong = classifier.classes_[proba.argmax(1)] != y
    answered = proba.max(1) >= classifier.abstention_threshold(0.05)
    assert wrong.mean() > 0.12 and answered.mean() > 0.25
    assert wrong[answered].mean() < 0.08


def test_the_margin_strategy_starts_with_the_closest_calls(classifier, fresh):
    posterior = classifier.posterior(fresh[0][:100])
    second, first = np.sort(posterior.mean)[:, -2:].T
    chosen = posterior.label_next(10, strategy="margin")
    np.testing.assert_array_equal(chosen["row"][~chosen["random"]], np.argsort(first - second)[:8])
    np.testing.assert_allclose(chosen["margin"], (first - second)[chosen["row"]])
    ranked = posterior[chosen["row"]].to_frame(top=2)["label"]
    assert chosen[["label", "runner_up"]].to_numpy().ravel().tolist() == ranked.tolist()


@pytest.mark.parametrize("guide", [quick.Brief(), guides.WeightSpace()], ids=["amortised", "weights"])
def test_a_described_class_without_rows_is_predicted(blobs, guide):
    options = {"classes": tuple("abcde"), "dimension": 16, "noise": 0.5}
    (X, y), (new_X, new_y) = blobs(3, **options), blobs(30, seed=1, **options)
    descriptions = dict(zip(*blobs(1, seed=2, **options)[::-1], strict=True))
    classifier = BeliefClassifier(encoder=None, classes=list("abcde"), descriptions=descriptions, guide=guide)
    right = classifier.fit(X[y != "c"], y[y != "c"]).predict(new_X) == new_y
    assert right[new_y == "c"].mean() > 0.7
    assert right[new_y != "c"].mean() > 0.9
    assert np.isfinite(classifier.predict_proba(new_X, class_shares=dict.fromkeys("abcde", 1))).all()
