import numpy as np
import pytest
from scipy.stats import kstest

from pyro_corrbm._data.inputs import digests
from pyro_corrbm._data.random_sample import find_sample, next_of_sample
from pyro_corrbm._utils.hashing import places

POOL = digests([f"text {number}" for number in range(4000)])
NONE = POOL[:0]


def project(pool, rounds, seed, skipped=0.0, labelled=NONE, drawn=NONE):
    """Rounds of 10 random and 30 other texts. Some texts are never labelled, and stay in the pool."""
    rng = np.random.default_rng(seed)
    refused = pool[rng.random(len(pool)) < skipped]
    for _ in range(rounds):
        rest = np.setdiff1d(pool, labelled)
        sample = find_sample(labelled, rest)
        random = rest[next_of_sample(rest, labelled[sample.texts] if sample else NONE, 10, len(labelled))]
        batch = np.append(random, rng.choice(np.setdiff1d(rest, random), 30, replace=False))
        labelled, drawn = np.append(labelled, np.setdiff1d(batch, refused)), np.append(drawn, random)
    return labelled, np.intersect1d(drawn, labelled)


def test_places_are_uniform_and_ignore_white_space():
    assert kstest(places(POOL), "uniform").pvalue > 0.01
    assert places(digests([" text 7\n"])) == places(POOL)[7]


@pytest.mark.parametrize("with_pool", [True, False])
@pytest.mark.parametrize(("skipped", "earlier"), [(0, 0), (0.25, 0), (0, 300)])
@pytest.mark.parametrize("seed", range(3))
def test_the_random_rows_are_known_again(seed, skipped, earlier, with_pool):
    labelled, drawn = project(POOL, 12, seed, skipped, POOL[:earlier])
    sample = find_sample(labelled, np.setdiff1d(POOL, labelled) if with_pool else NONE)
    found = labelled[sample.texts]
    assert len(drawn) > 100 * (1 - skipped) ** 2  # so skipped texts do not stop the sample
    assert np.isin(drawn, found).mean() > 0.9
    # Others join only as the front passes them, which is at their rate in the pool.
    assert np.isin(found, drawn, invert=True).mean() < 2 * len(labelled) / len(POOL)
    assert sample.unanswered == pytest.approx(skipped * with_pool, abs=0.1)


def test_a_pool_that_grows_leaves_gaps_that_later_rounds_fill():
    labelled, drawn = project(POOL[:2000], 4, 0)
    assert find_sample(labelled, np.setdiff1d(POOL, labelled)).unanswered == pytest.approx(0.5, abs=0.1)
    labelled, _ = project(POOL, 12, 1, labelled=labelled, drawn=drawn)
    sample = find_sample(labelled, np.setdiff1d(POOL, labelled))
    assert sample.unanswered < 0.15
    assert np.isin(labelled[sample.texts], POOL[2000:]).mean() == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(("labels", "others"), [(12, 0), (300, 0), (60, 500), (500, 60)])
def test_labels_that_ignore_the_order_are_not_taken_for_a_project(labels, others):
    rng = np.random.default_rng(0)
    for _ in range(300):
        texts = rng.permutation(POOL)
        assert find_sample(texts[:labels], texts[labels : labels + others]) is None
