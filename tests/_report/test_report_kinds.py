"""The report for votes, weights, raters and parents, and in a notebook."""

import html
import re

import numpy as np
import pandas as pd
import pytest
import quick
from cli_support import subjects
from scipy import stats

from pyro_corrbm import metrics, report
from pyro_corrbm._report import tables
from pyro_corrbm._report.evaluation import Evaluation, even_sample

pytestmark = pytest.mark.filterwarnings("ignore:.* texts were truncated")


@pytest.fixture(scope="module")
def classifier(corpus, tiny_encoder):
    train = subjects(corpus.train)
    return quick.dirichlet(encoder=tiny_encoder, taxonomy=corpus.taxonomy).fit(train["text"], train["label"])


@pytest.fixture(scope="module")
def rows(corpus):
    return subjects(corpus.test)


def evaluated(classifier, texts, labels, **options):
    texts = pd.Series(list(texts))
    return Evaluation.of(classifier, texts, metrics.label_lines(texts, labels, **options), 0.9)


def test_votes_are_alike_as_a_table_and_as_rows_and_each_text_is_one_draw(classifier, rows):
    chances = 0.8 * pd.get_dummies(rows["label"]) + 0.05
    votes = pd.DataFrame(np.random.default_rng(0).multinomial(20, chances), columns=chances.columns)
    at, columns = (own.repeat(votes.to_numpy()[votes > 0]) for own in np.nonzero(votes))
    of_table, of_rows = (
        evaluated(classifier, rows["text"], votes),
        evaluated(classifier, rows["text"].iloc[at], votes.columns[columns]),
    )
    assert of_rows.scores == pytest.approx(of_table.scores, rel=1e-3) and "vote_loss" in of_rows.scores
    assert of_table.scores["accuracy"] == pytest.approx(classifier.score(rows["text"], votes))
    by_text = -(votes * np.log(classifier.predict_proba(rows["text"]))).mean(axis=1) / 5
    assert of_rows.beside_baseline().at["nll", "error"] == pytest.approx(stats.sem(by_text), rel=0.2)
    doubtful = tables.doubtful_texts(of_table)
    assert doubtful["label"].tolist() == votes.idxmax(axis=1)[doubtful["row"]].tolist()
    page = report(classifier, rows["text"], votes).html
    assert "36 labelled texts" in page and f"more than {votes.max(axis=1).mean() / 20:.1%} of" in page


def test_a_weight_counts_as_copies_in_every_table_but_adds_no_certainty(classifier, rows):
    weights = np.arange(len(rows)) % 4
    copies = rows.iloc[np.arange(len(rows)).repeat(weights)]
    weighted = evaluated(classifier, rows["text"], rows["label"], sample_weight=weights)
    copied = evaluated(classifier, copies["text"], copies["label"])
    for table in tables.per_class, tables.confused_pairs, tables.answered_above_thresholds:
        pd.testing.assert_frame_equal(table(weighted), table(copied))
    ours, theirs = (own.beside_baseline().drop(["ece_floor", "ranking_texts"]) for own in (weighted, copied))
    pd.testing.assert_frame_equal(ours[["value", "baseline"]], theirs[["value", "baseline"]], atol=1e-5)
    assert (ours["error"] > theirs["error"])[["nll", "accuracy", "conformal_coverage"]].all()


def test_an_even_sample_follows_the_weights_with_one_line_a_text():
    weights, texts = np.tile([3.0, 1.0, 2.0], 4000), np.arange(8000).repeat([2, 1] * 4000)
    drawn = even_sample(weights, texts)
    assert len(set(texts[drawn])) == len(drawn)
    np.testing.assert_allclose(np.bincount(drawn % 3) / 4000, [0.75, 0.25, 0.5], atol=0.03)


def test_raters_are_scored_by_the_trusted_one_or_with_a_caution(classifier, rows):
    wide = rows.assign(me=rows["label"][::2], model=np.roll(rows["label"], 9))
    long = wide.melt("text", ["model", "me"], "rater", "answer")
    given = classifier, long["text"], long["answer"]
    found = report(*given, raters=long["rater"], trusted="me")
    expected = evaluated(classifier, rows["text"][::2], rows["label"][::2]).scores
    assert (
        found.to_dict() == pytest.approx(expected, abs=1e-5, nan_ok=True) and "is trusted" not in found.html
    )
    with pytest.warns(UserWarning, match="No rater is trusted"):
        assert "No rater is trusted" in report(*given, raters=long["rater"]).html


def test_parents_count_in_a_figure_of_their_own(classifier, rows, corpus):
    parents, is_vague = rows["label"].map(corpus.taxonomy), np.arange(len(rows)) % 3 == 0
    found = evaluated(classifier, rows["text"], rows["label"].mask(is_vague, parents))
    for name, own, labels in ("parent_accuracy", is_vague, parents), ("accuracy", ~is_vague, rows["label"]):
        assert found.scores[name] == pytest.approx(classifier.score(rows["text"][own], labels[own]))
    assert found.cautions[0].startswith("12 of the 36 texts")
    with pytest.raises(ValueError, match="Every label is a parent"):
        report(classifier, rows["text"], parents)


def test_several_labels_take_weights_and_unasked_cells(tiny_encoder, rows):
    table = pd.get_dummies(rows["label"], dtype=float).assign(odd=[0, 1, np.nan] * 12)
    classifier = quick.brief(encoder=tiny_encoder, cv=2).fit(rows["text"], table)
    options = {"classes": classifier.classes_, "threshold": classifier.threshold_}
    found = report(classifier, rows["text"], table, sample_weight=(weights := np.arange(36) % 4))
    expected = metrics.summary(
        table, classifier.predict_proba(rows["text"]), sample_weight=weights, **options
    )
    assert found["micro_f1"] == pytest.approx(expected["micro_f1"]) and "27 labelled texts" in found.html
    with pytest.raises(ValueError, match="raters need one class"):
        report(classifier, rows["text"], table, raters=["me"] * 36)


def test_a_notebook_gets_one_frame_that_holds_the_page_and_no_file_is_needed(
    classifier, rows, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    result = report(classifier, '"></iframe><b> ' + rows["text"][:2], rows["label"][:2])
    [page] = re.fullmatch(
        r'<iframe sandbox [^<>]* srcdoc="([^"<>]*)"></iframe>', result._repr_html_()
    ).groups()
    assert html.unescape(page).replace('<base href="about:srcdoc">', "") == result.html
    assert "&lt;/iframe&gt;" in result.html and not list(tmp_path.iterdir())
    assert type(result[:2]) is pd.Series
