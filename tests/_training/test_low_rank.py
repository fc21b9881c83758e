"""Very many classes and very wide vectors, against the same models with whole matrices."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import quick
import torch
from torch.distributions import MultivariateNormal
from torch.testing import assert_close

from pyro_corrbm import BeliefClassifier, ScaledCorrelatedNormal, guides, likelihoods, load, metrics, priors
from pyro_corrbm._core import similarity
from pyro_corrbm._data.targets import Labels
from pyro_corrbm._export.predictor import Predictor
from pyro_corrbm._features.blocks import Inputs
from pyro_corrbm._model.spec import ModelSpec
from pyro_corrbm._training import optimisation, pool
from pyro_corrbm._training.folds import Fold
from pyro_corrbm._training.rows import Rows, Split
from pyro_corrbm._utils.matrices import LowRankMatrix
from pyro_corrbm._utils.randomness import seeded


def blobs(classes, dimension, count, noise=1.0):
    rng, labels = np.random.default_rng(0), np.arange(count) % classes
    return rng.normal(size=(classes, dimension))[labels] + noise * rng.normal(size=(count, dimension)), labels


def described_rows():
    X, y = blobs(12, 5, 66)
    with seeded(0):  # the last class has no rows
        return Rows(
            Inputs(torch.tensor(X).float()), Labels(torch.tensor(y), 13), (*range(13),), torch.randn(13, 5)
        )


def largest_tensor(classifier):
    return max(tensor.numel() for tensor in classifier._fitted.pair.state_dict().values())


def test_the_normal_with_a_low_rank_is_the_multivariate_normal():
    with seeded(0):
        loadings, loc, scale = torch.randn(7, 2), torch.randn(3, 7), torch.rand(3, 7) + 0.5
        found = ScaledCorrelatedNormal(loc, scale, similarity.correlation_root(loadings))
        draws = found.sample((40_000,))
    shared = (torch.eye(7) + loadings @ loadings.T).double()
    sizes = scale / shared.diagonal().sqrt()
    expected = MultivariateNormal(loc.double(), sizes[:, :, None] * shared * sizes[:, None])
    assert_close(found.log_prob(draws[:9]), expected.log_prob(draws[:9].double()).float())
    assert_close(found.entropy(), expected.entropy().float())
    assert_close(draws[:, 0].T.cov(), expected.covariance_matrix[0].float(), atol=0.05, rtol=0)


@pytest.mark.parametrize("source", ["centroids", ["centroids", "descriptions"], ["taxonomy", "centroids"]])
def test_within_the_rank_p0_is_the_whole_one(source):
    paths = [(f"g{at % 2}", f"h{at % 4}")[: 1 + at % 3] for at in range(13)]
    context = replace(
        described_rows().context,
        taxonomy=similarity.shared_ancestors(paths),
        ancestors=similarity.ancestors(paths),
    )
    prior = quick.prior(similarity=source, strength=0.75)
    root = prior.correlation_tril(replace(context, is_low_rank=True)).to_dense()
    assert_close(root @ root.T, prior.correlation(context).float(), atol=1e-5, rtol=0)


def test_beyond_the_rank_p0_keeps_the_leading_directions(monkeypatch):
    monkeypatch.setattr(similarity, "RANK", 2)
    context = replace(described_rows().context, is_low_rank=True)
    root = quick.prior().correlation_tril(context).to_dense()
    values, vectors = torch.linalg.eigh(0.5 * context.centroids @ context.centroids.T)
    expected = ((vectors * values)[:, -2:] @ vectors[:, -2:].T).fill_diagonal_(1)
    assert_close(root @ root.T, expected, atol=1e-5, rtol=0)


def test_the_mode_is_that_of_the_whole_p0(monkeypatch):
    monkeypatch.setattr(optimisation, "_TOLERANCE", 1e-6)
    rows, spec = described_rows(), ModelSpec(quick.prior(sigma0=1.5), guides.Structured(), 0.1)
    whole, low = (optimisation.at_mode(replace(spec, is_low_rank=own), rows) for own in (False, True))
    assert isinstance(low.prior_tril, LowRankMatrix)
    assert_close(low.guide.head(rows.features), whole.guide.head(rows.features), atol=0.02, rtol=0)


@pytest.mark.parametrize("guide", [guides.Structured(), guides.LowRank(), guides.Diagonal(), None], ids=repr)
def test_a_fit_with_a_low_rank_predicts_as_the_whole_one_and_travels(guide, monkeypatch, tmp_path):
    X, y = blobs(20, 8, 300, 0.7)
    whole, low = (quick.structured(guide=guide) if guide else quick.weight_space() for _ in range(2))
    whole.set_params(cv=quick.ONE_FOLD).fit(X[:200], y[:200])
    with monkeypatch.context() as patch:
        patch.setattr("pyro_corrbm._model.spec._MANY_CLASSES", 10)
        low.set_params(cv=quick.ONE_FOLD).fit(X[:200], y[:200])
    assert largest_tensor(low) < 20 * 20 <= largest_tensor(whole)
    assert np.abs(low.predict_proba(X[200:]) - whole.predict_proba(X[200:])).sum(1).mean() < 0.1
    np.testing.assert_allclose(low.prior_correlation_, whole.prior_correlation_, atol=1e-5)
    low.save(tmp_path / "model")
    low.export(tmp_path / "export")
    np.testing.assert_array_equal(
        load(tmp_path / "model").posterior(X[:5]).interval(), low.posterior(X[:5]).interval()
    )
    exported = Predictor(tmp_path / "export").predict_proba(X[:5])
    np.testing.assert_allclose(exported, low.predict_proba(X[:5]), atol=1e-4)


@pytest.mark.slow
def test_past_2000_classes_nothing_grows_with_their_square():
    X, y = blobs(2001, 12, 4102, 0.1)
    taxonomy = {label: f"group {label % 300}" for label in range(2001)}
    prior = quick.prior(similarity=["taxonomy", "centroids"])
    fold = [(np.arange(2001), np.arange(2001, 2101))]
    classifier = quick.structured(prior=prior, taxonomy=taxonomy, cv=fold).fit(X[:4002], y[:4002])
    assert classifier.score(X[4002:], y[4002:]) > 0.9
    assert largest_tensor(classifier) <= 2001 * similarity.RANK
    correlation = classifier.prior_correlation_.to_numpy()
    assert correlation.diagonal(300)[:1500].reshape(5, 300).mean(0).min() > 0.05  # in every group
    assert abs(correlation.diagonal(1).mean()) < 0.02
    scores = metrics.summary(
        y[4002:], classifier.predict_proba(X[4002:]), classes=range(2001), taxonomy=taxonomy
    )
    assert "outside_parent" in scores and "ranking_accuracy" not in scores
    for refused in (classifier.suspect_labels, lambda: classifier.estimate_shares(X[:5])):
        with pytest.raises(ValueError, match=r"2,001 classes, but the limit with .* is 2,000"):
            refused()


@pytest.mark.parametrize(
    "options, given, cause",
    [
        ({"prior": quick.StudentT()}, {}, "a prior or guide of your own"),
        ({"guide": quick.Brief()}, {}, "a prior or guide of your own"),
        ({"prior": priors.Correlated(similarity=pd.DataFrame())}, {}, "this similarity"),
        ({"likelihood": likelihoods.Ordinal()}, {}, "ordered classes"),
        ({"words": True}, {}, "words"),
        ({"finetune": True}, {}, "fine-tuning"),
        ({}, {"unlabelled": ["another text"]}, "unlabelled texts"),
        ({}, {"raters": ["a", "b"] * 2001}, "raters"),
    ],
)
def test_what_needs_whole_tables_is_refused_before_any_encoding(options, given, cause):
    texts, labels = [f"text {row}" for row in range(4002)], np.arange(4002) % 2001
    with pytest.raises(ValueError, match=f"the limit with {cause} is 2,000"):
        BeliefClassifier(encoder="./absent", **options).fit(texts, labels, **given)


def test_wide_vectors_need_no_square_matrix_and_predict_as_with_one(monkeypatch, tmp_path):
    X, y = blobs(3, 300, 90, 6.0)
    whole = quick.structured().fit(X[:45], y[:45])
    for module in ("_features.sharing", "_features.feature_map", "_model.novelty"):
        monkeypatch.setattr(f"pyro_corrbm.{module}.WIDE", 100)
    low = quick.structured().fit(X[:45], y[:45])
    assert largest_tensor(low) < 300 * 300 / 10 < largest_tensor(whole)
    found, expected = low.posterior(X[45:]), whole.posterior(X[45:])
    np.testing.assert_allclose(found.mean, expected.mean, atol=0.03)
    np.testing.assert_allclose(found.novelty, expected.novelty, atol=0.03)
    low.export(tmp_path / "export")
    np.testing.assert_allclose(Predictor(tmp_path / "export").predict_proba(X[45:]), found.mean, atol=1e-4)
    whole.save(tmp_path / "whole")  # as an earlier release's wide model is
    np.testing.assert_array_equal(load(tmp_path / "whole").predict_proba(X[45:]), expected.mean)


def test_modes_predict_the_same_on_narrowed_rows(monkeypatch):
    monkeypatch.setattr("pyro_corrbm._features.sharing.WIDE", 100)
    monkeypatch.setattr(optimisation, "_TOLERANCE", 1e-6)
    X, y = (torch.tensor(own) for own in blobs(3, 300, 33, 6.0))
    wide = Rows(Inputs(X[3:].float()), Labels(y[3:], 3), (0, 1, 2), X[:3].float())
    spec, logits = ModelSpec(quick.prior(description_weight=4.0), guides.Structured(), 0.1), []
    for rows in (wide, narrow := wide.narrowed()):
        split = Split.by(Fold(np.arange(20), np.arange(20, 30)), rows, {})
        logits.append(optimisation.at_mode(spec, split.training).mode(split.features).location)
    assert narrow.inputs.vectors.shape == (30, 33)
    assert_close(*logits, atol=0.01, rtol=0)


def test_the_pools_directions_are_the_same_from_few_wide_rows(monkeypatch):
    with seeded(0):
        given = torch.randn(12, 80).index_fill(1, torch.tensor(79), 0.25), torch.randn(12, 3).softmax(1)
    expected = pool.discriminants(*given, torch.ones(3, dtype=torch.bool))
    monkeypatch.setattr("pyro_corrbm._features.sharing.WIDE", 10)
    assert_close(pool.discriminants(*given, torch.ones(3, dtype=torch.bool)), expected)
