"""Shares from a model that can hardly tell its classes apart, or that has trained on its audit."""

import numpy as np
import pytest

from pyro_corrbm import SoftmaxClassifier

pytestmark = pytest.mark.filterwarnings("ignore")


def draw(count, share, separation, seed):
    rng = np.random.default_rng(seed)
    labels = (rng.random(count) < share).astype(int)
    vectors = rng.normal(size=(count, 100))  # so many that a head learns its rows by heart
    vectors[:, :10] += separation * labels[:, None]
    return vectors, labels


def second_class(shares):
    return shares.to_frame().loc[1, ["share", "lower", "upper"]].to_numpy(float)


def test_the_training_rows_audit_as_well_as_counting_them_does():
    found = []
    for seed in range(12):
        X, y = draw(1500, 0.4, 0.0, seed)
        classifier = SoftmaxClassifier(encoder=None).fit(X[:60], y[:60])
        found.append(
            [*second_class(classifier.estimate_shares(X, audit=dict(enumerate(y[:60])))), y[:60].mean()]
        )
    share, lower, upper, counted = np.transpose(found)
    assert np.abs(share - counted).mean() < 0.015
    assert np.mean(upper - lower) == pytest.approx(2 * 1.645 * np.sqrt(0.24 / 60), rel=0.1)


def test_a_rare_class_that_is_hard_to_tell_gets_a_wide_interval_around_its_count():
    for seed in range(4):
        X, y = draw(1500, 0.025, 0.15, seed)
        share, _, upper = second_class(
            SoftmaxClassifier(encoder=None).fit(X[:300], y[:300]).estimate_shares(X[300:])
        )
        assert share == pytest.approx(y[:300].mean(), abs=0.015) and upper > 0.1


def test_a_rare_class_that_is_easy_to_tell_is_followed_when_it_grows():
    classifier = SoftmaxClassifier(encoder=None).fit(*draw(400, 0.04, 2.0, 0))
    share, lower, upper = second_class(classifier.estimate_shares(draw(1500, 0.3, 2.0, 1)[0]))
    assert share == pytest.approx(0.3, abs=0.06) and lower < 0.3 < upper


def test_a_class_that_neither_the_audit_nor_the_model_finds_is_not_ruled_out():
    classifier = SoftmaxClassifier(encoder=None).fit(*draw(400, 0.1, 3.0, 0))
    shares = classifier.estimate_shares(draw(2000, 0.0, 3.0, 1)[0], audit=dict.fromkeys(range(50), 0))
    share, lower, upper = second_class(shares)
    assert lower <= share < 0.005 and 0.025 < upper < 0.06  # Jeffreys' bound for 0 of 50 is 0.038
