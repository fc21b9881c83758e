import numpy as np
import pyro
import pytest
import quick
import torch
from pyro import poutine
from pyro.infer import MCMC, NUTS

from pyro_corrbm import BeliefClassifier, guides, priors

TRUE_WEIGHTS = np.array([[1.5, -1.0, 0.0], [0.0, 1.0, -1.0]])


def simulated(count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 2))
    return X, (X @ TRUE_WEIGHTS + rng.gumbel(size=(count, 3))).argmax(1)


def fitted(count):
    return BeliefClassifier(
        cv=quick.ONE_FOLD,
        encoder=None,
        taxonomy={0: "a", 1: "a", 2: "b"},
        prior=priors.Correlated(similarity="taxonomy", strength=0.5, sigma0=2.0),
        guide=guides.WeightSpace(),
        calibrate=False,
    ).fit(*simulated(count))


@pytest.fixture(scope="module")
def clf():
    return fitted(80)


def spread(clf, X):
    """The standard deviation of each text's log odds, [text]."""
    logs = np.log(clf.posterior(X).sample(2000, random_state=0))
    return (logs - logs.mean(-1, keepdims=True)).std(0).mean(-1)


def test_it_agrees_with_nuts_on_the_same_model(clf):
    X, y = simulated(80)
    with torch.random.fork_rng(), pyro.validation_enabled(False):
        torch.manual_seed(0)
        chain = MCMC(NUTS(clf.model_, max_tree_depth=4), 400, warmup_steps=100, disable_progbar=True)
        chain.run(clf.features(X), torch.tensor(y))
    assert chain.diagnostics()["weights"]["r_hat"].max() < 1.1

    new = simulated(30, seed=1)[0]
    exact = (clf.features(new) @ chain.get_samples()["weights"]).softmax(-1).numpy()
    draws = clf.posterior(new).sample(4000, random_state=0)
    assert np.abs(draws.mean(0) - exact.mean(0)).mean() < 0.01
    ratio = draws.std(0) / exact.std(0)
    assert 0.85 < np.median(ratio) < 1.1
    assert ratio.min() > 0.55
    assert ratio.max() < 1.5


def test_the_spread_shrinks_with_evidence(clf):
    new = simulated(30, seed=1)[0]
    # Sixteen times the rows: a quarter of the spread.
    assert np.mean(spread(fitted(1280), new) / spread(clf, new)) == pytest.approx(0.25, abs=0.06)


def test_the_spread_grows_away_from_the_evidence(clf):
    near, edge, far = spread(clf, np.array([[0, 0], [2, 2], [8, 8]]))
    assert 2 * near < edge < far / 2


def test_the_prior_on_the_weights_gives_the_published_prior_on_logits(clf):
    new = simulated(1, seed=1)[0]
    logits = clf.posterior(new).to_arviz(draws=3000).prior["logits"].values[0, :, 0]
    p0 = np.array([[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]])
    np.testing.assert_allclose(np.cov(logits.T) / (2.0 * clf.features(new).norm().item()) ** 2, p0, atol=0.08)


def test_one_draw_shares_its_weights_among_the_texts(clf):
    a, b = simulated(2, seed=1)[0]
    X = np.array([a, b, (a + b) / 2])
    logits = clf.posterior(X).to_arviz(draws=4000).posterior["logits"].values[0]
    np.testing.assert_allclose(logits[:, :2].mean(1), logits[:, 2], atol=1e-4)

    # Across texts and classes, they vary as the Pyro guide's own weights make them.
    features = clf.features(X)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        weights = poutine.trace(clf.guide_).get_trace(features).nodes["weights"]["fn"].sample((20000,))
    expected = np.cov((features @ weights).flatten(1).T)
    np.testing.assert_allclose(np.cov(logits.reshape(4000, -1).T), expected, atol=0.08 * expected.max())


def test_a_seed_gives_the_same_weights_whatever_the_texts(clf):
    X = simulated(50, seed=1)[0]
    together, alone = (clf.posterior(rows).sample(20, random_state=3) for rows in (X, X[9:10]))
    np.testing.assert_allclose(alone[:, 0], together[:, 9], atol=1e-5)


def test_a_separate_weight_penalty_is_refused():
    clf = BeliefClassifier(
        cv=quick.ONE_FOLD,
        encoder=None,
        prior=priors.Independent(weight_scale=1.0),
        guide=guides.WeightSpace(),
    )
    with pytest.raises(ValueError, match="sigma0 is the scale of the weights"):
        clf.fit(*simulated(20))


def test_without_calibration_its_intervals_are_not_said_to_cover():
    with pytest.warns(UserWarning, match="calibrate=False"):
        fitted(20).posterior(np.zeros((1, 2))).interval()
