from collections import Counter

import pytest
from sklearn.linear_model import LogisticRegression


@pytest.fixture
def spy():
    """A classifier whose copies all note the rows that they are given."""

    class Spy(LogisticRegression):
        trained, scored = [], []

        def fit(self, X, y, sample_weight=None):
            self.trained.append((set(X[:, 0]), Counter(y)))
            return super().fit(X, y, sample_weight)

        def predict_proba(self, X):
            self.scored.append(set(X[:, 0]))
            return super().predict_proba(X)

    return Spy()
