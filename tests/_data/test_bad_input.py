import random

import numpy as np
import pandas as pd
import pyro
import pytest
import quick
import torch
from scipy import sparse

from pyro_corrbm import BeliefClassifier, DropoutClassifier, Encoder, guides, load, priors
from pyro_corrbm._features.encoder import LoadedEncoder

TEXTS, LABELS = ["the cell", "the fuel", "a cell", "a fuel"], ["a", "b", "a", "b"]


def matrix(values, labels="ab"):
    return pd.DataFrame(values, index=list(labels), columns=list(labels))


@pytest.fixture
def no_encoder(monkeypatch):
    monkeypatch.setattr(Encoder, "_load", lambda *_: pytest.fail("The encoder was loaded before the check."))


@pytest.mark.parametrize(
    ("texts", "labels", "message"),
    [
        (TEXTS, LABELS[:3], "4 texts but 3 labels"),
        (["a", None, " \n", np.nan], LABELS, "empty texts in rows 1, 2, 3"),
        (pd.Series(["a", "b", pd.NA, "d"], dtype="string"), LABELS, "empty texts in rows 2 "),
        (["a", 7, b"c", "d"], LABELS, "not strings in rows 1, 2"),
        (np.ones((4, 3)), LABELS, "For vectors, use encoder=None"),
        ([], [], "no texts"),
        ("abcd", LABELS, "texts must be a list, not a single string"),
        (set(TEXTS), LABELS, "texts must be a list.*got set"),
        (dict(enumerate(TEXTS)), LABELS, "texts must be a list.*got dict"),
        (TEXTS, "abab", "labels must be a list, not a single string"),
        (TEXTS, None, "labels must be a list.*got NoneType"),
        (TEXTS, ["a", "", None, "b"], "empty labels in rows 1, 2"),
        (TEXTS, np.array([1, 2, np.nan, 1]), "empty labels in rows 2 "),
        (TEXTS, ["a", "b", 1, "b"], "all strings or all whole numbers.*rows 2 "),
        (TEXTS, [1, 2, 0.5, "b"], "all strings or all whole numbers.*rows 2, 3"),
        (TEXTS, 2 * np.eye(4), "not 0, 1 or empty"),
        (TEXTS, ["a"] * 4, "only one class, 'a'"),
        (["a"] * 2001, range(2001), "2,001 classes in 2,001 rows.*label column"),
        (["a"] * 20_002, [*range(10_001)] * 2, "10,001 classes; the limit is 10,000"),
    ],
)
def test_bad_rows(no_encoder, texts, labels, message):
    with pytest.raises((TypeError, ValueError), match=message):
        BeliefClassifier().fit(texts, labels)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"taxonomy": {"a": "x"}}, "missing from the taxonomy: 'b'"),
        ({"prior__similarity": matrix(np.eye(2), "ac")}, "missing from the similarity matrix's rows: 'b'"),
        ({"prior__similarity": matrix([[1, 0.2], [0.7, 1]])}, r"not symmetric at \('a', 'b'\)"),
        ({"prior__similarity": np.eye(2)}, "DataFrame with the labels"),
        ({"prior__similarity": "taxonomy"}, "needs the classifier's taxonomy="),
        ({"prior__sigma0": 0}, "sigma0 must be a positive number"),
        ({"prior__sigma0": -1.0}, "sigma0 must be a positive number"),
        ({"psi": 0}, "psi must be a positive number"),
        ({"psi": np.nan}, "psi must be a positive number"),
        ({"prior": priors.Correlated}, "prior must be an instance"),
        ({"guide": "diagonal"}, "guide must be an instance"),
        ({"guide": guides.Dirichlet()}, "Valid pairs"),
        ({"encoder": 3}, "encoder must be a name"),
        ({"finetune": "yes"}, "finetune must be True, False or a FineTune"),
        ({"finetune": True, "encoder": None}, "finetune needs texts"),
        ({"descriptions": ["one", "two"]}, "descriptions must be a mapping or Series"),
        ({"descriptions": pd.Series(["one", "two"], index=["a", "a"])}, "descriptions repeats 'a'"),
        ({"descriptions": {"a": " ", "b": np.nan}}, "empty or not text: 'a', 'b'"),
        ({"classes": ["a", "c"]}, "missing from classes=: 'b'"),
        ({"classes": "ab"}, "classes must be a list"),
        (
            {"classes": ["a", "b", "c"], "descriptions": {"c": "sea"}, "prior": priors.Dirichlet()},
            "need a prior with a description_weight",
        ),
    ],
)
def test_bad_options(no_encoder, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        BeliefClassifier().set_params(**options).fit(TEXTS, LABELS)


@pytest.mark.parametrize(
    ("vectors", "descriptions", "message"),
    [
        ([[0, 1], [np.nan, 1], [1, 1], [1e300, 1]], None, "NaN or infinite values in rows 1, 3"),
        ([[0, 1], [1], [1, 1], [0, 0]], None, "dense array of numbers"),
        (sparse.eye(4).tocsr(), None, "dense array of numbers"),
        (TEXTS, None, "With encoder=None"),
        (np.arange(4), None, r"shape \[row, dimension\]"),
        (np.eye(4), {"a": "words", "b": "words"}, "each description as a vector"),
        (np.eye(4), {"a": np.ones(4)}, "missing from the descriptions: 'b'"),
        (np.eye(4), {"a": np.ones(3), "b": np.full(4, np.nan)}, "not 4 finite numbers: 'a', 'b'"),
    ],
)
def test_bad_vectors(vectors, descriptions, message):
    with pytest.raises(ValueError, match=message):
        BeliefClassifier(encoder=None, descriptions=descriptions).fit(vectors, LABELS)


def test_a_vector_that_would_overflow_is_refused_by_its_row(blobs):
    vectors, labels = blobs()
    clf = quick.dirichlet().fit(vectors, labels)
    vectors[3] *= 1e25
    with pytest.raises(ValueError, match="too far from the training rows for float32 in rows 3 "):
        list(clf.stream(vectors, chunk_size=2))


def test_a_mistyped_encoder_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no encoder folder at .*minlm"):
        BeliefClassifier(encoder=tmp_path / "minlm").fit(TEXTS, LABELS)


def test_bad_rows_at_prediction_are_refused_before_any_is_encoded(tiny_encoder, monkeypatch):
    classifier = quick.dirichlet(encoder=tiny_encoder).fit(TEXTS, LABELS)
    monkeypatch.setattr(LoadedEncoder, "encode", lambda *_: pytest.fail("Encoded before the check."))
    for method in (classifier.predict, classifier.posterior, classifier.stream, classifier.conformal_sets):
        with pytest.raises(TypeError, match="single string"):
            method("the cell")
    with pytest.raises(ValueError, match="empty texts in rows 5000 "):
        classifier.predict_proba(["the cell"] * 5000 + [""])
    with pytest.raises(ValueError, match="Unknown labels 'c' in rows 3"):
        classifier.conformalize(TEXTS, ["a", "b", "a", "c"])
    with pytest.raises(ValueError, match="level must lie"):
        classifier.conformal_sets(TEXTS, level=90)


def test_vectors_of_another_length_are_refused(blobs):
    with pytest.raises(ValueError, match="5 dimensions, but the training rows have 8"):
        quick.dirichlet().fit(*blobs(2)).predict(np.ones((1, 5)))


def test_a_description_of_an_undeclared_class_is_reported(tiny_encoder):
    with pytest.warns(UserWarning, match="described but have no rows.*'c'") as caught:
        classifier = quick.dirichlet(encoder=tiny_encoder, descriptions={"c": "cell"}).fit(TEXTS, LABELS)
    assert caught[0].filename == __file__
    assert classifier.classes_.tolist() == ["a", "b"]


def test_repeated_rows_do_not_flatter_validation():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 60)), np.arange(40) % 2  # noise, which a head can learn by heart
    clf = quick.brief().fit(np.tile(X, (3, 1)), np.tile(y, 3))
    rows, labels, proba = clf.out_of_fold_
    assert rows.tolist() == list(range(40))
    assert np.mean(proba.argmax(1) == labels) < 0.7


@pytest.mark.parametrize("seed", range(20))
def test_folds_keep_repeats_together_and_each_classes_only_text_in_training(seed):
    rng = np.random.default_rng(seed)
    texts = rng.integers(25, size=30).astype(str)
    labels = np.unique(rng.integers(9, size=30), return_inverse=True)[1]
    plan = quick.dirichlet(encoder="./never-loaded", random_state=seed)._plan(
        [text + " " * rng.integers(2) for text in texts], labels
    )
    folds = [np.flatnonzero(np.isin(plan.targets.text_of_row, fold.held_out)) for fold in plan.folds]
    held_out = np.concatenate(folds)
    assert len(set(held_out)) == len(held_out)
    for fold in folds:
        assert set(texts[fold]).isdisjoint(np.delete(texts, fold))
    assert all(len(set(texts[labels == label])) > 1 for label in labels[held_out])


class Infinite(quick.StudentT):
    def build(self, context):
        class Logits(torch.nn.Module):
            def forward(self, features):
                return pyro.distributions.Normal(torch.full((context.n_classes,), 1e30), 1.0).to_event(1)

        return Logits()


def test_a_diverging_fit_says_where_and_leaves_the_earlier_fit(blobs):
    X, y = blobs(2)
    classifier = quick.brief().fit(X, y)
    before = classifier.predict_proba(X)
    with pytest.raises(FloatingPointError, match=r"diverged at step \d+ .*sigma0"):
        classifier.set_params(prior=Infinite()).fit(*blobs(2, classes=(1, 2)))
    assert classifier.classes_.tolist() == ["ant", "bee", "cat", "dog"]
    np.testing.assert_array_equal(classifier.predict_proba(X), before)


def test_two_classes_one_with_a_single_row(blobs):
    X, y = blobs(5, classes=("ant", "bee"), noise=0.2)
    kept = np.r_[np.flatnonzero(y == "ant"), np.flatnonzero(y == "bee")[0]]
    assert (
        BeliefClassifier(encoder=None, guide=quick.Brief()).fit(X[kept], y[kept]).score(X[kept], y[kept]) == 1
    )


def test_rows_grouped_by_label(blobs):
    X, y = blobs(8, noise=0.3)
    order = np.argsort(y)
    classifier = quick.brief().fit(X[order], y[order])
    held_out = classifier.out_of_fold_
    assert (classifier.classes_[held_out.proba.argmax(1)] == y[order][held_out.rows]).mean() > 0.9


def test_identical_descriptions_still_leave_two_classes_apart(blobs):
    X, y = blobs(3, noise=0.2)
    descriptions = {label: X[y == label].mean(0) for label in ("ant", "cat", "dog")}
    prior = quick.prior(similarity="descriptions", strength=0.75, description_weight=4.0)
    classifier = quick.brief(descriptions=descriptions | {"bee": descriptions["ant"]}, prior=prior).fit(X, y)
    assert classifier.prior_correlation_.loc["ant", "bee"] == pytest.approx(0.75, abs=1e-5)
    assert classifier.score(X, y) == 1


def test_a_matrix_is_matched_by_label_on_each_axis(blobs):
    expected = matrix([[1, 0.6, 0.1], [0.6, 1, -0.2], [0.1, -0.2, 1]], "abc")
    prior = quick.prior(similarity=expected.loc[list("cab"), list("bca")])
    classifier = quick.brief(prior=prior).fit(*blobs(2, classes=tuple("bac")))
    np.testing.assert_allclose(classifier.prior_correlation_, expected, atol=1e-6)


def test_two_fitted_models_share_nothing(blobs):
    X, y = blobs(2)
    first = quick.brief().fit(X, y)
    before = first.predict_proba(X)
    second = quick.brief().fit(X, y[::-1])
    np.testing.assert_array_equal(first.predict_proba(X), before)
    assert np.abs(second.predict_proba(X) - before).max() > 0.1


def generator_states():
    numpy_state = np.random.get_state()
    return random.getstate(), numpy_state[1].tolist(), numpy_state[2], torch.get_rng_state().tolist()


@pytest.mark.parametrize("make", [quick.brief, quick.dirichlet, quick.weight_space, DropoutClassifier])
def test_the_users_generators_and_parameter_store_are_untouched(make, tiny_encoder, tmp_path):
    store = pyro.get_param_store()
    with store.scope():
        pyro.param("weights", torch.ones(2))
        before = generator_states()
        classifier = make(encoder=tiny_encoder, random_state=None).fit(TEXTS, LABELS)
        posterior = classifier.posterior(TEXTS)
        posterior.sample(3), posterior.uncertainty(), posterior.to_frame()
        classifier.save(tmp_path)
        load(tmp_path, guide=classifier.get_params().get("guide")).predict(TEXTS)
        assert generator_states() == before
        assert {name: value.tolist() for name, value in store.items()} == {"weights": [1, 1]}
