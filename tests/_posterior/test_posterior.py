import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
import quick
import torch
from scipy import stats
from torch.utils._python_dispatch import TorchDispatchMode

pytestmark = pytest.mark.filterwarnings("ignore:.*not known to cover")


@pytest.fixture(scope="module")
def fits(blobs):
    X, y = blobs(3, noise=1.2)
    makers = {"structured": quick.brief, "weights": quick.weight_space, "dirichlet": quick.dirichlet}
    return {name: make().fit(X, y) for name, make in makers.items()}


@pytest.fixture(params=["structured", "weights", "dirichlet"])
def classifier(request, fits):
    return fits[request.param]


@pytest.fixture(scope="module")
def X(blobs):
    return blobs(3, seed=1, noise=1.5)[0]


def test_the_draws_average_to_the_mean(classifier, X):
    posterior = classifier.posterior(X)
    draws = posterior.sample(20000, random_state=0)
    assert draws.shape == (20000, 12, 4)
    np.testing.assert_allclose(draws.sum(-1), 1, atol=1e-5)
    np.testing.assert_allclose(draws.mean(0), posterior.mean, atol=0.015)
    np.testing.assert_array_equal(posterior.mean, classifier.predict_proba(X))


def test_draws_repeat_only_with_a_seed(classifier, X):
    posterior = classifier.posterior(X)
    np.testing.assert_array_equal(posterior.sample(20, 5), classifier.posterior(X).sample(20, 5))
    assert not np.array_equal(posterior.sample(20, 5), posterior.sample(20, 6))
    assert not np.array_equal(posterior.sample(20), posterior.sample(20))


def test_other_texts_change_a_result_only_by_rounding(classifier, X):
    together, alone = classifier.posterior(X), classifier.posterior(X[[7, 2]])
    for posterior in (together[[7, 2]], together[7:1:-5], together[np.isin(np.arange(12), [2, 7])][::-1]):
        np.testing.assert_allclose(posterior.mean, alone.mean, atol=1e-5)
        np.testing.assert_allclose(posterior.novelty, alone.novelty, atol=1e-5)
    np.testing.assert_allclose(together.mean[[7, 2]], alone.mean, atol=1e-5)
    np.testing.assert_allclose(np.array(together.interval())[:, [7, 2]], alone.interval(), atol=1e-5)
    np.testing.assert_allclose(together.uncertainty().iloc[[7, 2]], alone.uncertainty(), atol=1e-5)


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cut_equal_tails_from_the_draws(classifier, X, level):
    posterior = classifier.posterior(X)
    draws, (lower, upper) = posterior.sample(6000, random_state=0), posterior.interval(level)
    for bound, share in ((lower, (1 - level) / 2), (upper, (1 + level) / 2)):
        # In two parts, since draws near 1 tie in float32.
        assert (draws < bound).mean(0).max() < share + 0.035
        assert (draws <= bound).mean(0).min() > share - 0.035


def test_the_uncertainty_split_equals_brute_force(classifier, X):
    posterior = classifier.posterior(X)
    draws = posterior.sample(20000, random_state=0).astype(float)
    total, aleatoric = stats.entropy(draws.mean(0), axis=-1), stats.entropy(draws, axis=-1).mean(0)
    expected = pd.DataFrame({"total": total, "aleatoric": aleatoric, "epistemic": total - aleatoric})
    assert expected["epistemic"].max() > 0.04
    pd.testing.assert_frame_equal(posterior.uncertainty(), expected, atol=0.025)


def test_no_summary_holds_all_draws_of_all_texts(fits, X):
    sizes = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            sizes.append(result.numel() if torch.is_tensor(result) else 0)
            return result

    def largest(copies):
        sizes.clear()
        with Watch():
            posterior = fits["structured"].posterior(np.tile(X, (copies, 1)))
            posterior.uncertainty(), posterior.interval()
        return max(sizes)

    assert largest(60) == largest(30)


def test_credible_sets_are_the_shortest_that_reach_the_level(fits, X):
    posterior = fits["structured"].posterior(X)
    inside = np.ma.array(posterior.mean, mask=~posterior.credible_sets(0.8))
    assert (inside.sum(1) >= 0.8).all() and (inside.sum(1) - inside.min(1) < 0.8).all()


def test_to_frame_ranks_each_texts_classes(fits, X):
    posterior = fits["weights"].posterior(X)
    frame = posterior.to_frame(level=0.8)
    assert frame.columns.tolist() == ["row", "rank", "label", "probability", "lower", "upper"]
    for name, expected in zip(frame.columns[3:], [posterior.mean, *posterior.interval(0.8)], strict=True):
        np.testing.assert_array_equal(frame.pivot(index="row", columns="label", values=name), expected)
    top = posterior.to_frame(top=2)
    assert top["rank"].tolist() == [1, 2] * 12
    np.testing.assert_array_equal(top["probability"], np.sort(posterior.mean)[:, :-3:-1].ravel())


def test_frames_carry_the_texts(tiny_encoder):
    texts = ["the cell", "the fuel", "a cell", "a fuel"]
    posterior = quick.dirichlet(encoder=tiny_encoder).fit(texts, [0, 1, 0, 1]).posterior(texts)
    assert posterior[1:3].to_frame()["text"].tolist() == ["the fuel", "the fuel", "a cell", "a cell"]
    assert all(texts[row.row] == row.text for row in posterior.label_next().itertuples())


def test_copies_of_a_text_share_their_draws_when_the_weights_are_drawn(fits, X):
    draws = fits["weights"].posterior(X[[0] * 1000]).sample(5, random_state=0)
    np.testing.assert_allclose(draws[:, 0], draws[:, -1], atol=1e-5)


@pytest.mark.parametrize(
    "first_use",
    [
        lambda p: p.interval(),
        lambda p: p.to_frame(level=0.9),
        lambda p: p.outlook(),
    ],
)
def test_intervals_not_known_to_cover_warn_once_at_the_users_line(blobs, first_use):
    X, y = blobs(3)
    classifier = quick.dirichlet().fit(X, y)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        first_use(classifier.posterior(X))
        assert len(caught) == 1
        first_use(classifier.posterior(X)[:2])
        first_use(classifier.conformalize(X, y).posterior(X))
    assert [warning.filename for warning in caught] == [__file__]
    assert "guides.WeightSpace" in str(caught[0].message)


@pytest.mark.filterwarnings("error")
def test_weight_space_intervals_are_trusted_only_at_psi_one(fits, blobs, X):
    assert fits["weights"].posterior(X).intervals_cover
    fits["weights"].posterior(X).interval()
    posterior = quick.weight_space(psi=0.1).fit(*blobs(2)).posterior(X)
    assert not posterior.intervals_cover
    with pytest.warns(UserWarning, match=r"psi=0\.1 .*not known to cover"):
        posterior.interval()


@pytest.mark.parametrize("convert", [iter, list, pd.DataFrame, torch.tensor])
def test_a_stream_equals_predict_proba(fits, X, convert):
    parts = list(fits["weights"].stream(convert(X), chunk_size=5))
    assert [len(part) for part in parts] == [5, 5, 2]
    np.testing.assert_allclose(
        np.vstack([p.mean for p in parts]), fits["weights"].predict_proba(X), atol=1e-5
    )


def test_a_stream_reads_one_chunk_at_a_time_and_numbers_rows_across_chunks(fits, X):
    counter = itertools.count()
    stream = fits["dirichlet"].stream((X[0] * (np.nan if i == 8 else 1) for i in counter), chunk_size=4)
    next(stream)
    assert next(counter) == 4
    with pytest.raises(ValueError, match="in rows 7 "):
        next(stream)


@pytest.mark.parametrize(
    ("use", "name"),
    [
        (lambda p: p.interval(90), "level"),
        (lambda p: p.credible_sets(0), "level"),
        (lambda p: p.sample(0), "draws"),
        (lambda p: p.to_frame(top=-1), "top"),
        (lambda p: p.label_next(2.5), "count"),
    ],
)
def test_bad_arguments_are_named(fits, X, use, name):
    with pytest.raises(ValueError, match=f"{name} must"):
        use(fits["dirichlet"].posterior(X))


def test_copies_get_what_each_would_get_alone(classifier, X):
    rows = np.random.default_rng(0).integers(len(X), size=40)
    alone, together = classifier.posterior(X), classifier.posterior(X[rows])
    np.testing.assert_allclose(together.mean, alone.mean[rows], atol=1e-5)
    np.testing.assert_allclose(together.novelty, alone.novelty[rows], atol=1e-5)
