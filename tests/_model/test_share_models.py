import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import beta

from pyro_corrbm._model.shares import draw_stratified, draw_under_label_shift, mixture_weights
from pyro_corrbm._utils.randomness import seeded

QUANTILES = [0.05, 0.5, 0.95]


def label_shift_model(predicted, concentration, prior):
    """Each group has its own shares, and the classifier errs alike in all groups."""
    groups, classes = predicted.shape
    with pyro.plate("class", classes):
        confusion = pyro.sample("confusion", dist.Dirichlet(concentration))
    with pyro.plate("group", groups):
        shares = pyro.sample("shares", dist.Dirichlet(prior))
        pyro.sample("predicted", counts_from(shares @ confusion), obs=predicted)


def audit_model(predicted, audited, expected, prior):
    """One group, stratified by predicted class. The audit shows the true classes within each stratum."""
    strata = pyro.sample("strata", dist.Dirichlet(prior))
    pyro.sample("predicted", counts_from(strata), obs=predicted)
    with pyro.plate("stratum", len(predicted)):
        within = pyro.sample("within", dist.Dirichlet(expected))
        pyro.sample("audited", counts_from(within), obs=audited)
    pyro.deterministic("shares", strata @ within)


def counts_from(probabilities):
    return dist.Multinomial(probs=probabilities, validate_args=False)  # the counts give their own totals


def by_nuts(model, *data):
    with seeded(0):
        chain = MCMC(NUTS(model, max_tree_depth=3), num_samples=600, warmup_steps=100, disable_progbar=True)
        chain.run(*map(torch.tensor, data))
        return chain.get_samples()["shares"].numpy()


def assert_alike(draws, reference):
    np.testing.assert_array_less(np.abs(draws.mean(0) - reference.mean(0)), 0.3 * reference.std(0))
    np.testing.assert_allclose(draws.std(0), reference.std(0), rtol=0.2)


def test_the_quick_draws_agree_with_nuts_on_shares_and_on_their_differences():
    predicted = np.array([[150.0, 90, 60], [70, 100, 130]])
    confusion = np.array([[50.0, 7, 3], [6, 46, 8], [2, 5, 53]])
    draws = draw_under_label_shift(predicted, confusion, 4000, np.random.default_rng(0))
    reference = by_nuts(label_shift_model, predicted, confusion, np.full(3, 0.5))
    assert_alike(draws, reference)
    assert_alike(np.diff(draws, axis=1), np.diff(reference, axis=1))


def test_the_draws_with_an_audit_agree_with_the_models_density_on_a_grid():
    predicted, audited = np.array([30.0, 10]), np.array([[20.0, 9], [2, 8]])
    expected = np.array([[0.9, 0.1], [0.3, 0.7]])
    grid = torch.cartesian_prod(*[torch.linspace(0.01, 0.99, 50, dtype=torch.double)] * 3)
    simplices = torch.stack([grid, 1 - grid], -1)
    values = {"strata": simplices[:, :1], "within": simplices[:, 1:]}
    data = map(torch.tensor, (predicted, audited, expected, np.full(2, 0.5)))
    trace = poutine.trace(poutine.condition(audit_model, values)).get_trace(*data)
    trace.compute_log_prob()
    sites = ["strata", "predicted", "within", "audited"]
    weights = sum(trace.nodes[site]["log_prob"].sum(-1) for site in sites).softmax(0).numpy()
    shares = trace.nodes["shares"]["value"][:, 0, 0].numpy()
    draws = draw_stratified(predicted[None], expected + audited, 20_000, np.random.default_rng(0))[:, 0, 0]
    assert draws.mean() == pytest.approx(weights @ shares, abs=0.002)
    assert draws.var() == pytest.approx(weights @ (shares - weights @ shares) ** 2, rel=0.05)


@pytest.mark.parametrize("predicted", [[30.0, 10], [1.0, 0]])
def test_a_classifier_that_never_errs_gives_jeffreys_interval(predicted):
    draws = draw_under_label_shift(
        np.array([predicted]), 1e6 * np.eye(2) + 1e-9, 20_000, np.random.default_rng(0)
    )
    expected = beta.ppf(QUANTILES, predicted[0] + 0.5, predicted[1] + 0.5)
    np.testing.assert_allclose(np.quantile(draws[:, 0, 0], QUANTILES), expected, atol=0.01)


def test_with_many_texts_the_draws_are_the_rogan_gladen_correction_of_the_error_rates():
    rng = np.random.default_rng(0)
    draws = draw_under_label_shift(np.array([[4e6, 6e6]]), np.array([[80.0, 20], [10, 90]]), 10_000, rng)[
        :, 0, 0
    ]
    hits, false_alarms = rng.beta(80, 20, 10**5), rng.beta(10, 90, 10**5)
    expected = np.quantile((0.4 - false_alarms) / (hits - false_alarms), QUANTILES)
    np.testing.assert_allclose(np.quantile(draws, QUANTILES), expected, atol=0.005)


def dominated(size, batches, rng, confusion):
    """Predicted counts of batches in which the first of 20 classes has 80%."""
    return rng.multinomial(size, np.r_[0.8, np.full(19, 0.2 / 19)] @ confusion, batches).astype(float)


def test_a_dominant_class_is_not_pulled_down_by_the_many_near_0():
    rng, confusion = np.random.default_rng(0), 0.8 * np.eye(20) + 0.01
    draws = draw_under_label_shift(dominated(2000, 20, rng, confusion), 23 * confusion, 200, rng)
    np.testing.assert_allclose(draws.sum(-1), 1, atol=1e-5)
    assert draws[..., 0].mean() > 0.77 and (np.quantile(draws[..., 0], 0.95, 0) > 0.8).all()


@pytest.mark.parametrize("size", [10, 30, 100])
def test_the_prior_does_not_rule_out_a_dominant_class_in_a_small_group(size):
    rng = np.random.default_rng(0)
    draws = draw_under_label_shift(dominated(size, 200, rng, np.eye(20)), 1e6 * np.eye(20) + 1e-9, 300, rng)[
        ..., 0
    ]
    lower, upper = np.quantile(draws, [0.05, 0.95], 0)
    assert ((lower <= 0.8) & (upper >= 0.8)).mean() >= 0.8


def test_classes_that_cannot_be_told_apart_have_only_their_sum_known():
    confusion = 1e6 * np.array([[0.5, 0.5, 1e-9], [0.5, 0.5, 1e-9], [1e-9, 1e-9, 1]])
    draws = draw_under_label_shift(
        np.array([[3000.0, 3000, 4000]]), confusion, 1000, np.random.default_rng(0)
    )[:, 0]
    lower, upper = np.quantile(draws[:, 0], [0.05, 0.95])
    assert lower < 0.05 and upper > 0.55
    assert draws[:, 2].std() < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_em_finds_the_maximum(seed):
    rng = np.random.default_rng(seed)
    likelihoods, counts = rng.dirichlet(np.ones(6), 4) + np.eye(4, 6), rng.uniform(0, 50, (1, 6))
    prior = rng.uniform(0.1, 1, (1, 4))

    def loss(logits):
        return -(counts @ np.log(softmax(logits) @ likelihoods) + prior @ np.log(softmax(logits))).item()

    expected = softmax(minimize(loss, np.zeros(4)).x)
    np.testing.assert_allclose(mixture_weights(likelihoods, counts, prior)[0], expected, atol=1e-3)
