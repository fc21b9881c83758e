import math

import mpmath
import pytest
import torch
from pyro.distributions import Dirichlet
from torch.distributions import MultivariateNormal, kl_divergence
from torch.nn.functional import normalize

from pyro_corrbm._core.distributions import LogDirichlet, MatrixNormal, ScaledCorrelatedNormal, project


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        yield


@pytest.fixture(params=[torch.float64, torch.float32], ids=["float64", "float32"])
def dtype(request):
    return request.param


def assert_close(actual, expected, dtype):
    assert actual.dtype == dtype
    tolerance = 1e-9 if dtype == torch.float64 else 1e-4
    torch.testing.assert_close(actual.double(), expected.double(), rtol=tolerance, atol=tolerance)


def assert_same_with_gradients(actual, expected, leaves, dtype):
    assert_close(actual, expected, dtype)
    weights = torch.rand(actual.shape)
    ours, theirs = (
        torch.autograd.grad((value * weights).sum(), leaves, retain_graph=True, materialize_grads=True)
        for value in (actual, expected)
    )
    for one, other in zip(ours, theirs, strict=True):
        assert_close(one, other, dtype)


def assert_moments(draws, normal):
    """Draws ``[draw, ..., K]`` whitened by ``normal`` are standard, within five standard errors."""
    centred = (draws.double() - normal.mean).movedim(0, -1)
    white = torch.linalg.solve_triangular(normal.scale_tril, centred, upper=False).flatten(end_dim=-2)
    error = 5 / math.sqrt(len(draws))
    assert white.mean(-1).abs().max() < error
    assert (white.cov() - torch.eye(len(white))).abs().max() < error * math.sqrt(2)


def factor(free):
    return normalize(free.tril(-1) + torch.eye(len(free)), dim=1)


def random_leaves(dtype, *shapes):
    return [(0.5 * torch.randn(shape, dtype=dtype)).requires_grad_() for shape in shapes]


def dense(loc, scale, tril):
    scale_tril = scale.double()[..., None] * tril.double()
    return MultivariateNormal(loc.double(), scale_tril=scale_tril, validate_args=False)


def normals(dtype, loc_batch, scale_batch, size=4):
    """Our distribution, the same one as a float64 MultivariateNormal, and their parameters."""
    loc, log_scale, free = leaves = random_leaves(
        dtype, (*loc_batch, size), (*scale_batch, size), (size, size)
    )
    arguments = loc, log_scale.exp(), factor(free)
    return ScaledCorrelatedNormal(*arguments), dense(*arguments), leaves


BATCHES = [((), ()), ((3,), (3,)), ((3,), ()), ((2, 1), (3,))]


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("batches", BATCHES)
def test_normal_density_and_entropy(dtype, batches, size):
    ours, theirs, leaves = normals(dtype, *batches, size)
    value = ours.sample((5,)).requires_grad_()
    assert (ours.batch_shape, ours.event_shape) == (theirs.batch_shape, theirs.event_shape)
    assert_close(ours.mean, theirs.mean, dtype)
    assert_close(ours.variance, theirs.variance, dtype)
    assert_same_with_gradients(ours.log_prob(value), theirs.log_prob(value.double()), [*leaves, value], dtype)
    assert_same_with_gradients(ours.entropy(), theirs.entropy(), leaves, dtype)


@pytest.mark.parametrize("p_batch", [(), (3,)])
@pytest.mark.parametrize("q_batches", BATCHES)
def test_normal_kl(dtype, q_batches, p_batch):
    q, dense_q, q_leaves = normals(dtype, *q_batches)
    p, dense_p, p_leaves = normals(dtype, p_batch, p_batch)
    assert_same_with_gradients(
        kl_divergence(q, p), kl_divergence(dense_q, dense_p), q_leaves + p_leaves, dtype
    )


def test_normal_draws_are_independent_across_the_batch(dtype):
    ours, theirs, _ = normals(dtype, (3,), ())
    draws = ours.sample((20_000,))
    assert (draws.shape, draws.dtype) == ((20_000, 3, 4), dtype)
    assert_moments(draws, theirs)


def test_normal_draws_carry_gradients(dtype):
    ours, theirs, leaves = normals(dtype, (3,), (3,))
    draws = ours.rsample((2,))
    noise = torch.linalg.solve_triangular(theirs.scale_tril, (draws - theirs.mean)[..., None], upper=False)
    assert_same_with_gradients(
        draws, theirs.mean + (theirs.scale_tril @ noise.detach())[..., 0], leaves, dtype
    )


def test_normal_expand(dtype):
    ours, theirs, _ = normals(dtype, (2, 1), ())
    ours, theirs = ours.expand((5, 2, 3)), theirs.expand((5, 2, 3))
    value = ours.sample()
    assert value.unique().numel() == 5 * 2 * 3 * 4
    assert_close(ours.log_prob(value), theirs.log_prob(value.double()), dtype)
    assert_close(ours.entropy(), theirs.entropy(), dtype)


def test_normal_with_a_thousand_classes_in_float32():
    size = 1000
    siblings = torch.block_diag(*[torch.ones(50, 50, dtype=torch.float64)] * 20)
    prior_tril = torch.linalg.cholesky(0.1 * torch.eye(size) + 0.9 * siblings).float()
    guide_tril = normalize(prior_tril + 0.01 * torch.randn(size, size).tril(-1), dim=1)
    guide = torch.randn(size), 0.5 + torch.rand(size), guide_tril
    prior = torch.zeros(size), torch.full((size,), 30.0), prior_tril
    q, p = (ScaledCorrelatedNormal(*arguments, validate_args=True) for arguments in (guide, prior))
    value = q.sample((3,))
    assert_close(q.log_prob(value), dense(*guide).log_prob(value.double()), torch.float32)
    assert_close(q.entropy(), dense(*guide).entropy(), torch.float32)
    assert_close(kl_divergence(q, p), kl_divergence(dense(*guide), dense(*prior)), torch.float32)


def test_normal_keeps_no_matrix_per_text():
    q, _, _ = normals(torch.float32, (30,), (30,), size=20)
    p, _, _ = normals(torch.float32, (), (), size=20)
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()) or x, lambda x: x):
        q.log_prob(q.rsample())
        kl_divergence(q, p.expand((30,)))
    assert max(sizes) == 30 * 20


@pytest.mark.parametrize(
    ("scale", "tril", "message"),
    [
        (torch.ones(2), torch.eye(3), "one K×K factor"),
        (torch.ones(2), torch.eye(2).expand(4, 2, 2), "one K×K factor"),
        (torch.ones(2), 2 * torch.eye(2), "parameter correlation_tril"),
        (-torch.ones(2), torch.eye(2), "parameter scale"),
    ],
)
def test_normal_refuses_bad_parameters(scale, tril, message):
    with pytest.raises(ValueError, match=message):
        ScaledCorrelatedNormal(torch.zeros(2), scale, tril, validate_args=True)


def matrix_normals(dtype):
    """Our distribution on [3, 4] weights, the dense one on their 12 entries, and their parameters."""
    loc, log_rows, log_columns, free = leaves = random_leaves(dtype, (3, 4), (3,), (4,), (4, 4))
    ours = MatrixNormal(loc, log_rows.exp(), log_columns.exp(), factor(free))
    root = log_columns.double().exp().diag() @ factor(free.double())
    covariance = torch.kron((2 * log_rows.double()).exp().diag(), root @ root.T)
    return ours, MultivariateNormal(loc.double().flatten(), covariance), leaves


def test_matrix_normal_is_a_kronecker_normal(dtype):
    q, dense_q, q_leaves = matrix_normals(dtype)
    p, dense_p, p_leaves = matrix_normals(dtype)
    draws = q.sample((20_000,))
    assert (q.batch_shape, q.event_shape) == ((), (3, 4))
    assert_moments(draws.flatten(1), dense_q)
    expected = dense_q.log_prob(draws[:5].flatten(1).double())
    assert_same_with_gradients(q.log_prob(draws[:5]), expected, q_leaves, dtype)
    assert_same_with_gradients(q.entropy(), dense_q.entropy(), q_leaves, dtype)
    assert_same_with_gradients(
        kl_divergence(q, p), kl_divergence(dense_q, dense_p), q_leaves + p_leaves, dtype
    )


@pytest.mark.parametrize("batch", [(), (2, 1)], ids=["plain", "particles"])
def test_matrix_normal_marginal_is_the_law_of_the_logits(dtype, batch):
    ours, theirs, leaves = matrix_normals(dtype)
    features = torch.randn(5, 3, dtype=dtype, requires_grad=True)
    to_logits = torch.kron(features.double(), torch.eye(4, dtype=torch.float64)).reshape(5, 4, 12)
    expected = MultivariateNormal(
        to_logits @ theirs.mean, to_logits @ theirs.covariance_matrix @ to_logits.mT
    )

    weights = ours.expand(batch)
    logits = project(features, weights.sample()).detach()

    assert logits.shape == (*batch[:1], 5, 4)
    assert weights.batch_shape == batch
    actual = weights.marginal(features).log_prob(logits)
    assert_same_with_gradients(actual, expected.log_prob(logits.double()), [*leaves, features], dtype)


def exact_entropy(logits):
    alpha = [mpmath.exp(logit) for logit in logits]
    total = sum(alpha)
    parts = (mpmath.loggamma(a) - (a - 1) * (mpmath.digamma(a) - mpmath.digamma(total)) for a in alpha)
    return sum(parts) - mpmath.loggamma(total)


def exact_kl(logits, beta):
    alpha, beta = [mpmath.exp(logit) for logit in logits], [mpmath.mpf(b) for b in beta]
    parts = (
        mpmath.loggamma(b) - mpmath.loggamma(a) + (a - b) * (mpmath.digamma(a) - mpmath.digamma(sum(alpha)))
        for a, b in zip(alpha, beta, strict=True)
    )
    return sum(parts) + mpmath.loggamma(sum(alpha)) - mpmath.loggamma(sum(beta))


def assert_exact(actual, logits, formula, dtype):
    with mpmath.workdps(60):
        point, step = [mpmath.mpf(x) for x in logits.tolist()], mpmath.mpf("1e-18")
        value = formula(point)
        moved = ([x + step * (i == k) for i, x in enumerate(point)] for k in range(len(point)))
        expected = [value, *((formula(other) - value) / step for other in moved)]
    found = torch.cat([actual[None], *torch.autograd.grad(actual, logits)])
    tolerance = 1e-7 if dtype == torch.float64 else 1e-4
    assert found.dtype == dtype
    assert found.tolist() == pytest.approx([float(x) for x in expected], rel=tolerance, abs=tolerance)


LOGITS = [
    [0.0, 0.5, -1.0],
    [2.99, 3.0, 1.0],  # either side of the switch to the series
    [10.0, -3.0, 5.0],
    [20.0, 0.0, 0.0],
    [30.0, 30.0, 29.0],
    [30.0, 0.0, -30.0],
    [-30.0, -30.0, -29.0],
]


@pytest.mark.parametrize("values", LOGITS, ids=str)
def test_dirichlet_entropy(dtype, values):
    logits = torch.tensor(values, dtype=dtype, requires_grad=True)
    assert_exact(LogDirichlet(logits).entropy(), logits, exact_entropy, dtype)


@pytest.mark.parametrize("beta", [[1.0, 1.0, 1.0], [0.5, 1.0, 3.0]], ids=["flat", "uneven"])
@pytest.mark.parametrize("values", LOGITS, ids=str)
def test_dirichlet_kl(dtype, values, beta):
    logits = torch.tensor(values, dtype=dtype, requires_grad=True)
    kl = kl_divergence(LogDirichlet(logits), Dirichlet(torch.tensor(beta, dtype=dtype)))
    assert_exact(kl, logits, lambda point: exact_kl(point, beta), dtype)


def test_expanded_dirichlet_kl_has_a_gradient_for_a_learned_flat_prior(dtype):
    (logits,) = random_leaves(dtype, (5, 3))
    beta = torch.ones(3, dtype=dtype, requires_grad=True)
    q = LogDirichlet(logits).expand((2, 5))
    expected = kl_divergence(Dirichlet(logits.double().exp()), Dirichlet(beta.double())).expand(2, 5)
    assert isinstance(q, LogDirichlet)
    assert_same_with_gradients(kl_divergence(q, Dirichlet(beta)), expected, [logits, beta], dtype)


def test_dirichlet_entropy_keeps_its_gradient_after_a_look_without_one():
    q = LogDirichlet(torch.zeros(3, requires_grad=True))
    with torch.no_grad():
        q.entropy()
    assert q.entropy().requires_grad


@pytest.mark.parametrize("extreme", [31.0, 100.0, 1e4])
def test_dirichlet_stays_finite_beyond_its_limit(dtype, extreme):
    signs = torch.tensor([[1, 0, -1], [1, 1, 1], [-1, -1, -1]], dtype=dtype)
    logits = (extreme * signs).requires_grad_()
    q, at_limit = LogDirichlet(logits), LogDirichlet(30 * signs)
    prior = Dirichlet(torch.full((3,), 0.5, dtype=dtype))
    kl = kl_divergence(q, prior)
    assert kl.isfinite().all()
    assert torch.equal(kl, kl_divergence(at_limit, prior))
    assert torch.autograd.grad(kl.sum(), logits)[0].isfinite().all()
