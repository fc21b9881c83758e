"""The built-in likelihoods against closed forms, and a user's own through all that a classifier does."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyro.distributions as dist
import pytest
import quick
import torch
from scipy import stats
from scipy.special import expit, softmax
from torch import nn

from pyro_corrbm import guides, likelihoods, load, priors
from pyro_corrbm._export.predictor import Predictor


class NoisyLabel(nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.rate = rate

    def forward(self, logits):
        return dist.Categorical((1 - self.rate) * logits.softmax(-1) + self.rate / logits.shape[-1])


@dataclass(kw_only=True, repr=False, eq=False)
class LabelNoise(likelihoods.Likelihood):
    rate: float | str = 0.4

    def build(self, context):
        return NoisyLabel(self.rate)

    def ladders(self, context):
        return {"rate": priors.Ladder((0.4, 0.99), 0.99)}


class Sigmoid(likelihoods.Link):
    def __call__(self, logits):
        return logits.sigmoid()

    def inverse(self, probabilities):
        return probabilities.logit(1e-6)


class ByOdds(nn.Module):
    def forward(self, logits):
        return dist.Categorical(logits=nn.functional.logsigmoid(logits))


class Overlapping(likelihoods.Likelihood):
    link = Sigmoid()

    def build(self, context):
        return ByOdds()


def test_a_parent_label_sums_its_classes():
    likelihood, parents = likelihoods.Categorical(), torch.tensor([[True, True, False]])
    alpha, labels, module = (
        torch.tensor([[1.0, 2.0, 3.0]]),
        torch.tensor([[0, 0, 1.0, 2.0]]),
        likelihood.build(None),
    )
    site = likelihood.observed(module(alpha.log()), labels, parents)
    assert site.log_prob(labels).item() == pytest.approx(3 * np.log(0.5))
    draws = stats.dirichlet([1, 2, 3]).rvs(200_000, random_state=0)
    sampled = np.mean(np.log(draws[:, 2]) + 2 * np.log(1 - draws[:, 2]))
    assert module.under_dirichlet(alpha, labels, parents).item() == pytest.approx(sampled, abs=0.005)


def test_auto_takes_votes_where_a_text_has_different_labels_and_only_votes_teach_the_spread(blobs):
    X, y = blobs(8)
    votes = pd.get_dummies(y) * 5 + np.random.default_rng(0).integers(3, size=(32, 4))
    assert type(quick.brief(cv=2).fit(X, y).likelihood_) is likelihoods.Categorical
    auto, plain = (
        quick.brief(cv=2, likelihood=own).fit(X, votes) for own in ("auto", likelihoods.Categorical())
    )
    assert type(auto.likelihood_) is likelihoods.Votes
    assert auto.spread_from_votes_ and not plain.spread_from_votes_
    np.testing.assert_array_equal(auto.predict_proba(X), plain.predict_proba(X))


@pytest.fixture(scope="module")
def noisy(blobs):
    """Two in five labels are drawn at random, so three in ten are wrong."""
    (X, y), rng = blobs(100, noise=0.5), np.random.default_rng(0)
    return X, np.where(rng.random(400) < 0.4, rng.permutation(y), y)


@pytest.mark.parametrize("weighted", [False, True])
def test_a_model_of_label_noise_is_sure_of_the_true_class_and_replicates_the_noise(noisy, blobs, weighted):
    weights, (X, y) = 1 + np.arange(400) % 2 if weighted else None, blobs(50, seed=1, noise=0.5)
    plain, own = (quick.brief(cv=2, likelihood=own).fit(*noisy, weights) for own in ("auto", LabelNoise()))
    assert plain.predict_proba(X).max(1).mean() < 0.75 and own.predict_proba(X).max(1).mean() > 0.85
    assert own.score(X, y) > 0.95
    data = own.posterior(X).to_arviz(y, draws=50)
    agreeing = (data.posterior_predictive["label"] == data.observed_data["label"]).mean()
    expected = 0.6 * own.predict_proba(X)[y[:, None] == own.classes_].mean() + 0.1
    assert agreeing == pytest.approx(expected, abs=0.03)


def test_its_options_are_validated_saved_and_exported(noisy, tmp_path):
    classifier, X = quick.brief(cv=2, likelihood=LabelNoise(rate="auto")).fit(*noisy), noisy[0][:9]
    classifier.save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"Pass likelihood=LabelNoise\(\)"):
        load(tmp_path / "model", guide=quick.Brief())
    loaded = load(tmp_path / "model", guide=quick.Brief(), likelihood=LabelNoise())
    assert (loaded.likelihood.rate, loaded.likelihood_.rate) == ("auto", 0.4)
    np.testing.assert_array_equal(loaded.predict_proba(X), classifier.predict_proba(X))
    loaded.export(tmp_path / "export")
    np.testing.assert_allclose(
        Predictor(tmp_path / "export").predict_proba(X), loaded.predict_proba(X), atol=1e-4
    )


def test_its_parameters_are_trained_and_saved(noisy, tmp_path):
    class Learned(likelihoods.Likelihood):
        def build(self, context):
            return NoisyLabel(nn.Parameter(torch.tensor(0.2)))

    classifier = quick.structured(cv=2, likelihood=Learned()).fit(*noisy)
    classifier.save(tmp_path)
    assert classifier.model_.label.rate != 0.2
    assert load(tmp_path, likelihood=Learned()).model_.label.rate == classifier.model_.label.rate


@pytest.fixture(scope="module")
def overlapping(blobs):
    return quick.brief(cv=2, likelihood=Overlapping()).fit(*blobs())


def test_another_link_gives_the_mean_the_draws_the_intervals_and_the_export(overlapping, blobs, tmp_path):
    X, y = blobs(3, seed=1)
    posterior = overlapping.posterior(X)
    draws, data = posterior.sample(4000, 0), posterior.to_arviz(y, draws=5)
    assert np.abs(posterior.mean.sum(1) - 1).max() > 0.2 and overlapping.score(X, y) > 0.9
    np.testing.assert_allclose(draws.mean(0), posterior.mean, atol=0.02)
    np.testing.assert_allclose(posterior.interval(0.5), np.quantile(draws, [0.25, 0.75], axis=0), atol=0.04)
    np.testing.assert_allclose(data.posterior["probs"], expit(data.posterior["logits"]), atol=1e-6)
    overlapping.export(tmp_path)
    np.testing.assert_allclose(Predictor(tmp_path).predict_proba(X), posterior.mean, atol=1e-4)


@pytest.mark.parametrize(
    "call",
    [
        lambda clf, X, y: clf.posterior(X).credible_sets(),
        lambda clf, X, y: clf.posterior(X).uncertainty(),
        lambda clf, X, y: clf.posterior(X).outlook(),
        lambda clf, X, y: clf.posterior(X).roll_up(taxonomy=dict.fromkeys(y, "animal")),
        lambda clf, X, y: clf.predict(X, class_shares=dict.fromkeys(y, 1)),
        lambda clf, X, y: clf.estimate_shares(X),
        lambda clf, X, y: clf.suspect_labels(),
        lambda clf, X, y: clf.abstention_threshold(),
        lambda clf, X, y: clf.fit(X, y, unlabelled=X + 1),
    ],
)
def test_what_needs_exclusive_classes_says_so(overlapping, blobs, call):
    with pytest.raises(ValueError, match="Overlapping, whose probabilities do not sum to 1"):
        call(overlapping, *blobs())


def test_bad_likelihoods_are_refused_before_encoding():
    rows = ["a", "b"], [0, 1]
    with pytest.raises(TypeError, match=r"subclass of likelihoods\.Likelihood"):
        quick.structured(encoder="./never-loaded", likelihood="votes").fit(*rows)
    with pytest.raises(ValueError, match="a likelihood with the link Softmax"):
        quick.dirichlet(encoder="./never-loaded", likelihood=Overlapping()).fit(*rows)


@pytest.mark.parametrize(
    "options", [{"guide": guides.WeightSpace()}, {"prior": priors.Dirichlet(weight_scale=3.0)}]
)
def test_other_pairs_take_it_too(noisy, blobs, options):
    options = {
        "prior": priors.Independent(),
        "guide": None,
        "psi": 1.0 if "guide" in options else 0.01,
    } | options
    classifier = quick.structured(cv=quick.ONE_FOLD, likelihood=LabelNoise(), **options).fit(*noisy)
    assert classifier.score(*blobs(50, seed=1, noise=0.5)) > 0.9


def test_the_spread_from_votes_is_learned_through_the_likelihood():
    class NoisyVotes(LabelNoise):
        has_votes = True

    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    truth = softmax(X[:, :3] + rng.normal(size=(400, 3)), axis=1)
    votes = pd.DataFrame(rng.multinomial(40, 0.6 * truth + 0.4 / 3), columns=list("abc"))
    classifier = quick.structured(cv=2, likelihood=NoisyVotes()).fit(X[:200], votes[:200])
    lower, upper = classifier.posterior(X[200:]).interval()
    assert 0.83 < np.mean((lower <= truth[200:]) & (truth[200:] <= upper)) < 0.97


@pytest.mark.parametrize("pair", [quick.brief, quick.dirichlet])
def test_a_site_of_ones_own_is_trained_and_replicated(pair, blobs):
    class Shifted(likelihoods.Categorical):
        def observed(self, label, labels, parents):
            return dist.Categorical(logits=label.logits.roll(1, -1))

    X, y = blobs()
    data = pair(cv=2, likelihood=Shifted()).fit(X, y).posterior(X).to_arviz(y, draws=20)
    assert (data.posterior_predictive["label"] == data.observed_data["label"]).mean() > 0.6
