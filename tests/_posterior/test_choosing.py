import numpy as np
import pytest
import quick

from pyro_corrbm._data import inputs as pool_module


@pytest.fixture(scope="module")
def classifier(blobs):
    return quick.dirichlet().fit(*blobs())


@pytest.mark.parametrize("count", [5, 40, 1000, None])
def test_no_copy_or_labelled_text_is_picked(count, classifier, blobs):
    new = blobs(10, seed=1)[0]
    rows = classifier.posterior(np.vstack([blobs()[0], new, new[::-1]])).label_next(count)["row"]
    assert rows.is_unique and len(rows) == min(count or 40, 40) and rows.between(60, 99).all()


def test_nothing_is_left_when_all_texts_are_labelled(classifier, blobs):
    assert classifier.posterior(blobs()[0]).label_next(3).empty


def test_a_crowd_of_doubtful_texts_gets_one_pick_and_an_outlier_none(blobs):
    rng, axes = np.random.default_rng(0), np.eye(8)
    classifier = quick.dirichlet().fit(axes[[0, 1] * 10] + 0.05 * rng.normal(size=(20, 8)), [0, 1] * 10)
    middle = axes[:2].mean(0)
    places = np.vstack([middle + axes[2:4], axes[0], middle + axes[4]]).repeat([30, 20, 100, 1], 0)
    pool = places + 0.01 * rng.normal(size=places.shape)
    first, second = classifier.posterior(pool).label_next(2)["row"]
    assert first < 30 <= second < 50


def test_a_batch_may_be_larger_than_the_sample_that_is_compared(classifier, blobs, monkeypatch):
    monkeypatch.setattr(pool_module, "MOST_POOLED", 10)
    assert classifier.posterior(blobs(10, seed=1)[0]).label_next(25)["row"].nunique() == 25


def test_an_unknown_strategy_is_refused(classifier, blobs):
    with pytest.raises(ValueError, match="'coverage' or 'margin'"):
        classifier.posterior(blobs()[0]).label_next(3, "entropy")
