import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import quick
import torch
from pyro import poutine
from pyro.infer import Predictive
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted
from torch.nn.modules.module import register_module_forward_hook

from pyro_corrbm import BeliefClassifier, DropoutClassifier, Encoder, SoftmaxClassifier, priors


@pytest.fixture(scope="module")
def default(blobs):
    return BeliefClassifier(encoder=None).fit(*blobs(6))


@pytest.fixture(scope="module")
def rows(corpus):
    return corpus.few_shot(2)  # with a shuffled index


@pytest.fixture(scope="module")
def on_texts(tiny_encoder, rows):
    return quick.dirichlet(encoder=tiny_encoder).fit(rows["text"], rows["label"])


def test_the_defaults_learn(default, blobs):
    X, y = blobs(50, seed=1)
    proba = default.predict_proba(X)
    assert default.classes_.tolist() == ["ant", "bee", "cat", "dog"]
    np.testing.assert_allclose(proba.sum(1), 1)
    np.testing.assert_array_equal(default.predict(X), default.classes_[proba.argmax(1)])
    assert default.score(X, y) > 0.85


@pytest.mark.parametrize("kind", [BeliefClassifier, SoftmaxClassifier, DropoutClassifier])
def test_options_are_kept_as_given_and_nothing_is_fitted(kind):
    classifier = kind(encoder="some/name", random_state=7)
    assert is_classifier(classifier)
    assert clone(classifier).get_params() == classifier.get_params()
    assert not hasattr(classifier, "classes_")
    for use in (
        check_is_fitted,
        lambda c: c.predict(["a"]),
        lambda c: c.stream(["a"]),
        lambda c: c.save("m"),
    ):
        with pytest.raises(NotFittedError):
            use(classifier)


def test_fitting_changes_no_option_and_a_clone_forgets_the_fit(default):
    assert default.get_params() == BeliefClassifier(encoder=None).get_params()
    assert not hasattr(clone(default), "classes_")


def test_nested_options_of_the_defaults_change_no_other_classifier():
    earlier = BeliefClassifier()
    changed = BeliefClassifier().set_params(prior__sigma0=7.0, encoder__max_length=20)
    assert (changed.prior.sigma0, changed.encoder.max_length) == (7.0, 20)
    assert "sigma0='auto'" in repr(earlier)
    assert "sigma0='auto'" in repr(BeliefClassifier())


def test_nested_options_leave_a_shared_prior_alone():
    shared = priors.Correlated(sigma0=3.0)
    first, second = BeliefClassifier(prior=shared), BeliefClassifier(prior=shared)
    first.set_params(prior__sigma0=9.0)
    assert (first.prior.sigma0, second.prior.sigma0) == (9.0, 3.0)
    assert first.set_params(prior=shared, prior__strength=0.1).prior.strength == 0.1
    assert shared.strength == "auto"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"prior__sigma": 1}, "Invalid parameter 'sigma'"), ({"psi__value": 1}, "no options of its own")],
)
def test_unknown_nested_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        BeliefClassifier().set_params(**options)


def test_cross_val_score_on_texts_equals_a_loop(tiny_encoder, rows):
    texts, labels = rows["text"].to_numpy(), rows["label"].to_numpy()
    classifier = quick.dirichlet(encoder=tiny_encoder)
    with pytest.warns(UserWarning, match="No class has two rows"):
        scores = cross_val_score(classifier, list(texts), list(labels), cv=2, scoring="neg_log_loss")
        train, test = next(StratifiedKFold(2).split(texts, labels))
        proba = classifier.fit(texts[train], labels[train]).predict_proba(texts[test])
    truth = np.searchsorted(classifier.classes_, labels[test])
    assert scores[0] == pytest.approx(np.log(proba[np.arange(len(test)), truth]).mean())


def test_grid_search_reaches_the_default_prior_inside_a_pipeline(blobs):
    classifier = quick.brief(prior=None, calibrate=False)
    fixed = {
        f"beliefclassifier__prior__{name}": [value] for name, value in quick.prior().get_params().items()
    }
    grid = fixed | {"beliefclassifier__prior__weight_scale": [0.01, 6.0]}
    pipeline = make_pipeline(StandardScaler(), classifier)
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss", error_score="raise").fit(*blobs(4))
    assert search.cv_results_["mean_test_score"][0] == pytest.approx(-np.log(4), abs=0.05)
    assert search.best_estimator_[-1].prior_.weight_scale == 6.0
    assert search.score(*blobs(20, seed=1)) > -0.9
    assert classifier.prior is None
    assert "BeliefClassifier" in search._repr_html_()


@pytest.mark.parametrize("convert", [list, tuple, iter, lambda c: np.array(c, dtype=str), pd.Series.to_frame])
def test_containers_of_texts_are_alike(on_texts, rows, convert):
    refitted = clone(on_texts).fit(convert(rows["text"]), convert(rows["label"]))
    np.testing.assert_array_equal(
        refitted.predict_proba(convert(rows["text"])), on_texts.predict_proba(rows["text"])
    )


def test_containers_of_vectors_are_alike(default, blobs):
    X = blobs(2, seed=1)[0]
    column = pd.Series(list(X), index=range(len(X), 0, -1))
    for form in (X.tolist(), pd.DataFrame(X), torch.tensor(X, requires_grad=True), column):
        np.testing.assert_array_equal(default.predict_proba(form), default.predict_proba(X))


@pytest.mark.parametrize(
    "convert", [list, torch.tensor, pd.Categorical, lambda y: pd.Series(y, dtype="Int64"), np.float64]
)
def test_integer_labels_come_back_as_given(blobs, convert):
    X, y = blobs(2, classes=(10, -3, 2), noise=0.1)
    classifier = quick.dirichlet().fit(X, convert(y))
    assert classifier.classes_.tolist() == [-3, 2, 10]
    assert classifier.score(X, y) == 1


def test_the_seed_decides_the_fit(blobs):
    X, y = blobs(2)
    first, again, other = (quick.brief(random_state=seed).fit(X, y).predict_proba(X) for seed in (3, 3, 4))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_fit_survives_pickling_as_parallel_searches_need(default, blobs):
    X = blobs(2)[0]
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(default)).predict_proba(X), default.predict_proba(X)
    )


def test_published_adds_nothing_and_takes_other_options():
    given = priors.Correlated(similarity="taxonomy")
    classifier = BeliefClassifier.published(sigma0=10, psi=0.01, prior=given, random_state=5)
    prior = classifier.prior
    assert (prior.sigma0, prior.weight_scale, prior.description_weight) == (10, None, 0)
    assert (classifier.psi, classifier.calibrate) == (0.01, False)
    assert (prior.similarity, classifier.random_state, given.sigma0) == ("taxonomy", 5, "auto")


def test_printing_shows_the_prior_the_guide_and_the_chosen_values(default):
    before, chosen = repr(default).split("fitted on 24 rows of 4 classes")
    assert before.strip() == repr(clone(default))
    assert "prior=Correlated(" in before and "guide=" in before
    assert f"sigma0={default.prior_.sigma0!r}" in chosen
    assert f"psi_={default.psi_:.3g}, temperature_={default.temperature_:.3g}" in chosen
    assert default._repr_mimebundle_() == {"text/plain": repr(default)}


def test_printing_abbreviates_a_matrix_and_names_the_matching_guide():
    prior = priors.Correlated(similarity=pd.DataFrame(np.eye(150)))
    assert "similarity=<150×150 matrix>" in repr(BeliefClassifier(prior=prior))
    assert "guide=Dirichlet()" in repr(BeliefClassifier(prior=priors.Dirichlet()))


def test_a_fixed_correlation_is_the_priors_and_follows_the_taxonomy(blobs):
    taxonomy = {"dog": "mammal", "ant": "insect", "cat": "mammal", "bee": "insect"}
    prior, guide = quick.prior(similarity="taxonomy"), quick.Brief(correlation="prior")
    classifier = quick.structured(taxonomy=taxonomy, prior=prior, guide=guide).fit(*blobs(2))
    expected = np.kron(np.eye(2), [[1, 0.5], [0.5, 1]])
    for frame in (classifier.prior_correlation_, classifier.correlation_):
        assert frame.index.tolist() == frame.columns.tolist() == ["ant", "bee", "cat", "dog"]
        np.testing.assert_allclose(frame, expected, atol=1e-6)


def test_the_fitted_model_and_guide_run_under_pyro(blobs):
    X, y = blobs(2)
    classifier = quick.brief(calibrate=False).fit(X, y)
    features = classifier.features(X)
    assert poutine.trace(classifier.model_).get_trace(features).nodes["logits"]["value"].shape == (8, 4)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        draws = Predictive(
            classifier.model_, guide=classifier.guide_, num_samples=300, return_sites=["logits"]
        )
        mean = draws(features)["logits"].softmax(-1).mean(0).reshape(8, 4)
    np.testing.assert_allclose(mean.detach(), classifier.predict_proba(X), atol=0.06)


def test_truncation_is_counted_and_reported_at_the_users_line(tiny_encoder):
    texts = ["the cell", "the fuel", "a cell", "fuel " * 30]
    pipeline = make_pipeline(
        quick.dirichlet(encoder=Encoder(tiny_encoder, max_length=10, long_texts="truncate"))
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        classifier = pipeline.fit(texts, ["a", "b", "a", "b"])[-1]
        classifier.predict(texts)
        classifier.conformalize(texts, ["a", "b", "a", "b"])
        list(classifier.stream(texts, chunk_size=3))
    assert classifier.n_truncated_ == 1
    reports = [(str(warning.message), warning.filename) for warning in caught]
    assert reports == 4 * [
        ("1 of 4 texts were truncated to 10 tokens. They are in rows 3 (counting from 0).", __file__)
    ]


def test_it_works_where_torch_defaults_to_float64(blobs):
    X, y = blobs()
    expected = quick.brief().fit(X, y).posterior(X)
    torch.set_default_dtype(torch.float64)
    try:
        posterior = quick.brief().fit(X, y).posterior(X)
        np.testing.assert_allclose(posterior.mean, expected.mean, atol=1e-6)
        np.testing.assert_allclose(posterior.sample(5, 0), expected.sample(5, 0), atol=1e-6)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_predict_maps_features_once_and_leaves_novelty_until_asked(default, blobs):
    X, calls = blobs(2)[0], []
    with register_module_forward_hook(lambda module, *_: calls.append(type(module).__name__)):
        default.predict(X)
        assert (calls.count("FeatureMap"), calls.count("Novelty")) == (1, 0)
        assert default.posterior(X).novelty.shape == (8,)
    assert (calls.count("FeatureMap"), calls.count("Novelty")) == (2, 1)
