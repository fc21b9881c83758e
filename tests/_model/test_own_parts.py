"""A prior and a guide as a user would write them in a notebook, with no closed-form KL."""

from dataclasses import dataclass

import numpy as np
import pyro.distributions as dist
import pytest
import torch
from one_fold import one_fold  # noqa: F401
from pyro import poutine
from scipy import stats
from torch import nn

from pyro_corrbm import BeliefClassifier, guides, load, priors


class StudentTLogits(nn.Module):
    def __init__(self, df, scale_tril):
        super().__init__()
        self.df = df
        self.register_buffer("scale_tril", scale_tril)

    def forward(self, features):
        return dist.MultivariateStudentT(self.df, features.new_zeros(len(self.scale_tril)), self.scale_tril)


@dataclass(kw_only=True, repr=False, eq=False)
class StudentT(priors.Prior):
    df: float = 4.0
    sigma0: float | str = 10.0

    def build(self, context):
        return StudentTLogits(self.df, self.sigma0 * self.correlation_tril(context))

    def correlation(self, context):
        return (0.5 * context.centroids @ context.centroids.T).fill_diagonal_(1)

    def ladders(self, context):
        return {**super().ladders(context), "sigma0": priors.Ladder((0.1, 10.0), start=0.1)}


class LaplaceLogits(nn.Module):
    def __init__(self, context):
        super().__init__()
        self.log_scale = nn.Parameter(0.1 * torch.randn(context.n_classes))

    def forward(self, features, location):
        return dist.Laplace(location, self.log_scale.exp()).to_event(1)


class Laplace(guides.Guide):
    def build(self, context):
        return LaplaceLogits(context)


class SoftplusConcentration(nn.Module):
    def forward(self, features, location):
        return dist.Dirichlet(1 + 10 * nn.functional.softplus(location))


class Evidential(guides.Guide):
    latent = "probs"

    def build(self, context):
        return SoftplusConcentration()


OWN = {
    "prior": {"prior": StudentT(df=3.0, weight_scale=3.0), "guide": guides.Structured()},
    "guide": {"prior": priors.Independent(sigma0=10.0, weight_scale=3.0), "guide": Laplace()},
    "both": {"prior": StudentT(df=3.0, weight_scale=3.0), "guide": Laplace()},
    "over probabilities": {"prior": priors.Dirichlet(weight_scale=3.0), "guide": Evidential()},
}


@pytest.fixture(scope="module")
def fits(blobs):
    return {name: BeliefClassifier(encoder=None, psi=0.01, **OWN[name]).fit(*blobs()) for name in OWN}


@pytest.mark.parametrize("name", OWN)
def test_own_parts_give_a_whole_posterior(name, fits, blobs):
    X, y = blobs(per_class=10, seed=1)
    posterior = fits[name].posterior(X)
    assert fits[name].score(X, y) > 0.9
    np.testing.assert_allclose(posterior.sample(2000, random_state=0).mean(0), posterior.mean, atol=0.04)
    np.testing.assert_allclose(fits[name].predict_proba(X[7:8]), posterior.mean[7:8], atol=1e-5)
    with pytest.warns(UserWarning, match="not known to cover"):
        lower, upper = posterior[:3].interval()
    assert (lower < upper).all()
    data = posterior.to_arviz(y, draws=100)
    np.testing.assert_allclose(data.prior["probs"].mean(["draw", "text"]), 0.25, atol=0.05)


@pytest.mark.parametrize("name", OWN)
def test_own_parts_save_and_load(name, fits, blobs, tmp_path):
    X = blobs(per_class=2, seed=1)[0]
    fits[name].save(tmp_path / "model")
    loaded = load(tmp_path / "model", **{role: type(part)() for role, part in OWN[name].items()})
    np.testing.assert_allclose(loaded.predict_proba(X), fits[name].predict_proba(X), atol=1e-6)
    assert loaded.prior.get_params() == loaded.prior_.get_params() | OWN[name]["prior"].get_params()


def test_loading_names_the_part_that_it_needs(fits, tmp_path):
    fits["both"].save(tmp_path / "model")
    with pytest.raises(ValueError, match=r"Pass prior=StudentT\(\)"):
        load(tmp_path / "model", prior=priors.Correlated(), guide=Laplace())
    with pytest.raises(ValueError, match=r"Pass guide=Laplace\(\)"):
        load(tmp_path / "model", prior=StudentT())


def test_training_used_the_own_prior_and_the_own_guide(fits, blobs):
    clf = fits["both"]
    q = poutine.trace(clf.guide_).get_trace(clf.features(blobs()[0])).nodes["logits"]["fn"].base_dist
    laplace = stats.laplace(q.loc.detach(), q.scale.detach())
    p0, weights = clf.prior_correlation_.to_numpy(), clf.guide_.head.weights.detach()
    assert np.abs(p0 - np.eye(4)).max() > 0.1

    on_logits = stats.multivariate_t(shape=100 * p0, df=3).logpdf(laplace.rvs((200, 60, 4), random_state=0))
    on_weights = stats.multivariate_normal(cov=9 * p0).logpdf(weights).sum() / 60
    assert clf.history_["prior"].tail(10).mean() == pytest.approx(on_logits.mean() + on_weights, abs=0.02)
    assert clf.history_["entropy"].iloc[-1] == pytest.approx(laplace.entropy().sum(1).mean(), abs=0.01)
    entropy = clf.history_.query("stage == 'guide'")["entropy"]
    assert entropy.iloc[-1] < entropy.iloc[0] - 0.5  # the guide's own parameter was trained


def test_an_own_option_can_be_validated(blobs, tmp_path):
    prior = StudentT(sigma0="auto", weight_scale=3.0)
    clf = BeliefClassifier(encoder=None, prior=prior, guide=guides.Diagonal()).fit(*blobs())
    assert clf.prior_.sigma0 == 10.0
    clf.save(tmp_path / "model")
    loaded = load(tmp_path / "model", prior=StudentT())
    assert (loaded.prior.sigma0, loaded.prior_.sigma0) == ("auto", 10.0)


def test_own_parts_cannot_be_over_the_weights(blobs):
    class OverWeights(Laplace):
        latent = "weights"

    with pytest.raises(ValueError, match="StudentT prior does not go with the WeightSpace guide"):
        BeliefClassifier(encoder=None, prior=StudentT(), guide=guides.WeightSpace()).fit(*blobs())
    with pytest.raises(ValueError, match="must be over 'logits' or 'probs'"):
        BeliefClassifier(encoder=None, guide=OverWeights()).fit(*blobs())
