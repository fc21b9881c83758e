from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from pyro_corrbm._posterior import thresholds
from pyro_corrbm._posterior.abstention import chance_of_so_few
from pyro_corrbm._training.result import HeldOut


def rows(count, seed, overconfidence=1.0):
    """Top probabilities are even from ½ to 1, so those past t err at overconfidence · (1 − t) / 2."""
    rng = np.random.default_rng(seed)
    top = rng.uniform(0.5, 1, count)
    wrong = rng.random(count) < overconfidence * (1 - top)
    return HeldOut(np.arange(count), wrong.astype(int), np.c_[top, 1 - top], np.zeros(count))


@pytest.mark.parametrize(("errors", "count"), [(0, 1), (0, 45), (3, 100), (7, 7), (4900, 100_000)])
def test_the_binomial_tail_is_scipys(errors, count):
    assert chance_of_so_few(errors, count, 0.05) == pytest.approx(binom.cdf(errors, count, 0.05))


@pytest.mark.filterwarnings("ignore:No threshold")
@pytest.mark.parametrize("overconfidence", [1.0, 1.8])
def test_the_rate_is_kept_with_the_stated_confidence_and_else_about_half_the_time(overconfidence):
    found = {
        confidence: np.array(
            [
                thresholds.abstention_threshold(rows(800, seed, overconfidence), 0.1, confidence)
                for seed in range(200)
            ]
        )
        for confidence in (0.9, None)
    }
    exceeded = {key: np.mean(overconfidence * (1 - values) / 2 > 0.1) for key, values in found.items()}
    assert exceeded[0.9] <= 0.12 and exceeded[None] > 0.3
    assert np.isfinite(found[0.9]).mean() > 0.3


@pytest.mark.filterwarnings("ignore:No threshold")
def test_rows_that_chose_the_best_of_several_options_still_keep_the_rate():
    best = [
        min((rows(400, 5 * seed + option) for option in range(5)), key=lambda own: own.labels.sum())
        for seed in range(200)
    ]
    exceeded = {
        reused: np.mean(
            [thresholds.abstention_threshold(replace(own, reused=reused), 0.2, 0.9) < 0.6 for own in best]
        )
        for reused in (False, True)
    }
    assert exceeded[True] <= 0.12 < exceeded[False]


def test_it_says_about_how_many_labels_would_support_a_rate():
    with pytest.warns(UserWarning, match="more random labels") as caught:
        assert thresholds.abstention_threshold(rows(100, 0), 0.05, 0.9) == np.inf
    more = int(str(caught[0].message).split("About ")[1].split()[0].replace(",", ""))
    with pytest.warns(UserWarning, match="No threshold"):
        supported = [
            thresholds.abstention_threshold(rows(100 + more, seed), 0.05, 0.9) < 1 for seed in range(100)
        ]
    assert 0.15 < np.mean(supported) < 0.85


def test_no_number_of_labels_is_promised_where_the_surest_texts_err_too_often():
    weak = HeldOut(np.arange(100), np.arange(100) % 2, np.tile([0.6, 0.4], (100, 1)), np.zeros(100))
    with pytest.warns(UserWarning, match="model itself must improve"):
        thresholds.abstention_threshold(weak, 0.05, 0.9)


def test_the_range_of_errors_holds_at_its_level():
    rng = np.random.default_rng(0)
    ranges = np.array([thresholds.error_range(rows(300, seed), 0.8, 500, 0.9) for seed in range(300)])
    errors = rng.binomial(500, 0.1, 300)
    assert 0.86 < np.mean((ranges[:, 0] <= errors) & (errors <= ranges[:, 1])) < 0.96
    assert thresholds.error_range(rows(300, 0), 0.8, 0, 0.9) == (0, 0)
