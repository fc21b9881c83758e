import runpy

import numpy as np
import pandas as pd
import pytest
import quick
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from pyro_corrbm import (
    BeliefClassifier,
    SoftmaxClassifier,
    compare,
    guides,
    likelihoods,
    load,
    metrics,
    plots,
)
from pyro_corrbm._core.credible_sets import credible_sets

ORDER, CUTS = ["poor", "fair", "good", "great", "best"], np.array([-1.6, -0.5, 0.5, 1.6])


def draw(count, seed=0, shift=0.0):
    """Vectors, their labels, and each one's true mean rating."""
    rng = np.random.default_rng(seed)
    score = (X := rng.normal(size=(count, 24)) + shift / 3)[:, :4].sum(1) * 0.7
    codes = np.digitize(score + 0.7 * rng.normal(size=count), CUTS)
    return (
        X,
        pd.Categorical.from_codes(codes, ORDER, ordered=True),
        1 + norm.sf(CUTS, score[:, None], 0.7).sum(1),
    )


X, Y, _ = draw(80)
NEW, NEW_Y, MEANS = draw(600, 1)


def brief(**options):
    return BeliefClassifier(encoder=None, guide=quick.Brief(), progress=False, **options)


def skips(sets):
    return (np.abs(np.diff(np.pad(1 * sets, ((0, 0), (1, 1))))).sum(1) > 2).any()


@pytest.fixture(scope="module")
def fitted():
    return BeliefClassifier(encoder=None, progress=False).fit(X, Y)


def test_the_order_lowers_the_ranked_score(fitted):
    assert fitted.classes_.tolist() == ORDER and (np.diff(fitted.prior_correlation_.iloc[0]) < 0).all()
    rivals = {
        "ordered": brief(),
        "not": brief(likelihood=likelihoods.Categorical()),
        "logistic": LogisticRegression(),
    }
    table = compare(rivals, X, Y, NEW, NEW_Y, seeds=1, baseline="ordered", progress=False).query(
        "metric == 'rps'"
    )
    assert (table["difference"][1:] > table["difference_se"][1:]).all()


def test_a_rating_is_the_mean_and_its_interval_holds_the_truth(fitted):
    posterior = fitted.posterior(NEW[:200])
    rating, draws = posterior.rating(0.8), posterior.sample(3000, 0) @ np.arange(1, 6)
    np.testing.assert_allclose(rating["mean"], posterior.mean @ np.arange(1, 6))
    np.testing.assert_allclose(rating[["lower", "upper"]].T, np.quantile(draws, [0.1, 0.9], axis=0), atol=0.2)
    assert np.mean((rating["lower"] <= MEANS[:200]) & (MEANS[:200] <= rating["upper"])) > 0.75
    errors = np.abs(np.arange(1, 6)[:, None] - np.arange(1, 6))
    assert rating["median"].tolist() == (1 + (posterior.mean @ errors).argmin(1)).tolist()


def test_sets_are_runs_that_keep_their_level_also_in_the_export(tmp_path):
    # Without the order in its prior, a model often puts a dip between two peaks.
    ours = brief(prior=quick.prior()).fit(X, Y).conformalize(NEW[:300], NEW_Y[:300])
    ours.save(tmp_path / "model")
    ours.export(tmp_path / "export")
    posterior = load(tmp_path / "model", guide=ours.guide).posterior(NEW[300:])
    assert skips(posterior.mean > 0.1) and not skips(posterior.credible_sets(0.7))
    for per_class in (False, True):
        sets = posterior.conformal_sets(0.8, per_class=per_class)
        assert not skips(sets) and 0.74 < sets[np.arange(300), NEW_Y.codes[300:]].mean() < 0.89
        exported = runpy.run_path(tmp_path / "export/predictor.py")["Predictor"]().conformal_sets(
            NEW[300:], 0.8, per_class=per_class
        )
        assert np.mean(exported == sets) > 0.998


def test_credible_runs_reach_their_level():
    proba = np.random.default_rng(0).dirichlet(np.full(7, 0.5), 500).round(1) + 1e-3
    sets = credible_sets(proba, 0.8, is_ordered=True)
    assert not skips(sets) and (proba.sum(1, where=sets) >= 0.8 * proba.sum(1) - 1e-6).all()


def test_tables_and_plots_keep_the_order(fitted):
    posterior, shares = fitted.posterior(NEW[:50]), fitted.estimate_shares(NEW)
    frame = posterior[0].to_frame()
    assert (
        frame["label"].tolist() == ORDER
        and (frame["rank"] == frame["probability"].rank(ascending=False)).all()
    )
    for figure in (
        plots.shares(shares),
        plots.correlations(fitted),
        plots.text_posterior(posterior.to_arviz(), 0),
    ):
        assert [tick.get_text() for tick in figure.axes[0].get_yticklabels()] == ORDER


def test_groups_have_mean_ratings_and_a_difference(fitted):
    higher, higher_y, _ = draw(600, 2, shift=0.6)
    labels = np.r_[NEW_Y, higher_y]
    audit, truth = (
        np.where(np.arange(1200) % 6, None, labels),
        [own.codes.mean() + 1 for own in (NEW_Y, higher_y)],
    )
    shares = fitted.estimate_shares(np.vstack([NEW, higher]), np.repeat(["a", "b"], 600), audit)
    means, (change,) = shares.rating(0.95), shares.rating(0.95, change=("a", "b")).itertuples()
    assert (means["lower"] < truth).all() and (means["upper"] > truth).all()
    assert 0 < change.lower < truth[1] - truth[0] < change.upper
    assert change.difference == pytest.approx(np.diff(means["mean"])[0])


def test_validation_tells_ratings_from_codes(blobs):
    X, y, _ = draw(150)
    ratings = brief().fit(X, 10 * y.codes)
    assert ratings.is_ordered_ and not brief().fit(*blobs(30, (1, 2, 3, 4, 5))).is_ordered_
    assert ratings.posterior(NEW).rating(None)["mean"].mean() == pytest.approx(10 * (MEANS.mean() - 1), abs=2)


@pytest.mark.parametrize(
    "ours",
    [SoftmaxClassifier(encoder=None, cv=2), BeliefClassifier(encoder=None, guide=guides.WeightSpace(), cv=2)],
)
def test_a_rating_that_nobody_gave_is_rare(ours):
    proba = ours.fit(X[Y != "best"], Y[Y != "best"]).predict_proba(NEW)
    assert ours.classes_.tolist() == ORDER and proba[:, -1].mean() < 0.1


def test_votes_may_be_ordered_too():
    rng = np.random.default_rng(0)
    counts = rng.multinomial(
        8, np.diff(norm.cdf([-np.inf, *CUTS, np.inf], X[:, :4].sum(1, keepdims=True) * 0.7))
    )
    ours = brief(likelihood=likelihoods.Ordinal(ORDER), cv=2).fit(
        X, pd.DataFrame(counts, columns=ORDER).iloc[:, ::-1]
    )
    assert (
        ours.spread_from_votes_ and np.corrcoef(ours.posterior(NEW).rating(None)["mean"], MEANS)[0, 1] > 0.9
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"likelihood": likelihoods.Ordinal(["a", "c"])}, "leaves out the labels 'b', which are in rows 1"),
        ({"likelihood": likelihoods.Ordinal(["a", "b", "c", "a"])}, "repeats 'a'"),
        ({"likelihood": likelihoods.Ordinal()}, "order of the classes .* is unknown"),
        ({"likelihood": likelihoods.Ordinal([*"abc"]), "classes": [*"abcd"]}, "leaves out the classes 'd'"),
    ],
)
def test_a_bad_order_is_refused_before_encoding(options, message):
    with pytest.raises(ValueError, match=message):
        BeliefClassifier(encoder="no/such-encoder", **options).fit(["x", "y", "z"], ["a", "b", "c"])


def test_the_scores_by_hand():
    labels, proba = [10, 50], [[0.6, 0.3, 0.1], [0.2, 0.4, 0.4]]
    assert metrics.ranked_probability_score(labels, proba, classes=[10, 20, 50]) == pytest.approx(
        (0.17 + 0.4) / 2
    )
    assert metrics.mean_absolute_error(labels, proba, classes=[10, 20, 50]) == 15
