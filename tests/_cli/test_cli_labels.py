"""Weights, votes and parents from a file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import SUBJECTS, corrbm, refusal, saved, subjects

from pyro_corrbm import BeliefClassifier, load, metrics, priors, read_table
from pyro_corrbm._cli.labelled import read_labelled
from pyro_corrbm._cli.options import LabelOptions
from pyro_corrbm._tables.source import Source
from pyro_corrbm._utils.layout import Layout

pytestmark = pytest.mark.filterwarnings("ignore:.* texts were truncated")


@pytest.fixture
def rows(tmp_path, monkeypatch, corpus):
    monkeypatch.chdir(tmp_path)
    return subjects(corpus.train).groupby("label").head(5).reset_index(drop=True)


@pytest.fixture
def fit(tiny_encoder):
    return lambda *more: corrbm(
        "fit", *more, "--out", "model", "--encoder", tiny_encoder, "--prior", "dirichlet"
    )


def test_typed_votes_and_weights_give_the_model_of_the_python_api(rows, fit, tiny_encoder):
    votes = 3 * pd.get_dummies(rows["label"]) + np.random.default_rng(0).integers(2, size=(20, 4))
    weights = np.arange(20) % 4 / 2
    typed = votes.astype(object).mask(votes == 0, "").assign(Text=rows["text"], Weight=weights)
    with open("votes.csv", "w", encoding="utf-8") as file:
        file.write("Round 1\n\n" + typed.to_csv(sep=";", decimal=",", index=False))
    options = "--vote-columns", ", ".join(SUBJECTS).upper(), "--weight-column", "weight"
    assert "scored against one of them" in fit("votes.csv", *options).out
    expected = BeliefClassifier(encoder=tiny_encoder, prior=priors.Dirichlet()).fit(
        rows["text"], votes, weights
    )
    np.testing.assert_allclose(
        load("model").predict_proba(rows["text"]), expected.predict_proba(rows["text"])
    )
    scores = json.loads(corrbm("evaluate", "model", "votes.csv", "--json", *options).out)
    assert scores["texts"] == 15
    assert scores["accuracy"] == pytest.approx(expected.score(rows["text"], votes, weights))
    against = {"draws": expected.posterior(rows["text"]).sample(3000, 1), "classes": expected.classes_}
    for metric in (metrics.vote_loss, metrics.vote_coverage):
        assert scores[metric.__name__] == pytest.approx(
            metric(votes, **against, sample_weight=weights), rel=0.02
        )
    corrbm("evaluate", "model", "votes.csv", "--report", "r.html", *options)
    assert f"{scores['accuracy']:.1%} right" in Path("r.html").read_text("utf-8")


def test_vote_metrics_need_whole_counts_and_do_not_depend_on_the_blocks(rows, fit, monkeypatch):
    fit(saved(rows, "train.csv"))
    votes = 2 * pd.get_dummies(rows["label"]) + np.random.default_rng(0).integers(3, size=(20, 4))

    def scores(table):
        file = saved(table.assign(text=rows["text"]), "votes.csv")
        printed = corrbm("evaluate", "model", file, "--json", "--vote-columns", ",".join(table)).out
        return {name: value for name, value in json.loads(printed).items() if name.startswith("vote")}

    whole = scores(votes)
    monkeypatch.setattr("pyro_corrbm._report.evaluation._BLOCK", 3000 * 4 * 3)
    assert scores(votes.assign(unused=0)) == pytest.approx(whole, rel=0.05)
    assert set(whole) == {"vote_loss", "vote_coverage"} and not scores(votes / 7)


def test_fit_takes_parents_and_says_what_its_figures_leave_out(rows, fit, corpus):
    pd.Series(corpus.taxonomy, name="parent").to_csv("classes.csv", index_label="label")
    genetics = rows.index[rows["label"] == "genetics"]
    rows.loc[genetics[1:], "label"] = corpus.taxonomy["genetics"]
    printed = fit(
        saved(pd.concat([rows, *[rows[rows["label"] == SUBJECTS[0]][:1]] * 30]), "train.csv"),
        "--taxonomy",
        "classes.csv",
    ).out
    assert load("model").classes_.tolist() == SUBJECTS
    for words in (
        "metrics: 15 texts",
        "scored: 'genetics'",
        "parent labels of 4 rows",
        "30 rows that repeat",
    ):
        assert words in printed
    outcome = corrbm("evaluate", "model", "train.csv")
    assert "Under their parent" in outcome.out and "have a parent as a label" in outcome.err


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ("1;-2;1", "--vote-columns a,b", "row 3, column 'b': '-2' is negative"),
        ("1;two;1", "--vote-columns a,b", "row 3, column 'b': 'two' is not a number"),
        ("0;;1", "--vote-columns a,b", "no votes in row 3"),
        ("0;1;1\nthree;a;2;0;1\nTotal;;3;1;", "--vote-columns a,b", "row 5 holds the totals"),
        ("1;1;", "--weight-column w", "no weight in row 3"),
        ("1;1;1,200", "--weight-column w", "thousands or decimals"),
        ("1;1;1", "--vote-columns a,c", "no column named 'c'"),
        ("1;1;1", "--vote-columns a", "at least two names"),
        ("1;1;1", "--vote-columns a,b --weight-column A", "cannot serve twice"),
    ],
)
def test_bad_numbers_name_their_row_before_encoding(rows, cells, options, message):
    with open("in.csv", "w", encoding="utf-8") as file:
        file.write(f"text;label;a;b;w\none;a;1;0;1\ntwo;b;{cells}\n")
    assert message in refusal("fit", "in.csv", "--out", "model", "--encoder", "./never", *options.split())


def test_other_commas_in_a_column_settle_that_they_are_decimal(tmp_path):
    (tmp_path / "in.csv").write_text("text;label;w\none;a;1,200\ntwo;b;0,5\n")
    assert read_table(tmp_path / "in.csv", numbers=["W"])["w"].tolist() == [1.2, 0.5]


@pytest.mark.parametrize(
    ("cells", "message"), [("1,1", "several labels in row 3"), ("60,40", "--votes-are percentages, or")]
)
def test_an_ambiguous_table_of_votes_asks_what_it_holds(rows, cells, message):
    first = "1,0" if cells == "1,1" else "0,100"
    Path("in.csv").write_text(f"text,a,b\none,{first}\ntwo,{cells}\n")
    for command in ("fit", "in.csv", "--out", "model"), ("evaluate", "model", "in.csv"):
        assert (
            message in (line := refusal(*command, "--vote-columns", "a,b")) and "--votes-are counts" in line
        )


@pytest.mark.parametrize("sign", ["", "%"])
def test_percentages_are_divided_once(sign, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text(f"text,a,b\none,60{sign},40{sign}\n")
    options = LabelOptions(vote_columns="a,b", votes_are="percentages")
    assert read_labelled(Source(Path("in.csv")), Layout(["text"], []), options, ()).y.to_numpy().tolist() == [
        [0.6, 0.4]
    ]


@pytest.mark.parametrize(("meaning", "unit"), [("counts", 1), ("percentages", 100)])
def test_votes_are_what_the_option_says(rows, fit, tiny_encoder, meaning, unit):
    votes = 60 * pd.get_dummies(rows["label"]) + 10
    options = "--vote-columns", ",".join(votes), "--votes-are", meaning
    fit(saved(votes.assign(text=rows["text"]), "votes.csv"), *options, "--no-words")
    expected = BeliefClassifier(encoder=tiny_encoder, prior=priors.Dirichlet(), words=False)
    expected.fit(rows["text"], votes.rename_axis(columns="counts") / unit)
    np.testing.assert_allclose(*(clf.posterior(rows["text"]).interval() for clf in (load("model"), expected)))
    scores = json.loads(corrbm("evaluate", "model", "votes.csv", "--json", *options).out)
    assert ("vote_loss" in scores) == (meaning == "counts")


def test_joined_labels_are_found_across_files_and_may_be_declared(rows, fit):
    rows["label"] = rows["label"].map(dict(zip(SUBJECTS, ["a", "b", "a#b", "c"], strict=True)))
    files = saved(rows[rows["label"] != "a#b"], "one.csv"), saved(rows[rows["label"] == "a#b"], "two.csv")
    for command in (
        ("fit", *files, "--out", "model"),
        ("check", *files),
        ("suggest", *files, "--out", "n.csv"),
    ):
        assert "several labels in one cell: 'a#b' (rows 2 of two.csv" in refusal(*command)
    fit(*files, "--classes", "a,b,c,a#b", "--no-words")
    assert json.loads(corrbm("evaluate", "model", saved(rows, "all.csv"), "--json").out)["texts"] == 20


def test_numerals_are_ordered_by_value_and_every_file_takes_the_encoding(rows, fit):
    rows = rows.assign(
        label=rows["label"].map(dict(zip(SUBJECTS, [10, 2, 1, 33], strict=True))), note="карта"
    )
    rows.to_csv("in.csv", index=False, encoding="cp1251")
    Path("about.csv").write_text("label,description\n1,карта\n", encoding="cp1251")
    options = "--encoding", "cp1251"
    assert "assumed" not in fit("in.csv", "--descriptions", "about.csv", "--no-words", *options).err
    assert load("model").classes_.tolist() == ["1", "2", "10", "33"]
    assert load("model").descriptions == {"1": "карта"}
    assert corrbm("shares", "model", "in.csv", *options).table["label"].tolist() == [1, 2, 10, 33]
    assert set(corrbm("predict", "model", "in.csv", *options).table["note"]) == {"карта"}
    assert corrbm("predict", "model", "in.csv").err.count("Windows-1252 is assumed") == 1
