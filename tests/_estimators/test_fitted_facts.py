"""What a fitted classifier and a saved one say of themselves."""

import numpy as np
import pytest
import quick

from pyro_corrbm import metrics, model_info


@pytest.fixture(scope="module")
def fitted(blobs):
    X, y = blobs(10)
    keep = (y != "ant") | (np.cumsum(y == "ant") <= 5)
    return quick.dirichlet().fit(X[keep], y[keep]), X[keep], y[keep]


def test_the_facts_are_those_of_the_rows(fitted, tmp_path):
    clf, X, _ = fitted
    assert (clf.n_rows_, clf.spread_from_votes_, clf.out_of_fold_weights_) == (35, False, None)
    np.testing.assert_allclose(clf.class_shares_, np.array([5, 10, 10, 10]) / 35, rtol=1e-6)
    assert clf.summary()["Classes"] == "4, with 5 to 10 training texts each"
    assert not clf.posterior(X).outlook_is_reliable
    clf.save(tmp_path / "model")
    assert model_info(tmp_path / "model") == {"classes": clf.classes_.tolist(), "n_rows": 35, "columns": {}}


def test_a_prediction_is_explained_against_any_class(fitted):
    clf, X, _ = fitted
    least_likely = clf.classes_[clf.predict_proba(X).argmin(1)]
    usual, against = clf.explain(X), clf.explain(X, against=least_likely)
    assert against["runner_up"].tolist() == least_likely.tolist()
    assert against["label"].equals(usual["label"]) and (against["margin"] > usual["margin"]).all()


@pytest.mark.filterwarnings("ignore")
def test_shares_of_an_iterator_are_those_of_its_texts(fitted):
    clf, X, _ = fitted
    streamed = clf.estimate_shares(iter(X), sample_weight=np.ones(35))
    np.testing.assert_array_equal(streamed.draws, clf.estimate_shares(X).draws)
    for count in (34, 36):
        with pytest.raises(ValueError, match=f"35 texts but {count} groups or weights"):
            clf.estimate_shares(iter(X), sample_weight=np.ones(count))


def test_the_standard_error_of_accuracy_is_the_binomial_one():
    labels, proba = np.arange(400) % 5 == 0, np.tile([0.7, 0.3], (400, 1))
    errors = metrics.standard_errors(labels, proba, classes=[False, True])
    assert errors["accuracy"] == pytest.approx((0.8 * 0.2 / 400) ** 0.5, rel=0.15)
