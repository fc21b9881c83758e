"""Terms, the block that stands for their TF-IDF, and what any other block gets for free."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from pyro_corrbm import BeliefClassifier, load
from pyro_corrbm._export.predictor import Predictor
from pyro_corrbm._features import projection
from pyro_corrbm._features.blocks import BLOCKS, Block, Embedding, Inputs, Layers, Words
from pyro_corrbm._features.feature_map import FeatureMap
from pyro_corrbm._features.projection import Learned, Span
from pyro_corrbm._features.terms import term_frequencies, word_spans


def learned(texts):
    block = Words.fitted(table := term_frequencies(texts))
    return block, block.values(table)


def in_span(texts, labels):
    """The coordinates of all the texts, in the span of those that have labels."""
    span, own = Span.fitted({"words": Learned(*learned(texts[: len(labels)]), labels)}, {"words": 1})
    coordinates = span({"words": span.product("words", term_frequencies(texts))})
    torch.testing.assert_close(own, coordinates[: len(labels)], atol=1e-2, rtol=0)
    return coordinates.numpy()


def dense_tf_idf(texts, training):
    """From the definition, with a column for every term of all the texts."""

    def block(terms):
        counts = CountVectorizer(analyzer=lambda text: terms(text.split())).fit_transform(texts).toarray()
        with_term = (counts[:training] > 0).sum(0)
        shared.append(with_term >= 3)
        with_term = with_term * shared[-1]
        idf = np.log((1 + training) / (1 + with_term)) + np.sqrt(1 - with_term / training)
        return np.where(counts, 1 + np.log(counts.clip(1)), 0) * idf

    shared = []
    pieces = lambda words: [f"<{word}>"[i : i + 4] for word in words for i in range(len(word) - 1)]  # noqa: E731
    whole = normalize(np.hstack([block(list), 0.5 * block(pieces), 0.5 * block(pairwise)]))
    return whole[:, np.concatenate(shared)]


def random_texts(count, seed):
    rng = np.random.default_rng(seed)
    vocabulary = ["".join(rng.choice(list("abc"), rng.integers(1, 7))) for _ in range(80)]
    return [" ".join(rng.choice(vocabulary, rng.integers(1, 30))) for _ in range(count)]


@pytest.mark.parametrize("seed", range(3))
def test_coordinates_keep_every_cosine_to_a_training_text(seed):
    texts = random_texts(40, seed)
    texts[1] = texts[0]
    coordinates, dense = in_span(texts, np.arange(25) % 3), dense_tf_idf(texts, 25)
    np.testing.assert_allclose(coordinates @ coordinates[:25].T, dense @ dense[:25].T, atol=3e-4)


def test_a_texts_terms_do_not_depend_on_the_other_texts():
    texts = random_texts(600, 0)
    assert not (term_frequencies(texts)[510:515] - term_frequencies(texts[510:515])).count_nonzero()


def test_many_texts_share_anchors_whose_span_holds_the_class_means(monkeypatch):
    monkeypatch.setattr(projection, "MOST_ANCHORS", 6)
    texts, labels = random_texts(70, 0), np.arange(60) % 3
    coordinates, dense = in_span(texts, labels), dense_tf_idf(texts, 60)
    means = np.eye(3)[labels].T / 20
    assert coordinates.shape == (70, 6)
    np.testing.assert_allclose(
        coordinates @ (means @ coordinates[:60]).T, dense @ (means @ dense[:60]).T, atol=1e-4
    )


def test_a_rare_class_among_many_texts_has_an_anchor_of_its_own(monkeypatch):
    monkeypatch.setattr(projection, "MOST_ANCHORS", 6)
    labels = np.r_[np.arange(60) % 2 * 2, 1]
    coordinates, dense = in_span(texts := random_texts(61, 0), labels), dense_tf_idf(texts, 61)
    assert coordinates.shape[1] == 7
    assert np.linalg.norm(coordinates[-1]) == pytest.approx(np.linalg.norm(dense[-1]), abs=1e-3)


def test_long_texts_made_of_the_same_few_paragraphs_have_a_basis():
    rng = np.random.default_rng(0)
    paragraphs = np.array([" ".join(map(str, rng.integers(10**6, size=400))) for _ in range(10)])
    texts = list({" ".join(paragraphs[rng.random(10) < 0.5]) for _ in range(300)} - {""})
    lengths = np.linalg.norm(in_span(sorted(texts), np.zeros(len(texts), int)), axis=1)
    np.testing.assert_allclose(lengths, 1, atol=1e-2)


def all_blocks(count=30):
    texts, (vectors, layers) = (
        random_texts(count + 5, 0),
        np.random.default_rng(0).normal(size=(2, count + 5, 90)),
    )
    inputs = Inputs(50 * torch.tensor(vectors[:, :40]).float(), texts, torch.tensor(layers).float().exp())
    own, inner = inputs[np.arange(count)], Layers.fitted(inputs.layers[:count])
    blocks = {"embedding": (Embedding(40), own.vectors), "words": learned(own.texts)}
    blocks["layers"] = inner, inner.values(own.layers)
    known = {name: Learned(*own, np.arange(count) % 2) for name, own in blocks.items()}
    return inputs, blocks, *FeatureMap.fitted(known, {"words": 3.0, "layers": 0.5})


def test_the_features_have_the_weighted_sum_of_the_blocks_kernels_on_principal_axes():
    inputs, blocks, feature_map, features = all_blocks()
    torch.testing.assert_close(feature_map.of(inputs)[:30], features, atol=1e-4, rtol=0)
    gram = features.T @ features / 30
    torch.testing.assert_close(gram, gram.diag().diag(), atol=1e-5, rtol=0)
    assert gram.trace().item() == pytest.approx(1)
    expected = 0
    for (_, values), weight in zip(blocks.values(), (1, 3, 0.5), strict=True):
        dense = values.numpy() if torch.is_tensor(values) else values.toarray()
        kernel = (dense - dense.mean(0)) @ (dense - dense.mean(0)).T
        expected += weight / 4.5 * kernel / kernel.diagonal().mean()
    np.testing.assert_allclose(features @ features.T, expected * 15 / 16 + 1 / 16, atol=1e-3)


def test_the_reduced_features_give_a_head_the_same_logits_for_any_text():
    inputs, _, feature_map, features = all_blocks()
    head = torch.randn(features.shape[1], 3, generator=torch.Generator().manual_seed(0))
    reduced, way = feature_map.reduced(features, head)
    assert reduced.of(inputs).shape == (35, 40 + 3 + 1) and feature_map.holds_rows > reduced.holds_rows
    torch.testing.assert_close(reduced.of(inputs), feature_map.of(inputs) @ way, atol=1e-4, rtol=0)
    torch.testing.assert_close(
        reduced.of(inputs) @ way.T @ head, feature_map.of(inputs) @ head, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("Straße ÉTÉ", "STRASSE e\u0301te\u0301"),
        ("ﬁne ＡＢＣ", "fine abc"),
        ("a  b\n", "a b"),
        ("我爱你", "我 爱 你"),
    ],
)
def test_spellings_of_one_text_have_the_same_terms(text, same):
    assert not (term_frequencies([text]) - term_frequencies([same])).count_nonzero()
    assert (term_frequencies([text]) - term_frequencies([same[::-1]])).count_nonzero()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The cat, the CAT!", ["the", "cat"]),
        ("猫がiPhone好き", ["猫", "が", "iphone", "好", "き"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("ที่นี่", ["ที่", "นี่"]),
        ("so 😀", ["so", "😀"]),
    ],
)
def test_words_in_any_script(text, expected):
    assert list(word_spans(text)) == expected


def test_a_notice_on_every_text_counts_for_nothing():
    texts, notice = random_texts(20, 0), "some long notice " * 50

    def cosines(texts):
        coordinates = torch.tensor(in_span(texts, np.zeros(20, int)))
        return coordinates @ coordinates.T

    torch.testing.assert_close(*(cosines([f"{start} . {text}" for text in texts]) for start in ("", notice)))


@dataclass(frozen=True)
class Squares(Block):
    kind = "squares"

    centre: torch.Tensor

    @classmethod
    def fitted(cls, table):
        return cls(table.mean(0))

    def __len__(self):
        return len(self.centre)

    def values(self, table):
        return (table - self.centre).square()


def test_a_block_that_is_only_listed_is_validated_saved_and_exported(monkeypatch, tmp_path):
    X = np.random.default_rng(0).normal(size=(400, 3))
    y = np.linalg.norm(X, axis=1) > 1.5  # no plane divides a ball from what is around it
    y = np.where(y, "outside", "inside")
    assert BeliefClassifier(encoder=None, cv=2).fit(X[:200], y[:200]).score(X[200:], y[200:]) < 0.65
    monkeypatch.setitem(BLOCKS, Squares.kind, Squares)
    classifier = BeliefClassifier(encoder=None, cv=2).fit(X[:200], y[:200])
    assert classifier.score(X[200:], y[200:]) > 0.9 and "with a weight" in classifier.summary()["Squares"]
    classifier.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(X), classifier.predict_proba(X))
    classifier.export(tmp_path / "export")
    exported = Predictor(tmp_path / "export").predict_proba(X[:20])
    np.testing.assert_allclose(exported, classifier.predict_proba(X[:20]), atol=1e-4)
