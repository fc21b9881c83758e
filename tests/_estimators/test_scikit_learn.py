import numpy as np
import pandas as pd
import pytest
import quick
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from pyro_corrbm import SoftmaxClassifier, load

TAXONOMY = {"ant": "insect", "bee": "insect", "cat": "mammal", "dog": "mammal"}
EXPECTED_FAILURES = {
    "check_dtype_object": "cells that are no numbers raise ValueError, as released, and not TypeError",
    "check_requires_y_none": "y=None raises TypeError, as released, and not ValueError",
    "check_sample_weight_equivalence_on_dense_data": (
        "it shuffles the rows and wants 1e-7, but training is in float32 and draws in the rows' order"
    ),
    "check_supervised_y_2d": "a table of one column is an ordinary way to pass labels, and gets no warning",
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [quick.brief(cv=2), SoftmaxClassifier(encoder=None, cv=2)],
    expected_failed_checks=lambda _: EXPECTED_FAILURES,
)
def test_the_contract(estimator, check):
    check(estimator)


def test_the_rules_for_feature_names():
    check_dataframe_column_names_consistency("BeliefClassifier", quick.dirichlet())


def test_feature_names_are_saved_and_texts_have_none(blobs, tiny_encoder, tmp_path):
    X, y = blobs(3)
    table = pd.DataFrame(X, columns=list("abcdefgh"))
    quick.dirichlet().fit(table, y).save(tmp_path)
    assert load(tmp_path).n_features_in_ == 8
    with pytest.raises(ValueError, match="must be in the same order"):
        load(tmp_path).predict(table.iloc[:, ::-1])
    on_texts = quick.dirichlet(encoder=tiny_encoder).fit(
        pd.DataFrame({"text": np.char.add(y, " cell")}), y == "ant"
    )
    assert not hasattr(on_texts, "n_features_in_") and not hasattr(on_texts, "feature_names_in_")


def test_calibrated_classifier_cv_works_with_a_taxonomy(blobs):
    wrapper = CalibratedClassifierCV(quick.brief(taxonomy=TAXONOMY), cv=2).fit(*blobs(6))
    assert wrapper.score(*blobs(seed=1)) > 0.8


def test_a_wrapper_that_numbers_the_labels_gets_advice_that_works(blobs):
    X, y = blobs(6)
    with pytest.raises(ValueError, match=r"VotingClassifier.*positions in np\.unique\(y\)"):
        VotingClassifier([("ours", quick.brief(taxonomy=TAXONOMY))], voting="soft").fit(X, y)
    names, numbers = np.unique(y, return_inverse=True)
    ours = quick.brief(taxonomy={i: TAXONOMY[name] for i, name in enumerate(names)})
    assert VotingClassifier([("ours", ours)], voting="soft").fit(X, numbers).score(X, numbers) > 0.8
