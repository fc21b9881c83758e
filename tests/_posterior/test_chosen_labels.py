"""After label_next, every stated figure rests on its random rows."""

import numpy as np
import pytest
import quick
from scipy.stats import beta
from sklearn.base import clone

from pyro_corrbm import BeliefClassifier, SoftmaxClassifier, load, priors
from pyro_corrbm._posterior import outlook as outlook_module
from pyro_corrbm._training import plan
from pyro_corrbm._training.result import HeldOut
from pyro_corrbm._training.search import Search

NAMES = ("ant", "bee", "cat", "dog")
pytestmark = pytest.mark.filterwarnings("ignore:.*(calibrated|not to be trusted|Go on labelling|too low)")


def labelled_in_rounds(classifier, pool, truth, counts, strategy="coverage"):
    batches = []
    rows = []
    for count in counts:
        classifier.fit(pool[rows], truth[rows], unlabelled=pool)
        rest = np.setdiff1d(np.arange(len(pool)), rows)
        batches.append(batch := classifier.posterior(pool[rest]).label_next(count, strategy))
        batch["row"] = rest[batch["row"]]
        rows += batch["row"].tolist()
    random = [row for batch in batches for row in batch["row"][batch["random"]]]
    return classifier.fit(pool[rows], truth[rows], unlabelled=pool), np.array(rows), np.array(random)


@pytest.fixture(scope="module")
def project(blobs):
    """Margin picks are the hardest texts, so their own accuracy is far below the pool's."""
    pool, truth = blobs(600, NAMES, noise=1.3)
    classifier = BeliefClassifier(encoder=None, classes=NAMES, progress=False)
    return pool, truth, *labelled_in_rounds(classifier, pool, truth, (20, 140, 160), "margin")


def test_a_quarter_of_each_batch_is_random_and_is_what_the_fit_holds_out(project):
    _, _, classifier, rows, random = project
    held_out = rows[classifier.out_of_fold_.rows]
    assert classifier.rows_were_chosen_ and len(random) == 80
    assert set(random) <= set(held_out) and len(held_out) < 100


def test_the_figures_hold_where_the_chosen_rows_mislead(project):
    pool, truth, classifier, rows, _ = project
    posterior, truth = classifier.posterior(np.delete(pool, rows, 0)), np.delete(truth, rows)
    accuracy, outlook = np.mean(posterior.classes[posterior.mean.argmax(1)] == truth), posterior.outlook()
    of_all = classifier._fitted.out_of_fold
    assert np.mean(of_all.proba.argmax(1) == of_all.labels) < accuracy - 0.15
    assert list(outlook.index) == ["now", "now_lower", "now_upper", "plenty"]
    assert accuracy - 0.15 < outlook["now_lower"] < accuracy < outlook["now_upper"] < accuracy + 0.15
    assert 0.85 < posterior.conformal_sets()[truth[:, None] == posterior.classes].mean() < 0.97
    assert np.mean(posterior.novelty > classifier.novelty_threshold()) < 0.1


def test_the_choice_of_texts_knows_nothing_of_the_random_rows_labels(project):
    pool, truth, _, rows, random = project
    prior = priors.Independent(sigma0=30.0, weight_scale=3.0)
    picks = []
    for labels in (truth, np.where(np.isin(np.arange(len(pool)), random), "ant", truth)):
        classifier = BeliefClassifier(encoder=None, prior=prior, calibrate=False).fit(
            pool[rows], labels[rows]
        )
        batch = classifier.posterior(pool).label_next(24)
        picks.append(batch["row"].tolist())
    assert picks[0] == picks[1]


def test_the_options_are_chosen_without_the_random_rows(project, monkeypatch):
    pool, truth, classifier, rows, random = project
    searched = []

    def watched(rows, folds, tick):
        searched.extend(text for fold in folds for texts in fold for text in texts)
        return Search(rows, folds, tick)

    monkeypatch.setattr(plan, "Search", watched)
    clone(classifier).fit(pool[rows], truth[rows])
    assert len(set(searched)) > 200 and not set(rows[searched]) & set(random)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("chosen", [1, 3, 12, 40])
def test_chosen_rows_may_be_few_or_all_of_one_class(project, chosen):
    pool, truth, classifier, rows, random = project
    ants = np.setdiff1d(rows[truth[rows] == "ant"], random)[:chosen]
    given = np.r_[random[:12], ants]
    assert clone(classifier).fit(pool[given], truth[given], unlabelled=pool).score(pool, truth) > 0.4


def test_the_sample_audits_its_pool_and_no_other_batch(project, blobs):
    pool, truth, classifier, rows, _ = project
    sample = len(classifier.out_of_fold_.rows)
    whole, rest = classifier.estimate_shares(pool), classifier.estimate_shares(np.delete(pool, rows, 0))
    assert whole.n_audited == rest.n_audited == sample
    for table in (whole.to_frame(0.99), rest.to_frame(0.99)):
        assert (table["lower"] < 0.25).all() and (table["upper"] > 0.25).all()
    given = classifier.estimate_shares(pool, audit=dict(zip(rows, truth[rows], strict=True)))
    np.testing.assert_array_equal(given.draws, whole.draws)  # the chosen labels are no audit
    others = np.vstack([blobs(520, NAMES, seed=5, noise=1.3)[0], pool[rows[:8]]])
    assert not classifier.estimate_shares(others).n_audited


def test_chosen_labels_are_no_audit_beside_fresh_ones_and_a_fresh_audit_is_taken_whole(project):
    pool, truth, classifier, rows, _ = project
    fresh = np.random.default_rng(0).permutation(len(pool))[:600]
    for audited, counted in (
        (fresh, 600),
        (np.union1d(rows, fresh), len(np.setdiff1d(fresh, rows)) + len(classifier.out_of_fold_.rows)),
    ):
        audit = dict(zip(audited, truth[audited], strict=True))
        assert classifier.estimate_shares(pool, audit=audit, draws=10).n_audited == counted


@pytest.mark.filterwarnings("ignore")
def test_a_new_batch_as_large_as_the_pool_is_not_taken_for_it(blobs):
    pool, truth = blobs(100, NAMES)
    classifier, *_ = labelled_in_rounds(BeliefClassifier(encoder=None, classes=NAMES), pool, truth, [24])
    assert classifier.rows_were_chosen_
    for seed in range(1, 40):
        assert not classifier.estimate_shares(blobs(94, NAMES, seed)[0], draws=10).n_audited


@pytest.mark.parametrize("batch", ["the rest", "the pool", "the pool with its labels", "with most of them"])
def test_a_model_saved_without_its_rows_still_rests_its_shares_on_the_sample(project, tmp_path, batch):
    pool, truth, classifier, rows, random = project
    classifier.save(tmp_path)
    labelled = {"the pool with its labels": rows, "with most of them": rows[:-9]}.get(batch)
    audit = None if labelled is None else dict(zip(labelled, truth[labelled], strict=True))
    texts = np.delete(pool, rows, 0) if batch == "the rest" else pool
    expected, found = (own.estimate_shares(texts, audit=audit) for own in (classifier, load(tmp_path)))
    assert len(random) - 5 < found.n_audited < len(random) + 20
    figures = [own.to_frame()[["share", "lower", "upper"]] for own in (found, expected)]
    np.testing.assert_allclose(*figures, atol=0.07 if batch == "with most of them" else 0.025)


def test_a_loaded_model_keeps_the_sample(project, tmp_path):
    pool, _, classifier, rows, _ = project
    classifier.save(tmp_path, with_rows=True)
    rest, results = np.delete(pool, rows, 0), []
    for own in (classifier, load(tmp_path)):
        posterior, shares = own.posterior(rest), own.estimate_shares(rest, draws=20)
        results.append([posterior.label_next(8), posterior.outlook(), shares.to_frame()])
    assert all(first.equals(second) for first, second in zip(*results, strict=True))


@pytest.mark.parametrize(
    "classifier",
    [
        SoftmaxClassifier(encoder=None),
        BeliefClassifier(encoder=None, prior=priors.Dirichlet()),
        quick.weight_space(cv=2),
    ],
)
def test_any_classifier_can_take_a_project_over(project, classifier):
    pool, truth, _, rows, random = project
    classifier.fit(pool[rows[:80]], truth[rows[:80]], unlabelled=pool[:1200], groups=np.arange(80) % 5)
    assert set(random[:20]) <= set(rows[classifier.out_of_fold_.rows])
    assert classifier.posterior(pool).label_next(8)["random"].sum() == 2


def test_batches_of_one_text_have_their_random_share_too(blobs):
    pool, truth = blobs(50, NAMES)
    classifier = BeliefClassifier(encoder=None, classes=NAMES)
    assert len(labelled_in_rounds(classifier, pool, truth, [1] * 8)[2]) == 2


def test_with_no_evidence_the_outlook_is_wide(blobs):
    pool, _ = blobs(50, NAMES)
    posterior = BeliefClassifier(encoder=None, classes=NAMES).fit([], [], unlabelled=pool).posterior(pool)
    for outlook in (posterior.outlook(), posterior.outlook(per_class=True)):
        assert np.all(outlook["now_lower"] < 0.01) and np.all(outlook["now_upper"] > 0.99)


@pytest.mark.filterwarnings("ignore")
def test_a_rare_class_that_is_not_found_is_not_given_up():
    rng = np.random.default_rng(0)
    pool, truth = rng.normal(size=(700, 16)), np.where(rng.random(700) < 0.03, "wanted", "other")
    classifier = BeliefClassifier(encoder=None, classes=["other", "wanted"])
    _, rows, _ = labelled_in_rounds(classifier, pool, truth, (30, 30, 30))
    rest, left = np.delete(pool, rows, 0), np.mean(np.delete(truth, rows) == "wanted")
    assert classifier.posterior(rest).outlook(per_class=True).loc["wanted", "now_lower"] < 0.05
    assert classifier.estimate_shares(rest).to_frame()["upper"][1] > left


@pytest.mark.filterwarnings("ignore")
def test_the_rest_of_a_pool_lacks_the_texts_that_were_found():
    held = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        truth = np.where(rng.random(1200) < 0.08, "wanted", "other")
        pool = rng.normal(size=(1200, 16)) + 0.5 * (truth == "wanted")[:, None]
        classifier = BeliefClassifier(encoder=None, classes=["other", "wanted"], guide=quick.Brief())
        _, rows, _ = labelled_in_rounds(classifier, pool, truth, (100, 200, 300), "margin")
        left = np.mean(np.delete(truth, rows) == "wanted")
        _, share, lower, upper = classifier.estimate_shares(np.delete(pool, rows, 0)).to_frame().iloc[1]
        assert left < 0.02 and 0 < share < upper
        held.append(lower <= left <= upper)
    assert sum(held) >= 3


def test_the_interval_holds_for_a_rest_that_is_easier_than_its_pool(monkeypatch):
    monkeypatch.setattr(outlook_module, "_gains", lambda *_: np.zeros((2, 2)))
    rng, held = np.random.default_rng(0), []

    def texts(count, doubtful):
        top = np.where(rng.random(count) < doubtful, 0.6, 0.98)
        return (rng.random(count) > top).astype(int), np.c_[top, 1 - top]

    for _ in range(500):
        sample, (labels, proba) = HeldOut(np.arange(150), *texts(150, 0.4), np.zeros(150)), texts(1500, 0.1)
        outlook = outlook_module.overall(proba, proba, sample)
        held.append(outlook["now_lower"] <= np.mean(labels == 0) <= outlook["now_upper"])
    assert 0.86 < np.mean(held) < 0.95


def test_a_model_that_tells_nothing_leaves_jeffreys_interval(blobs):
    X, y = blobs(25, NAMES)
    classifier = BeliefClassifier(encoder=None).fit(X, y)
    calibration = np.repeat(X[:1], 200, 0) + 1e-6 * np.random.default_rng(0).normal(size=(200, 8))
    predicted = classifier.predict(X[:1])[0]
    other = next(name for name in NAMES if name != predicted)
    classifier.conformalize(calibration, [predicted] * 140 + [other] * 60)
    outlook = classifier.posterior(np.repeat(X[:1], 20_000, 0)).outlook()
    np.testing.assert_allclose(outlook[:3], [0.7, *beta.interval(0.9, 140.5, 60.5)], atol=0.003)
