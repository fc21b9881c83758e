"""Validation that no single text, rare class or wrong label can mislead."""

import numpy as np
import pytest
import quick

from pyro_corrbm import BeliefClassifier


@pytest.mark.parametrize("copies", [100, 300])
def test_one_boilerplate_text_decides_nothing(blobs, copies):
    (X, y), (fresh, _) = (blobs(75, seed=seed, dimension=100, noise=4.0) for seed in (0, 1))
    boilerplate = 4 * np.random.default_rng(7).normal(size=100) + X[y == "ant"].mean(0)
    rows = np.vstack([X, [boilerplate] * copies]), np.r_[y, ["dog"] * copies]
    clean, padded = quick.brief().fit(X, y), quick.brief().fit(*rows)

    def accuracy(classifier):
        _, labels, proba = classifier.out_of_fold_
        return np.mean(classifier.classes_[proba.argmax(1)] == labels)

    assert len(padded.out_of_fold_.rows) == 301
    assert accuracy(padded) == pytest.approx(accuracy(clean), abs=0.04)
    assert padded.temperature_ == pytest.approx(clean.temperature_, rel=0.25)
    assert padded.conformal_sets(fresh).mean() == pytest.approx(clean.conformal_sets(fresh).mean(), rel=0.25)
    with pytest.warns(UserWarning, match=f"row 300 .* is {copies} of"):
        clean.conformalize(*rows)
    held = clean.conformal_sets(rows[0])[rows[1][:, None] == clean.classes_]
    assert held.mean() >= 0.9  # the guarantee is for a stream like the calibration rows


def test_three_texts_with_many_labels_get_their_own_shares():
    shares = np.array([0.1, 0.5, 0.9])
    X, y = np.random.default_rng(0).normal(size=(3, 20)), np.arange(200) < 200 * shares[:, None]
    with pytest.warns(UserWarning, match="only 3 different texts"):
        classifier = BeliefClassifier(encoder=None).fit(X.repeat(200, 0), y.ravel())
    np.testing.assert_allclose(classifier.predict_proba(X)[:, 1], shares, atol=0.03)


@pytest.mark.parametrize(("rare", "common"), [(1, 20), (3, 500)])
def test_sets_name_the_rare_classes_that_they_may_miss(blobs, rare, common):
    X, y = blobs(common, noise=2.0)
    kept = (y != "bee") | (np.cumsum(y == "bee") <= rare)
    classifier = quick.brief(cv=3).fit(X[kept], y[kept])
    with pytest.warns(UserWarning, match=r"calibration rows: 'bee'\. .*per_class=True"):
        classifier.conformal_sets(X)
    with pytest.warns(UserWarning, match="every set holds the classes 'bee'"):
        assert classifier.conformal_sets(X, per_class=True)[y == "bee", 1].all()


@pytest.mark.filterwarnings("error")
def test_sets_follow_the_weights_and_balanced_classes_get_no_warning(blobs):
    classifier, (X, y) = quick.brief().fit(*blobs(noise=2.0)), blobs(300, seed=1, noise=2.0)
    weights = np.where(classifier.predict(X) == y, 1, 3.5)
    sets = classifier.conformalize(X, y, weights).conformal_sets(X, 0.8)
    assert np.average(sets[y[:, None] == classifier.classes_], weights=weights) == pytest.approx(
        0.8, abs=0.005
    )


@pytest.mark.parametrize("wrong", [0.3, 1.0])
def test_wrong_labels_leave_the_false_alarm_rate_alone(blobs, wrong):
    (X, y), (fresh, _) = (
        blobs(n, list("abcdefgh"), seed, dimension=100, noise=2.5) for seed, n in enumerate((50, 200))
    )
    rng = np.random.default_rng(0)
    classifier = quick.brief().fit(X, np.where(rng.random(400) < wrong, rng.permutation(y), y))
    assert 0.015 < np.mean(classifier.posterior(fresh).novelty > classifier.novelty_threshold(0.05)) < 0.08
