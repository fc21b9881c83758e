"""Votes, weights and parents as labels."""

import numpy as np
import own_parts
import pandas as pd
import pytest
import quick
import torch
from scipy import stats
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from pyro_corrbm import (
    DropoutClassifier,
    FineTune,
    SoftmaxClassifier,
    diagnostics,
    guides,
    load,
    metrics,
    plots,
)
from pyro_corrbm._core.logits import DirichletLogits

pytestmark = pytest.mark.filterwarnings("ignore:.*not known to cover", "ignore:.*not to be trusted")

TAXONOMY = {"ant": "insect", "bee": "insect", "cat": "mammal", "dog": "mammal"}
CLASSES = list(TAXONOMY)
SIBLINGS = np.kron(np.eye(2), [[0, 0.9], [0.9, 0]]) + np.eye(4)
MAKERS = {
    "structured": quick.brief,
    "weights": quick.weight_space,
    "dirichlet": lambda **options: quick.dirichlet(psi="auto", **options),
    "own": lambda **options: quick.structured(
        prior=own_parts.StudentT(), guide=own_parts.Laplace(), **options
    ),
}


def voted(texts, seed):
    """Twelve votes a text, whose logits stray together for siblings, and further the larger X[:, 0] is."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(texts, 3))
    stray = np.exp(0.5 + 0.5 * X[:, :1]) * rng.multivariate_normal(np.zeros(4), SIBLINGS, texts)
    truth = softmax(X[:, 1:] @ [[1, -1, 0, 0], [0, 0, 1, -1]] + stray, axis=1)
    return X, pd.DataFrame(rng.multinomial(12, truth), columns=CLASSES), truth


@pytest.fixture(scope="module")
def on_votes():
    return quick.structured(cv=2).fit(*voted(500, 0)[:2])


def test_votes_give_the_spread_its_size_and_its_correlation(on_votes):
    X, votes, truth = voted(400, 1)
    posterior = on_votes.posterior(X)
    lower, upper = posterior.interval(0.9)
    assert posterior.intervals_cover and 0.84 < np.mean((lower <= truth) & (truth <= upper)) < 0.95
    draws = posterior.sample(1000, 0)
    assert metrics.vote_coverage(votes, draws, classes=CLASSES) == pytest.approx(0.9, abs=0.03)
    assert np.corrcoef((upper - lower).mean(1), X[:, 0])[0, 1] > 0.7
    assert on_votes.correlation_.loc["ant", "bee"] > on_votes.correlation_.loc["ant", "cat"] + 0.4
    diagonal = quick.structured(guide=guides.Diagonal(), cv=2).fit(*voted(500, 0)[:2])
    np.testing.assert_allclose(diagonal.correlation_, np.eye(4))
    losses = (
        metrics.vote_loss(votes, d, classes=CLASSES) for d in (draws, diagonal.posterior(X).sample(1000, 0))
    )
    assert next(losses) < next(losses) - 0.1


def test_the_outlook_does_not_count_on_learning_each_texts_own_stray(on_votes):
    now, plenty = on_votes.posterior(voted(200, 1)[0]).outlook()[["now", "plenty"]]
    assert 0 < plenty - now < 0.05


def test_the_dirichlet_pair_learns_its_concentration():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    truth = np.array([rng.dirichlet(3 * mean) for mean in softmax(X @ rng.normal(size=(2, 4)), axis=1)])
    classifier = MAKERS["dirichlet"](cv=2).fit(X, pd.DataFrame(rng.multinomial(15, truth), columns=CLASSES))
    posterior = classifier.posterior(X[:50])
    total = (posterior.mean * (1 - posterior.mean)).sum(1) / posterior.sample(4000, 0).var(0).sum(1) - 1
    assert np.median(total) == pytest.approx(3, rel=0.2)


def test_repeated_rows_and_whole_weights_are_the_same_votes():
    X, votes, _ = voted(40, 0)
    text, column = np.nonzero(votes.to_numpy())
    counts, labels = votes.to_numpy()[text, column], np.array(CLASSES)[column]
    folds = np.arange(40) % 2

    def intervals(rows, y, weights=None):
        cv = [(np.flatnonzero(folds[rows] != k), np.flatnonzero(folds[rows] == k)) for k in (0, 1)]
        return quick.brief(cv=cv).fit(X[rows], y, weights).posterior(X[:5]).interval()

    table = intervals(np.arange(40), votes.iloc[:, ::-1])
    np.testing.assert_allclose(intervals(text.repeat(counts), labels.repeat(counts)), table, atol=1e-5)
    np.testing.assert_allclose(intervals(text, labels, counts), table, atol=1e-5)


def test_survey_weights_on_raters_add_no_voters():
    X, votes, _ = voted(60, 0)
    text, column = (part.repeat(votes.to_numpy()[votes > 0]) for part in np.nonzero(votes.to_numpy()))
    weights = np.random.default_rng(0).integers(800, 1200, len(text))
    plain, weighted = (
        quick.brief(cv=2).fit(X[text], column, w).posterior(X).interval() for w in (None, weights)
    )
    assert np.diff(weighted, axis=0).mean() == pytest.approx(np.diff(plain, axis=0).mean(), abs=0.02)


def test_votes_for_a_class_that_never_leads_can_be_split_by_group():
    X = np.random.default_rng(0).normal(size=(60, 2))
    flags = np.digitize(X[:, 0], [-1, 0, 1])
    classifier = quick.dirichlet().fit(
        X, pd.DataFrame({"no": 10 - flags, "yes": flags}), groups=np.arange(60) // 4
    )
    assert len(classifier.out_of_fold_.rows) == 60


def test_extreme_weights_are_borne(blobs):
    X, y = blobs(3)
    classifier = quick.dirichlet().fit(X, 70 * pd.get_dummies(y) + 5, [1e-50, 1e40, *[1] * 10])
    assert classifier.predict(X)[1] == y[1]


def test_soft_labels_are_fitted_and_teach_no_disagreement():
    X = np.random.default_rng(0).normal(size=(200, 2))
    truth = softmax(X @ [[1, -1, 0, 0], [0, 0, 1, -1]], axis=1)
    posterior = quick.structured(cv=2).fit(X, pd.DataFrame(truth, columns=CLASSES)).posterior(X)
    assert np.abs(posterior.mean - truth).mean() < 0.015
    assert np.diff(posterior.interval(), axis=0).mean() < 0.3


def test_a_class_that_got_no_vote_is_kept_and_unlikely():
    X, votes, _ = voted(60, 0)
    classifier = quick.brief(cv=2).fit(X, votes.assign(eel=0))
    assert classifier.classes_[-1] == "eel" and classifier.predict_proba(X)[:, -1].mean() < 0.03
    assert (
        classifier.predict_proba(X, class_shares=dict.fromkeys(classifier.classes_, 1))[:, -1].mean() < 0.03
    )


def test_weights_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 2))
    y = X[:, 0] + rng.logistic(size=1500) > 0
    weights = np.where(y, 4, 1) * rng.uniform(0.5, 1.5, 1500)
    expected = LogisticRegression(C=100).fit(X, y, weights).predict_proba(X)
    classifier = SoftmaxClassifier(encoder=None, cv=2).fit(X, y, sample_weight=weights)
    np.testing.assert_allclose(classifier.predict_proba(X), expected, atol=0.03)
    assert classifier.score(X, y, weights) == pytest.approx(
        np.average(classifier.predict(X) == y, weights=weights)
    )


def test_a_weight_repeats_or_removes_its_row_whatever_the_units(blobs):
    X, y = blobs(10)
    weights = np.random.default_rng(0).integers(4, size=40) * (y != "dog")
    expected = quick.brief().fit(X.repeat(weights, 0), y.repeat(weights)).predict_proba(X)
    for scale in (1, 1234.5):
        np.testing.assert_allclose(
            quick.brief().fit(X, y, scale * weights).predict_proba(X), expected, atol=1e-4
        )


def test_weighted_metrics_are_those_of_repeated_rows():
    rng = np.random.default_rng(0)
    proba, labels, weights = (
        rng.dirichlet(np.ones(4), 200),
        rng.choice(CLASSES, 200),
        rng.integers(4, size=200),
    )
    options = {"classes": CLASSES, "taxonomy": TAXONOMY}
    weighted = metrics.summary(labels, proba, sample_weight=weights, **options)
    repeated = metrics.summary(labels.repeat(weights), proba.repeat(weights, 0), **options)
    unlike = ["ece_floor", "ranking_texts"]  # both count texts
    pd.testing.assert_series_equal(weighted.drop(unlike), repeated.drop(unlike))


def test_vote_scores_match_the_dirichlet_multinomial():
    alpha, counts = np.array([0.5, 2, 3, 1]), [1, 3, 6, 0]
    exact = stats.dirichlet_multinomial(alpha, 10).logpmf(counts)
    logits = DirichletLogits(torch.tensor(alpha[None]).log().float())
    assert logits.vote_log_prob(torch.tensor([counts])).item() + np.log(840) == pytest.approx(exact, abs=1e-4)
    draws, votes = stats.dirichlet(alpha).rvs((20000, 1), 0), pd.DataFrame([counts], columns=CLASSES)
    assert metrics.vote_loss(votes.iloc[:, ::-1], draws, classes=CLASSES) == pytest.approx(-exact, abs=0.05)


def test_parent_labels_teach_the_parents_and_leave_the_classes_apart(blobs):
    X, y = blobs(80, dimension=20, noise=3.0)
    fresh, truth = blobs(150, seed=1, dimension=20, noise=3.0)
    known = pd.Series(y).groupby(y).cumcount().to_numpy() < 5
    mixed = quick.structured(taxonomy=TAXONOMY).fit(X, np.where(known, y, pd.Series(y).map(TAXONOMY)))
    alone = quick.structured(taxonomy=TAXONOMY).fit(X[known], y[known])
    assert mixed.classes_.tolist() == CLASSES and known[mixed.out_of_fold_.rows].all()
    parents = pd.Series(truth).map(TAXONOMY)
    assert mixed.score(fresh, parents) > alone.score(fresh, parents) + 0.05
    assert mixed.score(fresh, truth) > alone.score(fresh, truth)


def test_a_label_with_its_own_entry_stays_a_class_unless_the_classes_leave_it_out(blobs):
    X, y = blobs(3, classes=[*CLASSES, "insect"])
    taxonomy = TAXONOMY | {"insect": None}
    with pytest.warns(UserWarning, match="entries both for 'insect'"):
        assert "insect" in quick.dirichlet(taxonomy=taxonomy).fit(X, y).classes_
    assert "insect" not in quick.dirichlet(taxonomy=taxonomy, classes=CLASSES).fit(X, y).classes_


@pytest.mark.parametrize("name", MAKERS)
def test_every_pair_takes_all_three_and_saves(name, tmp_path):
    X, votes, _ = voted(24, 0)
    votes = votes.assign(insect=np.arange(24) % 3)
    classifier = MAKERS[name](taxonomy=TAXONOMY, cv=2).fit(X, votes, np.linspace(0, 2, 24))
    classifier.save(tmp_path)
    loaded = load(
        tmp_path,
        **({"prior": classifier.prior, "guide": classifier.guide} if name in ("own", "structured") else {}),
    )
    before, after = classifier.posterior(X), loaded.posterior(X)
    np.testing.assert_array_equal(after.interval(), before.interval())
    np.testing.assert_array_equal(after.conformal_sets(0.7), before.conformal_sets(0.7))
    pd.testing.assert_frame_equal(after.roll_up(0.5), before.roll_up(0.5))
    pd.testing.assert_series_equal(after.outlook(), before.outlook())
    loaded.model_(loaded.features(X), torch.arange(24) % 4)  # the program still takes class indices


@pytest.mark.filterwarnings("ignore:No epoch", "ignore:.*truncated")
@pytest.mark.parametrize("make", [quick.brief, lambda **options: DropoutClassifier(draws=3, **options)])
def test_fine_tuning_takes_votes_and_weights(tiny_encoder, corpus, make):
    rows = corpus.few_shot(6)
    votes = 5 * pd.get_dummies(rows["label"]) + np.random.default_rng(0).integers(2, size=(60, 10))
    classifier = make(encoder=tiny_encoder, finetune=FineTune(epochs=1))
    classifier.fit(rows["text"], votes, np.linspace(1, 2, 60))
    assert classifier.score(rows["text"], rows["label"]) > 0.3
    assert classifier.posterior(rows["text"][:1]).intervals_cover == (make is quick.brief)


def test_the_predictive_check_sees_too_little_spread_in_votes(on_votes):
    X, votes, _ = voted(300, 1)
    narrow = SoftmaxClassifier(encoder=None, cv=2).fit(*voted(500, 0)[:2])
    exports = [classifier.posterior(X).to_arviz(votes) for classifier in (on_votes, narrow)]
    checks = [diagnostics.predictive_check(export).set_index("statistic") for export in exports]
    assert [check.loc["agreement", "flagged"] for check in checks] == [False, True]
    assert checks[0].loc["count", "observed"].tolist() == votes.sum().tolist()
    assert (exports[0].posterior_predictive["votes"].sum("class") == 12).all()
    plots.text_posterior(exports[0], 0)
    with pytest.raises(ValueError, match="the data has votes"):
        diagnostics.coverage(exports[0])


VOTES = pd.DataFrame({"ant": [1, 0, 2, 1], "cat": [0, 2, 1, 1]})


@pytest.mark.parametrize(
    ("y", "weights", "options", "message"),
    [
        (VOTES, [1, -1, 1, 1], {}, "Negative weights in rows 1"),
        (VOTES, [1, 1, np.nan, 1], {}, "Weights that are missing.* in rows 2"),
        (VOTES.assign(ant=[1, 0, -2, 1]), None, {}, "Negative votes in rows 2.*'ant'"),
        (VOTES.assign(cat=[0, 2, 1, None]), None, {}, "Missing.* votes in rows 3.*'cat'"),
        (VOTES.assign(ant=[0, 0, 2, 1]), None, {}, "No votes in rows 0"),
        (VOTES.assign(note="x"), None, {}, "hold no numbers: 'note'"),
        (VOTES.assign(id=1), None, {"taxonomy": TAXONOMY}, "no class, as the taxonomy lacks them: 'id'"),
        (VOTES.assign(id=1), None, {"classes": ["ant", "cat"]}, "no class, as classes= lacks them: 'id'"),
        (VOTES.set_axis(["a", "a"], axis=1), None, {}, "repeat the columns 'a'"),
        (VOTES[:3], None, {}, "4 texts but 3 rows"),
        (["ant", "bee", "mammal", "ant"], None, {"taxonomy": TAXONOMY}, "no class under it has a row"),
        (["insect", "mammal"] * 2, None, {"taxonomy": TAXONOMY}, "are parents in the taxonomy"),
        (["a", "b", "x", "a"], None, {"taxonomy": {"a": ("p", "x"), "b": ("q", "x")}}, "several nodes"),
    ],
)
def test_bad_labels_are_refused_before_encoding(y, weights, options, message):
    with pytest.raises(ValueError, match=message):
        quick.dirichlet(encoder="./never-loaded", **options).fit(list("abcd"), y, weights)


def test_a_column_for_each_rater_is_reported(blobs):
    ratings = pd.DataFrame(np.random.default_rng(0).integers(1, 6, (60, 3))).add_prefix("rater")
    with pytest.warns(UserWarning, match="If each column is a rater"):
        quick.dirichlet(cv=quick.ONE_FOLD).fit(blobs()[0], ratings)
