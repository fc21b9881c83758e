import numpy as np
import pandas as pd
import pytest
import quick
import torch
from pyro.infer import Predictive
from scipy.special import entr
from scipy.stats import binomtest
from sets_support import NAMES, answers, classifier, draw, lists
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.tree import DecisionTreeClassifier

from pyro_corrbm import (
    BeliefClassifier,
    compare,
    diagnostics,
    guides,
    likelihoods,
    load,
    metrics,
    plots,
    priors,
)

pytestmark = pytest.mark.filterwarnings("ignore:No text has the labels", "ignore:No labelled text of")
X, TABLE, _ = draw(300)
NEW, NEW_TABLE, TRUTH = draw(1500, seed=1)


@pytest.fixture(scope="module")
def fitted():
    return BeliefClassifier(encoder=None, progress=False).fit(X, TABLE)


def test_the_default_recovers_the_probabilities_and_its_intervals_hold_them(fitted):
    posterior = fitted.posterior(NEW[:400])
    lower, upper = (bound[posterior.mean > 0.1] for bound in posterior.interval(0.9))
    likely = TRUTH[:400][posterior.mean > 0.1]
    assert np.abs(posterior.mean - TRUTH[:400]).mean() < 0.03
    assert np.mean((lower <= likely) & (likely <= upper)) > 0.85
    fewer = classifier().fit(X[:60], TABLE[:60]).posterior(NEW[:400])
    assert np.mean(upper - lower) < 0.8 * np.diff(fewer.interval(0.9), axis=0)[0, posterior.mean > 0.1].mean()


def test_the_mode_is_each_labels_logistic_regression():
    prior = priors.Independent(sigma0=1e4, weight_scale=1e3)
    ours = classifier(
        prior=prior, guide=type("Mode", (guides.Structured,), {"steps": 0})(), psi=1e-12, calibrate=False
    )
    found = ours.fit(X, TABLE[NAMES[:3]]).predict_proba(NEW[:50])
    expected = OneVsRestClassifier(LogisticRegression(C=1e6)).fit(X, TABLE[NAMES[:3]]).predict_proba(NEW[:50])
    np.testing.assert_allclose(found, expected, atol=0.03)


@pytest.mark.filterwarnings("ignore:.*not known to cover")
@pytest.mark.parametrize(
    "make",
    [classifier, quick.weight_space, lambda: classifier(prior=quick.StudentT(), guide=guides.LowRank())],
)
def test_the_mean_the_draws_the_pyro_guide_and_a_saved_copy_agree(make, tmp_path):
    ours = make().set_params(cv=2).fit(X[:120], TABLE[:120])
    posterior = ours.posterior(NEW[:8])
    np.testing.assert_allclose(posterior.sample(4000, 0).mean(0), posterior.mean, atol=0.03)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        drawn = Predictive(ours.model_, guide=ours.guide_, num_samples=300)(ours.features(NEW[:8]))["label"]
    np.testing.assert_allclose(drawn.reshape(300, 8, -1).mean(0), posterior.mean, atol=0.12)
    ours.save(tmp_path)
    loaded = load(tmp_path, prior=ours.prior, guide=ours.guide)
    assert loaded.threshold_ == ours.threshold_
    np.testing.assert_array_equal(loaded.posterior(NEW[:8]).interval(), posterior.interval())
    assert loaded.suspect_labels().equals(ours.suspect_labels())


def test_the_answers_agree_with_each_other(fitted):
    posterior, predicted = fitted.posterior(NEW[:200]), fitted.predict(NEW[:200])
    assert fitted.threshold_ < 0.5 and (predicted == (posterior.mean >= fitted.threshold_)).all()
    assert list(map(set, posterior.label_sets())) == list(
        map(set, lists(pd.DataFrame(predicted, columns=NAMES)))
    )
    assert fitted.score(NEW[:200], NEW_TABLE[:200]) == np.mean((predicted == NEW_TABLE[:200]).all(axis=1))
    assert posterior.confidence.mean() == pytest.approx(fitted.score(NEW, NEW_TABLE), abs=0.07)
    doubt = posterior.uncertainty()
    np.testing.assert_allclose(doubt["total"], (entr(posterior.mean) + entr(1 - posterior.mean)).sum(1))
    assert (doubt["epistemic"] > 0).all() and doubt["epistemic"].mean() < doubt["aleatoric"].mean()
    for refused in (posterior.credible_sets, posterior.roll_up):
        with pytest.raises(ValueError, match="does not apply"):
            refused()


def test_labels_that_were_not_asked_are_not_taken_as_absent():
    halfway = TABLE.astype(float)
    halfway.iloc[:200, 0] = np.nan
    assert classifier().fit(X, halfway).predict_proba(NEW)[:, 0].mean() == pytest.approx(
        TRUTH[:, 0].mean(), abs=0.06
    )


def test_a_label_that_never_or_always_occurs_follows_its_description():
    rng = np.random.default_rng(0)
    vectors, described = rng.normal(size=(700, 16)), dict(enumerate(np.eye(16)[:10]))
    table = 1.0 * (vectors[:, :10] > 1)
    table[:100, 0], table[:100, 1], table[:100, 2] = np.nan, 0, 1
    with pytest.warns(UserWarning) as caught:
        proba = (
            BeliefClassifier(encoder=None, descriptions=described)
            .fit(vectors[:100], table[:100])
            .predict_proba(vectors[100:])
        )
    assert [str(own.message).split(", so")[0] for own in caught] == [
        "No text has the labels 0, 1",
        "Every text has the labels 2",
    ]
    assert metrics.mean_average_precision(table[100:, :2], proba[:, :2], classes=[0, 1]) > 0.7
    assert proba[:, 1].mean() < 0.05 and proba[:, 2].mean() > 0.9


def test_cooccurrence_is_the_labels_correlation():
    table = TABLE.assign(twin=TABLE["card"])
    p0 = classifier(cv=2).fit(X, table).prior_correlation_
    np.testing.assert_allclose(
        p0.loc["card", ["fees", "twin"]], 0.5 * table.corr().loc["card", ["fees", "twin"]], atol=0.02
    )


def test_sets_hold_the_stated_share_of_a_texts_labels_and_the_error_rate_is_kept(fitted, tmp_path):
    fitted.save(tmp_path)
    ours, given = (
        load(tmp_path).conformalize(NEW[:700], lists(NEW_TABLE[:700])),
        NEW_TABLE[700:].to_numpy() == 1,
    )
    for level in (0.7, 0.9):
        held = (ours.conformal_sets(NEW[700:], level) & given).sum(1)[given.any(1)] / given.sum(1)[
            given.any(1)
        ]
        assert held.mean() == pytest.approx(level, abs=0.05)
    answered = ours.posterior(NEW[700:]).confidence >= ours.abstention_threshold(0.2)
    assert 0.12 < (ours.predict(NEW[700:]) != given).any(1)[answered].mean() < 0.28


def test_the_outlook_holds_the_f1_and_each_labels_recall(fitted):
    posterior = fitted.posterior(NEW)
    outlook, recalls = posterior.outlook(), posterior.outlook(per_class=True)
    f1 = metrics.micro_f1(NEW_TABLE, posterior.mean, classes=NAMES, threshold=fitted.threshold_)
    assert outlook["now_lower"] < f1 < outlook["now_upper"] < outlook["now_lower"] + 0.12
    assert outlook["now"] < outlook["plenty"] < outlook["now"] + 0.05
    found = (NEW_TABLE * fitted.predict(NEW)).sum() / NEW_TABLE.sum()
    np.testing.assert_allclose(recalls["now"][:3], found[:3], atol=0.12)


@pytest.mark.parametrize(
    "cv", [None, [(np.arange(60, 300), np.arange(60))]], ids=["all held out", "some held out"]
)
def test_missing_and_wrong_labels_are_the_most_suspect(cv):
    table = pd.DataFrame(1 * (X[:, :3] > 0.5), columns=NAMES[:3])
    missing, wrong = np.argsort(-X[:, 0])[:3], np.argsort(X[:, 1])[:3]
    table.loc[missing, "fees"], table.loc[wrong, "card"] = 0, 1
    top = classifier(cv=cv).fit(X, table).suspect_labels().head(6)
    expected = {(row, "fees", "missing") for row in missing} | {(row, "card", "wrong") for row in wrong}
    assert set(top[["row", "label", "problem"]].itertuples(index=False)) == expected
    assert top["probability_wrong"].min() > 0.5


@pytest.mark.filterwarnings("ignore:No text is labelled yet")
def test_a_project_runs_from_no_labels_to_shares_that_rest_on_its_random_part(tmp_path):
    ours, rows = classifier(likelihood=likelihoods.MultiLabel(), classes=NAMES, cv=2), np.empty(0, int)
    for _ in range(3):
        batch = ours.fit(NEW[rows], NEW_TABLE.iloc[rows], unlabelled=NEW).posterior(NEW).label_next(80)
        assert not set(batch["row"]) & set(rows) and set(batch["doubtful"]) <= set(NAMES)
        labelled, rows = rows, np.append(rows, batch["row"])
    assert (
        ours.rows_were_chosen_ and NEW_TABLE.iloc[labelled].sum(axis=1).mean() > NEW_TABLE.sum(axis=1).mean()
    )
    shares = ours.estimate_shares(NEW)
    table = shares.to_frame(0.99)
    assert (
        40 <= shares.n_audited[0] < 45
        and NEW_TABLE.mean().reset_index(drop=True).between(table["lower"], table["upper"]).all()
    )
    ours.save(tmp_path)
    for rows in (np.arange(len(NEW)), np.delete(np.arange(len(NEW)), labelled)):
        table = (later := load(tmp_path, guide=ours.guide).estimate_shares(NEW[rows])).to_frame(0.99)
        truth = NEW_TABLE.iloc[rows].mean().reset_index(drop=True)
        assert later.n_audited == shares.n_audited and truth.between(table["lower"], table["upper"]).all()


def test_audits_hold_each_share_and_are_narrower_than_wilsons(fitted):
    groups = np.arange(8 * 600) // 600
    vectors, table, _ = draw(len(groups), seed=2)
    audit = table[np.arange(len(groups)) % 6 == 0]
    found = fitted.estimate_shares(pd.DataFrame(vectors), groups, audit).to_frame()
    truth, counts = table.groupby(groups).mean().stack().to_numpy(), audit.groupby(groups[::6]).sum().stack()
    wilson = np.diff([binomtest(count, 100).proportion_ci(0.9, "wilson") for count in counts])
    assert np.mean((found["lower"] <= truth) & (truth <= found["upper"])) >= 0.85
    assert (found["upper"] - found["lower"]).mean() < 0.9 * wilson.mean()


def test_the_training_rows_audit_in_any_form_and_after_saving_without_them(fitted, tmp_path):
    batch, audit = np.vstack([X, NEW]), lists(TABLE) + [None] * len(NEW)
    found = fitted.estimate_shares(batch, audit=audit).to_frame()
    fitted.save(tmp_path)
    as_table = load(tmp_path).estimate_shares(batch, audit=TABLE.reindex(range(len(batch)))).to_frame()
    pd.testing.assert_frame_equal(found, as_table, atol=1e-3)
    assert found["share"].sum() == pytest.approx(TRUTH.sum(1).mean(), abs=0.08)


def test_blanks_in_the_training_rows_audit_draw_a_caution_after_saving(fitted, tmp_path):
    fitted.save(tmp_path)
    with pytest.warns(UserWarning, match="Every audited text has a label"):
        load(tmp_path).estimate_shares(X, audit=[own or None for own in lists(TABLE)])


def test_a_memorised_audit_earns_no_precision():
    rng = np.random.default_rng(0)
    noise, table = rng.normal(size=(1100, 120)), 1 * (rng.random((100, 2)) < 0.4)
    ours = classifier(prior=quick.prior(weight_scale=100.0), calibrate=False).fit(noise[:100], table)
    found = ours.estimate_shares(noise, audit=np.vstack([table, np.full((1000, 2), np.nan)])).to_frame()
    assert (found["upper"] - found["lower"] > 0.14).all()


def test_a_change_of_share_is_found_without_an_audit_and_weights_count(fitted):
    weights, groups = np.r_[np.ones(750), 1 + 3 * NEW_TABLE["card"][750:]], np.arange(1500) // 750
    shares = fitted.estimate_shares(NEW, groups, sample_weight=weights)
    change = shares.difference(0, 1).set_index("label").loc["card"]
    truth = np.average(NEW_TABLE["card"][750:], weights=weights[750:]) - NEW_TABLE["card"][:750].mean()
    assert 0 < change["lower"] < truth < change["upper"]
    assert (
        fitted.predict_proba(NEW[:50], class_shares=shares[1])[:, 1].mean()
        > fitted.predict_proba(NEW[:50])[:, 1].mean()
    )
    with pytest.raises(ValueError, match="more than once"):
        shares.roll_up(taxonomy=dict.fromkeys(NAMES, "all"))


@pytest.mark.parametrize(
    ("audit", "message"),
    [
        ([own or None for own in lists(NEW_TABLE[:200])], "Every audited text has a label"),
        (lists(NEW_TABLE[200:400]), "Check that each is matched"),
        (NEW_TABLE[:200].assign(pin=np.nan), "did not ask about the labels 'pin'"),
    ],
)
def test_a_doubtful_audit_draws_a_caution(fitted, audit, message):
    with pytest.warns(UserWarning, match=message):
        fitted.estimate_shares(NEW[:200], audit=audit)


def test_the_predictive_check_flags_a_pair_that_the_texts_do_not_explain(fitted):
    posterior = fitted.posterior(NEW[:300])
    rng = np.random.default_rng(0)
    tied = 1 * (rng.random((300, 1)) < posterior.mean)  # each label keeps its probability
    apart = 1 * (rng.random(tied.shape) < posterior.mean)
    assert not diagnostics.predictive_check(posterior.to_arviz(apart))["flagged"].any()
    table = diagnostics.predictive_check(data := posterior.to_arviz(tied))
    assert "pair" in set(table["statistic"][table["flagged"]])
    assert [ax.get_title() for ax in plots.predictive_check(data).axes] == [
        "Count",
        "Labels per text",
        "Pair",
    ]
    marks = [own.get_text() for own in plots.text_posterior(data, int(tied.sum(1).argmax())).axes[1].texts]
    assert sum("observed" in mark for mark in marks) == tied.sum(1).max()


def test_compare_scores_each_classifier_by_its_own_predictions():
    rivals = {
        "ours": classifier(cv=2),
        "logistic": OneVsRestClassifier(LogisticRegression()),
        "tree": DecisionTreeClassifier(),
    }
    table = compare(
        rivals, X, lists(TABLE), NEW[:300], lists(NEW_TABLE[:300]), seeds=1, baseline="tree", progress=False
    )
    f1, ours = table.query("metric == 'micro_f1'").set_index("classifier"), classifier(cv=2).fit(X, TABLE)
    expected = metrics.micro_f1(
        NEW_TABLE[:300], ours.predict_proba(NEW[:300]), classes=NAMES, threshold=ours.threshold_
    )
    assert f1.loc["ours", "mean"] == pytest.approx(expected, abs=0.02)
    assert f1.loc["logistic", "difference"] > f1.loc["logistic", "difference_se"] > 0


def test_each_predicted_label_is_explained_by_its_own_word(tiny_encoder):
    rows = answers(60)
    ours = classifier(encoder=tiny_encoder, words=30.0, layers=False, cv=2).fit(rows["text"], rows["label"])
    table = ours.explain(["the fuel of a treaty", "the of a"], words=1, neighbours=1)
    first = table[table["row"] == 0]
    assert dict(zip(first["label"], first["words"], strict=True)) == {"fees": ["fuel"], "pin": ["treaty"]}
    np.testing.assert_allclose(
        table["margin"], np.log(table["probability"] / (1 - table["probability"])), atol=1e-3
    )
    assert set(first["nearest_labels"].iloc[0][0]) == set(rows["label"][first["nearest_rows"].iloc[0][0]])
    assert len(table) == 3
