import arviz as az
import numpy as np
import pytest
import torch
import xarray as xr
from posterior_support import normal_posterior

from pyro_corrbm import diagnostics
from pyro_corrbm._core.logits import NormalLogits

GROUPS = ["posterior", "posterior_predictive", "prior", "constant_data", "observed_data"]
WORDS = np.array(["café", "costs $5", "zebra"], dtype=object)
TEXTS = ["same", "same", "naïve 猫", "nul \0 and \ud800"]
LOCATION = [[2.0, 0, -1], [0, 1, 0], [-3, 0, 3], [0, 0, 0]]


@pytest.fixture(scope="module")
def posterior():
    return normal_posterior(LOCATION, WORDS, TEXTS)


def test_the_groups_hold_the_posterior_the_prior_and_the_labels(posterior):
    data = posterior.to_arviz(["zebra", "café", "zebra", "costs $5"], draws=2000)
    assert isinstance(data, az.InferenceData if az.__version__.startswith("0.") else xr.DataTree)
    assert data.posterior["probs"].dims == ("chain", "draw", "text", "class")
    assert data.posterior["content"].values[:3].tolist() == TEXTS[:3]
    assert data.observed_data["label"].values.tolist() == [2, 0, 2, 1]
    np.testing.assert_array_equal(data.constant_data["mean_probs"], posterior.mean)
    np.testing.assert_allclose(data.posterior["probs"][0], posterior.sample(2000, random_state=0), atol=1e-6)
    np.testing.assert_allclose(data.posterior["logits"].mean(["chain", "draw"]), LOCATION, atol=0.05)
    np.testing.assert_allclose(data.prior["logits"].std(["chain", "draw"]), 3, atol=0.2)
    np.testing.assert_allclose(data.prior["probs"].mean(["chain", "draw"]), 1 / 3, atol=0.04)
    shares = np.eye(3)[data.posterior_predictive["label"].values[0]].mean(0)
    np.testing.assert_allclose(shares, posterior.mean, atol=0.04)


def test_each_replicated_label_comes_from_its_own_draw():
    data = normal_posterior(LOCATION, WORDS, scale=1e4).to_arviz(draws=50)
    agreement = data.posterior_predictive["label"].values == data.posterior["probs"].values.argmax(-1)
    assert agreement.mean() > 0.98


def test_a_seed_fixes_every_group_and_the_prior_has_its_own_noise(posterior):
    state = torch.get_rng_state()
    first, again, other = (posterior.to_arviz(random_state=seed) for seed in (1, 1, 2))
    for group, name in [("posterior", "logits"), ("prior", "logits"), ("posterior_predictive", "label")]:
        assert first[group][name].equals(again[group][name])
        assert not first[group][name].equals(other[group][name])
    assert abs(xr.corr(first.prior["logits"], first.posterior["logits"], dim="draw")).max() < 0.3
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(("classes", "texts"), [(WORDS, TEXTS), (np.array([30, 10, 20]), None)])
def test_a_netcdf_round_trip_changes_nothing(classes, texts, tmp_path):
    data = normal_posterior(LOCATION, classes, texts).to_arviz(classes[[2, 0, 2, 1]], draws=20)
    data.to_netcdf(str(tmp_path / "posterior.nc"))
    loaded = az.from_netcdf(str(tmp_path / "posterior.nc"))
    for group in GROUPS:
        for name in data[group].data_vars:
            xr.testing.assert_identical(loaded[group][name], data[group][name])
    assert loaded.posterior.attrs["intervals_cover"] == 1
    assert diagnostics.predictive_check(loaded).equals(diagnostics.predictive_check(data))
    assert diagnostics.coverage(loaded, per_class=True).equals(diagnostics.coverage(data, per_class=True))


def test_arviz_summarises_the_export(posterior):
    summary = az.summary(posterior.to_arviz(draws=1000), var_names=["probs"], kind="stats")
    assert float(summary.loc["probs[2, zebra]", "mean"]) == pytest.approx(posterior.mean[2, 2], abs=0.02)


def test_an_export_that_is_too_large_is_refused_before_any_draw(posterior, monkeypatch):
    monkeypatch.setattr(NormalLogits, "sample", None)
    with pytest.raises(ValueError, match=r"19\.2 GB.*2 GB.*posterior\[rows\].*draws="):
        posterior.to_arviz(draws=10**8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": ["zebra"]}, "1 labels, but the posterior has 4 texts"),
        ({"labels": ["zebra", "zebra", "okapi", "zebra"]}, "Unknown labels 'okapi' in rows 2"),
        ({"draws": 0}, "draws must be a whole number"),
    ],
)
def test_bad_arguments_are_named(posterior, options, message):
    with pytest.raises(ValueError, match=message):
        posterior.to_arviz(**options)
