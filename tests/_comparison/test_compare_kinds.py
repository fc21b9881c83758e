"""Votes, weights, raters, parents and orders in a comparison."""

import numpy as np
import pandas as pd
import pytest
import quick
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyro_corrbm import SoftmaxClassifier, compare, likelihoods, metrics

CLASSES = ["ant", "bee", "cat", "dog"]
TAXONOMY = {"ant": "insect", "bee": "insect", "cat": "mammal", "dog": "mammal"}


def votes_on(labels, seed=0):
    chances = 0.6 * pd.get_dummies(labels) + 0.1
    return pd.DataFrame(np.random.default_rng(seed).multinomial(6, chances), columns=chances.columns)


def row_for_each(X, votes):
    rows, columns = (own.repeat(votes.to_numpy()[votes > 0]) for own in np.nonzero(votes))
    return X[rows], votes.columns.to_numpy()[columns]


def scores(*arguments, **options):
    table = compare(*arguments, seeds=1, **options).query("metric != 'fit_seconds'")
    return table.set_index(["classifier", "metric"])


def test_the_rows_of_one_text_are_never_on_both_sides(blobs, spy):
    X, y = blobs(10)
    for copies in (X.repeat(3, 0), y.repeat(3)), row_for_each(X, votes_on(y)):
        compare({"spy": spy}, *copies, seeds=2)
    assert len(spy.scored) == 4
    for (trained, _), scored in zip(spy.trained, spy.scored, strict=True):
        assert not trained & scored and len(trained | scored) == 40


def test_votes_score_alike_as_a_table_and_as_rows_and_each_text_is_one_draw(blobs):
    (X, y), (new_X, new_y) = blobs(10), blobs(40, seed=1)
    votes, new_votes = votes_on(y), votes_on(new_y, 1)
    rivals = {"ours": quick.dirichlet(), "logistic": LogisticRegression(tol=1e-8)}
    table = scores(rivals, X, votes, new_X, new_votes)
    of_rows = scores(rivals, *row_for_each(X, votes), *row_for_each(new_X, new_votes))
    pd.testing.assert_series_equal(table.loc["logistic", "mean"], of_rows.loc["logistic", "mean"], atol=1e-4)

    proba = LogisticRegression(tol=1e-8).fit(*row_for_each(X, votes)).predict_proba(new_X)
    by_text = -(new_votes * np.log(proba)).sum(axis=1) / 6
    for found in table, of_rows:
        assert found.at[("logistic", "nll"), "mean"] == pytest.approx(by_text.mean(), abs=1e-4)
        assert found.at[("logistic", "nll"), "se"] == pytest.approx(stats.sem(by_text), rel=0.15)
    expected = -stats.multinomial.logpmf(new_votes.to_numpy(), 6, proba).mean()
    assert table.at[("logistic", "vote_loss"), "mean"] == pytest.approx(expected, abs=1e-3)
    assert 0 < table.at[("ours", "vote_loss"), "se"] < table.at[("ours", "vote_loss"), "mean"] / 5


def test_weights_reach_each_fit_and_the_scores(blobs):
    (X, y), (new_X, new_y) = blobs(10, noise=1.5), blobs(10, seed=1, noise=1.5)
    weights, new_weights = (np.where(own == "ant", 2.5, 0.5) for own in (y, new_y))
    piped = make_pipeline(StandardScaler(with_mean=False, with_std=False), LogisticRegression())
    rivals = {"ours": quick.dirichlet(), "plain": LogisticRegression(), "piped": piped}
    table = scores(rivals, X, y, new_X, new_y, sample_weight=100 * weights, sample_weight_test=new_weights)
    for name, own in ("ours", quick.dirichlet(cv=None)), ("plain", piped[-1]), ("piped", piped[-1]):
        expected = log_loss(new_y, own.fit(X, y, weights).predict_proba(new_X), sample_weight=new_weights)
        assert table.at[(name, "nll"), "mean"] == pytest.approx(expected, rel=0.1 if name == "ours" else 1e-3)


def test_with_raters_only_trusted_labels_are_scored(blobs, spy):
    X, y = blobs(15, noise=0.1)
    careless = np.where(np.arange(60) % 3, y, np.roll(y, 1))
    checked = pd.Series(y).where(pd.Series(y).groupby(y).cumcount() < 7)
    data = np.vstack([X, X]), [*careless, *checked]
    rivals, raters = {"ours": quick.dirichlet(), "spy": spy}, ["model"] * 60 + ["me"] * 60
    assert (scores(rivals, *data, raters=raters, trusted="me").xs("accuracy", level=1)["mean"] == 1).all()
    [(trained, _)], [scored] = spy.trained, spy.scored
    assert len(scored) == 8 and scored < set(X[checked.notna(), 0].astype("float32")) and len(trained) == 52
    with pytest.warns(UserWarning, match="No rater is trusted"):
        assert scores({"spy": spy}, *data, raters=raters).at[("spy", "accuracy"), "mean"] < 1


def test_parents_are_trained_on_and_not_scored(blobs):
    X, y = blobs(10, noise=0.1)
    vague = np.where(np.arange(40) % 4, y, pd.Series(y).map(TAXONOMY))
    ours = {"ours": quick.dirichlet(taxonomy=TAXONOMY)}
    assert scores(ours, X, vague).at[("ours", "accuracy"), "mean"] == 1
    with pytest.warns(UserWarning, match="leave out 10 labels"):
        assert scores(ours, X, y, X, vague).at[("ours", "accuracy"), "mean"] == 1


def test_an_order_that_only_a_likelihood_knows_adds_its_scores_for_all(blobs):
    order, (X, y), (new_X, new_y) = ["dog", "ant", "cat", "bee"], blobs(5), blobs(5, seed=1)
    rivals = {"logistic": LogisticRegression(), "ours": quick.brief(likelihood=likelihoods.Ordinal(order))}
    proba = pd.DataFrame(LogisticRegression().fit(X, y).predict_proba(new_X), columns=CLASSES)
    found = scores(rivals, X, y, new_X, new_y).at[("logistic", "rps"), "mean"]
    assert found == pytest.approx(metrics.ranked_probability_score(new_y, proba, classes=order), abs=1e-3)


def test_a_class_that_only_a_held_out_text_has_a_vote_for_gets_no_probability(blobs):
    X, y = blobs(2)
    votes = (3 * pd.get_dummies(y)).assign(eel=np.eye(8, dtype=int)[0])
    losses = compare({"a": LogisticRegression()}, X, votes, seeds=6, per_seed=True).query("metric == 'nll'")
    assert losses["value"].max() > 36 / 13 > losses["value"].min()


@pytest.mark.parametrize(
    ("last", "kind", "message"),
    [
        (KNeighborsClassifier(), "votes", "'last' takes no sample_weight"),
        (GridSearchCV(KNeighborsClassifier(), {}), "votes", "'last' takes no sample_weight"),
        (LogisticRegression(), "parents", "'last' has no taxonomy"),
        (SoftmaxClassifier(encoder=None), "parents", "'last' has no taxonomy"),
        (make_pipeline(StandardScaler(), LogisticRegression()), "sets", "'last' takes one label a text"),
        (SoftmaxClassifier(encoder=None), "sets", "takes a softmax"),
        (
            OneVsRestClassifier(LogisticRegression()),
            "unasked",
            "'last' cannot learn from labels that were not",
        ),
    ],
)
def test_a_baseline_that_cannot_take_the_labels_is_refused_before_any_fit(
    blobs, monkeypatch, last, kind, message
):
    X, y = blobs(5)
    sets = pd.get_dummies(y, dtype=float).assign(ant=[0, 1] * 10)
    labels = {"votes": votes_on(y), "parents": ["insect", *y[1:]], "sets": sets, "unasked": sets.shift()}
    monkeypatch.setattr(type(first := quick.brief(taxonomy=TAXONOMY)), "fit", pytest.fail)
    with pytest.raises(ValueError, match=message):
        compare({"first": first, "last": last}, X, labels[kind])
