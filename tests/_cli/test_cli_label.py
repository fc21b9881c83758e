"""``corrbm label`` up to its server, and the other commands on its project."""

from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from cli_support import SUBJECTS, corrbm, refusal, saved, subjects

from pyro_corrbm import BeliefClassifier, LabellingProject, load
from pyro_corrbm._utils.hashing import digests_of


@pytest.fixture(autouse=True)
def no_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(LabellingProject, "serve", lambda self, port, announce: announce("the address"))


def label(*arguments):
    corrbm("label", *arguments, "--project", "work.corrbm")
    return LabellingProject("work.corrbm")


def test_a_file_brings_its_texts_columns_labels_and_raters_once():
    Path("pile.csv").write_text("Body;Shop;Code;By\nlate;north;Post;ana\ndear;south;;\n;east;;\n")
    options = "--text-column", "body", "--label-column", "code", "--rater-column", "by"
    label("pile.csv", *options, "--classes", "post,price").record([0], ["price"], rater="ana")
    Path("more.csv").write_text("body\ndear\nrude\n")
    label("pile.csv", *options)
    table = label("more.csv").to_frame(unlabelled=True).fillna("")
    assert table[["body", "Shop", "label"]].to_numpy().tolist() == [
        ["late", "north", "price"],
        ["dear", "south", ""],
        ["rude", "", ""],
    ]


def test_a_search_needs_only_its_files_and_the_class_to_find():
    for name, titles in (("a.ris", "xy"), ("b.ris", "yz")):
        Path(name).write_text("".join(f"TY  - JOUR\nTI  - {title}\nER  - \n" for title in titles))
    project = label("a.ris", "b.ris", "--find", "include", "--sought", "Trials of nudges")
    assert project.classes == ["include", "exclude"] and not project.recall_reached()
    assert project.to_frame(unlabelled=True)["text"].tolist() == list("xyz")


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["pile.csv", "--classes", "a,b"], "not in --classes: 'c' (row 2)"),
        (["pile.csv", "--sought", "x"], "--find"),
        (["pile.csv", "--label-column", "code"], "no column named 'code'"),
        (["absent.csv"], "no file"),
        ([], "no project"),
    ],
)
def test_bad_input_makes_no_project(arguments, problem):
    Path("pile.csv").write_text("text,label\nlate,c\n")
    assert problem in refusal("label", *arguments, "--project", "work.corrbm")
    assert not Path("work.corrbm").exists()


def test_fit_check_and_shares_read_a_project(corpus, tiny_encoder):
    rows, order = subjects(corpus.train), SUBJECTS[::-1]
    pile = pd.DataFrame({"body": rows["text"], "length": rows["text"].str.len()})
    project = LabellingProject(
        "work.corrbm", pile, classes=order, ordered=True, text="body", columns=["length"]
    )
    project.record(range(0, len(rows), 2), rows["label"][::2])
    project.record([0], rows["label"][:1], rater="ben")
    options = "--encoder", tiny_encoder
    corrbm("fit", "work.corrbm", "--out", "model", *options)
    model = load("model")
    assert (model.classes_.tolist(), model.n_rows_, [*model.column_weights_]) == (
        order,
        len(project.to_frame()),
        ["length"],
    )
    listed = corrbm("check", "work.corrbm", "--count", 5, *options).table.query("row != '0 (ben)'")
    assert listed["text"].tolist() == rows["text"][listed["row"].astype(int)].tolist()
    pile.to_csv("pile.csv", index=False)
    pd.testing.assert_frame_equal(
        *(corrbm("shares", "model", file).table for file in ("work.corrbm", "pile.csv"))
    )


def test_a_project_of_several_labels_is_fitted_as_one_though_no_text_has_two(corpus, tiny_encoder):
    rows = subjects(corpus.train)[::2]
    rows.assign(label=rows["label"].where(rows.index % 4 == 0)).to_csv("pile.csv", index=False)
    label("pile.csv", "--several").add_classes(["later"])
    corrbm("fit", "work.corrbm", "--out", "model", "--encoder", tiny_encoder)
    model = load("model")
    assert model.threshold_ is not None
    assert pd.DataFrame(model.out_of_fold_.labels, columns=model.classes_)["later"].isna().all()


def test_numbers_with_gaps_are_whole_classes_and_a_renamed_one_is_still_read():
    Path("pile.csv").write_text("text,label\na,1.0\nb,0.0\nc,\n")
    assert "find must be one of" in refusal(
        "label", "pile.csv", "--find", "include", "--project", "work.corrbm"
    )
    label("pile.csv", "--find", "1").rename_class("0", "no")
    assert label("pile.csv").to_frame()["label"].tolist() == ["1", "no"]


def test_only_a_projects_random_sample_audits_its_shares(corpus, tiny_encoder):
    rows = subjects(corpus.train)
    project = LabellingProject("work.corrbm", rows["text"], classes=SUBJECTS, find="genetics")
    chosen = rows.index[rows["label"] == "genetics"]
    project.record(chosen, rows["label"][chosen])
    corrbm(
        "fit", saved(subjects(corpus.test), Path("other.csv")), "--out", "model", "--encoder", tiny_encoder
    )
    command = "shares", "model", "work.corrbm", "--audit-column", "label"
    assert "no random sample" in refusal(*command)
    front = np.argsort(digests_of(rows["text"]))[:20]
    project.record(front, rows["label"][front])
    with mock.patch.object(BeliefClassifier, "estimate_shares", side_effect=ValueError) as estimate:
        refusal(*command)
    audited = set(np.flatnonzero(estimate.call_args.args[2].isin(SUBJECTS)))
    assert set(front) <= audited and len(audited) < 25 < len(project.to_frame())
