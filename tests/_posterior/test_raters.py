import runpy

import numpy as np
import pandas as pd
import pytest
import quick
from scipy.special import softmax
from scipy.stats import binomtest

from pyro_corrbm import BeliefClassifier, SoftmaxClassifier, load, metrics, plots
from pyro_corrbm._model.shares import draw_by_regression

CLASSES, SKILLS = np.array(["ant", "bee", "cat"]), {"sure": 0.95, "fair": 0.75, "meek": 0.7, "coin": 1 / 3}


def texts(count, seed=0):
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=count)
    return 1.2 * np.eye(3)[truth] + rng.normal(size=(count, 3)), truth


def ours(**options):
    return quick.brief(progress=False, cv=3, **options)


def fit(classifier, X, lines, **options):
    return classifier.fit(X[lines["text"]], lines["label"], raters=lines["rater"], **options)


def melted(**answers):
    return (
        pd.DataFrame(answers)
        .rename_axis("text")
        .melt(var_name="rater", value_name="label", ignore_index=False)
        .reset_index()
    )


X, TRUTH = texts(400)
_rng = np.random.default_rng(1)
CROWD = melted(
    **{
        name: CLASSES[np.where(_rng.random(400) < skill, TRUTH, (TRUTH + _rng.integers(1, 3, 400)) % 3)]
        for name, skill in SKILLS.items()
    }
)
# It calls most cats bees, and is otherwise right.
BIASED = np.where((TRUTH == 2) & (_rng.random(400) < 0.6), "bee", CLASSES[TRUTH])


def checked(rows):
    return melted(model=BIASED, expert=pd.Series(CLASSES[TRUTH]).iloc[rows].reindex(range(400)))


@pytest.fixture(scope="module")
def crowd():
    return fit(ours(), X, CROWD)


@pytest.fixture(scope="module")
def trusting():
    return fit(ours(), X, checked(np.arange(80)), trusted="expert")


def test_the_consensus_is_close_to_the_posterior_that_knows_the_raters(crowd):
    exact = 1.2 * X
    for name, own in CROWD.groupby("rater"):
        exact = exact + np.log(
            np.where(own["label"].to_numpy()[:, None] == CLASSES, SKILLS[name], (1 - SKILLS[name]) / 2)
        )
    found = crowd.consensus()
    assert found["row"].tolist() == list(range(400)) and list(found) == ["row", "label", "probability"]
    assert np.abs(crowd.consensus_proba_ - softmax(exact, 1)).mean() < 0.05
    assert (
        np.mean(found["label"] == CLASSES[TRUTH])
        > np.mean(pd.crosstab(CROWD["text"], CROWD["label"]).idxmax(axis=1) == CLASSES[TRUTH]) + 0.04
    )


def test_each_raters_accuracy_is_found_and_the_model_predicts_the_true_class(crowd):
    table = crowd.raters_
    np.testing.assert_allclose(table["accuracy"], list(SKILLS.values()), atol=0.08)
    assert (table["labels"] == 400).all() and ((table["upper"] - table["lower"]).between(0.03, 0.15)).all()
    new = texts(300, 2)[0]
    of_votes = ours().fit(X[CROWD["text"]], CROWD["label"])
    found, rival = (
        np.abs(own.predict_proba(new) - softmax(1.2 * new, 1)).mean() for own in (crowd, of_votes)
    )
    assert found < 0.6 * rival
    assert crowd.suspect_labels()["rater"][:100].value_counts().idxmax() == "coin"
    assert plots.raters(crowd).axes[0].get_title().startswith("coin")


def test_more_votes_that_err_together_do_not_make_it_overconfident():
    rng = np.random.default_rng(0)
    logits = 3 * np.eye(3)[TRUTH] + 1.5 * rng.normal(size=(400, 3))
    lines = melted(**{f"r{at}": CLASSES[(logits + rng.gumbel(size=(400, 3))).argmax(1)] for at in range(15)})
    proba = fit(ours(), X, lines).consensus_proba_
    smoothed = (pd.crosstab(lines["text"], lines["label"]).to_numpy() + 0.5) / 16.5
    found, rival = (metrics.summary(TRUTH, own, classes=range(3)) for own in (proba, smoothed))
    assert found["nll"] < rival["nll"] and proba.max(1).mean() < found["accuracy"] + 0.05


def test_trusted_labels_are_the_truth_and_all_that_figures_rest_on(trusting):
    assert (trusting.consensus()["probability"][:80] == 1).all()
    assert sorted(trusting.out_of_fold_.rows) == list(range(400, 480))
    assert trusting.raters_.loc["model", "accuracy"] == np.mean(BIASED[:80] == CLASSES[TRUTH[:80]])
    assert trusting.predict_proba(texts(500, 2)[0])[:, 2].mean() == pytest.approx(1 / 3, abs=0.09)
    assert np.mean(trusting.consensus()["label"][80:] == CLASSES[TRUTH[80:]]) > np.mean(
        CLASSES[TRUTH] == BIASED
    )


def test_shares_undo_the_models_bias_also_after_saving(trusting, tmp_path):
    shares = trusting.estimate_shares(X)
    table, truth = shares.to_frame(), np.bincount(TRUTH) / 400
    wilson = np.diff([binomtest(count, 80).proportion_ci(0.9, "wilson") for count in np.bincount(TRUTH[:80])])
    assert (table["lower"] < truth).all() and (table["upper"] > truth).all() and not shares.cautions
    assert shares.n_audited == 80 and (table["upper"] - table["lower"]).mean() < 0.85 * wilson.mean()
    trusting.save(tmp_path / "model")
    loaded = load(tmp_path / "model", guide=trusting.guide)
    assert loaded.consensus().equals(trusting.consensus()) and loaded.raters_.equals(trusting.raters_)
    for batch in (X, np.vstack([X, X])):  # each text once, or as the fit had them
        pd.testing.assert_frame_equal(loaded.estimate_shares(batch).to_frame(), table, atol=0.01)
    with pytest.warns(UserWarning, match="use no rater's labels|include training texts"):
        assert loaded.estimate_shares(X[::-1]).n_audited == 0
    trusting.export(tmp_path / "export")
    exported = runpy.run_path(tmp_path / "export/predictor.py")["Predictor"]().predict_proba(X[:5])
    np.testing.assert_allclose(exported, loaded.predict_proba(X[:5]), atol=1e-3)


@pytest.mark.parametrize("size", [8, 60])
def test_the_regression_holds_its_level_whatever_the_predictions(size):
    rng, held = np.random.default_rng(0), []
    for _ in range(150):
        truth = np.eye(3)[rng.choice(3, 300, p=[0.6, 0.3, 0.1])]
        predicted = softmax(2 * truth + [0, 0, 2] + rng.normal(size=truth.shape), 1)
        ones, checks = np.ones(300), 1.0 * (np.arange(300) < size)
        drawn = draw_by_regression(predicted, truth, (ones, ones), (checks, ones), 300, rng)[1]
        lower, upper = np.quantile(drawn, [0.05, 0.95], axis=0)
        held.append((lower <= [0.6, 0.3, 0.1]) & (upper >= [0.6, 0.3, 0.1]))
    assert 0.86 < np.mean(held) < 0.97


def test_the_checks_needed_for_a_width_give_about_that_width(trusting):
    shares = trusting.estimate_shares(X)
    (more,) = shares.checks_needed(0.11)
    later = fit(ours(), X, checked(np.arange(80 + int(more))), trusted="expert").estimate_shares(X).to_frame()
    assert (later["upper"] - later["lower"]).max() == pytest.approx(0.11, abs=0.015)
    assert shares.checks_needed(0.5).item() == 0 and shares.checks_needed(0.01).item() == np.inf


def test_label_next_picks_the_checks_and_only_its_random_ones_audit():
    classifier = fit(ours(), X, checked([]), trusted="expert")
    with pytest.warns(UserWarning, match="No label is trusted|include training"):
        classifier.estimate_shares(X)
    first = classifier.posterior(X).label_next(80)
    second = fit(classifier, X, checked(first["row"]), trusted="expert").posterior(X).label_next(40)
    assert not set(first["row"]) & set(second["row"]) and classifier.rows_were_chosen_
    with pytest.warns(UserWarning, match="only its 2. random ones"):
        assert classifier.estimate_shares(X).n_audited == len(classifier.out_of_fold_.rows)
    assert classifier.estimate_shares(X, audit=dict(enumerate(CLASSES[TRUTH[:100]]))).n_audited == 100
    assert second["label"].tolist() == classifier.consensus()["label"][second["row"]].tolist()


def test_a_stock_answer_counts_as_often_as_it_occurs_and_its_labels_once():
    rows = np.r_[np.arange(400), np.full(130, stock := np.flatnonzero(CLASSES[TRUTH] != BIASED)[0])]
    checks = pd.Series(CLASSES[TRUTH[rows]]).sample(80, random_state=0)
    lines = melted(model=BIASED[rows], expert=checks.reindex(range(len(rows))))
    classifier, truth = fit(ours(), X[rows], lines, trusted="expert"), np.bincount(TRUTH[rows]) / len(rows)
    assert (
        classifier.raters_.loc["model", "labels"] == 400 and classifier.consensus()["probability"][stock] == 1
    )
    for batch in (X[rows], X[rows][lines["text"]]):
        table = classifier.estimate_shares(batch).to_frame(0.95)
        assert (table["lower"] < truth).all() and (truth < table["upper"]).all()
        assert (table["upper"] - table["lower"]).max() < 0.25


def test_only_a_group_of_rated_texts_uses_the_checks(trusting):
    batch, groups = np.vstack([X, texts(30, 5)[0]]), np.arange(430) // 400
    with pytest.warns(
        UserWarning, match="not those of the fit|No text was audited|has the weight|differ within"
    ):
        assert trusting.estimate_shares(batch, groups).n_audited.tolist() == [80, 0]
        assert trusting.estimate_shares(batch).n_audited == 0


def test_a_lone_rater_may_always_be_right():
    assert fit(ours(), X, melted(only=CLASSES[TRUTH])).raters_["upper"].item() == 1


def test_checks_of_one_kind_of_text_draw_a_caution():
    classifier = fit(
        ours(),
        X,
        checked(np.r_[np.flatnonzero(BIASED == "bee")[:57], np.flatnonzero(TRUTH == 0)[:3]]),
        trusted="expert",
    )
    with pytest.warns(UserWarning, match="may be no random sample"):
        classifier.estimate_shares(X)


def test_blanks_a_rater_with_one_label_and_a_baseline_all_work():
    lines = pd.concat(
        [CROWD[CROWD["text"] < 60], pd.DataFrame({"text": [0], "rater": "once", "label": "ant"})]
    )
    lines.loc[lines["text"] == 5, "label"] = ["", None, np.nan, " "]
    classifier = fit(SoftmaxClassifier(encoder=None, cv=2), X, lines)
    np.testing.assert_allclose(classifier.consensus_proba_[5], classifier.predict_proba(X[5:6])[0], atol=1e-6)
    once = classifier.raters_.loc["once"]
    assert once["labels"] == 1 and once["upper"] - once["lower"] > 0.7


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a", "b", "a", "dunno"], {"trusted": "x"}, "'dunno' in rows 3 .* are no class"),
        (["a", "b", "a", "b"], {"trusted": ["x", "z"]}, "names no rater: 'z'. The raters are 'x', 'y'"),
        (["a", "b", "a", "b"], {"raters": None, "trusted": "x"}, "needs raters="),
        (["a", "b", "a", "b"], {"raters": ["x", None, "y", "y"]}, "Missing or empty raters in rows 1"),
        ([["a", "b"], [], ["a"], ["b"]], {}, "each row has one label"),
    ],
)
def test_bad_input_is_named_before_encoding(labels, options, message):
    with pytest.raises(ValueError, match=message):
        BeliefClassifier(encoder="no/such-encoder").fit([*"pqpq"], labels, **{"raters": [*"xxyy"], **options})


def test_alpha_is_that_of_krippendorffs_own_example():
    rows = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    cells = [(unit, int(cell)) for row in rows for unit, cell in enumerate(row) if cell != "."]
    units, values = zip(*cells, strict=True)
    assert metrics.agreement(units, values) == pytest.approx(0.743, abs=1e-3)
    assert metrics.agreement(units, values, order=range(1, 6)) == pytest.approx(0.815, abs=1e-3)
