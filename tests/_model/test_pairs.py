"""One suite for every valid pair of a prior and a guide, the package's and a user's alike."""

import itertools

import numpy as np
import own_parts
import pyro
import pytest
import quick
import torch
from pyro import poutine
from pyro.infer import SVI, Predictive, Trace_ELBO
from torch.distributions import Dirichlet, kl_divergence

from pyro_corrbm import BeliefClassifier, EntropyScaledELBO, guides, load, priors

CORRELATED = {"similarity": "centroids", "strength": 0.5}
AMORTISED = {
    "Structured": guides.Structured(),
    "Diagonal": guides.Diagonal(),
    "LowRank": guides.LowRank(rank=2),
}
PAIRS = {"Dirichlet": (priors.Dirichlet(weight_scale=3.0), guides.Dirichlet(), 0.01)}
for prior_class, options in ((priors.Correlated, CORRELATED), (priors.Independent, {})):
    for name, amortised in AMORTISED.items():
        on_logits = prior_class(sigma0=10.0, weight_scale=3.0, **options)
        PAIRS[f"{prior_class.__name__}-{name}"] = on_logits, amortised, 0.01
    PAIRS[f"{prior_class.__name__}-WeightSpace"] = (
        prior_class(sigma0=3.0, **options),
        guides.WeightSpace(),
        1.0,
    )
PAIRS |= {
    "own prior": (own_parts.StudentT(weight_scale=3.0), guides.Structured(), 0.01),
    "own guide": (priors.Independent(sigma0=10.0, weight_scale=3.0), own_parts.Laplace(), 0.01),
    "own guide on the weights": (priors.Correlated(sigma0=3.0, **CORRELATED), own_parts.MeanField(), 1.0),
    "own prior on the weights": (own_parts.Lasso(), guides.WeightSpace(), 1.0),
}


@pytest.fixture(scope="module")
def fit(blobs):
    def fitted(prior, guide=None, psi=0.01, **options):
        return BeliefClassifier(
            encoder=None, prior=prior, guide=guide, psi=psi, cv=quick.ONE_FOLD, **options
        ).fit(*blobs())

    return fitted


@pytest.fixture(scope="module", params=PAIRS)
def clf(request, fit):
    return fit(*PAIRS[request.param])


@pytest.fixture(scope="module")
def new(blobs):
    return blobs(per_class=3, seed=1)


def as_tensors(clf, X, y):
    return clf.features(X), torch.tensor(np.searchsorted(clf.classes_, y))


def saved_and_loaded(clf, folder):
    clf.save(folder)
    return load(folder, prior=type(clf.prior_)(), guide=type(clf.chosen_guide_)())


def test_it_classifies(clf, blobs):
    assert clf.score(*blobs(per_class=50, seed=1)) > 0.9


@pytest.mark.filterwarnings("ignore:.*not known to cover")
def test_draws_agree_with_the_mean_and_the_intervals(clf, new):
    posterior = clf.posterior(new[0])
    draws = posterior.sample(4000, random_state=0)
    np.testing.assert_array_equal(posterior.mean, clf.predict_proba(new[0]))
    np.testing.assert_allclose(draws.sum(-1), 1, atol=1e-5)
    np.testing.assert_allclose(draws.mean(0), posterior.mean, atol=0.015)
    lower, upper = posterior.interval(0.8)
    # Draws tie with a bound that has rounded to 0 or 1.
    assert max((draws < lower).mean(0).max(), (draws > upper).mean(0).max()) < 0.135
    assert min((draws <= lower).mean(0).min(), (draws >= upper).mean(0).min()) > 0.065


def test_other_texts_do_not_change_a_posterior(clf, new):
    together, alone = clf.posterior(new[0]), clf.posterior(new[0][5:6])
    np.testing.assert_allclose(alone.mean[0], together.mean[5], atol=1e-5)


def test_the_history_splits_the_loss_of_the_public_pair(clf, blobs):
    history = clf.history_
    total = history["likelihood"] + history["prior"] + clf.psi_ * history["entropy"]
    np.testing.assert_allclose(history["loss"], -total)

    # Pyro's own estimator, with no closed form, at the fitted parameters.
    features, labels = as_tensors(clf, *blobs())
    with torch.random.fork_rng():
        torch.manual_seed(0)
        stock = Trace_ELBO(num_particles=500, vectorize_particles=True, max_plate_nesting=1)
        loss = stock.loss(clf.model_, poutine.scale(clf.guide_, scale=clf.psi_), features, labels)
    last = 20 if history["stage"].iloc[-1] == "guide" else 1  # each of those steps has one noisy draw
    assert history["loss"].tail(last).mean() == pytest.approx(loss / len(labels), abs=0.05)


def test_minibatches_scale_up_to_all_rows(clf, blobs):
    features, labels = as_tensors(clf, *blobs())
    elbo = EntropyScaledELBO(clf.psi_, num_particles=300, vectorize_particles=True, max_plate_nesting=1)

    def terms(rows):
        elbo.loss(clf.model_, clf.guide_, features[rows], labels[rows], len(labels))
        return elbo.terms

    with torch.random.fork_rng():
        torch.manual_seed(0)
        whole, thirds = terms(slice(None)), np.mean([terms(slice(i, None, 3)) for i in range(3)], axis=0)
    assert thirds[0] == pytest.approx(whole.likelihood, rel=0.05)
    sampled = "own_parts" in (clf.prior_.__module__, clf.chosen_guide_.__module__)  # they have no exact KL
    np.testing.assert_allclose(thirds[1:], whole[1:], rtol=0.02 if sampled else 1e-4)


def test_it_saves_and_loads(clf, new, tmp_path):
    saved, loaded = (model.posterior(new[0]) for model in (clf, saved_and_loaded(clf, tmp_path)))
    np.testing.assert_allclose(loaded.mean, saved.mean, atol=1e-6)
    np.testing.assert_allclose(loaded.sample(5, random_state=0), saved.sample(5, random_state=0), atol=1e-6)


def test_it_exports_to_arviz(clf, new):
    data = clf.posterior(new[0]).to_arviz(new[1], draws=1000)
    np.testing.assert_allclose(data.posterior["probs"].mean("draw")[0], clf.predict_proba(new[0]), atol=0.03)
    assert np.isfinite(data.prior["logits"]).all()
    np.testing.assert_allclose(data.prior["probs"].mean(["draw", "text"]), 0.25, atol=0.06)


@pytest.mark.parametrize("parallel", [False, True])
def test_predictive_replicates_the_labels(clf, new, parallel):
    features, labels = as_tensors(clf, *new)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        draws = Predictive(clf.model_, guide=clf.guide_, num_samples=40, parallel=parallel)(features)
    assert draws["label"].shape == (40, 12)
    assert 0.6 < (draws["label"] == labels).float().mean() < 1


def test_it_traces_and_renders_and_leaves_the_parameter_store_alone(clf, new):
    features, labels = as_tensors(clf, *new)
    latents = {clf.guide_.latent}
    with pyro.get_param_store().scope() as store:
        guide = poutine.trace(clf.guide_).get_trace(features)
        model = poutine.trace(poutine.replay(clf.model_, guide)).get_trace(features, labels)
        graph = pyro.render_model(clf.model_, (features, labels), render_distributions=True)
    assert not store["params"]
    assert set(model.stochastic_nodes) - {"texts"} == set(guide.stochastic_nodes) - {"texts"} == latents
    assert set(model.observation_nodes) - {"weight_penalty"} == {"label"}
    assert model.log_prob_sum().isfinite()
    assert f"{min(latents)} -> label" in graph.source


def test_it_keeps_to_the_device_of_its_tensors(clf, new, tmp_path, monkeypatch):
    """The meta device computes nothing, but refuses a stray CPU tensor as CUDA does."""
    monkeypatch.setattr(torch, "_sample_dirichlet", torch.empty_like)  # it has no meta kernel
    features, labels = (tensor.to("meta") for tensor in as_tensors(clf, *new))
    copy = saved_and_loaded(clf, tmp_path)
    model, guide = copy.model_.to("meta"), copy.guide_.to("meta")
    with pyro.validation_enabled(False):
        guide_trace = poutine.trace(guide).get_trace(features, labels)
        model_trace = poutine.trace(poutine.replay(model, guide_trace)).get_trace(features, labels)
        for trace in (guide_trace, model_trace):
            for site in poutine.util.prune_subsample_sites(trace).nodes.values():
                assert site["type"] != "sample" or site["fn"].log_prob(site["value"]).is_meta


def test_stock_svi_trains_it_and_no_other_classifier(clf, new, tmp_path):
    trained, bystander = (saved_and_loaded(clf, tmp_path) for _ in range(2))
    features, labels = as_tensors(clf, *new)
    wrong = (labels + 1) % 4
    with pyro.get_param_store().scope() as store, torch.random.fork_rng():
        torch.manual_seed(0)
        bystander.guide_(features)
        svi = SVI(trained.model_, trained.guide_, pyro.optim.Adam({"lr": 0.3}), EntropyScaledELBO(clf.psi_))
        for _ in range(40):
            svi.step(features, wrong, 120)
    assert trained.score(new[0], clf.classes_[wrong]) > 0.7
    assert not any(map(torch.equal, trained.guide_.head.parameters(), clf.guide_.head.parameters()))
    np.testing.assert_array_equal(bystander.predict_proba(new[0]), clf.predict_proba(new[0]))
    assert not store["params"]


def test_labels_in_a_column_are_refused(clf, new):
    features, labels = as_tensors(clf, *new)
    with pytest.raises(ValueError, match=r"labels must have shape \[text\]"):
        clf.model_(features, labels[:, None])


@pytest.mark.parametrize(
    ("prior", "guide"),
    [
        *itertools.product([priors.Dirichlet()], [*AMORTISED.values(), guides.WeightSpace()]),
        *itertools.product([priors.Correlated(), priors.Independent()], [guides.Dirichlet()]),
    ],
    ids=lambda part: type(part).__name__,
)
def test_an_invalid_pair_is_refused_with_the_valid_ones(prior, guide):
    message = f"The {type(prior).__name__} prior does not go with the {type(guide).__name__} guide"
    with pytest.raises(
        ValueError, match=f"{message}.*Structured.*the Dirichlet prior with the Dirichlet guide"
    ):
        BeliefClassifier(encoder="./never-loaded", prior=prior, guide=guide).fit(["a", "b"], [0, 1])


def test_each_guide_has_its_own_correlation(fit):
    prior = PAIRS["Correlated-Structured"][0]
    fixed, learned = (fit(prior, guides.Structured(correlation=kind)) for kind in ("prior", "learned"))
    np.testing.assert_allclose(fixed.correlation_, fixed.prior_correlation_, atol=1e-6)
    assert np.abs(learned.correlation_ - learned.prior_correlation_).max(axis=None) > 0.01
    np.testing.assert_array_equal(fit(prior, guides.Diagonal()).correlation_, np.eye(4))
    # One factor makes every tetrad vanish.
    p = fit(prior, guides.LowRank(rank=1)).correlation_.to_numpy()
    np.testing.assert_allclose([p[0, 2] * p[1, 3], p[0, 3] * p[1, 2]], p[0, 1] * p[2, 3], atol=1e-6)
    assert np.abs(p - np.eye(4)).max() > 0.05


@pytest.fixture(scope="module")
def belief_matching(fit):
    return fit(priors.Dirichlet(weight_scale=None), psi=0.01, calibrate=False)


def loss_and_gradient(clf, features, labels):
    features = features.clone().requires_grad_()
    loss = EntropyScaledELBO(clf.psi_).differentiable_loss(clf.model_, clf.guide_, features, labels)
    return loss.item(), torch.autograd.grad(loss, features)[0]


def test_belief_matching_has_the_published_loss(belief_matching, new):
    features, labels = as_tensors(belief_matching, *new)
    loss, gradient = loss_and_gradient(belief_matching, features, labels)

    exact = features.double().requires_grad_()
    alpha = (exact @ belief_matching.guide_.head.weights.double()).exp()
    kl = kl_divergence(Dirichlet(alpha), Dirichlet(torch.ones_like(alpha)))
    expected = (alpha.sum(1).digamma() - alpha[range(12), labels].digamma() + 0.01 * kl).sum()
    constant = -12 * (1 - 0.01) * np.log(6)  # the flat prior's density is Γ(4)
    assert loss == pytest.approx(expected.item() + constant, abs=1e-4)
    torch.testing.assert_close(
        gradient, torch.autograd.grad(expected, exact)[0].float(), atol=1e-4, rtol=1e-3
    )
    np.testing.assert_allclose(
        belief_matching.predict_proba(new[0]), Dirichlet(alpha.detach()).mean, atol=1e-6
    )


@pytest.mark.parametrize("factor", [20.0, 1e4, -20.0, -1e4])
def test_belief_matching_is_finite_and_worse_at_extreme_logits(belief_matching, new, factor):
    """Logits past the limit have no gradient, but the loss is so high there that no descent ends there."""
    features, labels = as_tensors(belief_matching, *new)
    assert (factor * features @ belief_matching.guide_.head.weights).abs().max() > 30
    loss, gradient = loss_and_gradient(belief_matching, factor * features, labels)
    assert loss_and_gradient(belief_matching, features, labels)[0] + 10 < loss < np.inf
    assert gradient.isfinite().all()

    posterior = belief_matching.posterior(factor * new[0])
    np.testing.assert_allclose(posterior.sample(1000, random_state=0).mean(0), posterior.mean, atol=0.06)


def test_belief_matching_stays_inside_its_limit_with_least_to_hold_it(blobs):
    X, y = blobs(noise=0.1)
    clf = BeliefClassifier(encoder=None, prior=priors.Dirichlet(weight_scale=1e3), psi=1e-7).fit(X, y)
    assert (clf.features(X) @ clf.guide_.head.weights).abs().max() < 30
    assert clf.score(X, y) == 1


@pytest.mark.parametrize("psi", ["auto", 0.01, 0.5])
def test_a_sparse_dirichlet_prior_is_refused_where_the_loss_has_no_minimum(fit, psi):
    with pytest.raises(ValueError, match=r"psi is a number above 0\.5"):
        fit(priors.Dirichlet(beta=0.5), psi=psi)


def test_draws_from_a_very_sparse_dirichlet_prior_are_nearly_one_hot(fit, new):
    clf = fit(priors.Dirichlet(beta=1e-4, weight_scale=3.0), psi=1.0)
    prior = clf.posterior(new[0]).to_arviz(draws=200).prior
    assert np.isfinite(prior["logits"]).all()
    # E Σπ² = (β + 1)/(Kβ + 1)
    assert (prior["probs"] ** 2).sum("class").mean() == pytest.approx(1.0001 / 1.0004, abs=0.002)


def test_no_draw_of_a_tiny_concentration_is_uniform(belief_matching, new):
    features = belief_matching.features(new[0][:1])
    weights = belief_matching.guide_.head.weights.detach()
    tiny = torch.linalg.lstsq(weights.T, torch.full((4, 1), np.log(0.001))).solution.T.expand_as(features)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        predictive = Predictive(
            belief_matching.model_,
            guide=belief_matching.guide_,
            num_samples=2000,
            parallel=True,
            return_sites=["probs"],
        )
        draws = predictive(tiny)["probs"].reshape(-1, 4)
    assert (draws.max(1).values > 0.26).all()
    assert draws.square().sum(1).mean().item() == pytest.approx(1.001 / 1.004, abs=0.003)
