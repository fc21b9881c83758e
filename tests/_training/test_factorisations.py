"""The shortcuts for wide vectors, against dense references in float64."""

import numpy as np
import pytest
import torch

from pyro_corrbm import _tuned
from pyro_corrbm._features.feature_map import FeatureMap
from pyro_corrbm._features.sharing import principal_axes, shared_axes
from pyro_corrbm._model import novelty

shapes = pytest.mark.parametrize("shape", [(60, 9), (12, 40), (20, 20), (1, 5)], ids=str)


def stretched(count, dimension):
    """Some rows are repeated, so the rank is below both sizes."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(count, dimension)) * np.geomspace(1, 0.01, dimension)
    vectors[count // 2 :: 3] = vectors[0]
    return torch.tensor(vectors @ np.linalg.qr(rng.normal(size=(dimension, dimension))).Q).float()


@shapes
@pytest.mark.parametrize("in_float32_above", [0, 100])
def test_principal_axes_are_a_whole_basis_with_the_covariances_eigenvalues(
    shape, in_float32_above, monkeypatch
):
    monkeypatch.setattr("pyro_corrbm._features.sharing._SLOW_TO_FACTORISE", in_float32_above)
    vectors = stretched(*shape)
    centred = vectors - vectors.mean(0)
    axes, scatter = principal_axes(centred).double(), centred.double().T @ centred.double()
    np.testing.assert_allclose(axes.T @ axes, np.eye(shape[1]), atol=1e-5)
    expected = np.diag(np.linalg.eigvalsh(scatter))
    np.testing.assert_allclose(axes.T @ scatter @ axes, expected, atol=1e-5 * expected.max() + 1e-12)


@pytest.mark.parametrize("shape", [(60, 9), (12, 40)], ids=str)
def test_the_whitening_inverts_the_shrunken_covariance(shape):
    vectors = stretched(*shape)
    residuals = FeatureMap.of_vectors(vectors)(vectors)[:, :-1]
    covariance = (residuals.T @ residuals).double().numpy() / shape[0]
    axes = shared_axes(residuals).double().numpy()
    assert axes.shape[1] == shape[1] or 1 <= axes.shape[1] + 1 <= shape[0] / 3
    kept, elsewhere = axes @ axes.T @ covariance, np.eye(shape[1]) - axes @ axes.T
    covariance = kept + elsewhere * np.trace(covariance - kept) / max(1, shape[1] - axes.shape[1])
    shrunken = covariance + _tuned.NOVELTY_SHRINKAGE * covariance.diagonal().mean() * np.eye(shape[1])
    whitening = novelty._whitening(residuals).double().numpy()
    np.testing.assert_allclose(whitening.T @ shrunken @ whitening, np.eye(shape[1]), atol=1e-4)
