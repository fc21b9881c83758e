"""Why a text got its class."""

import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import quick
import wording
from sklearn.metrics.pairwise import cosine_similarity

from pyro_corrbm import Encoder, load


@pytest.fixture(scope="module")
def by_words(tiny_encoder):
    return quick.dirichlet(encoder=tiny_encoder).fit(*wording.rows())


def log_odds(classifier, texts, table):
    proba = pd.DataFrame(np.log(classifier.predict_proba(texts)), columns=classifier.classes_)
    return np.array(
        [proba.at[line.row, line.label] - proba.at[line.row, line.runner_up] for line in table.itertuples()]
    )


def without(text, words):
    return re.sub(rf"(?i)\b({'|'.join(map(re.escape, words))})\b", "", text)


@pytest.mark.parametrize("words", [False, 2.0])
def test_the_named_words_lower_the_margin_more_than_random_ones(corpus, words):
    rows, rng = corpus.few_shot(8), np.random.default_rng(0)
    classifier = quick.brief(encoder=Encoder(), words=words).fit(rows["text"], rows["label"])
    texts = [
        *corpus.test["text"][::10],
        " ".join(corpus.test["text"][:4]),
    ]  # the last has too many words to try
    table = classifier.explain(texts, words=3)
    named = [without(text, own) for text, own in zip(texts, table["words"], strict=True)]
    random = [without(text, rng.choice(re.findall(r"\w+", text), 3, replace=False)) for text in texts]
    whole, after_named, after_random = (
        log_odds(classifier, variant, table) for variant in (texts, named, random)
    )
    assert (after_named < after_random).all()
    assert (whole - after_named).mean() > 3 * abs((whole - after_random).mean())


def test_an_effect_is_the_fall_in_log_odds_without_the_word(by_words):
    texts, labels = wording.rows(7, seed=1)
    table = by_words.explain(texts)
    assert all(own[0] in wording.SIGNS[label] for own, label in zip(table["words"], labels, strict=True))
    shorter = [without(text, own[:1]) for text, own in zip(texts, table["words"], strict=True)]
    np.testing.assert_allclose(table["margin"], log_odds(by_words, texts, table), atol=1e-3)
    fall = table["margin"] - log_odds(by_words, shorter, table)
    np.testing.assert_allclose([effects[0] for effects in table["effects"]], fall, atol=1e-3)


@pytest.mark.filterwarnings("ignore:.*were truncated")
def test_a_truncated_text_is_explained_by_the_part_that_is_read(tiny_encoder, corpus):
    encoder, rows = Encoder(tiny_encoder, max_length=8, long_texts="truncate"), corpus.few_shot(3)
    classifier = quick.dirichlet(encoder=encoder, words=False).fit(rows["text"], rows["label"])
    start = "the fuel of a reactor cell "
    table = classifier.explain([start, start + " ".join(rows["text"])])
    assert table.at[1, "words"] == table.at[0, "words"] != []
    np.testing.assert_allclose(*table["effects"], atol=1e-4)


def test_the_display_follows_what_a_user_does_with_the_table(by_words):
    table = by_words.explain(wording.rows(1)[0])
    page = Page(table.assign(**{"<b>truth": "<i>mine"})._repr_html_())
    assert "<b>truth" in page.text and "<i>mine" in page.text and page.marked
    for changed in (table.explode(["words", "effects"]), table.isna(), table[:0], table.T):
        assert not Page(changed._repr_html_()).marked


def test_nearest_rows_are_positions_in_the_rows_as_given(blobs):
    (X, y), new = blobs(), blobs(seed=1)[0]
    X, y, weights = np.vstack([X[:1], X]), np.r_[y[:1], y], np.arange(61) != 5
    classifier = quick.dirichlet().fit(X, y, weights)
    table = classifier.explain(new, neighbours=2)
    cosines = cosine_similarity(classifier.features(new)[:, :-1], classifier.features(X)[:, :-1])
    cosines[:, [1, 5]] = -1  # a copy, and a row without weight
    nearest = np.array(table["nearest_rows"].tolist())
    np.testing.assert_allclose(np.take_along_axis(cosines, nearest, 1), -np.sort(-cosines)[:, :2], atol=2e-3)
    np.testing.assert_allclose(table["similarities"].tolist(), -np.sort(-cosines)[:, :2], atol=2e-3)
    assert table["nearest_labels"].tolist() == y[nearest].tolist() and "words" not in table


def test_a_model_in_an_earlier_format_says_why_it_has_no_nearest_rows():
    classifier = load(Path(__file__).parents[1] / "data/format-1/structured")
    with pytest.warns(UserWarning, match="saved without its rows"):
        assert "nearest_rows" not in classifier.explain(np.ones((1, 4)))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.marked = [], "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        if self.tags[-1:] == ["mark"]:
            self.marked.append(data)
            self.tags.append("span")
        self.text += data


def test_a_notebook_shows_texts_and_labels_as_text_with_the_words_marked(tiny_encoder):
    texts, labels = wording.rows()
    classifier = quick.dirichlet(encoder=tiny_encoder).fit(texts, [f"<i>{label}" for label in labels])
    text = "<script>alert(1)</script> zqa & &lt; ZQA"
    table = classifier.explain([text, "zqc", "...", "\t" * 2000 + "zqe" + " " * 2000], words=1)
    page = Page(table.head(4)._repr_html_())
    assert text in page.text and "<i>ant" in page.text and len(page.text) < 1000
    assert page.marked == ["zqa", "ZQA", "zqc", "zqe"]
    for html in (table._repr_html_(), table[["text", "label"]]._repr_html_()):
        assert not {"script", "i"} & set(Page(html).tags)


@pytest.mark.parametrize("options", [{"words": -1}, {"neighbours": 1.5}, {"words": True}])
def test_bad_counts_are_refused(by_words, options):
    with pytest.raises(ValueError, match="must be a whole number of at least 0"):
        by_words.explain(["a"], **options)
