"""Answers higher in the taxonomy."""

import numpy as np
import pytest
from posterior_support import normal_posterior

TAXONOMY = {"a": ("top", "x"), "b": ("top", "x"), "c": ("top",), "d": ("other", "x")}
PROBA = [[0.95, 0.02, 0.02, 0.01], [0.5, 0.45, 0.04, 0.01], [0.4, 0.1, 0.45, 0.05], [0.45, 0.05, 0.02, 0.48]]


def test_the_deepest_node_that_reaches_the_level_answers():
    posterior = normal_posterior(np.log(PROBA), list("abcd"), scale=1e-6)
    table = posterior.roll_up(0.9, taxonomy=TAXONOMY)
    assert table["label"].tolist() == ["a", "x", "top", None]  # the two nodes called x are not added up
    assert table["depth"].tolist() == [3, 2, 1, 0] and table["is_class"].tolist() == [
        True,
        False,
        False,
        False,
    ]
    np.testing.assert_allclose(table["probability"], [0.95, 0.95, 0.95, 1], atol=1e-5)
    assert posterior.roll_up(0.3, taxonomy=TAXONOMY)["label"].tolist() == ["a", "a", "a", "d"]
    with pytest.raises(ValueError, match="needs a taxonomy"):
        posterior.roll_up()
