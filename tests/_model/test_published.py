"""The published loss, held to its formula in dense torch, and the one penalty that the defaults add."""

import copy
import math

import numpy as np
import pytest
import quick
import torch
from pyro import poutine
from torch.distributions import MultivariateNormal

from pyro_corrbm import BeliefClassifier, EntropyScaledELBO, guides, priors

SIGMA0, PSI = 5.0, 0.02
TAXONOMY = {"ant": "insect", "bee": "insect", "cat": "pet", "dog": "pet"}
P0 = torch.tensor([[1, 0.6, 0, 0], [0.6, 1, 0, 0], [0, 0, 1, 0.6], [0, 0, 0.6, 1]], dtype=torch.double)
FROM_TAXONOMY = {"similarity": "taxonomy", "strength": 0.6}


@pytest.fixture(scope="module")
def published(blobs):
    X, y = blobs()
    return BeliefClassifier.published(
        cv=quick.ONE_FOLD,
        sigma0=SIGMA0,
        psi=PSI,
        encoder=None,
        taxonomy=TAXONOMY,
        descriptions={label: X[y == label].mean(0) for label in TAXONOMY},  # would make a good prior mean
        prior=priors.Correlated(**FROM_TAXONOMY),
    ).fit(X, y)


@pytest.fixture(scope="module")
def rows(published, blobs):
    X, y = blobs()
    return published.features(X), torch.tensor(np.searchsorted(published.classes_, y))


def guide_at(guide, features, labels=None):
    """f, h and the factor of P."""
    q = poutine.trace(guide).get_trace(features, labels).nodes["logits"]["fn"]
    return q.loc.double(), q.scale.double(), q.correlation_tril.double()


def formula(f, h, tril, labels, noise):
    """E log π_y by the draws in ``noise``, E log p(z) and H(q), each summed over the texts."""
    covariance = torch.diag_embed(h) @ tril @ tril.T @ torch.diag_embed(h)
    z = f + (torch.linalg.cholesky(covariance) @ noise.double()[..., None])[..., 0]
    likelihood = z.log_softmax(-1)[:, range(len(labels)), labels].mean(0)
    second_moment = covariance + f[:, :, None] * f[:, None, :]
    quadratic = torch.einsum("jk,nkj->n", torch.linalg.inv(SIGMA0**2 * P0), second_moment)
    prior = -0.5 * (quadratic + torch.logdet(2 * math.pi * SIGMA0**2 * P0))
    entropy = 0.5 * torch.logdet(2 * math.pi * math.e * covariance)
    return likelihood.sum(), prior.sum(), entropy.sum()


def normal_noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0))


def test_the_loss_and_its_gradient_are_the_formulas(published, rows):
    features, labels = rows
    with torch.random.fork_rng():
        torch.manual_seed(0)
        loss = EntropyScaledELBO(published.psi_).differentiable_loss(
            published.model_, published.guide_, *rows
        )
    noise = normal_noise(1, len(labels), 4)
    likelihood, prior, entropy = formula(*guide_at(published.guide_, features), labels, noise)
    expected = -likelihood - prior - PSI * entropy

    assert loss.item() == pytest.approx(expected.item(), rel=1e-6)
    parameters = list(published.guide_.parameters())
    gradients = [torch.autograd.grad(value, parameters) for value in (loss, expected)]
    assert all(gradient.abs().max() > 1e-2 for gradient in gradients[1])
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_training_recorded_that_loss(published, rows):
    features, labels = rows
    terms = formula(*guide_at(published.guide_, features), labels, normal_noise(500, len(labels), 4))
    likelihood, prior, entropy = (term.item() / len(labels) for term in terms)
    history = published.history_
    assert history["likelihood"].tail(10).mean() == pytest.approx(likelihood, abs=0.02)
    assert history["prior"].iloc[-1] == pytest.approx(prior, abs=0.002)
    assert history["entropy"].iloc[-1] == pytest.approx(entropy, abs=0.002)


def test_nothing_is_added(published, rows, blobs):
    features, labels = rows
    assert poutine.trace(published.model_).get_trace(*rows).stochastic_nodes == ["texts", "logits"]
    assert not list(published.model_.parameters())
    f, h, tril = guide_at(published.guide_, features)
    z = f + h * (normal_noise(4000, len(labels), 4).double() @ tril.T)
    np.testing.assert_allclose(published.predict_proba(blobs()[0]), z.softmax(-1).mean(0).detach(), atol=0.01)


@pytest.mark.parametrize(
    "guide", [guides.Structured(), guides.LowRank(rank=3)], ids=["Structured", "LowRank"]
)
def test_without_a_likelihood_training_reaches_the_narrowed_prior(published, guide, rows, blobs):
    clf = copy.deepcopy(published).set_params(guide=guide).fit(*blobs())
    features, labels = rows
    generator = torch.Generator().manual_seed(0)
    for parameter in clf.guide_.parameters():
        parameter.data += 0.5 * torch.randn(parameter.shape, generator=generator)
    model, guide = poutine.block(clf.model_.double(), hide=["label"]), clf.guide_.double()
    optimiser = torch.optim.LBFGS(guide.parameters(), max_iter=300, line_search_fn="strong_wolfe")

    def closure():
        optimiser.zero_grad()
        return EntropyScaledELBO(PSI).loss_and_grads(model, guide, features.double(), labels)

    optimiser.step(closure)
    f, h, tril = (part.detach() for part in guide_at(guide, features.double()))
    np.testing.assert_allclose(f, 0, atol=0.02)
    np.testing.assert_allclose(h, SIGMA0 * PSI**0.5, rtol=0.02)
    np.testing.assert_allclose(tril @ tril.T, P0, atol=0.01)


def test_the_weight_penalty_follows_p0_and_can_be_switched_off(blobs, rows):
    def fitted(weight_scale):
        prior = priors.Correlated(sigma0=SIGMA0, weight_scale=weight_scale, **FROM_TAXONOMY)
        options = {"encoder": None, "taxonomy": TAXONOMY, "guide": guides.Structured(), "psi": PSI}
        return BeliefClassifier(prior=prior, cv=quick.ONE_FOLD, **options).fit(*blobs())

    def beyond_the_formula(clf):
        elbo = EntropyScaledELBO(PSI)
        elbo.loss(clf.model_, clf.guide_, *rows)
        return (
            elbo.terms.prior - formula(*guide_at(clf.guide_, *rows), rows[1], torch.zeros(1, 60, 4))[1].item()
        )

    penalised, free = fitted(0.5), fitted(None)
    weights = penalised.guide_.head.weights.detach().double()
    penalty = MultivariateNormal(torch.zeros(4).double(), 0.5**2 * P0).log_prob(weights).sum().item()
    assert beyond_the_formula(penalised) == pytest.approx(penalty, abs=1e-3)
    assert beyond_the_formula(free) == pytest.approx(0, abs=1e-3)
    assert weights.norm() < 0.7 * free.guide_.head.weights.norm()
