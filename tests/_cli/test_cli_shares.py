import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import quick
from cli_support import SUBJECTS, corrbm, refusal, saved, subjects

from pyro_corrbm import load
from pyro_corrbm._cli.files import Inputs

CODES = dict(zip(SUBJECTS, [10, 2, 7, 33], strict=True))
COLUMNS = "--group-column", "month", "--weight-column", "weight", "--audit-column", "checked"


@pytest.fixture(scope="module")
def model(tmp_path_factory, corpus, tiny_encoder):
    folder, train = tmp_path_factory.mktemp("models") / "model", subjects(corpus.train)
    taxonomy = {10: "<i>policy", 2: "=life", 7: "nuclear", 33: "nuclear"}
    classifier = quick.dirichlet(encoder=tiny_encoder, taxonomy=taxonomy)
    classifier.fit(train["text"], train["label"].map(CODES)).save(folder)
    return folder


@pytest.fixture
def rows(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = subjects(corpus.test)
    at = np.arange(len(test))
    return test[["text"]].assign(
        month=np.where(at % 2, "2025-9", "2025-10"),
        weight=1 + at % 3 / 2,
        checked=test["label"].map(CODES).where(at % 4 == 0),
    )


def test_it_gives_what_python_does(model, rows):
    outcome = corrbm("shares", model, saved(rows, "batch.csv"), *COLUMNS, "--level", 0.8)
    with pytest.warns(UserWarning, match="No text was audited"):
        expected = load(model).estimate_shares(rows["text"], rows["month"], rows["checked"], rows["weight"])
    pd.testing.assert_frame_equal(
        outcome.table.iloc[:, :5], expected.to_frame(0.8), atol=1e-5, check_dtype=False
    )
    assumed = outcome.table.groupby("group")["assumes"].first()
    assert "random sample" in assumed["2025-10"] and "labelled ones" in assumed["2025-9"]
    assert expected.assumption in outcome.err
    assert (outcome.table["level"] == 0.8).all() and "No text was audited" in outcome.table["warnings"][0]


def test_a_file_is_read_again_only_if_its_texts_are_too_many_to_hold(model, rows):
    file, tables = saved(rows, "batch.csv"), []
    for most, readings in (10**6, 1), (100, 2):
        with (
            patch.object(sys.modules["pyro_corrbm._cli.shares"], "_MOST_HELD", most),
            patch.object(Inputs, "chunks", autospec=True, side_effect=Inputs.chunks) as chunks,
        ):
            tables.append(corrbm("shares", model, file, *COLUMNS).table)
        assert chunks.call_count == readings
    pd.testing.assert_frame_equal(*tables)


@pytest.mark.filterwarnings("ignore:The groups .* have the weight of fewer")
def test_a_change_between_two_chosen_groups_is_that_of_python(model, rows):
    rows.loc[rows.index[::3], "month"] = "2025-11"
    file, change = saved(rows, "batch.csv"), ("2025-11", "2025-9")
    table = corrbm("shares", model, file, *COLUMNS, "--change", *change, "--report", "shares.html").table
    with pytest.warns(UserWarning, match="No text was audited"):
        expected = load(model).estimate_shares(rows["text"], rows["month"], rows["checked"], rows["weight"])
    pd.testing.assert_frame_equal(
        table.iloc[:, 2:6], expected.difference(*change), atol=1e-5, check_dtype=False
    )
    assert (table["from"][0], table["to"][0]) == change
    assert "random sample" in table["assumes"][0] and "labelled ones" in table["assumes"][0]
    assert "from <bdi>2025-11</bdi> to <bdi>2025-9</bdi>" in Path("shares.html").read_text(encoding="utf-8")
    assert "no group 'May'" in refusal("shares", "no-model", file, *COLUMNS, "--change", "May", "2025-9")
    assert "needs --group-column" in refusal("shares", model, file, "--change", *change)


def test_a_file_as_people_save_it_gives_the_same_table(model, rows):
    clean = corrbm("shares", model, saved(rows, "batch.csv"), *COLUMNS).out
    untidy = (
        rows.assign(month=rows["month"] + " ")
        .rename(columns=str.upper)
        .to_csv(index=False, sep=";", decimal=",")
    )
    untidy = untidy.replace(",0\n", "\n")
    Path("untidy.csv").write_text(f"Survey\n\n{untidy};;;\n;2025-9;1;\n", encoding="utf-8")
    outcome = corrbm("shares", model, "untidy.csv", *COLUMNS)
    assert outcome.out == clean and f"leave out row {len(rows) + 5}, with no text" in outcome.err
    rows.to_excel("batch.xlsx", index=False)
    assert corrbm("shares", model, "batch.xlsx", *COLUMNS).out == clean


def test_the_table_and_the_report_can_be_written_again(model, rows):
    for _ in range(2):
        outputs = "--out", "shares.xlsx", "--report", "shares.html"
        corrbm("shares", model, saved(rows, "batch.csv"), "--group-column", "month", "--depth", 1, *outputs)
    assert set(pd.read_excel("shares.xlsx")["label"]) == {"<i>policy", "=life", "nuclear"}
    page = Path("shares.html").read_text(encoding="utf-8")
    assert "&lt;i&gt;policy" in page and "<i>" not in page and "like its labelled ones" in page
    assert "from <bdi>2025-9</bdi> to <bdi>2025-10</bdi>" in page


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("checked", "eel", "no class: 'eel' (row 5)"),
        ("month", "", "no group in row 5"),
        ("weight", "", "no weight in row 5"),
        ("weight", "heavy", "row 5, column 'weight': 'heavy' is not a number"),
    ],
)
def test_a_bad_cell_is_named_by_its_row(model, rows, column, cell, message):
    rows = rows.astype(object)
    rows.loc[3, column] = cell
    assert message in refusal("shares", model, saved(rows, "batch.csv"), *COLUMNS)


def test_other_refusals(model, rows):
    assert "no texts" in refusal("shares", model, saved(rows[:0], "empty.csv"), *COLUMNS)
    saved(rows, "batch.csv")
    assert "no column named 'year'" in refusal("shares", model, "batch.csv", "--group-column", "year")
    assert "serve twice" in refusal("shares", model, "batch.csv", "--group-column", "Text")
    assert "may hold your labels" in refusal("shares", model, "batch.csv", "--out", saved(rows, "labels.csv"))
