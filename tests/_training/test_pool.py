"""Fits with unlabelled texts, and with no labels at all."""

import numpy as np
import pandas as pd
import pytest
import quick
import torch
from sklearn.base import clone
from sklearn.covariance import shrunk_covariance

from pyro_corrbm import BeliefClassifier, DropoutClassifier, FineTune, SoftmaxClassifier, guides, load, priors
from pyro_corrbm._data import inputs as pool_module
from pyro_corrbm._training.pool import discriminants

pytestmark = pytest.mark.filterwarnings("ignore:.*were truncated", "ignore:No epoch")

NAMES = tuple("abcdef")
FIXED = {"similarity": "centroids", "strength": 0.5, "sigma0": 30.0}
ON_VECTORS = {
    "default": BeliefClassifier(encoder=None),
    "diagonal": quick.structured(guide=guides.Diagonal()),
    "low rank": quick.structured(guide=guides.LowRank()),
    "weight space": quick.weight_space(),
    "dirichlet": quick.dirichlet(),
    "own prior": quick.brief(prior=quick.StudentT()),
    "softmax": SoftmaxClassifier(encoder=None),
}


@pytest.fixture(scope="module")
def draw(blobs):
    """Clusters that are clear from many texts, and unclear from two."""
    return lambda per_class, seed: blobs(per_class, NAMES, seed, dimension=64, noise=2.2)


@pytest.mark.parametrize("name", ON_VECTORS)
def test_every_classifier_gains_from_a_clustered_pool_and_saves_it(name, draw, tmp_path):
    training, pool, new = draw(2, 0), draw(100, 1)[0], draw(100, 2)
    without = clone(ON_VECTORS[name]).fit(*training)
    classifier = clone(without).fit(*training, unlabelled=pool)
    assert without.pool_weight_ == 0 < classifier.pool_weight_
    assert classifier.score(*new) > without.score(*new) + 0.03
    classifier.save(tmp_path, with_rows=True)
    loaded = load(tmp_path, **{"prior": quick.StudentT(), "guide": quick.Brief()} if "own" in name else {})
    np.testing.assert_array_equal(loaded.predict_proba(pool), classifier.predict_proba(pool))
    assert loaded.pool_weight_ == classifier.pool_weight_
    pd.testing.assert_frame_equal(*(own.posterior(pool).label_next(5) for own in (loaded, classifier)))


@pytest.mark.parametrize("finetune", [False, FineTune(epochs=1)])
def test_a_pool_goes_with_dropout_and_fine_tuning(finetune, tiny_encoder, corpus, monkeypatch):
    monkeypatch.setattr("pyro_corrbm._training.search.beats", lambda *losses, **_: True)
    rows, pool = corpus.few_shot(5), corpus.test["text"][:40]
    classifier = DropoutClassifier(encoder=tiny_encoder, draws=2, finetune=finetune, words=1.0)
    classifier.fit(rows["text"], rows["label"], unlabelled=pool)
    assert classifier.pool_weight_ > 0
    assert classifier.posterior(pool).label_next(7)["row"].nunique() == 7


def test_a_pool_that_shows_no_gain_leaves_the_fit_alone():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(500, 6)) + 4 * np.eye(6)[rng.integers(6, size=500)]
    training = vectors[:200], rng.integers(2, size=200)  # the labels do not follow the clusters
    classifier = quick.dirichlet().fit(*training, unlabelled=vectors[200:])
    assert classifier.pool_weight_ == 0
    np.testing.assert_array_equal(
        classifier.predict_proba(vectors), quick.dirichlet().fit(*training).predict_proba(vectors)
    )


def test_calibration_sees_how_sure_a_small_pool_is_of_its_own_guesses(blobs):
    training, pool, new = (blobs(rows, NAMES, seed, 300, 4.0) for seed, rows in enumerate((8, 20, 50)))
    classifier = quick.dirichlet().fit(*training, unlabelled=pool[0])
    of_pool, of_new = (classifier.predict_proba(own[0]).max(1).mean() for own in (pool, new))
    held_out = classifier.out_of_fold_.proba.max(1).mean()
    assert abs(held_out - of_pool) < abs(held_out - of_new)


def test_the_novelty_threshold_is_for_texts_that_the_pool_did_not_hold(blobs):
    gaps, draw = [], lambda count, seed: blobs(count, NAMES, seed, dimension=200, noise=4.0)
    for seed in (0, 3, 6):
        classifier = SoftmaxClassifier(encoder=None).fit(*draw(10, seed), unlabelled=draw(20, seed + 1)[0])
        assert classifier.pool_weight_
        new = classifier.posterior(draw(100, seed + 2)[0]).novelty
        gaps.append((new.mean() - classifier._fitted.out_of_fold.novelty.mean()) / new.std())
    assert np.mean(gaps) < 0.3


def test_copies_and_labelled_texts_in_the_pool_change_nothing(draw):
    training, pool = draw(2, 0), draw(100, 1)[0]
    padded = np.vstack([pool, training[0], pool[:1].repeat(300, 0)])
    clean, messy = (quick.dirichlet().fit(*training, unlabelled=own) for own in (pool, padded))
    assert clean.pool_weight_ > 0
    np.testing.assert_array_equal(messy.predict_proba(pool), clean.predict_proba(pool))


def test_guesses_are_not_held_out_and_do_not_narrow_the_logits(draw):
    training, pool = draw(3, 0), draw(100, 1)[0]
    without, with_pool = (quick.brief().fit(*training, unlabelled=own)._fitted for own in (None, pool))
    assert with_pool.pair.spec.pool_weight > 0
    assert with_pool.out_of_fold.rows.tolist() == list(range(18))
    assert with_pool.pair.context.counts.tolist() == [3] * 6
    torch.testing.assert_close(with_pool.calibration.width, without.calibration.width, rtol=0.5, atol=0)


def test_only_a_sample_of_a_large_pool_is_read(monkeypatch):
    monkeypatch.setattr(pool_module, "MOST_POOLED", 10)
    read, every = pool_module.pool_beside([f"text {i % 50}" for i in range(200)], ["text 3 "], seed=0)
    assert len(set(read)) == len(read) == 10 and "text 3" not in read and len(every) == 49


def test_the_directions_are_fishers(blobs):
    vectors, labels = blobs(30, seed=3)
    index = np.unique(labels, return_inverse=True)[1]
    means = np.stack([vectors[index == k].mean(0) for k in range(4)])
    within = shrunk_covariance(np.cov((vectors - means[index]).T), 0.8)
    expected = np.linalg.solve(within, (means - means.mean(0)).T)
    features = torch.nn.functional.pad(torch.tensor(vectors).float(), (0, 1), value=0.25)
    found = discriminants(features, torch.eye(4)[index], torch.ones(4, dtype=torch.bool)).numpy()
    unit = lambda columns: columns / np.linalg.norm(columns, axis=0)  # noqa: E731
    np.testing.assert_allclose(unit(found[:-1]), unit(expected), atol=1e-4)
    np.testing.assert_allclose(np.append(means.mean(0), 0.25) @ found, 0, atol=1e-5)


@pytest.mark.parametrize(
    "guide", [guides.Structured(), guides.Diagonal(), guides.LowRank(), guides.WeightSpace()]
)
def test_descriptions_alone_give_a_classifier_that_says_it_is_uncalibrated(guide, draw, tmp_path):
    (pool, truth), described = draw(60, 1), draw(4, 5)
    descriptions = {name: described[0][described[1] == name].mean(0) for name in NAMES}
    classifier = BeliefClassifier(encoder=None, classes=NAMES, descriptions=descriptions, guide=guide)
    with pytest.warns(UserWarning, match="uncalibrated"):
        classifier.fit([], [], unlabelled=pool).save(tmp_path)
    loaded = load(tmp_path)
    assert loaded.score(pool, truth) > 0.8 and "uncalibrated" in repr(loaded)
    with pytest.warns(UserWarning, match="uncalibrated"):
        loaded.posterior(pool).outlook()


@pytest.mark.filterwarnings("ignore:.*calibrated")
def test_a_project_with_meaningless_names_covers_the_pool_and_then_learns(blobs):
    pool, truth = blobs(40, NAMES, noise=0.3)
    classifier, labelled = BeliefClassifier(encoder=None, classes=NAMES), []
    for count in (8, 12):  # six of the first eight are chosen
        classifier.fit(pool[labelled], truth[labelled], unlabelled=pool)
        labelled += classifier.posterior(pool).label_next(count)["row"].tolist()
    assert set(truth[labelled[:8]]) == set(NAMES) and len(set(labelled)) == 20
    assert classifier.score(pool, truth) > 0.95


@pytest.mark.filterwarnings("ignore:.*calibrated")
@pytest.mark.parametrize("labelled", [0, 1, 2, 12])
def test_a_class_without_rows_or_description_is_known_by_its_name(labelled, tiny_encoder, corpus):
    names = sorted(set(corpus.train["label"]))
    rows = corpus.train[corpus.train["label"].isin(names[: max(1, labelled // 4)])][:labelled]
    spelt_out = {name: name.replace("_", " ") for name in names}
    prior = priors.Correlated(weight_scale=6.0, **FIXED)
    by_name, described = (
        quick.brief(encoder=tiny_encoder, classes=names, descriptions=own, prior=prior, words=False)
        .fit(rows["text"], rows["label"], unlabelled=corpus.test["text"][:30])
        .predict_proba(list(spelt_out.values()))
        for own in (None, spelt_out)
    )
    np.testing.assert_allclose(by_name.sum(1), 1, atol=1e-6)
    if labelled < 10:  # more rows may show that the names say nothing to this untrained encoder
        np.testing.assert_allclose(by_name, described)


@pytest.mark.parametrize(
    ("classifier", "message"),
    [
        (BeliefClassifier(), "classes must be named"),
        (SoftmaxClassifier(), "baselines learn from labelled rows"),
        (BeliefClassifier(classes=["a"]), "at least two"),
        (BeliefClassifier(classes=NAMES, finetune=True), "Fine-tuning needs rows"),
        (BeliefClassifier(classes=NAMES, prior=priors.Dirichlet()), "no rows"),
    ],
)
def test_what_cannot_start_without_labels_is_refused_before_encoding(classifier, message):
    with pytest.raises(ValueError, match=message):
        classifier.set_params(encoder="no/such-encoder").fit([], [], unlabelled=["a text", "another"])


def test_vectors_cannot_name_a_class_that_has_no_rows_and_no_pool(blobs):
    with pytest.raises(ValueError, match="no rows need a description: 'eel'"):
        BeliefClassifier(encoder=None, classes=["ant", "bee", "cat", "dog", "eel"]).fit(*blobs())


def test_a_bad_pool_is_named(blobs):
    with pytest.raises(ValueError, match="unlabelled have 3 dimensions"):
        quick.dirichlet().fit(*blobs(), unlabelled=np.ones((5, 3)))
    with pytest.raises((TypeError, ValueError), match="In unlabelled"):
        BeliefClassifier(encoder="no/such-encoder").fit(["a", "b"], [0, 1], unlabelled=["c", None])


def test_mostly_minus_one_is_warned_of_unless_it_is_one_of_two_classes(blobs, recwarn):
    vectors = blobs()[0]
    quick.dirichlet().fit(vectors, [-1] * 40 + [1] * 20)
    assert not [warning for warning in recwarn if "-1" in str(warning.message)]
    with pytest.warns(UserWarning, match="unlabelled="):
        quick.dirichlet().fit(vectors, [-1] * 40 + [0, 1] * 10)
