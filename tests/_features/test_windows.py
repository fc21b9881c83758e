"""Long texts, and texts in another language."""

import warnings

import numpy as np
import pytest
import quick
from sentence_transformers import SentenceTransformer

from pyro_corrbm import DropoutClassifier, Encoder, load
from pyro_corrbm._features import portable
from pyro_corrbm._features.encoder import DEFAULT_ENCODER
from pyro_corrbm._features.network import Network

pytestmark = pytest.mark.filterwarnings("error:.*were truncated")


def float32(name, **options):
    return Encoder(name, precision="float32", device="cpu", **options)


@pytest.mark.parametrize(("prompt", "room"), [(None, 46), ("of the ", 44)])
def test_a_long_text_is_the_mean_of_its_windows_by_their_tokens(tiny_encoder, prompt, room):
    parts = ["cell " * room, "fuel " * room, "the " * 10]
    vectors = SentenceTransformer(tiny_encoder, device="cpu").encode(parts, prompt=prompt)
    shares = np.array([room, room, 10]) / (2 * room + 10)
    expected = shares @ vectors
    expected *= shares @ np.linalg.norm(vectors, axis=1) / np.linalg.norm(expected)
    found = float32(tiny_encoder, prompt=prompt).encode([parts[0], "".join(parts), parts[2]])
    np.testing.assert_allclose(found, [vectors[0], expected, vectors[2]], atol=1e-5)


def test_short_texts_get_the_vectors_that_truncation_gives(tiny_encoder, corpus):
    texts = [text[:100] for text in corpus.train["text"]]
    chunked, truncated = (
        float32(tiny_encoder, long_texts=how).encode(texts) for how in ("chunk", "truncate")
    )
    np.testing.assert_array_equal(chunked, truncated)


@pytest.mark.parametrize("seed", range(3))
def test_windows_fit_the_encoder_and_lose_no_word(seed):
    rng = np.random.default_rng(seed)
    words = rng.choice(["unbelievably", "a", "zyxqvw", "naïve,", "(see", "你好", "\n\n", "12.5%"], 300)
    found = float32(DEFAULT_ENCODER, max_length=32)._load().windows([" ".join(words)])
    assert " ".join(found.texts).split() == " ".join(words).split()
    assert found.counts.max() <= 32 and found.shares.sum() == pytest.approx(1)


@pytest.mark.parametrize("start", ["你" * 200, "cell" + " " * 5000, "x" * 5000 + " "])
def test_the_end_is_read_after_any_start(tiny_encoder, start):
    first, second = float32(tiny_encoder).encode([start + "fuel", start + "reactor"])
    assert not np.allclose(first, second, atol=1e-4)


def test_rows_past_the_limit_are_named_and_cut_before_they_are_tokenised(tiny_encoder, monkeypatch):
    lengths, token_starts = [], Network.token_starts
    monkeypatch.setattr(
        Network, "token_starts", lambda self, text: lengths.append(len(text)) or token_starts(self, text)
    )
    at_limit = "cell " * portable.MOST_TOKENS
    with pytest.warns(UserWarning, match=r"2 of 4 texts were truncated to 50000 tokens. .* rows 1, 3 \("):
        vectors = float32(tiny_encoder).encode(["fuel", at_limit + "fuel", at_limit, at_limit * 40])
    assert max(lengths) == portable.MOST_CHARACTERS
    np.testing.assert_allclose(vectors[[1, 3]], vectors[[2, 2]], atol=1e-6)


def test_a_fit_and_a_stream_name_rows_as_they_were_given(tiny_encoder):
    texts, classifier = (
        ["a", "a", "cell " * 60, "fuel", "the"],
        quick.dirichlet(encoder=Encoder(tiny_encoder, long_texts="truncate")),
    )
    with pytest.warns(UserWarning, match=r"1 of 5 texts .* rows 2 \("):
        classifier.fit(texts, list("xxxyy"))
    with pytest.warns(UserWarning, match=r"2 of 10 texts .* rows 2, 7 \("):
        list(classifier.stream(texts * 2, chunk_size=3))


@pytest.mark.parametrize(
    "classifier", [quick.dirichlet(), DropoutClassifier(draws=3)], ids=["frozen", "dropout"]
)
def test_a_label_after_a_preamble_is_learned_and_saved(classifier, tiny_encoder, tmp_path):
    texts = [f"{'the ' * 50}{f'{word} ' * count}" for count in range(20, 35) for word in ("cell", "fuel")]
    labels = ["cell", "fuel"] * 15
    classifier.set_params(encoder=tiny_encoder, words=False).fit(texts[:20], labels[:20]).save(tmp_path)
    assert load(tmp_path).score(texts[20:], labels[20:]) == 1


def test_an_unknown_way_with_long_texts_is_refused():
    with pytest.raises(ValueError, match="long_texts must be 'chunk' or 'truncate'"):
        Encoder("no/such", long_texts="cut").encode(["a"])


@pytest.mark.parametrize(
    ("sentence", "foreign"),
    [
        ("Die Regierung hat gestern neue Maßnahmen gegen steigende Mieten beschlossen", True),
        ("Le gouvernement a décidé hier de nouvelles mesures contre la hausse des loyers", True),
        ("政府昨天决定采取新措施应对房租上涨", True),
        ("Phosphorylation of the kinase was inhibited by staurosporine in all of the cultured cells", False),
        ("PLEASE CANCEL ORDER 55-1234-XZ AND REFUND MY CARD", False),
    ],
)
def test_a_foreign_language_gets_one_warning_that_names_an_encoder(sentence, foreign):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        quick.dirichlet(encoder=DEFAULT_ENCODER, words=False).fit(
            [f"{sentence} {i}" for i in range(6)], [0, 1] * 3
        )
    assert sum("paraphrase-multilingual" in str(warning.message) for warning in caught) == foreign
