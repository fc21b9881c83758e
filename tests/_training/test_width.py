"""The default posterior's claims: its intervals hold, its outlook is true, and its prior ranks."""

import numpy as np
import pytest
import quick
import torch
from scipy.special import softmax

from analysis import intervals
from pyro_corrbm import BeliefClassifier, guides, metrics, priors
from pyro_corrbm._core.logits import DirichletLogits, NormalLogits


def simulated(rows, seed=0, **options):
    rng = np.random.default_rng(seed)
    world = intervals.make_world("simulated", 4, rows, rng)
    labels = intervals.draw_labels(world.truth[:rows], rng)
    classifier = quick.structured(**options).fit(world.vectors[:rows], labels)
    return classifier, world.vectors[rows:], world.truth[rows:]


@pytest.fixture(scope="module")
def fits():
    return {rows: simulated(rows) for rows in (100, 600, 4000)}


@pytest.mark.filterwarnings("error")
def test_intervals_hold_the_truth_and_narrow_with_rows(fits):
    scores = [intervals.interval_scores(clf.posterior(X), truth) for clf, X, truth in fits.values()]
    assert min(score["held_top_0.9"] for score in scores) > 0.8
    assert max(score["held_top_0.5"] for score in scores) < 0.85
    few, some, many = (score["width_top_0.9"] for score in scores)
    assert few > 1.2 * some > 1.8 * many


def test_a_given_psi_keeps_its_width_and_its_warning_and_the_mean_is_the_same(fits):
    auto, X, truth = fits[100]
    given = simulated(100, psi=auto.psi_)[0].posterior(X)
    np.testing.assert_array_equal(given.mean, auto.predict_proba(X))
    with pytest.warns(UserWarning, match="The width is a setting"):
        assert intervals.interval_scores(given, truth)["held_top_0.9"] < 0.6


def test_the_spread_grows_away_from_the_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3)) * [1, 1, 0.01]
    classifier = quick.structured(cv=2).fit(X, X[:, 0] + 0.5 * rng.normal(size=300) > 0)
    draws = classifier.posterior([[0, 0.5, 0], [0, 4, 0], [0, 0, 1.5]]).sample(2000, 0)
    near, far, unseen = np.diff(np.quantile(np.log(draws) @ [1, -1], [0.4, 0.6], axis=0), axis=0)[0]
    assert 2 * near < far < unseen


def test_the_outlook_matches_the_known_truth(fits):
    gains = []
    for classifier, X, truth in fits.values():
        posterior = classifier.posterior(X)
        now, plenty = posterior.outlook()[["now", "plenty"]]
        assert now == pytest.approx(truth[np.arange(len(X)), posterior.mean.argmax(1)].mean(), abs=0.08)
        assert plenty == pytest.approx(truth.max(1).mean(), abs=0.1)
        gains.append(plenty - now)
    assert gains[0] > 0.08 and gains[0] > gains[1] > gains[2] and gains[2] < 0.02


@pytest.mark.filterwarnings("error")
def test_the_outlook_never_says_to_stop_at_two_labels_a_class(blobs):
    names = tuple("abcdefgh")
    few, more = (
        quick.structured().fit(*blobs(rows, names)).posterior(blobs(5, names, 1)[0]) for rows in (2, 3)
    )
    with pytest.warns(UserWarning, match="fewer than 3 labels a class.*Go on labelling"):
        few.outlook()
    more.outlook()


def test_uncertainty_tells_too_few_labels_from_ambiguity(fits):
    few, many = (clf.posterior(X).uncertainty().mean() for clf, X, _ in (fits[100], fits[4000]))
    assert few["epistemic"] > 0.3 * few["total"] and many["epistemic"] < 0.08 * many["total"]
    entropy = torch.special.entr(torch.tensor(fits[4000][2])).sum(1).mean().item()
    assert many["aleatoric"] == pytest.approx(entropy, abs=0.08)


def test_labels_that_taught_nothing_yet_do_not_give_narrow_intervals():
    rng = np.random.default_rng(0)
    classifier = BeliefClassifier(encoder=None, cv=2).fit(rng.normal(size=(30, 200)), np.arange(30) % 2)
    lower, upper = classifier.posterior(rng.normal(size=(20, 200))).interval()
    assert (upper - lower).min() > 0.6


@pytest.mark.parametrize("guide", [guides.Diagonal(), guides.LowRank(rank=2), quick.Brief()], ids=repr)
def test_other_guides_for_each_text_get_the_width(guide):
    classifier, X, truth = simulated(100, guide=guide, cv=3)
    assert intervals.interval_scores(classifier.posterior(X), truth)["held_top_0.9"] > 0.8


@pytest.mark.parametrize("rows", [1, 2])
def test_too_few_rows_to_measure_the_width_say_so(blobs, rows, recwarn):
    posterior = quick.structured().fit(*blobs(rows)).posterior(blobs(1, seed=1)[0])
    with pytest.warns(UserWarning, match="Too few texts could be held out"):
        assert np.isfinite(posterior.interval()).all()


@pytest.mark.parametrize("classes", [2, 40])
@pytest.mark.parametrize("scale", [0.01, 1, 4, 12])
def test_a_spread_can_be_moved_to_any_mean(classes, scale):
    rng = np.random.default_rng(classes)
    mean = torch.tensor(softmax(rng.normal(size=(8, classes)) * np.geomspace(0.1, 300, 8)[:, None], axis=1))
    spread = NormalLogits(torch.ones(8, classes), torch.full((8, classes), float(scale)), torch.eye(classes))
    draws = spread.with_mean(mean).sample(20000, 0)
    np.testing.assert_allclose(draws.softmax(-1).mean(0), mean, atol=0.03)
    np.testing.assert_allclose(draws.std(0), scale, rtol=0.05)


def test_a_dirichlet_keeps_its_total_concentration_when_moved():
    moved = DirichletLogits(torch.tensor([[1.0, 3.0]]).log()).with_mean(torch.tensor([[0.9, 0.1]]))
    np.testing.assert_allclose(moved.location.exp(), [[3.6, 0.4]], rtol=1e-5)


@pytest.mark.filterwarnings("error")  # the parents' numbers are also those of classes
def test_the_default_prior_ranks_related_classes_higher():
    rng = np.random.default_rng(0)
    taxonomy, centres = {label: label // 3 for label in range(12)}, rng.normal(size=(12, 30))
    centres += 0.5 * rng.normal(size=(4, 30)).repeat(3, 0)
    y = np.arange(360) % 12
    X = centres[y] + 1.5 * rng.normal(size=(360, 30))

    def ranking(**options):
        classifier = BeliefClassifier(encoder=None, taxonomy=taxonomy, cv=2, **options).fit(X[:60], y[:60])
        return metrics.ranking_accuracy(y[60:], classifier.predict_proba(X[60:]), taxonomy, classes=range(12))

    assert ranking() > ranking(prior=priors.Independent()) + 0.08
