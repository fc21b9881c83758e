import html
import re
from base64 import b64decode
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import quick
from cli_support import SUBJECTS, subjects

from pyro_corrbm import DropoutClassifier, SoftmaxClassifier, metrics, report
from pyro_corrbm._report import tables
from pyro_corrbm._report.evaluation import Evaluation
from pyro_corrbm._report.page import write_report
from pyro_corrbm._utils.outputs import PAGES, Output

pytestmark = pytest.mark.filterwarnings("ignore:.* texts were truncated")

NAMES = dict(zip(SUBJECTS, ["<u>a & b</u>", "$x^$ {{ 1 }}", "核燃料", "bell\x07"], strict=True))
SECTIONS = [
    "fit",
    "reliability",
    "coverage",
    "risk",
    "correlations",
    "confused",
    "classes",
    "mistakes",
    "doubtful",
]


def evaluation_of(classifier, corpus, rows=slice(None)):
    train, test = subjects(corpus.train), subjects(corpus.test)[rows]
    classifier.fit(train["text"], train["label"].map(NAMES))
    table = test.assign(text='<script>"x"</script> ' + test["text"], label=test["label"].map(NAMES))
    return Evaluation.of(classifier, table["text"], metrics.label_lines(table["text"], table["label"]), 0.8)


def page_of(evaluation, folder):
    write_report(
        evaluation, Output(folder / "report.html", PAGES, [], False), "<i>title</i>", caution="<i>caution</i>"
    )
    assert [file.name for file in folder.iterdir()] == ["report.html"]
    return (folder / "report.html").read_text(encoding="utf-8")


def figures(page):
    sources = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]+)"', page)
    return [ElementTree.fromstring(b64decode(source)) for source in sources]


def rows_in(page, section):
    [part] = re.findall(rf'<section id="{section}">(.*?)</section>', page, re.DOTALL)
    rows = (re.findall(r"<td.*?>(.*?)</td>", row, re.DOTALL) for row in part.split("<tr>"))
    return [[html.unescape(re.sub(r"<.*?>", "", cell)) for cell in row] for row in rows if row]


@pytest.fixture(scope="module")
def evaluation(corpus, tiny_encoder):
    return evaluation_of(quick.structured(encoder=tiny_encoder), corpus)


@pytest.fixture(scope="module")
def page(evaluation, tmp_path_factory):
    return page_of(evaluation, tmp_path_factory.mktemp("report"))


@pytest.fixture
def by_hand():
    """Five texts. Class c is predicted but never the label, and d is neither."""
    proba = [[0.9, 0.1, 0, 0], [0.2, 0.8, 0, 0], [0.4, 0.6, 0, 0], [0.3, 0.7, 0, 0], [0.2, 0.3, 0.4, 0.1]]
    return Evaluation(
        classifier=SimpleNamespace(classes_=np.array(list("abcd"), dtype=object), is_ordered_=False),
        texts=pd.Series(list("vwxyz"), index=[2, 3, 5, 6, 9]),
        truth=np.array([0, 0, 0, 1, 1]),
        weights=np.ones(5),
        proba=np.array(proba),
        sets=np.array([True, False, True, True, False])[:, None].repeat(4, 1),
        scores={},
    )


def test_the_page_has_every_part_and_needs_no_other_file(page):
    assert re.findall(r'<section id="(\w+)">', page) == SECTIONS
    assert len(figures(page)) == 4
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert "url(" not in page and "@import" not in page


def test_users_text_stays_text_in_the_page_and_its_figures(page):
    assert not re.search(r"<(script|u|i)>", page)
    assert {row[0] for row in rows_in(page, "classes")} == set(NAMES.values())
    assert all(row[1].startswith('<script>"x"</script> ') for row in rows_in(page, "doubtful"))
    assert {"<u>a & b</u>", "$x^$ {{ 1 }}", "核燃料", "bell"} <= set(figures(page)[-1].itertext())


def test_the_page_shows_the_evaluations_own_figures(page, evaluation):
    wrong = evaluation.proba.argmax(1) != evaluation.truth
    assert f"<strong>{1 - wrong.mean():.1%} right</strong>" in page
    assert f"<strong>{evaluation.covered.mean():.1%} covered</strong>" in page and "It aims at 80%." in page
    assert rows_in(page, "mistakes")[0][0] == str((evaluation.proba.max(1) * wrong).argmax())
    first, second, prior, learned = rows_in(page, "correlations")[0]
    matrix = evaluation.classifier.correlation_
    assert learned == f"{matrix.loc[first, second]:z.2f}" == f"{(matrix - 2 * np.eye(4)).max(axis=None):z.2f}"
    assert prior == f"{evaluation.classifier.prior_correlation_.loc[first, second]:z.2f}"


def test_per_class_results_match_a_count_by_hand(by_hand):
    table = tables.per_class(by_hand).set_index("label")
    assert table.index.tolist() == ["c", "b", "a", "d"]
    expected = [[0, np.nan, 0, 0, np.nan], [2, 1 / 2, 1 / 3, 0.4, 1 / 2], [3, 1 / 3, 1, 0.5, 2 / 3]]
    np.testing.assert_allclose(table[["texts", "recall", "precision", "f1", "covered"]][:3], expected)
    assert table.loc[["a", "b"], ["mistaken_for", "times"]].to_numpy().tolist() == [["b", 2], ["c", 1]]


def test_texts_and_thresholds_match_a_count_by_hand(by_hand):
    mistakes = tables.confident_mistakes(by_hand)
    assert mistakes["row"].tolist() == [3, 5, 9]
    assert mistakes.iloc[2, :8].tolist() == [9, "z", "b", 0.3, "c", 0.4, "b", 0.3]
    assert tables.doubtful_texts(by_hand)["row"].tolist() == [9, 5, 6, 3, 2]
    expected = [[0, 5, 1, 3 / 5], [0.5, 4, 0.8, 1 / 2], [0.7, 3, 0.6, 1 / 3], [0.9, 1, 0.2, 0]]
    np.testing.assert_allclose(tables.answered_above_thresholds(by_hand), expected)


@pytest.mark.parametrize("kind", ["softmax", "dropout", "dirichlet"])
def test_a_model_without_class_correlations_says_so(kind, corpus, tiny_encoder, tmp_path):
    classifier = {
        "softmax": SoftmaxClassifier(encoder=tiny_encoder),
        "dropout": DropoutClassifier(encoder=tiny_encoder, draws=3),
        "dirichlet": quick.dirichlet(encoder=tiny_encoder),
    }[kind]
    page = page_of(evaluation_of(classifier, corpus, slice(1)), tmp_path)  # one text is enough for a report
    assert "treats the classes as unrelated" in page and len(figures(page)) == 3
    assert len(rows_in(page, "classes")) == 4


def test_every_one_of_150_classes_is_listed_and_overconfidence_is_named(evaluation, tmp_path):
    truth = np.arange(150).repeat(2)
    predicted = np.where(np.arange(300) % 2, truth, 0)
    any_guess = SimpleNamespace(intervals_cover=False, outlook_is_reliable=False)
    many = Evaluation(
        classifier=SimpleNamespace(
            is_ordered_=False,
            classes_=np.arange(150),
            class_shares_=np.ones(150),
            spread_from_votes_=False,
            summary=dict,
            posterior=lambda texts: any_guess,
            explain=lambda texts, **options: pd.DataFrame({"words": [[]] * len(texts)}),
        ),
        texts=pd.Series(["word " * 10_000] * 300),
        truth=truth,
        weights=np.ones(300),
        proba=np.eye(150)[predicted] * 0.985 + 0.0001,
        sets=np.eye(150, dtype=bool)[predicted],
        scores=evaluation.scores,
    )
    page = page_of(many, tmp_path)
    assert sorted(int(row[0]) for row in rows_in(page, "classes")) == list(range(150))
    assert "the model is too sure" in page
    assert all(len(row[1].strip()) <= 300 for row in rows_in(page, "mistakes"))


def test_doubtful_texts_have_intervals_only_where_they_cover(
    evaluation, page, corpus, tiny_encoder, tmp_path
):
    text = tables.doubtful_texts(evaluation)["text"].iloc[0]
    top = evaluation.classifier.posterior([text]).to_frame(top=1, level=0.9).iloc[0]
    assert rows_in(page, "doubtful")[0][-1] == f"{top.lower:.0%} to {top.upper:.0%}"
    assert "with plenty of labels" in page
    assert "with plenty of labels" not in page_of(
        evaluation_of(quick.dirichlet(encoder=tiny_encoder), corpus), tmp_path
    )


def test_the_page_says_what_was_fitted_and_shows_no_path(page, evaluation, corpus, tiny_encoder):
    facts = "\n".join(row[0] for row in rows_in(page, "fit"))
    rows = len(subjects(corpus.train))
    assert f"\n{rows}\n" in facts and f"4, with {rows // 4} training texts each" in facts
    assert "tiny-encoder" in facts and tiny_encoder not in page
    assert f"{evaluation.classifier.temperature_:.3g}" in facts and "sigma0=" in facts


def test_only_conformal_sets_are_said_to_cover(page):
    prose = re.sub(r"(?s)<style>.*?</style>|<[^>]*>", "", page)
    assert set(re.findall(r"(?i)\w+ coverage", prose)) == {"Conformal coverage"}
    assert not any("overage" in text for figure in figures(page) for text in figure.itertext())


def test_the_baseline_and_the_errors_match_their_closed_forms(by_hand):
    rng, shares = np.random.default_rng(0), np.array([0.2, 0.5, 0.25, 0.05], np.float32)
    truth, proba = rng.integers(4, size=2000), rng.dirichlet(np.ones(4), 2000)
    scores = {
        "conformal_level": 0.7,
        **dict.fromkeys(["accuracy", "nll", "conformal_coverage", "conformal_width"], 0),
    }
    classifier = SimpleNamespace(**vars(by_hand.classifier), class_shares_=shares)
    sets = np.ones((2000, 4), bool)
    many = Evaluation(classifier, pd.Series(["text"] * 2000), truth, np.ones(2000), proba, sets, scores)
    table = many.beside_baseline()
    expected = [np.mean(truth == 1), -np.log(shares[truth]).mean(), np.isin(truth, [1, 2]).mean(), 2]
    np.testing.assert_allclose(table["baseline"][1:], expected, rtol=1e-5)
    losses = [proba.argmax(1) == truth, np.log(proba[np.arange(2000), truth])]
    np.testing.assert_allclose(table["error"][1:4], [*np.std(losses, 1) / 2000**0.5, 1 / 2000], rtol=0.15)


def test_confused_pairs_match_a_count_by_hand(by_hand):
    assert tables.confused_pairs(by_hand).to_numpy().tolist() == [
        ["a", "b", 2, 0, 2 / 3],
        ["b", "c", 1, 0, 1 / 3],
    ]
    both_ways = replace(by_hand, truth=np.array([1, 0, 1, 1, 2]))
    assert tables.confused_pairs(both_ways).to_numpy().tolist() == [["a", "b", 1, 1, 1]]


def test_a_misleading_word_favours_the_prediction_over_the_label(evaluation, page):
    mistakes = tables.with_reasons(evaluation, tables.confident_mistakes(evaluation))
    classifier = evaluation.classifier
    mistake = next(row for row in mistakes.itertuples() if row.words and row.label != row.runner_up)
    without = re.sub(rf"(?i)\b{re.escape(mistake.words[0])}\b", "", mistake.text)
    logits = classifier.guide_.head(classifier.features([mistake.text, without])).detach().numpy()
    before, after = pd.DataFrame(logits, columns=classifier.classes_).pipe(
        lambda z: z[mistake.predicted] - z[mistake.label]
    )
    assert after < before and sum(count for _, count in mistake.nearest) == 5
    assert "Nearest training texts" in rows_in(page, "mistakes")[0][1]


def test_report_scores_any_column_of_texts_and_replaces_only_its_own_page(evaluation, tmp_path):
    classifier, path = evaluation.classifier, tmp_path / "report.html"
    texts, labels = ["The gene is inherited.", "The fuel rod cracked."], classifier.classes_[:2]
    scores = report(classifier, texts, [[label] for label in labels], path)
    expected = metrics.summary(labels, classifier.predict_proba(texts), classes=classifier.classes_)
    pd.testing.assert_series_equal(scores[expected.index], expected)
    report(classifier, pd.Series(texts, index=[70, 80]), labels, str(path))
    assert {row[0] for row in rows_in(path.read_text(encoding="utf-8"), "doubtful")} == {"70", "80"}
    path.write_text("<p>My notes</p>")
    with pytest.raises(ValueError, match="overwrite=True"):
        report(classifier, texts, labels, path)
    for wrong, message in (labels[:1], "lengths differ"), (["eel", "eel"], "Unknown labels 'eel'"):
        with pytest.raises(ValueError, match=message):
            report(classifier, texts, wrong, path, overwrite=True)
    assert path.read_text() == "<p>My notes</p>"
