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
from pyro_corrbm._features.blocks import BLOCKS, Block, Embedding, words
from pyro_corrbm._features.blocks.words import Words
from pyro_corrbm._features.feature_map import FeatureMap
from pyro_corrbm._features.terms import term_frequencies, word_spans


def learned(texts, labels):
    block = Words.fitted(term_frequencies(texts), labels)
    return block, block.coordinates(term_frequencies(texts))


def dense_tf_idf(texts, training):
    """From the definition, with a column for every term of all the texts."""

    def block(terms):
        counts = CountVectorizer(analyzer=lambda text: terms(text.split())).fit_transform(texts).toarray()
        with_term = (counts[:training] > 0).sum(0)
        idf = np.log((1 + training) / (1 + with_term)) + np.sqrt(1 - with_term / training)
        return np.where(counts, 1 + np.log(counts.clip(1)), 0) * idf

    pieces = block(lambda words: [f"<{word}>"[i : i + 4] for word in words for i in range(len(word) - 1)])
    return normalize(np.hstack([block(list), 0.5 * pieces, 0.5 * block(pairwise)]))


def random_texts(count, seed):
    rng = np.random.default_rng(seed)
    vocabulary = ["".join(rng.choice(list("abc"), rng.integers(1, 7))) for _ in range(80)]
    return [" ".join(rng.choice(vocabulary, rng.integers(1, 30))) for _ in range(count)]


@pytest.mark.parametrize("seed", range(3))
def test_coordinates_keep_every_cosine_to_a_training_text(seed):
    texts = random_texts(40, seed)
    texts[1] = texts[0]
    basis = Words.fitted(term_frequencies(texts[:25]), np.arange(25) % 3)
    coordinates, dense = basis.coordinates(term_frequencies(texts)).numpy(), dense_tf_idf(texts, 25)
    np.testing.assert_allclose(coordinates @ coordinates[:25].T, dense @ dense[:25].T, atol=3e-4)


def test_a_texts_terms_do_not_depend_on_the_other_texts():
    texts = random_texts(600, 0)
    assert not (term_frequencies(texts)[510:515] - term_frequencies(texts[510:515])).count_nonzero()


def test_many_texts_share_anchors_whose_span_holds_the_class_means(monkeypatch):
    monkeypatch.setattr(words, "MOST_ANCHORS", 6)
    texts, labels = random_texts(70, 0), np.arange(60) % 3
    basis = Words.fitted(term_frequencies(texts[:60]), labels)
    coordinates, dense = basis.coordinates(term_frequencies(texts)).numpy(), dense_tf_idf(texts, 60)
    means = np.eye(3)[labels].T / 20
    assert coordinates.shape == (70, 6)
    np.testing.assert_allclose(
        coordinates @ (means @ coordinates[:60]).T, dense @ (means @ dense[:60]).T, atol=1e-4
    )


def test_a_rare_class_among_many_texts_has_an_anchor_of_its_own(monkeypatch):
    monkeypatch.setattr(words, "MOST_ANCHORS", 6)
    labels = np.r_[np.arange(60) % 2 * 2, 1]
    block, coordinates = learned(random_texts(61, 0), labels)
    assert len(block) == 7 and coordinates[-1].norm().item() == pytest.approx(1, abs=1e-3)


def test_long_texts_made_of_the_same_few_paragraphs_have_a_basis():
    rng = np.random.default_rng(0)
    paragraphs = np.array([" ".join(map(str, rng.integers(10**6, size=400))) for _ in range(10)])
    texts = list({" ".join(paragraphs[rng.random(10) < 0.5]) for _ in range(300)} - {""})
    lengths = learned(sorted(texts), np.zeros(len(texts), int))[1].norm(dim=1)
    np.testing.assert_allclose(lengths, 1, atol=1e-2)


def test_words_get_their_weight_on_principal_axes_of_unit_length():
    texts = random_texts(30, 0)
    vectors = 50 * torch.randn(30, 5, generator=torch.Generator().manual_seed(0))
    blocks = [(Embedding(5), vectors), learned(texts, np.arange(30) % 2)]
    feature_map = FeatureMap.fitted(blocks, {"words": 3.0})
    features = feature_map(vectors, texts)
    gram = features.T @ features / 30
    torch.testing.assert_close(gram, gram.diag().diag(), atol=1e-5, rtol=0)
    assert gram.trace().item() == pytest.approx(1)
    of_vectors = (features @ feature_map.embedding_axes).square().sum()
    assert (of_vectors / features[:, :-1].square().sum()).item() == pytest.approx(1 / 4)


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
        coordinates = learned(texts, np.zeros(20, int))[1]
        return coordinates @ coordinates.T

    torch.testing.assert_close(*(cosines([f"{start} . {text}" for text in texts]) for start in ("", notice)))


@dataclass(frozen=True)
class Squares(Block):
    name = "squares"

    centre: torch.Tensor

    @classmethod
    def fitted(cls, table, strata):
        return cls(table.mean(0))

    def __len__(self):
        return len(self.centre)

    def coordinates(self, table):
        return (table - self.centre).square()


def test_a_block_that_is_only_listed_is_validated_saved_and_exported(monkeypatch, tmp_path):
    X = np.random.default_rng(0).normal(size=(400, 3))
    y = np.linalg.norm(X, axis=1) > 1.5  # no plane divides a ball from what is around it
    y = np.where(y, "outside", "inside")
    assert BeliefClassifier(encoder=None, cv=2).fit(X[:200], y[:200]).score(X[200:], y[200:]) < 0.65
    monkeypatch.setitem(BLOCKS, Squares.name, Squares)
    classifier = BeliefClassifier(encoder=None, cv=2).fit(X[:200], y[:200])
    assert classifier.score(X[200:], y[200:]) > 0.9 and "with a weight" in classifier.summary()["Squares"]
    classifier.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(X), classifier.predict_proba(X))
    classifier.export(tmp_path / "export")
    exported = Predictor(tmp_path / "export").predict_proba(X[:20])
    np.testing.assert_allclose(exported, classifier.predict_proba(X[:20]), atol=1e-4)
