import numpy as np
import pytest
import quick
import torch

from pyro_corrbm._core.link import Sigmoid, Softmax
from pyro_corrbm._data import inputs as pool_module
from pyro_corrbm._posterior.new_labels import NewLabels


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


def test_labels_since_the_fit_cover_their_neighbours_and_are_not_offered(classifier, blobs):
    pool = np.repeat(blobs(5, seed=1)[0], 3, 0) + 1e-3 * np.random.default_rng(0).normal(size=(60, 8))
    posterior = classifier.posterior(pool)
    first = posterior.label_next(3)["row"]
    second = posterior.label_next(3, labelled=dict.fromkeys(first, "ant"))["row"]
    assert not set(first // 3) & set(second // 3)


def test_a_new_label_moves_the_doubt_about_texts_like_it(classifier, blobs):
    new = blobs(10, seed=1)[0]
    posterior = classifier.posterior(np.vstack([new, new + 1e-3]))
    sure = posterior.to_frame(top=1).iloc[:40].query("probability > 0.7").nsmallest(1, "probability").iloc[0]
    other = posterior.classes[np.argsort(posterior.mean[sure.row])[-2]]
    agreed, contradicted = (
        posterior.label_next(None, "margin", labelled={sure.row: label})["row"].tolist().index(sure.row + 40)
        for label in (sure.label, other)
    )
    assert contradicted < agreed


@pytest.mark.parametrize("link", [Softmax(), Sigmoid()], ids=str)
def test_the_pull_of_new_labels_is_the_mode_of_their_gaussian_process(link):
    """There, the pull is the prior's variance times the likelihood's gradient, which is y − π."""
    generator = torch.Generator().manual_seed(0)
    logits, directions = torch.randn(6, 3, generator=generator), torch.randn(6, 9, generator=generator)
    directions, table = (
        torch.nn.functional.normalize(directions),
        np.eye(3, dtype=np.float32)[[0, 1, 2, 0, 0, 1]],
    )
    pull = NewLabels(np.arange(6), table).pull(logits, directions, link)
    moved = logits + (directions @ directions.T).clamp(min=0) ** 3 @ pull
    np.testing.assert_allclose(pull, 4 * (torch.tensor(table) - link(moved)), atol=0.02)


@pytest.mark.parametrize("with_labelled", [False, True])
def test_find_gives_one_class_first_and_no_labelled_or_random_text(with_labelled, blobs):
    (known, labels), (new, truth) = blobs(noise=0.3), blobs(10, seed=1, noise=0.3)
    posterior = quick.dirichlet().fit(known, labels).posterior(np.vstack([new, known][: 1 + with_labelled]))
    batch = posterior.label_next(None, "find", label="cat")
    assert len(batch) == 40 and set(truth[batch["row"][:10]]) == {"cat"} and not batch["random"].any()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"strategy": "find"}, "needs label="),
        ({"label": "cat"}, "needs label="),
        ({"strategy": "find", "label": "eel"}, "Unknown labels 'eel'"),
        ({"labelled": {60: "cat"}}, "rows from 0 to 59"),
    ],
)
def test_a_search_or_a_new_label_that_makes_no_sense_is_refused(options, problem, classifier, blobs):
    with pytest.raises(ValueError, match=problem):
        classifier.posterior(blobs()[0]).label_next(3, **options)


def test_a_label_that_was_not_asked_pulls_nothing():
    table = np.array([[1, np.nan], [0, np.nan]], np.float32)
    pull = NewLabels(np.arange(2), table).pull(torch.zeros(2, 2), torch.eye(2), Sigmoid())
    assert pull[0, 0] > 0 > pull[1, 0] and not pull[:, 1].any()
