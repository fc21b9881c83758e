import warnings

import numpy as np
import pandas as pd
import pytest
import torch

from pyro_corrbm import BeliefClassifier, Encoder, guides, priors
from pyro_corrbm._core.similarity import SMALLEST_EIGENVALUE, as_correlation, shared_ancestors
from pyro_corrbm._data.targets import Labels
from pyro_corrbm._features.blocks import Inputs
from pyro_corrbm._training.rows import Rows

CLASSES = ["ant", "bee", "cat", "dog"]
OWN = pd.DataFrame(
    [[1, 0.7, 0.1, -0.2], [0.7, 1, 0.3, 0], [0.1, 0.3, 1, 0.5], [-0.2, 0, 0.5, 1]], CLASSES, CLASSES
)
TAXONOMY = {"dog": "pet", "cat": "pet", "bee": "insect", "ant": "insect"}
SIBLINGS = np.kron(np.eye(2), np.ones((2, 2)))


class Brief(guides.Diagonal):
    """P0 does not depend on the training."""

    steps = 1


def classifier(similarity, strength=0.8, encoder=None, **knowledge):
    prior = priors.Correlated(
        similarity=similarity, strength=strength, sigma0=10.0, weight_scale=3.0, description_weight=0.0
    )
    return BeliefClassifier(encoder=encoder, prior=prior, guide=Brief(), calibrate=False, **knowledge)


@pytest.fixture
def p0(blobs):
    return lambda *args, **knowledge: classifier(*args, **knowledge).fit(*blobs()).prior_correlation_


def shrunk(similarity):
    return 0.2 * np.eye(len(similarity)) + 0.8 * similarity


def centred_cosines(vectors):
    centred = vectors - np.mean(vectors, axis=0)
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    return unit @ unit.T


def test_a_taxonomy_of_parents(p0):
    np.testing.assert_allclose(p0("taxonomy", taxonomy=TAXONOMY), shrunk(SIBLINGS), atol=1e-6)


def test_a_deep_and_uneven_taxonomy(p0):
    taxonomy = {
        "ant": ("animal", "insect", "other"),
        "bee": ("animal", "insect"),
        "cat": ("animal", "mammal", "other"),  # not the ant's "other"
        "dog": (),
    }
    a, b, c = 2 / 6**0.5, 1 / 3, 1 / 6**0.5
    expected = np.array([[1, a, b, 0], [a, 1, c, 0], [b, c, 1, 0], [0, 0, 0, 1]])
    np.testing.assert_allclose(p0("taxonomy", taxonomy=taxonomy), shrunk(expected), atol=1e-6)


def test_centroids(p0, blobs):
    X, y = blobs()
    expected = centred_cosines([X[y == label].mean(0) for label in CLASSES])
    np.testing.assert_allclose(p0("centroids"), shrunk(expected), atol=1e-5)


def test_descriptions_as_vectors_in_another_order(p0):
    vectors = np.random.default_rng(0).normal(size=(4, 8))
    descriptions = dict(zip(CLASSES[::-1], vectors[::-1], strict=True))
    expected = shrunk(centred_cosines(vectors))
    np.testing.assert_allclose(p0("descriptions", descriptions=descriptions), expected, atol=1e-5)


def test_descriptions_and_names_through_the_encoder(tiny_encoder, corpus):
    descriptions = {"b": "atomic physics", "a": "nuclear fuel"}
    clf = classifier("descriptions", encoder=tiny_encoder, descriptions=descriptions)
    clf.fit(corpus.train["text"][:6], ["a", "b", "cell_biology"] * 2)
    vectors = Encoder(tiny_encoder).encode(["nuclear fuel", "atomic physics", "cell biology"])
    np.testing.assert_allclose(clf.prior_correlation_, shrunk(centred_cosines(vectors)), atol=0.02)


def test_identical_descriptions(p0):
    two_alike = dict(zip(CLASSES, np.eye(8)[[0, 0, 1, 2]], strict=True))
    assert p0("descriptions", descriptions=two_alike).loc["ant", "bee"] == pytest.approx(0.8, abs=1e-5)
    all_alike = dict.fromkeys(CLASSES, np.ones(8))
    np.testing.assert_array_equal(p0("descriptions", descriptions=all_alike), np.eye(4))


@pytest.mark.filterwarnings("error")
def test_a_valid_matrix_is_matched_by_label_and_kept(p0):
    wider = OWN.reindex(
        index=["dog", "eel", "bee", "ant", "cat"], columns=["cat", "ant", "eel", "dog", "bee"]
    )
    pd.testing.assert_frame_equal(p0(wider), OWN, atol=1e-6, check_index_type=False, check_column_type=False)


def test_integer_labels_are_not_positions(blobs):
    labels = [3, 0, 2, 1]
    clf = classifier(pd.DataFrame(OWN.to_numpy(), labels, labels)).fit(*blobs(classes=labels))
    np.testing.assert_allclose(clf.prior_correlation_.loc[labels, labels], OWN, atol=1e-6)


def test_a_blend_is_the_mean_and_an_inner_list_counts_once(p0):
    expected = (shrunk(SIBLINGS) + (OWN + p0("centroids")) / 2) / 2
    np.testing.assert_allclose(p0(["taxonomy", [OWN, "centroids"]], taxonomy=TAXONOMY), expected, atol=1e-5)


def test_a_repair_is_reported_once(p0):
    with pytest.warns(UserWarning, match="diagonal was rescaled to 1") as caught:
        np.testing.assert_allclose(p0(OWN * np.outer([1, 2, 3, 4], [1, 2, 3, 4])), OWN, atol=1e-6)
    assert len(caught) == 1
    with pytest.warns(UserWarning, match=r"smallest eigenvalue.*no entry by more than 0\.001"):
        np.testing.assert_allclose(p0(pd.DataFrame(SIBLINGS, CLASSES, CLASSES)), SIBLINGS, atol=0.0011)


@pytest.mark.parametrize(
    ("similarity", "message"),
    [
        (OWN.drop(index="cat"), "missing from the similarity matrix's rows: 'cat'"),
        (OWN.drop(columns="bee"), "missing from the similarity matrix's columns: 'bee'"),
        (pd.concat([OWN, OWN[:1]]), "repeats rows: 'ant'"),
        (OWN + np.eye(4, k=3) / 10, r"not symmetric at \('ant', 'dog'\)"),
        (OWN.replace(0.3, np.nan), r"no finite number at \('bee', 'cat'\)"),
        (1 - OWN, "If it holds distances"),
        (OWN.to_numpy(), "a DataFrame with the labels on both axes"),
        ("taxonomy", "needs the classifier's taxonomy="),
        ([], "similarity must be"),
    ],
)
def test_a_bad_source_is_refused_before_encoding(similarity, message):
    with pytest.raises(ValueError, match=message):
        classifier(similarity, encoder="./never-loaded").fit(CLASSES, CLASSES)


def random_matrix(rng, size):
    matrix = rng.normal(size=(size, size)) * 10 ** rng.uniform(-3, 4)
    matrix += matrix.T
    np.fill_diagonal(matrix, 10 ** rng.uniform(-2, 2, size))
    return matrix


@pytest.mark.parametrize("seed", range(25))
def test_p0_is_always_a_correlation_matrix(seed):
    rng = np.random.default_rng(seed)
    size, dimension = int(rng.choice([2, 3, 10, 150])), int(rng.choice([1, 2, 20]))
    # Few values, so that classes coincide; and some classes have no rows.
    vectors, described = (
        torch.tensor(rng.integers(2, size=(n, dimension))).float() for n in (2 * size, size)
    )
    paths = [tuple(rng.integers(2, size=rng.integers(4))) for _ in range(size)]
    labels = torch.tensor(rng.integers(size, size=2 * size))
    context = Rows(
        Inputs(vectors), Labels(labels, size), tuple(range(size)), described, shared_ancestors(paths)
    ).context
    sources = ["taxonomy", "descriptions", "centroids", pd.DataFrame(random_matrix(rng, size))]

    for similarity in [*sources, sources]:
        tril = priors.Correlated(similarity=similarity, strength=0.999).correlation_tril(context).double()
        np.testing.assert_allclose((tril @ tril.T).diagonal(), 1, atol=1e-5)
        assert torch.linalg.eigvalsh(tril @ tril.T)[0] > 0.9 * SMALLEST_EIGENVALUE


def test_a_repaired_matrix_needs_no_second_repair():
    repaired, repairs = as_correlation(random_matrix(np.random.default_rng(0), 6))
    assert len(repairs) == 2
    assert as_correlation(repaired.numpy())[1] == []


def test_each_fold_builds_p0_from_its_own_rows(blobs):
    built = []

    class Watched(priors.Correlated):
        def correlation(self, context):
            p0 = super().correlation(context)
            built.append((int(context.counts.sum()), self.weight_scale, p0.numpy().tobytes()))
            return p0

    def matrices(X, y):
        built.clear()
        prior = Watched(similarity="centroids", strength=0.5, sigma0=10.0, weight_scale="auto")
        with warnings.catch_warnings(action="error"):
            clf = BeliefClassifier(encoder=None, prior=prior, guide=Brief(), psi=0.01).fit(X, y)
        # All rows serve the chosen value alone, and never its rivals.
        assert {scale for rows, scale, _ in built if rows == len(y)} == {clf.prior_.weight_scale}
        assert len({scale for _, scale, _ in built}) > 1
        return {p0 for _, _, p0 in built}

    X, y = blobs()
    before = matrices(X, y)
    X[0] += 5
    # Only the fold that holds that row out is blind to it.
    assert 1 <= len(before & matrices(X, y)) <= 2 < len(before) - 2  # on its whole and its reduced features
