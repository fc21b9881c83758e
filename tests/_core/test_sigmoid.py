"""The mathematics of several labels a text, against independent answers."""

import numpy as np
import pytest
import torch
from scipy.optimize import brentq, minimize
from scipy.special import expit, log_expit
from scipy.stats import beta, norm
from sklearn.metrics import precision_recall_curve

from pyro_corrbm._core.distributions import Indicators
from pyro_corrbm._core.label_decisions import f1_threshold
from pyro_corrbm._core.link import Sigmoid
from pyro_corrbm._model.label_shares import draw_audited, draw_unaudited
from pyro_corrbm._training.label_calibration import own_lines, shared_line


def counted(labels):
    return torch.stack([labels, torch.ones_like(labels)], 1).float()


def test_indicators_are_bernoulli_where_they_were_asked():
    logits, labels = (
        torch.tensor([[-40.0, 0.3, 40.0], [1.0, -2.0, 3.0]]),
        torch.tensor([[1, 0, 0], [0, np.nan, 1]]),
    )
    each = torch.distributions.Bernoulli(logits=logits).log_prob(labels.nan_to_num()) * ~labels.isnan()
    torch.testing.assert_close(Indicators(logits).log_prob(labels), each.sum(1))
    masses = 2 * torch.stack([labels.nan_to_num(), ~labels.isnan()], 1)
    torch.testing.assert_close(Indicators(logits, counted=True).log_prob(masses), 2 * each.sum(1))


@pytest.mark.parametrize("spread", [0.1, 2.0, 6.0, 30.0])
def test_the_location_gives_the_mean_in_float32(spread):
    means, points = [1e-6, 0.01, 0.3, 0.5, 0.999], spread * norm.ppf((np.arange(512) + 0.5) / 512)
    expected = [brentq(lambda f, mean=mean: expit(f + points).mean() - mean, -200, 200) for mean in means]
    deviations = torch.tensor(points).float()[None, :, None].expand(1, -1, len(means))
    found = Sigmoid().location_for(torch.tensor([means]), deviations)[0]
    np.testing.assert_allclose(found, expected, atol=0.05, rtol=0.01)


@pytest.mark.parametrize(("slope", "shift"), [(1.0, 0.0), (0.1, -2.0), (3.0, 4.0)])
def test_the_shared_line_is_the_penalised_logistic_regression(slope, shift):
    rng = np.random.default_rng(0)
    true = rng.normal(-2, 2, (3000, 4))
    logits, labels = (true - shift) / slope, 1.0 * (rng.random(true.shape) < expit(true))
    best = minimize(lambda p: -log_expit((2 * labels - 1) * (p[0] * logits + p[1])).sum(), [slope, shift]).x
    found = shared_line(torch.tensor(logits).float(), counted(torch.tensor(labels)))
    np.testing.assert_allclose([found.slope.item(), found.shift.item()], best, atol=0.06, rtol=0.03)


def test_labels_depart_from_the_line_as_far_as_their_evidence_says():
    rng = np.random.default_rng(0)
    logits = rng.normal([-1.0] * 8 + [-11.0], 2, (2000, 9))  # the last label all but never occurs

    def lines(slopes):
        labels = rng.random(logits.shape) < expit(slopes * logits)
        return own_lines(torch.tensor(logits).float(), counted(torch.tensor(labels)))

    np.testing.assert_allclose(lines(1.0).slope, 1, atol=0.03)
    slopes = np.r_[np.linspace(0.4, 2, 8), 1]
    np.testing.assert_allclose(lines(slopes).slope, slopes, rtol=0.15)


def test_the_threshold_is_half_the_best_f1_and_nearly_reaches_it():
    rng = np.random.default_rng(0)
    labels = 1.0 * (rng.random((4000, 5)) < (proba := expit(rng.normal(-3, 2, (4000, 5)))))
    precision, recall, _ = precision_recall_curve(labels.ravel(), proba.ravel())
    best, threshold = (
        np.nanmax(2 * precision * recall / (precision + recall + 1e-12)),
        f1_threshold(labels, proba, np.ones(4000)),
    )
    assert threshold == pytest.approx(best / 2, abs=1e-3)
    assert 2 * labels[proba >= threshold].sum() / (labels.sum() + np.sum(proba >= threshold)) > best - 0.01


def test_with_one_stratum_an_audit_gives_about_jeffreys_interval():
    counts = (np.array([[value]]) for value in (1e6, 0.1, 300.0, 30.0))
    share, draws = draw_audited(*counts, 20_000, np.random.default_rng(0))
    assert share == pytest.approx(0.1)
    np.testing.assert_allclose(np.quantile(draws, [0.05, 0.95]), beta.interval(0.9, 30.5, 270.5), atol=0.002)


def test_without_an_audit_a_move_is_the_adjusted_mean_and_a_blind_label_stays_in_doubt():
    # The labels have 20%. The first one's probability is 0.7 with it and 0.05 without, the other's 0.2.
    held_out = 1e6 * np.array([[[0.8, 0.8], [0.04, 0.16]], [[0.2, 0.2], [0.14, 0.04]]])
    means = np.array([[0.4 * 0.7 + 0.6 * 0.05, 0.2]])
    draws = draw_unaudited(np.array([1e4]), means, held_out, 4000, np.random.default_rng(0))[:, 0]
    lower, median, upper = np.quantile(draws, [0.05, 0.5, 0.95], axis=0)
    np.testing.assert_allclose(median, [0.4, 0.2], atol=0.005)
    assert upper[0] - lower[0] < 0.03 and upper[1] - lower[1] > 0.3
