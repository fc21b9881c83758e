import math

import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer import SVI, Trace_ELBO, TraceMeanField_ELBO
from pyro.infer.autoguide import AutoNormal
from torch.distributions import kl_divergence
from torch.nn.functional import normalize

from pyro_corrbm import EntropyScaledELBO, ScaledCorrelatedNormal

PSI = 0.3
MANY = {"num_particles": 50_000, "vectorize_particles": True, "max_plate_nesting": 1}


@pytest.fixture(autouse=True)
def isolated():
    with torch.random.fork_rng(devices=[]), pyro.get_param_store().scope():
        torch.manual_seed(0)
        yield


@pytest.fixture(params=[torch.float64, torch.float32], ids=["float64", "float32"])
def theta(request):
    """The parameters of every small program below."""
    return torch.tensor([0.4, -0.5, -0.3, -0.2, 0.8], dtype=request.param, requires_grad=True)


@pytest.fixture(params=[True, False], ids=["validated", "unvalidated"])
def validation(request):
    with pyro.validation_enabled(request.param):
        yield


def evaluate(elbo, model, guide, theta):
    """The loss followed by its gradient, always from the same draws."""
    torch.manual_seed(1)
    theta.grad = None
    loss = elbo.loss_and_grads(model, guide, theta)
    return [loss, *theta.grad.tolist()]


def with_parameter(guide):
    """The stock ELBOs take gradients only if the trace holds a Pyro parameter."""

    def registered(theta):
        pyro.param("unused", torch.zeros(()))
        guide(theta)

    return registered


def reference(model, guide, theta, psi=PSI, elbo=Trace_ELBO, **options):
    return evaluate(elbo(**options), model, poutine.scale(with_parameter(guide), scale=psi), theta)


def data(theta):
    return theta.new_tensor([0.5, -1.0, 1.5, 0.0])


def local(prior=dist.Normal, subsample_size=None, mask=True):
    def model(theta):
        with pyro.plate("rows", 4) as rows, poutine.mask(mask=mask):
            z = pyro.sample("z", prior(theta[4], 1.5))
            pyro.sample("y", dist.Normal(z, 1.0), obs=data(theta)[rows])

    def guide(theta):
        with pyro.plate("rows", 4, subsample_size=subsample_size) as rows, poutine.mask(mask=mask):
            pyro.sample("z", dist.Normal(theta[0] * data(theta)[rows], theta[1].exp()))

    return model, guide


def hierarchy(theta):
    a = pyro.sample("a", dist.Normal(theta[4], 1.0))
    b = pyro.sample("b", dist.Normal(a, 1.0))
    pyro.factor("penalty", -0.1 * b**2)
    pyro.deterministic("gap", a - b)
    with pyro.plate("rows", 4):
        pyro.sample("y", dist.Normal(b, 2.0), obs=data(theta))


def chain(first, second):
    def guide(theta):
        value = pyro.sample(first, dist.Normal(theta[0], theta[1].exp()))
        pyro.sample(second, dist.Normal(theta[2] + 1.5 * value, theta[3].exp()))

    return guide


def point_guide(theta):
    pyro.sample("a", dist.Delta(theta[0]))
    pyro.sample("b", dist.Normal(theta[2], theta[3].exp()))


def auxiliary_guide(theta):
    noise = pyro.sample("noise", dist.Normal(theta[0], theta[1].exp()), infer={"is_auxiliary": True})
    pyro.sample("a", dist.Delta(2 * noise, log_density=theta.new_tensor(-math.log(2))))
    pyro.sample("b", dist.Normal(theta[2] + noise, theta[3].exp()))


def no_entropy_guide(theta):
    with pyro.plate("rows", 4):
        shift = dist.transforms.AffineTransform(theta[0], theta[1].exp())
        pyro.sample("z", dist.TransformedDistribution(dist.Normal(data(theta), 1.0), shift))


def mixture(theta):
    centre = pyro.sample("centre", dist.Normal(theta[4], 1.0))
    with pyro.plate("rows", 4) as rows:
        side = pyro.sample("side", dist.Bernoulli(theta.new_tensor(0.3)))
        pyro.sample("y", dist.Normal(centre + side, 1.0), obs=data(theta)[rows])


def mixture_guide(theta):
    pyro.sample("centre", dist.Normal(theta[0], theta[1].exp()))
    with pyro.plate("rows", 4, subsample_size=2) as rows:
        pyro.sample("side", dist.Bernoulli(logits=theta[2] + theta[3] * data(theta)[rows]))


WITH_CLOSED_FORMS = {
    "plate": local(),
    "subsample": local(subsample_size=2),
    "mask": local(mask=torch.tensor([True, False, True, False])),
    "no registered KL": local(prior=dist.Cauchy),
    "hierarchy": (hierarchy, chain("a", "b")),
    "hierarchy in another order": (hierarchy, chain("b", "a")),
    "point estimate": (hierarchy, point_guide),
    "auxiliary site": (hierarchy, auxiliary_guide),
}
WITHOUT_CLOSED_FORMS = {"no entropy": (local()[0], no_entropy_guide), "discrete": (mixture, mixture_guide)}


@pytest.mark.usefixtures("validation")
@pytest.mark.parametrize("case", WITH_CLOSED_FORMS)
def test_closed_forms_keep_the_mean_of_trace_elbo_with_a_scaled_guide(theta, case):
    model, guide = WITH_CLOSED_FORMS[case]
    ours = evaluate(EntropyScaledELBO(PSI, **MANY), model, guide, theta)
    assert ours == pytest.approx(reference(model, guide, theta, **MANY), abs=0.03)


@pytest.mark.usefixtures("validation")
@pytest.mark.parametrize("vectorise", [False, True])
@pytest.mark.parametrize("psi", [PSI, 1.0])
@pytest.mark.parametrize("case", WITHOUT_CLOSED_FORMS)
def test_without_closed_forms_it_is_that_estimator_draw_for_draw(theta, case, psi, vectorise):
    model, guide = WITHOUT_CLOSED_FORMS[case]
    options = {"num_particles": 3, "vectorize_particles": vectorise, "max_plate_nesting": 1}
    ours = evaluate(EntropyScaledELBO(psi, **options), model, guide, theta)
    assert ours == pytest.approx(reference(model, guide, theta, psi, **options), rel=1e-5, abs=1e-5)


@pytest.mark.usefixtures("validation")
@pytest.mark.parametrize(
    "options", [{}, {"num_particles": 3}, {"num_particles": 3, "vectorize_particles": True}]
)
@pytest.mark.parametrize("case", ["plate", "subsample", "mask", "hierarchy"])
def test_at_psi_one_it_is_the_mean_field_elbo_draw_for_draw(theta, case, options):
    model, guide = WITH_CLOSED_FORMS[case]
    ours = evaluate(EntropyScaledELBO(**options), model, guide, theta)
    expected = reference(model, guide, theta, 1.0, TraceMeanField_ELBO, **options)
    assert ours == pytest.approx(expected, rel=1e-5, abs=1e-5)


def test_a_discrete_latent_matches_enumeration(theta):
    def model(theta):
        side = pyro.sample("side", dist.Bernoulli(theta.new_tensor(0.3)))
        pyro.sample("y", dist.Normal(side, 1.0), obs=theta.new_tensor(1.5))

    def guide(theta):
        pyro.sample("side", dist.Bernoulli(logits=theta[4]))

    q = torch.stack([-theta[4], theta[4]]).sigmoid()
    joint = theta.new_tensor([0.7, 0.3]).log() + dist.Normal(1.5, 1.0).log_prob(theta.new_tensor([0, 1]))
    exact = -(q * (joint - PSI * q.log())).sum()
    expected = [exact.item(), *torch.autograd.grad(exact, theta)[0].tolist()]
    assert evaluate(EntropyScaledELBO(PSI, **MANY), model, guide, theta) == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("psi", [PSI, 1.0])
def test_stock_svi_reaches_the_closed_form_posterior(psi):
    observed = torch.tensor([0.5, -1.0, 1.5, 2.0])

    def model():
        mean = pyro.sample("mean", dist.Normal(0.0, 1.0))
        with pyro.plate("rows", 4):
            pyro.sample("y", dist.Normal(mean, 1.0), obs=observed)

    guide = AutoNormal(model)
    optimiser = pyro.optim.ClippedAdam({"lr": 0.2, "lrd": 0.985, "betas": (0.8, 0.99)})
    svi = SVI(model, guide, optimiser, EntropyScaledELBO(psi, **{**MANY, "num_particles": 200}))
    for _ in range(200):
        svi.step()

    # The optimum is the posterior N(Σy / 5, 1 / 5) raised to the power 1/ψ.
    assert guide.locs.mean.item() == pytest.approx(0.6, abs=0.02)
    assert guide.scales.mean.item() == pytest.approx(math.sqrt(psi / 5), rel=0.04)


@pytest.mark.parametrize("options", [{**MANY, "num_particles": 7}, {"num_particles": 2}, {}])
def test_terms_are_the_parts_of_the_loss(theta, options):
    model, guide = local()
    elbo = EntropyScaledELBO(PSI, **options)
    assert all(math.isnan(term) for term in elbo.terms)

    loss = elbo.loss(model, guide, theta)

    slope, log_scale, _, _, centre = theta.tolist()
    squares = ((slope * data(theta) - centre) ** 2 + math.exp(2 * log_scale)).sum().item()
    likelihood, prior, entropy = elbo.terms
    assert prior == pytest.approx(-squares / (2 * 1.5**2) - 2 * math.log(2 * math.pi * 1.5**2), rel=1e-5)
    assert entropy == pytest.approx(4 * log_scale + 2 * math.log(2 * math.pi * math.e), rel=1e-5)
    assert loss == pytest.approx(-(likelihood + prior + PSI * entropy), rel=1e-5)


def test_a_site_can_supply_its_expected_log_likelihood(theta):
    def expected_log_prob(guide):
        return dist.Normal(guide["z"].mean, 1.0).log_prob(data(theta)) - guide["z"].variance / 2

    def model(theta):
        with pyro.plate("rows", 4):
            z = pyro.sample("z", dist.Normal(theta[4], 1.5))
            pyro.sample(
                "y", dist.Normal(z, 1.0), obs=data(theta), infer={"expected_log_prob": expected_log_prob}
            )

    _, guide = local()
    from_one_draw = evaluate(EntropyScaledELBO(PSI), model, guide, theta)
    assert from_one_draw == pytest.approx(reference(model, guide, theta, **MANY), abs=0.03)


@pytest.mark.parametrize("psi", [0.001, PSI, 2.0])
def test_the_loss_is_the_likelihood_and_a_kl_to_a_narrowed_prior(theta, psi):
    dtype, texts, size, sigma0 = theta.dtype, 5, 3, 3.0
    labels = torch.tensor([0, 2, 1, 1, 0])
    correlation = torch.tensor([[1, 0.6, 0.1], [0.6, 1, -0.2], [0.1, -0.2, 1]], dtype=dtype)
    zeros = torch.zeros(size, dtype=dtype)
    f, log_h, free = leaves = [
        torch.randn(shape, dtype=dtype, requires_grad=True) for shape in [(texts, size)] * 2 + [(size, size)]
    ]
    h, tril = log_h.exp(), normalize(free.tril(-1) + torch.eye(size), dim=1)
    draws = []

    def model():
        with pyro.plate("texts", texts):
            z = pyro.sample(
                "z", ScaledCorrelatedNormal(zeros, zeros + sigma0, torch.linalg.cholesky(correlation))
            )
            pyro.sample("y", dist.Categorical(logits=z), obs=labels)

    def guide():
        with pyro.plate("texts", texts):
            draws.append(pyro.sample("z", ScaledCorrelatedNormal(f, h, tril)))

    loss = EntropyScaledELBO(psi).differentiable_loss(model, guide)

    q = dist.MultivariateNormal(f.double(), scale_tril=(h[..., None] * tril).double())
    narrowed = dist.MultivariateNormal(zeros.double(), psi * sigma0**2 * correlation.double())
    log_det = torch.logdet(2 * math.pi * sigma0**2 * correlation.double())
    constant = texts * ((1 - psi) * log_det - psi * size * math.log(psi)) / 2
    misfit = torch.nn.functional.cross_entropy(draws[0], labels, reduction="sum")
    expected = misfit + psi * kl_divergence(q, narrowed).sum() + constant
    tolerance = {"rtol": 1e-9, "atol": 1e-9} if dtype == torch.float64 else {"rtol": 1e-4, "atol": 1e-4}
    torch.testing.assert_close(loss, expected.to(dtype), **tolerance)
    gradients = [torch.autograd.grad(value, leaves, retain_graph=True) for value in (loss, expected)]
    torch.testing.assert_close(*gradients, **tolerance)


@pytest.mark.parametrize("psi", [0, -1.0, math.nan, math.inf, "auto"])
def test_psi_must_be_a_positive_number(psi):
    with pytest.raises(ValueError, match="psi must be a positive number"):
        EntropyScaledELBO(psi)
