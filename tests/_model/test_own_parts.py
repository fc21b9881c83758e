"""What a user's own parts can do, beyond the suite that all pairs pass."""

from dataclasses import dataclass

import numpy as np
import pytest
import quick
import torch
from own_parts import Evidential, Laplace, MeanField, StudentT
from pyro import poutine
from pyro.infer import Predictive
from scipy import stats
from torch import nn

from pyro_corrbm import BeliefClassifier, LogDirichlet, ScaledCorrelatedNormal, guides, load, priors

OWN = {
    "prior": {"prior": StudentT(df=3.0, weight_scale=3.0), "guide": guides.Structured()},
    "guide": {"prior": priors.Independent(sigma0=10.0, weight_scale=3.0), "guide": Laplace()},
    "both": {"prior": StudentT(df=3.0, weight_scale=3.0), "guide": Laplace()},
    "over probabilities": {"prior": priors.Dirichlet(weight_scale=3.0), "guide": Evidential()},
}


@pytest.fixture(scope="module")
def fits(blobs):
    return {
        name: BeliefClassifier(encoder=None, psi=0.01, cv=quick.ONE_FOLD, **OWN[name]).fit(*blobs())
        for name in OWN
    }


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
    q = poutine.trace(clf.guide_).get_trace(clf.features(blobs()[0]), torch.zeros(60))
    q = q.nodes["logits"]["fn"].base_dist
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
    clf = BeliefClassifier(encoder=None, prior=prior, guide=guides.Diagonal(), cv=2).fit(*blobs())
    assert clf.prior_.sigma0 == 10.0
    clf.save(tmp_path / "model")
    loaded = load(tmp_path / "model", prior=StudentT())
    assert (loaded.prior.sigma0, loaded.prior_.sigma0) == ("auto", 10.0)


def test_a_guide_on_the_weights_needs_a_prior_that_it_can_read(blobs):
    class Odd(Laplace):
        latent = "other"

    with pytest.raises(ValueError, match="StudentT prior does not go with the MeanField guide"):
        BeliefClassifier(encoder=None, prior=StudentT(), guide=MeanField()).fit(*blobs())
    with pytest.raises(ValueError, match=r"Odd\.latent must be one of"):
        BeliefClassifier(encoder=None, guide=Odd()).fit(*blobs())


def test_a_guides_option_can_be_validated(blobs, tmp_path):
    class Fixed(nn.Module):
        def __init__(self, scale):
            super().__init__()
            self.scale = scale

        def forward(self, features, location):
            return ScaledCorrelatedNormal(location, torch.tensor(self.scale), torch.eye(4))

    @dataclass(kw_only=True, repr=False, eq=False)
    class Noisy(quick.Brief):
        scale: float | str = "auto"

        def build(self, context):
            return Fixed(self.scale)

        def ladders(self, context):
            return {"scale": guides.Ladder((0.5, 300.0), start=300.0)}

    clf = quick.structured(guide=Noisy(), cv=2).fit(*blobs())
    clf.save(tmp_path)
    loaded = load(tmp_path, guide=Noisy())
    assert (loaded.guide.scale, loaded.chosen_guide_.scale) == ("auto", 0.5)


@pytest.mark.parametrize("guide", [guides.LowRank(rank="auto"), guides.Structured(correlation="auto")])
def test_a_built_in_guides_option_can_be_validated(blobs, guide):
    chosen = quick.structured(guide=guide, cv=quick.ONE_FOLD).fit(*blobs(5)).chosen_guide_
    assert "auto" not in chosen.get_params().values()


def test_a_subclass_of_weight_space_predicts_from_its_own_distribution(blobs):
    class Subclass(guides.WeightSpace):
        build = MeanField.build

    clf = quick.weight_space(guide=Subclass(), calibrate=False, cv=quick.ONE_FOLD).fit(*blobs())
    X = blobs(2, seed=1)[0]
    posterior = clf.posterior(X)
    with pytest.warns(UserWarning, match="not known to cover"):
        lower, upper = posterior.interval(0.8)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        draws = Predictive(clf.model_, guide=clf.guide_, num_samples=4000, parallel=True)(clf.features(X))
    expected = np.quantile(draws["logits"].softmax(-1).reshape(4000, 8, 4), [0.1, 0.9], axis=0)
    np.testing.assert_allclose([lower, upper], expected, atol=0.05)
    assert (upper - lower).max() > 0.2 and not posterior.intervals_cover


def test_a_subclass_of_the_dirichlet_guide_trains_its_own_and_its_priors_parameters(blobs):
    class Learned(nn.Module):
        def __init__(self):
            super().__init__()
            self.offset = nn.Parameter(torch.zeros(4))

        def forward(self, features, location=0.0):
            return LogDirichlet(location + self.offset)

    class Guide(guides.Dirichlet):
        def build(self, context):
            return Learned()

    class Prior(priors.Dirichlet):
        def build(self, context):
            return Learned()

    clf = quick.dirichlet(prior=Prior(weight_scale=3.0), guide=Guide(), cv=quick.ONE_FOLD).fit(*blobs())
    assert min(clf.guide_.family.offset.abs().max(), clf.model_.prior.offset.abs().max()) > 0.05


def test_intervals_cover_decides_a_warning_and_not_the_fit(blobs):
    class Claiming(quick.Brief):
        intervals_cover = True

    X, y = blobs(5)
    plain, claiming = (quick.structured(guide=guide, cv=2).fit(X, y) for guide in (quick.Brief(), Claiming()))
    np.testing.assert_array_equal(plain.predict_proba(X), claiming.predict_proba(X))
