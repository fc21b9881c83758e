"""Several labels a text, votes that sum to 100, numerals and Polars frames, from Python."""

import numpy as np
import pandas as pd
import pytest
import quick

from pyro_corrbm import SoftmaxClassifier, metrics
from pyro_corrbm._data.annotations import as_annotations
from pyro_corrbm._data.inputs import as_texts
from pyro_corrbm._utils.label_forms import joined_labels


@pytest.mark.parametrize(
    "names",
    [
        ["R&D", "Billing, refunds", "yes/no", "Billing", "no", "Sales"],
        ["C", "C#", "C++", "F#"],
        ["card", "card/other", "card/pin", "fees/other"],
        ["high;urgent", "high;later", "low;urgent", "low;later"],
        ["(0, 10]", "(10, 20]", "(20, 30]", "[other]"],
    ],
)
def test_real_names_are_not_taken_for_joined_labels(names):
    assert not joined_labels(names)


@pytest.mark.parametrize(
    ("single", "joined"),
    [
        (["yes", "no"], ["yes/no"]),
        ([], ["a|b", "a|c", "b|c"]),
        ([], ["a+b", "b+a"]),
        (["[8]", "[20]"], ["[ 8 20]"]),
        (["fees;", "card;"], ["fees;card;"]),
        (["('fees',)", "('card',)"], ["('fees', 'card')"]),
        (["[fees]", "[card]"], ["[fees, card]"]),
        (["{fees}", "{card}"], ["{card,fees}"]),
        (["fees", "card"], ["fees;#card"]),
        (["a", "b"], ["a; rare", "b;rare"]),
        (["Billing, refunds", "Cards"], ["Billing, refunds;Cards"]),
    ],
)
def test_parts_that_occur_elsewhere_show_joined_labels(single, joined):
    assert joined_labels(single + joined) == set(joined)
    assert not joined_labels(single + joined, declared=joined)


def test_fit_and_score_refuse_joined_labels_that_are_not_declared(blobs):
    X, y = blobs(4, classes=("a", "b", "a#b"))
    for classifier in quick.dirichlet(), SoftmaxClassifier(encoder=None):
        with pytest.raises(ValueError, match=rf"'a#b' in rows {(y == 'a#b').argmax()}, .*classes="):
            classifier.fit(X, y)
    fitted = quick.dirichlet(classes=["a", "b", "a#b"]).fit(X, y)
    assert fitted.classes_.tolist() == ["a", "a#b", "b"]
    with pytest.raises(ValueError, match="'b#a' in rows 1 look like several"):
        fitted.score(X[:2], ["a#b", "b#a"])


def test_lists_hold_one_label_in_a_fit_and_in_metrics():
    assert as_annotations([["a"], ("b",), np.array(["a"])], 3).entries["label"].tolist() == ["a", "b", "a"]
    assert metrics.accuracy([["a"], ["a"]], np.eye(2), classes=["a", "b"]) == 0.5
    with pytest.raises(ValueError, match="several labels in rows 1"):
        as_annotations([["a"], ["a", "b"]], 2)
    with pytest.raises(ValueError, match=r"(?i)missing.* in rows 1"):
        as_annotations([["a"], []], 2)
    with pytest.raises(ValueError, match="'a;b' in rows 1 look like several"):
        metrics.accuracy(["a", "a;b"], np.eye(2), classes=["a", "b"])


@pytest.mark.parametrize(
    ("rows", "message"),
    [([[1, 0], [1, 1]], "several labels in rows 1"), ([[60, 40], [33, 66]], "sums to 100.*votes / 100")],
)
def test_an_ambiguous_table_is_taken_for_counts_only_if_it_says_so(rows, message):
    votes, draws = pd.DataFrame(rows, columns=["a", "b"]), np.full((3, 2, 2), 0.5)
    for check in lambda y: as_annotations(y, 2), lambda y: metrics.vote_loss(y, draws, classes=["a", "b"]):
        with pytest.raises(ValueError, match=f"{message}.*rename_axis"):
            check(votes)
        check(votes.rename_axis(columns="counts"))
    assert as_annotations(votes.rename_axis(columns="counts"), 2).entries["count"].sum() == np.sum(rows)


def test_numerals_keep_scikit_learns_order_unless_they_are_declared_by_value(blobs):
    X, y = blobs(6, classes=("1", "2", "10"), noise=0.1)
    assert quick.dirichlet().fit(X, y).classes_.tolist() == ["1", "10", "2"]
    fitted = quick.dirichlet(classes=["1", "2", "10"]).fit(X, y)
    assert fitted.classes_.tolist() == ["1", "2", "10"] and fitted.score(X, y) == 1


def test_polars_frames_do_what_pandas_frames_do(blobs):
    pl = pytest.importorskip("polars")
    X, y = blobs(4)
    vectors, votes = pd.DataFrame(X).add_prefix("x"), 2 * pd.get_dummies(y) + 1
    for labels in pd.DataFrame({"label": y}), votes:
        expected = quick.dirichlet().fit(vectors, labels).predict_proba(vectors)
        fitted = quick.dirichlet().fit(pl.from_pandas(vectors), pl.from_pandas(labels), pl.Series([1] * 16))
        np.testing.assert_array_equal(next(fitted.stream(pl.from_pandas(vectors))).mean, expected)
    assert as_texts(pl.DataFrame({"text": ["a", "b"]})) == as_texts(pl.Series(["a", "b"])) == ["a", "b"]
    proba = pl.DataFrame({"b": [0.1, 0.8], "a": [0.9, 0.2]})
    assert metrics.accuracy(pl.Series(["a", "b"]), proba, classes=["a", "b"]) == 1
