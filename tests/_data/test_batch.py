import numpy as np
import pandas as pd
import pytest

from pyro_corrbm._data.batch import Batch

CLASSES, INDEX, OWN_INDEX = np.array(["a", "b"], dtype=object), pd.RangeIndex(3), pd.Index([7, 0, 1])
DAYS = pd.to_datetime(["2025-03-01", "2024-01-01", "2025-03-01"])


@pytest.mark.parametrize(
    ("groups", "names", "ordered"),
    [
        (["west", "east", "west"], ["west", "east"], False),
        ([10, 9, 10], [9, 10], True),
        (["10", "9", "10"], ["9", "10"], True),
        (["2025-10", "2025-9", "2024-12"], ["2024-12", "2025-9", "2025-10"], True),
        (["2025 Q1", "2024 Q4", "2025 Q1"], ["2024 Q4", "2025 Q1"], True),
        (["03/04/2025", "01/05/2025", "03/04/2025"], ["03/04/2025", "01/05/2025"], False),
        (pd.Series(DAYS), DAYS[[1, 0]].tolist(), True),
        (DAYS.to_period("M"), DAYS.to_period("M")[[1, 0]].tolist(), True),
        (pd.Categorical(["Mar", "Jan", "Mar"], ["Jan", "Feb", "Mar"], ordered=True), ["Jan", "Mar"], True),
        (["122024", "012025", "122024"], ["122024", "012025"], False),
        (
            ["2025-02-01 00:00", "2025-01-01 09:30", "2025-02-01 00:00"],
            ["2025-01-01 09:30", "2025-02-01 00:00"],
            True,
        ),
        (DAYS.to_numpy("datetime64[ns]"), DAYS[[1, 0]].tolist(), True),
        (pd.Categorical(["2025-10", "2025-9", "2025-10"]), ["2025-9", "2025-10"], True),
        (["Feb 2025", "Dec 2024", "Feb 2025"], ["Dec 2024", "Feb 2025"], True),
        ([2, "a", 2], [2, "a"], False),
    ],
)
def test_groups_take_their_natural_order(groups, names, ordered):
    batch = Batch.of(INDEX, CLASSES, groups)
    found, positions = batch.groups.in_order()
    assert found.tolist() == names and found.ordered == ordered
    assert found[positions[batch.group_of]].tolist() == list(groups)


@pytest.mark.parametrize(
    ("index", "audit"),
    [
        (INDEX, ["b", None, "a"]),
        (INDEX, np.array(["b", " ", "a"])),
        (INDEX, {2: "a", 0: "b"}),
        (INDEX, pd.Series({2: "a", 0: "b"})),
        (INDEX, pd.Series(["b", np.nan, "a"], OWN_INDEX)),
        (OWN_INDEX, pd.Series({1: "a", 7: "b"})),
        (3, pd.Series(["b", None, "a"], [2, 0, 1])),
        (3, {2: "a", 0: "b"}),
        (pd.Index([1, 1, 1]), pd.Series(["b", pd.NA, "a"], [1, 1, 1])),
    ],
)
def test_an_audit_is_read_in_each_form(index, audit):
    assert Batch.of(index, CLASSES, audit=audit).audit.tolist() == [1, -1, 0]


def test_one_month_in_two_spellings_is_reported():
    with pytest.warns(UserWarning, match="'2025-01', '2025/1' differ only in spelling"):
        Batch.of(INDEX, CLASSES, ["2025-01", "2025/1", "2025-02"]).groups.in_order()


def test_whole_numbers_that_pandas_made_floats_name_their_classes():
    assert Batch.of(INDEX, np.array([3, 8]), audit=pd.Series([8, None, 3])).audit.tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    ("index", "options", "message"),
    [
        (OWN_INDEX, {"audit": ["a", None, "c"]}, "Unknown labels 'c' in rows 1. The classes are 'a', 'b'"),
        (INDEX, {"audit": ["a", "b"]}, "3 texts but 2 audit labels"),
        (INDEX, {"audit": [None] * 3}, "no label"),
        (INDEX, {"audit": {5: "a"}}, "do not have: 5"),
        (OWN_INDEX, {"audit": {0: "a"}}, "could be positions"),
        (INDEX, {"audit": pd.Series(["a", "b"], [0, 0])}, "repeats"),
        (INDEX, {"groups": ["x", None, "y"]}, "Missing or empty groups in rows 1"),
        (3, {"audit": pd.Series({2: "a"})}, "no index to match"),
        (
            OWN_INDEX,
            {"audit": pd.Series({0: None, 1: "a", 7: "b"})},
            "audit has the texts' index in another order",
        ),
        (INDEX[::-1], {"groups": pd.Series(["x", "x", "y"])}, "groups has the texts' index in another order"),
        (
            INDEX[::-1],
            {"weights": pd.Series([1, 2, 3])},
            "sample_weight has the texts' index in another order",
        ),
        (INDEX, {"groups": ["x"]}, "3 texts but 1 groups"),
        (INDEX, {"groups": ["x", "x", "y"], "weights": [1, 1, 0]}, "zero in the groups 'y'"),
        (INDEX, {"weights": [1, -1, 0]}, "Negative weights"),
    ],
)
def test_what_cannot_be_read_is_named(index, options, message):
    with pytest.raises(ValueError, match=message):
        Batch.of(index, CLASSES, **options)
