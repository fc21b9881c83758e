"""More labels must never leave a model much worse than none, however they divide among the classes."""

import numpy as np
import pytest
import torch

from pyro_corrbm import BeliefClassifier
from pyro_corrbm._features.encoder import LoadedEncoder

pytestmark = pytest.mark.filterwarnings("ignore:.*calibrated", "ignore:The texts look foreign")


def world(seed, classes=3, dimension=48):
    """Texts and names lie along their class's direction, but each kind has an offset of its own."""
    rng = np.random.default_rng(seed)
    topics, (of_texts, of_names) = (rng.normal(size=(count, dimension)) for count in (classes, 2))
    y = np.arange(200 * classes) % classes
    X = topics[y] + 0.7 * of_texts + 1.2 * rng.normal(size=(len(y), dimension))
    return X, y, topics + 0.7 * of_names + 0.5 * rng.normal(size=topics.shape)


@pytest.fixture
def fit(monkeypatch, tiny_encoder):
    """Each text is the number of its vector, and each name that of its own."""

    def fitted(X, y, names, counts, pool):
        table = {f"text {row}": vector for row, vector in enumerate(X)}
        table |= {f"class {k}": vector for k, vector in enumerate(names)}

        def encode(self, texts, progress=False):
            return torch.tensor(np.array([table[text] for text in texts])).float(), np.empty(0, int)

        monkeypatch.setattr(LoadedEncoder, "encode", encode)
        monkeypatch.setattr(LoadedEncoder, "dimension", X.shape[1])
        texts, labels = np.array(list(table)[: len(X)]), np.array([f"class {k}" for k in y])
        rows = np.concatenate([np.flatnonzero(y == k)[:count] for k, count in enumerate(counts)])
        classifier = BeliefClassifier(encoder=tiny_encoder, words=False, classes=np.unique(labels))
        classifier.fit(texts[rows], labels[rows], unlabelled=texts if pool else None)
        return classifier.predict_proba(texts[-300:])

    return fitted


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("counts", "pool"), [((10,), True), ((40,), True), ((20, 5), False), ((40, 2), True)]
)
def test_a_class_without_rows_is_still_found(fit, counts, pool, seed):
    X, y, names = world(seed)
    right = fit(X, y, names, counts, pool).argmax(1) == y[-300:]
    assert min(right[y[-300:] == k].mean() for k in range(3)) > 0.85


@pytest.mark.parametrize("labels", [10, 40])
@pytest.mark.parametrize("seed", range(3))
def test_labels_of_the_class_that_fills_the_pool_lose_no_rare_class(fit, labels, seed):
    X, y, names = world(seed, classes=2)
    kept = (y == 0) | (np.arange(400) % 40 == 1)
    X, y = np.tile(X[kept], (2, 1)), np.tile(y[kept], 2)
    predicted = fit(X, y, names, (labels,), True).argmax(1)
    assert predicted[y[-300:] == 1].mean() > 0.85 and predicted[y[-300:] == 0].mean() < 0.5


@pytest.mark.parametrize("seed", range(3))
def test_names_that_say_nothing_give_no_confident_guess(fit, seed):
    X, y, _ = world(seed, dimension=300)
    proba, y = fit(X, y, world(seed + 9, dimension=300)[2], (12,), True), y[-300:]
    assert proba.max(1).mean() < 0.5 and -np.log(proba[np.arange(300), y]).mean() < np.log(3) + 0.1
