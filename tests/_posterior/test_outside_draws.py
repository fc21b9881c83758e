import numpy as np
import pyro
import pytest
import quick
import torch
from pyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoNormal

from pyro_corrbm import diagnostics

pytestmark = pytest.mark.filterwarnings("ignore:.*not known to cover")


@pytest.fixture(scope="module")
def rows(blobs):
    return blobs(20, classes=(0, 1, 2), dimension=2)


@pytest.fixture(scope="module")
def clf(rows):
    return quick.weight_space(calibrate=False, cv=quick.ONE_FOLD).fit(*rows)


@pytest.fixture(autouse=True)
def own_store_and_seed():
    with pyro.get_param_store().scope(), torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def test_draws_from_nuts_are_judged_like_a_guides(clf, rows):
    X, y = rows
    mcmc = MCMC(NUTS(clf.model_, max_tree_depth=4), 100, 60, disable_progbar=True)
    mcmc.run(clf.features(X), torch.tensor(y))
    posterior = clf.posterior_from(mcmc.get_samples(), X)
    draws = (clf.features(X) @ mcmc.get_samples()["weights"]).softmax(-1)
    np.testing.assert_allclose(posterior.mean, draws.mean(0), atol=1e-5)
    np.testing.assert_allclose(posterior.interval(0.5)[1], draws.sort(0).values[74], atol=1e-5)
    assert np.abs(posterior.mean - clf.predict_proba(X)).mean() < 0.03
    assert not diagnostics.coverage(posterior.to_arviz(y))["flagged"].any()


def test_chains_are_kept_for_arviz(clf, rows):
    weights = torch.randn(2, 30, 3, 3)
    data = clf.posterior_from({"weights": weights}, rows[0][:4]).to_arviz()
    np.testing.assert_allclose(data.posterior["logits"], clf.features(rows[0][:4]) @ weights, atol=1e-5)


def test_draws_from_an_autoguide_serve_new_texts(clf, rows):
    features, labels = clf.features(rows[0]), torch.tensor(rows[1])
    guide = AutoNormal(clf.model_)
    svi = SVI(clf.model_, guide, pyro.optim.Adam({"lr": 0.1}), Trace_ELBO())
    for _ in range(200):
        svi.step(features, labels)
    draws = Predictive(guide, num_samples=200)(features, labels)
    new = rows[0][:9] + 0.1
    assert np.abs(clf.posterior_from(draws, new).mean - clf.predict_proba(new)).mean() < 0.05


@pytest.mark.parametrize("make", [quick.brief, quick.dirichlet])
def test_draws_of_each_texts_latent_give_the_uncalibrated_posterior(make, rows):
    clf, X = make(calibrate=False, cv=quick.ONE_FOLD).fit(*rows), rows[0][:5]
    draws = Predictive(clf.guide_, num_samples=3000, parallel=True)(clf.features(X))
    np.testing.assert_allclose(clf.posterior_from(draws, X).mean, clf.predict_proba(X), atol=0.02)
    with pytest.raises(ValueError, match="draw for these very texts"):
        clf.posterior_from(draws, X[:4])


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        (torch.zeros(5, 3, 3), "must map site names"),
        ({"w": torch.zeros(5, 3, 3)}, "no site 'weights'"),
        ({"weights": torch.zeros(5, 4, 3)}, r"shape \[draw, 3, 3\]"),
        ({"weights": torch.full((5, 3, 3), torch.nan)}, "NaN"),
    ],
)
def test_bad_draws_are_refused(clf, rows, draws, message):
    with pytest.raises((TypeError, ValueError), match=message):
        clf.posterior_from(draws, rows[0])


def test_sets_from_outside_draws_warn_that_they_have_no_guarantee(clf, rows):
    with pytest.warns(UserWarning, match="no guarantee"):
        clf.posterior_from({"weights": torch.randn(5, 3, 3)}, rows[0]).conformal_sets(0.8)
