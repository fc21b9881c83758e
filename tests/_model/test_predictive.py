"""Pyro's Predictive on the public model and guide gives the posterior that the classifier reports."""

import numpy as np
import own_parts
import pandas as pd
import pyro
import pytest
import quick
import torch
from pyro import poutine
from pyro.infer import SVI, Predictive, Trace_ELBO, autoguide

from pyro_corrbm import ScaledCorrelatedNormal, SoftmaxClassifier, guides

pytestmark = pytest.mark.filterwarnings("ignore:.*not known to cover")

CLASSIFIERS = {
    "Structured": quick.structured(cv=2),
    "Diagonal": quick.structured(cv=2, guide=guides.Diagonal()),
    "LowRank": quick.structured(cv=2, guide=guides.LowRank(rank=2)),
    "WeightSpace": quick.weight_space(cv=2),
    "Dirichlet": quick.dirichlet(cv=2, psi="auto"),
    "softmax": SoftmaxClassifier(encoder=None, cv=2),
    "own guide": quick.structured(cv=2, guide=own_parts.Laplace()),
    "own guide on probabilities": quick.dirichlet(cv=2, guide=own_parts.Evidential()),
    "own guide on the weights": quick.weight_space(cv=2, guide=own_parts.MeanField()),
}
CASES = [
    *((name, False) for name in CLASSIFIERS),
    *((name, True) for name in ("Structured", "WeightSpace", "Dirichlet")),
]


@pytest.mark.parametrize(("name", "votes"), CASES)
def test_predictive_has_the_posteriors_mean_and_quantiles(name, votes, blobs):
    (X, y), new = blobs(8, noise=1.5), blobs(2, seed=1, noise=1.5)[0]
    if votes:
        y = pd.get_dummies(y) * 5 + np.random.default_rng(0).integers(4, size=(32, 4))
    classifier = CLASSIFIERS[name].fit(X, y)
    assert classifier.spread_from_votes_ == votes
    posterior = classifier.posterior(new)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        predictive = Predictive(classifier.model_, guide=classifier.guide_, num_samples=8000, parallel=True)
        sites = predictive(classifier.features(new))
    draws = (sites["probs"] if "probs" in sites else sites["logits"].softmax(-1)).reshape(8000, 8, 4).numpy()

    np.testing.assert_allclose(draws.mean(0), posterior.mean, atol=0.025)
    np.testing.assert_allclose(np.eye(4)[sites["label"].reshape(8000, 8)].mean(0), posterior.mean, atol=0.03)
    for level in (0.5, 0.9):
        for bound, below in zip(posterior.interval(level), ((1 - level) / 2, (1 + level) / 2), strict=True):
            # In ranks, where the error is the same for all widths. Draws tie with a bound near 0 or 1.
            assert (draws < bound - 1e-5).mean(0).max() < below + 0.04
            assert (draws <= bound + 1e-5).mean(0).min() > below - 0.04


def test_the_guide_is_calibrated_for_new_texts_and_as_trained_for_labelled_ones(blobs):
    classifier = quick.structured(cv=2).fit(*blobs(8, noise=1.5))
    features = classifier.features(blobs(2, seed=1)[0])
    new, labelled = (
        poutine.trace(classifier.guide_).get_trace(features, labels).nodes["logits"]["fn"]
        for labels in (None, torch.zeros(8, dtype=torch.long))
    )
    assert isinstance(new, ScaledCorrelatedNormal) and (new.scale > 1.2 * labelled.scale).all()
    torch.testing.assert_close(labelled.loc, classifier.guide_.head(features))


@pytest.mark.parametrize("name", ["Structured", "WeightSpace"])
def test_svi_trains_on_labels_that_come_by_condition(name, blobs):
    X, y = blobs(8)
    classifier = CLASSIFIERS[name].fit(X, y)
    features, wrong = classifier.features(X), (torch.tensor(classifier.classes_.searchsorted(y)) + 1) % 4
    model = poutine.condition(classifier.model_, {"label": wrong})
    svi = SVI(model, classifier.guide_, pyro.optim.Adam({"lr": 0.5}), Trace_ELBO())
    with torch.random.fork_rng(), pyro.get_param_store().scope():
        torch.manual_seed(0)
        for _ in range(60):
            svi.step(features)
        assert classifier.score(X, classifier.classes_[wrong]) > 0.8
        if name == "WeightSpace":
            assert np.isfinite(Trace_ELBO().loss(model, autoguide.AutoNormal(model), features))
