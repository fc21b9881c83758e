"""A labelling project in files: ``suggest``, ``check`` and ``fit --unlabelled``."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
import wording
from cli_support import SUBJECTS, corrbm, refusal, saved, subjects

from pyro_corrbm import BeliefClassifier, load, priors, read_table
from pyro_corrbm._cli.files import Inputs
from pyro_corrbm._cli.options import ClassOptions, InputOptions, LabelOptions
from pyro_corrbm._cli.project import read_project

pytestmark = pytest.mark.filterwarnings("ignore:.* texts were truncated")

CLASSES = "--classes", ", ".join(SUBJECTS)


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch, corpus):
    monkeypatch.chdir(tmp_path)
    return subjects(corpus.train).groupby("label").head(10).sample(frac=1, random_state=0, ignore_index=True)


def project(*contents, classes=None, **options):
    paths = [Path(f"{number}.csv") for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content.encode())
    inputs = Inputs(paths, InputOptions())
    return read_project(inputs, LabelOptions(**options), ClassOptions(classes), unlabelled=True)


def test_two_rounds_through_a_workbook_leave_the_users_files_alone(rows, tiny_encoder):
    pile = saved(pd.DataFrame({"Id": [f"{i:03}" for i in range(40)], "Body": rows["text"]}), Path("pile.csv"))
    options = *CLASSES, "--encoder", tiny_encoder, "--text-column", "body", "--label-column", "topic"
    assert "too few labels" in corrbm("suggest", pile, "--out", "one.xlsx", "--count", 16, *options).out

    book = openpyxl.load_workbook("one.xlsx")
    header, *lines = book.active.rows
    assert [cell.value for cell in header[:4]] == ["Id", "Body", "topic", "likeliest_1"]
    [rule] = book.active.data_validations.dataValidation
    assert "C17" in rule.sqref and rule.formula1 == "classes!$A$1:$A$4"
    assert [cell.value for cell in book["classes"]["A"]] == SUBJECTS
    for line in lines:
        own = line[-1].value - 2
        assert [cell.value for cell in line[:3]] == [f"{own:03}", rows["text"][own], None]
        line[2].value = rows["label"][own].upper() if line is not lines[0] else None
    book.save("one.xlsx")

    before = [path.read_bytes() for path in (pile, Path("one.xlsx"))]
    said = corrbm("suggest", "one.xlsx", pile, "--out", "two.csv", "--count", 99, *options).out
    assert "15 rows have labels, and 25 other" in said and "with plenty of labels" in said
    second = pd.read_csv("two.csv")
    assert second.columns.tolist() == [cell.value for cell in header]
    assert set(second["source_row"]) == set(range(2, 42)) - {line[-1].value for line in lines}
    assert "1 were left blank" in said

    assert "may hold your labels" in refusal("suggest", pile, "--out", "one.xlsx", *options)
    assert "may hold your labels" in refusal("check", pile, "--out", "one.xlsx", *options)
    assert "one of the inputs" in refusal("suggest", pile, "one.xlsx", "--out", pile, *options)
    assert "may hold" in refusal("predict", "model", pile, "--out", "one.xlsx", "--text-column", "body")
    assert before == [path.read_bytes() for path in (pile, Path("one.xlsx"))]


def test_blank_rows_are_the_pool_of_the_python_api_and_a_saved_model_suggests(rows, tiny_encoder):
    file = saved(rows.assign(label=rows["label"][:20]), Path("project.csv"))
    options = "--out", "model", "--encoder", tiny_encoder, "--prior", "dirichlet"
    assert "--unlabelled" in refusal("fit", file, *options)
    said = corrbm("fit", file, "--unlabelled", "--with-rows", *options).out
    assert "The 20 unlabelled texts" in said and "Expected accuracy" in said
    pool, expected = rows["text"][20:], BeliefClassifier(encoder=tiny_encoder, prior=priors.Dirichlet())
    expected.fit(rows["text"][:20], rows["label"][:20], unlabelled=pool)
    np.testing.assert_allclose(load("model").predict_proba(pool), expected.predict_proba(pool))
    corrbm("suggest", file, "--model", "model", "--out", "next.jsonl", "--count", 5)
    picked = expected.posterior(pool).label_next(5)["text"]
    assert read_table("next.jsonl", unlabelled=True)["text"].tolist() == picked.tolist()
    more = saved(rows[20:25], Path("more.csv"))
    assert "fitted on 20 rows" in corrbm("suggest", file, more, "--model", "model", "--out", "late.csv").out
    assert "does not go with" in refusal("suggest", file, "--model", "model", "--out", "n.csv", *CLASSES)


@pytest.mark.filterwarnings("error")
def test_spellings_are_warned_of_only_if_they_stay_apart():
    content = "text,label\none,cat\ntwo,CAT\nthree,dog\n"
    assert project(content, classes="cat,dog").labelled.names == {"cat", "dog"}
    with pytest.warns(UserWarning, match="letter case.*kept as they are"):
        assert project(content).labelled.names == {"cat", "CAT", "dog"}


def test_a_model_is_fitted_from_a_file_of_names_alone(rows, tiny_encoder):
    pile = saved(rows[["text"]], Path("pile.csv"))
    options = "fit", pile, "--unlabelled", "--out", "model", "--encoder", tiny_encoder
    assert "--classes or --descriptions" in refusal(*options)
    Path("names.csv").write_text("\n".join(["Label", *SUBJECTS, ""]))
    assert "uncalibrated" in corrbm(*options, "--classes", "names.csv").err
    assert load("model").classes_.tolist() == SUBJECTS


def test_check_names_a_wrong_label_by_its_file_and_row(tiny_encoder):
    table = pd.DataFrame(dict(zip(("text", "label"), wording.rows(), strict=True)))
    truth = table.loc[3, "label"]
    table.loc[3, "label"] = next(label for label in table["label"] if label != truth)
    Path("few.csv").write_text("Round 2\n\n" + table[:12].to_csv(index=False, sep=";"))
    saved(table[12:], "many.csv")
    listed = corrbm("check", "many.csv", "few.csv", "--encoder", tiny_encoder, "--count", 4).table
    first = listed.iloc[0].drop("probability_wrong").tolist()
    assert len(listed) == 4 and first == ["few.csv", 7, table["label"][3], truth, table["text"][3]]


def test_a_text_that_a_csv_had_to_alter_still_finds_its_row():
    found = project(
        'text\n=1+1\n"two\r\nlines"\n-x\nrest\n', "text,label\n'=1+1,a\n\"two\nlines\",b\n'-x,b\n"
    )
    assert found.labelled.texts.tolist() == ["=1+1", "two\nlines", "-x"] and found.pool.tolist() == ["rest"]


def test_a_label_counts_once_over_files_and_conflicts_are_named():
    with pytest.warns(UserWarning, match="different labels.*3 of 0.csv, 3 of 1.csv"):
        found = project("text,label\nx,a\ny,b\nz,\nz,\nx,\n", "text,label\nx,A\ny,a\n")
    assert found.labelled.y.tolist() == ["a", "b", "a"] and found.pool.tolist() == ["z"]


@pytest.mark.filterwarnings("ignore:.*has no labels")
@pytest.mark.parametrize(
    ("later", "skipped"),
    [
        ("text,label,likeliest_1\nv,a,a\nw,,b\nx,,a\n", ["w", "x"]),
        ("text,label,corrbm_likeliest_1\nw,,a\n", ["w"]),
        ("text,label\nu,b\nv,a\nw,\n", ["w"]),  # a round whose other columns were deleted
        ("text,label\nw,\nnew,\nv,a\n", []),  # more of the pile
        ("text,label\nnew,a\nother,b\nw,\n", []),  # labels from before
        ("text,label,source_row\nw,,3\n", []),  # a column of the user's own
    ],
)
def test_rows_left_blank_in_a_round_are_known_and_stay_in_the_pool(later, skipped):
    found = project("text\nu\nv\nw\nx\ny\n", later)
    assert found.pool[found.skipped].tolist() == skipped and {"w", "x", "y"} <= set(found.pool)


@pytest.mark.parametrize("command", ["suggest", "check"])
def test_not_even_overwrite_replaces_a_file_of_classes(command):
    Path("pile.csv").write_text("text\nu\nv\n")
    Path("about.csv").write_text("label,description\na,ants\nb,bees\n")
    options = "--descriptions", "about.csv", "--out", "about.csv", "--overwrite"
    assert "one of the inputs" in refusal(command, "pile.csv", *options)


def test_a_label_column_must_exist_beside_votes_too():
    Path("votes.csv").write_text("text,a,b\nu,3,1\nv,0,4\n")
    options = "--out", "model", "--vote-columns", "a,b", "--label-column", "topic"
    assert "no column named 'topic'" in refusal("fit", "votes.csv", *options)


def test_a_pile_whose_last_rows_were_left_blank_has_nothing_to_suggest():
    Path("pile.csv").write_text("text\nu\nv\nw\n")
    Path("one.csv").write_text("text,label,source_row\nu,a,2\nv,b,3\nw,,4\n")
    assert "left blank" in refusal("suggest", "pile.csv", "one.csv", "--out", "two.csv")


def test_a_named_column_must_exist_and_no_labels_replace_no_good_model(rows, tiny_encoder):
    file = saved(rows.rename(columns={"label": "category"}), "project.csv")
    fit = "fit", file, "--unlabelled", *CLASSES, "--out", "model", "--encoder", tiny_encoder
    corrbm(*fit, "--label-column", "Category", "--prior", "dirichlet", "--no-words")
    before, typo = Path("model/model.json").read_bytes(), ("--label-column", "categroy")
    more = saved(rows[["text"]][:3], "more.csv")
    for command in (fit, ("check", file), ("suggest", file, more, *CLASSES, "--out", "next.csv")):
        assert "no column named 'categroy'. Columns found: 'text', 'category'" in refusal(*command, *typo)
    assert "--overwrite" in refusal(*fit) and Path("model/model.json").read_bytes() == before
    corrbm(*fit, "--overwrite")
    assert "no labels yet" in repr(load("model"))
    corrbm(*fit)


def test_blank_rows_need_no_votes_or_weight():
    found = project("text,a,b,w\nx,2,1,3\ny,,,\nz,,4,1\n", vote_columns="a,b", weight_column="w")
    assert found.labelled.y.to_numpy().tolist() == [[2, 1], [0, 4]]
    assert found.labelled.weights.tolist() == [3, 1] and found.pool.tolist() == ["y"]


def test_doubtful_labels_are_named_by_row():
    with pytest.raises(ValueError, match=r"'NA' \(row 3\).*empty those cells"):
        project("text,label\nx,a\ny,NA\n")
    assert project("text,label\nx,a\ny,NA\n", classes="a,NA").pool.empty
    with pytest.raises(ValueError, match=r"not in --classes: 'bb' \(row 3\)"):
        project("text,label\nx,a\ny,bb\n", classes="a,b")
    with pytest.warns(UserWarning, match=r"1.csv brings new classes: 'bb' \(row 2\)"):
        project("text,label\nx,a\ny,b\nz,\n", "text,label\nz,bb\n")
    with pytest.warns(UserWarning, match="1.csv has no labels"):
        project("text,label\nx,a\ny,b\nz,\n", "text,label\nz,\n")
    with pytest.raises(ValueError, match="no text in row 3"):
        project("text,label\nx,a\n,b\n")


def test_the_commands_know_the_random_rows_again(corpus, tiny_encoder):
    rows = pd.concat([corpus.train, corpus.test], ignore_index=True)
    pile, labels = saved(rows[["text"]], Path("pile.csv")), rows.set_index("text")["label"]
    options = "--classes", ", ".join(sorted(set(labels))), "--encoder", tiny_encoder
    corrbm("suggest", pile, "--out", "one.csv", "--count", 48, *options)
    batch = pd.read_csv("one.csv")
    assert batch["random"].tolist() == [False, False, False, True] * 12
    saved(batch.assign(label=batch["text"].map(labels)).drop(columns="random")[::-1], "one.csv")

    said = corrbm("fit", pile, "one.csv", "--unlabelled", "--out", "model", "--seed", 5, *options).out
    held_out = batch["text"][::-1].iloc[load("model").out_of_fold_.rows]
    assert set(batch["text"][batch["random"]]) <= set(held_out) and len(held_out) < 18
    assert "the random texts of corrbm suggest" in said and "90% interval" in said
    assert "may still be missed" in said
    assert "audited texts are a random sample" in corrbm("shares", "model", pile).err


def test_the_random_rows_are_those_of_the_whole_pool_when_only_a_part_is_read(
    corpus, tiny_encoder, monkeypatch
):
    options, found = (saved(corpus.train[["text"]], "pile.csv"), *CLASSES, "--encoder", tiny_encoder), []
    for most in (20_000, 40):
        monkeypatch.setattr("pyro_corrbm._cli.labelling._MOST_ENCODED", most)
        corrbm("suggest", *options, "--out", f"{most}.csv", "--count", 16)
        found.append(pd.read_csv(f"{most}.csv").query("random")["text"].tolist())
    assert found[0] == found[1] and len(found[0]) == 4
