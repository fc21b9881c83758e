import numpy as np
import pandas as pd
import pytest
import quick
from scipy.sparse import csr_array
from sets_support import NAMES, classifier, draw, lists

from pyro_corrbm import BeliefClassifier, DropoutClassifier, SoftmaxClassifier, likelihoods, metrics, priors

X, TABLE, _ = draw(40)
TABLE.loc[0, "rare"] = 1
NOWHERE = {"encoder": "no/such-encoder"}  # so an error shows that nothing was encoded
TEXTS = ["a", "b", "c", "d"]

FORMS = {
    "lists": lists(TABLE),
    "sets": pd.Series(map(set, lists(TABLE))),
    "tuples with repeats": [(*own, *own) for own in lists(TABLE)],
    "split cells": pd.Series(map("|".join, lists(TABLE))).str.split("|"),
    "split with spaces": pd.Series(map("; ".join, lists(TABLE))).str.split(";"),
    "unnamed columns": pd.DataFrame(TABLE.to_numpy()),
    "columns in another order": TABLE.iloc[:, ::-1],
    "booleans": TABLE.astype("boolean"),
    "array": TABLE.to_numpy(),
    "nested lists": TABLE.to_numpy().tolist(),
    "sparse": csr_array(TABLE.to_numpy()),
    "sparse columns": TABLE.astype(pd.SparseDtype(int, 0)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_labels(form):
    np.testing.assert_array_equal(metrics.label_table(FORMS[form], classes=NAMES), TABLE)
    plan = classifier(classes=NAMES)._plan(X, FORMS[form])
    assert type(plan.spec.likelihood) is likelihoods.MultiLabel
    np.testing.assert_array_equal(plan.targets.labels().given, TABLE)


def test_the_classes_follow_a_tables_columns_and_are_sorted_for_lists():
    for y, expected in ((TABLE, NAMES), (lists(TABLE), sorted(NAMES)), (TABLE.to_numpy(), [0, 1, 2, 3, 4])):
        assert classifier()._plan(X, y).class_info.classes.tolist() == expected


def test_numbered_labels_are_told_from_a_table():
    found = metrics.label_table([[0, 2], [1, 2], [2, 0]], classes=[0, 1, 2])
    assert found.to_numpy().tolist() == [[1, 0, 1], [0, 1, 1], [1, 0, 1]]


def test_numbered_columns_are_matched_by_name_and_none_was_not_asked():
    table = pd.DataFrame([[1, 0, 0], [1, 1, 0]])
    assert metrics.label_table(table, classes=[2, 1, 0]).to_numpy().tolist() == [[0, 0, 1], [0, 1, 1]]
    np.testing.assert_array_equal(
        metrics.label_table([[1, None], [0, 1]], classes=["a", "b"]), [[1, np.nan], [0, 1]]
    )


def test_a_texts_rows_fill_in_what_each_did_not_ask():
    halves = pd.concat([TABLE[["pin"]], TABLE.drop(columns="pin")])[NAMES]
    held_out = classifier(cv=2).fit(np.vstack([X, X]), halves).out_of_fold_
    np.testing.assert_array_equal(held_out.labels, TABLE.iloc[held_out.rows % len(X)])


def test_a_few_blank_rows_among_single_labels_are_named():
    with pytest.warns(UserWarning, match="one label, but for rows 2"):
        classifier()._plan(X[:4], [["a"], ["b"], [], ["a"]])


def test_one_label_each_stays_exclusive_unless_the_likelihood_says_otherwise():
    names = np.resize(["a", "b"], len(X))
    for y in (names[:, None].tolist(), pd.get_dummies(names)):
        assert type(quick.brief()._plan(X, y).spec.likelihood) is likelihoods.Categorical
        assert classifier(likelihood=likelihoods.MultiLabel())._plan(
            X, y
        ).targets.labels().given.sum() == len(X)


def test_copies_and_weights_add_up_and_an_unasked_row_is_left_out():
    y = pd.DataFrame({"a": [1, 0, np.nan, 0, 1], "b": [np.nan, 1, np.nan, 0, 1]})
    labels = classifier()._plan(X[[0, 0, 1, 2, 3]], y, [1, 3, 1, 2, 2]).targets.labels()
    np.testing.assert_allclose(2 * labels.given, [[1, 3], [0, 0], [2, 2]])
    np.testing.assert_allclose(2 * labels.asked, [[4, 3], [2, 2], [2, 2]])


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.array([[1, 1], [0, 2], [0, 0], [1, 0]]), r"not 0, 1 or empty in rows 1 .*columns 1"),
        ([[1, 1, 0], [0, 0, 0], [0, -1, 0], [1, 0, 0]], "not 0, 1 or empty in rows 2"),
        ([["a", "b"], "a", [], ["b"]], "mix lists and plain labels. Plain labels are in rows 1"),
        (["a", "b", ["a", "b"], "a"], "mix lists and plain labels. Lists are in rows 2"),
        ([["a", "b"], None, [], ["b"]], r"Missing labels in rows 1 .*Give \[\]"),
        ([["a", "b"], ["a", 3], [], ["b"]], "all strings or all whole numbers, and are not in rows 1"),
        ([["a;b"], ["a"], [], ["b"]], r"'a;b' in rows 0 look like several in one.*split\(';'\)"),
        ([["a"], [], [], ["a"]], "from 2 to 2,000 labels"),
        ([["a", "b"], []], "4 texts but 2 rows"),
        (np.full((4, 2), np.nan), "No label was asked"),
        (csr_array((4, 10**6)), "the limit is 2,000"),
    ],
)
def test_bad_labels_are_named_before_encoding(y, message):
    with pytest.raises(ValueError, match=message):
        BeliefClassifier(**NOWHERE).fit(TEXTS, y)


@pytest.mark.parametrize("slip", [2, "yes"])
def test_a_slip_in_a_named_table_does_not_turn_it_into_votes(slip):
    table = TABLE.astype(object)
    table.loc[7, "pin"] = slip
    with pytest.raises(ValueError, match=r"not 0, 1 or empty in rows 7 .*'pin'"):
        classifier().fit(X, table)


def test_a_label_outside_the_declared_ones_is_named():
    with pytest.raises(ValueError, match="Unknown labels 'c' in rows 2"):
        BeliefClassifier(classes=["a", "b"], **NOWHERE).fit(TEXTS, [["a", "b"], [], ["c"], ["a"]])


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (SoftmaxClassifier(**NOWHERE), "exclude each other"),
        (DropoutClassifier(**NOWHERE), "exclude each other"),
        (BeliefClassifier(prior=priors.Dirichlet(), **NOWHERE), "exclude each other"),
        (BeliefClassifier(finetune=True, **NOWHERE), "Fine-tuning does not take several"),
        (BeliefClassifier(likelihood=likelihoods.Categorical(), **NOWHERE), "several labels in rows 0"),
    ],
)
def test_what_needs_one_label_says_so(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(TEXTS, [["a", "b"], [], ["b"], ["a"]])
