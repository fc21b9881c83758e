"""Columns that a model remembers, the style of a CSV, and outputs that are checked first."""

import errno
import io
import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from cli_support import corrbm, refusal, saved, subjects
from tables_support import write_chunks

from pyro_corrbm import load
from pyro_corrbm._tables import excel


@pytest.fixture(scope="module")
def rows(corpus):
    table = subjects(corpus.train).groupby("label").head(4).replace({"genetics": "-neg"})
    return table[["text", "label"]].set_axis(["Body", "Topic"], axis=1)


@pytest.fixture(scope="module")
def model(tmp_path_factory, rows, tiny_encoder):
    folder = tmp_path_factory.mktemp("files")
    options = ["--text-column", "body", "--label-column", "topic", "--encoder", tiny_encoder, "--sigma0", 30]
    corrbm("fit", saved(rows, folder / "train.csv"), *options, "--out", folder / "model")
    return folder / "model"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_model_reads_the_columns_that_it_was_fitted_with(model, rows):
    load(model).save("again")
    expected = load(model).predict(rows["Body"]).tolist()
    for table in rows, rows.assign(text="other"), rows.rename(columns={"Body": "text"}):
        found = corrbm("predict", "again", saved(table, "in.csv")).table["predicted_label"]
        assert found.str.lstrip("'").tolist() == expected
    assert corrbm("shares", model, saved(rows, "in.csv")).table["share"].sum() == pytest.approx(1, abs=1e-4)
    message = refusal("predict", model, saved(rows.rename(columns={"Body": "note"}), "in.csv"))
    assert "no column named 'body'" in message and "--text-column" in message
    assert "--label-column" in refusal("evaluate", model, saved(rows[["Body"]], "in.csv"))


def test_evaluate_reads_what_predict_wrote(model, rows):
    saved(rows.assign(Body="- " + rows["Body"]), "in.csv")
    corrbm("predict", model, "in.csv", "--out", "out.csv")
    assert "'-neg" in Path("out.csv").read_text()
    before, after = (
        json.loads(corrbm("evaluate", model, name, "--json").out) for name in ("in.csv", "out.csv")
    )
    assert before == after
    own = corrbm("evaluate", model, "out.csv", "--label-column", "predicted_label", "--json")
    assert json.loads(own.out)["accuracy"] == 1


def test_fit_reads_the_labels_that_predict_wrote(model, rows, tiny_encoder):
    corrbm("predict", model, saved(rows, "in.csv"), "--out", "out.csv")
    options = ["--text-column", "body", "--label-column", "topic", "--encoder", tiny_encoder, "--sigma0", 30]
    corrbm("fit", "out.csv", *options, "--calibration", "out.csv", "--out", "again")
    assert load("again").classes_.tolist() == load(model).classes_.tolist()

    names = pd.read_csv("out.csv")["Topic"].unique()
    taxonomy = saved(pd.DataFrame({"label": names, "parent": "all"}), "taxonomy.csv")
    corrbm("fit", "out.csv", *options, "--taxonomy", taxonomy, "--calibration", "out.csv", "--out", "marked")
    assert "'-neg" in load("marked").classes_


def test_standard_input_is_predicted_as_a_file_is(model, rows, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(rows.to_csv(index=False).encode())))
    assert corrbm("predict", model, "-").out == corrbm("predict", model, saved(rows, "in.csv")).out


def test_a_csv_keeps_its_separator_or_suits_excel_if_asked(model, rows):
    rows.assign(note="é 1.5").to_csv("in.csv", sep=";", index=False)
    plain = corrbm("predict", model, "in.csv").table
    same = corrbm("predict", model, "in.csv", "--separator", "same").out
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(same), sep=";"), plain)
    corrbm("predict", model, "in.csv", "--excel", "--out", "out.csv")
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbfBody;Topic;note;")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv", sep=";", decimal=","), plain)
    assert "is for a CSV file" in refusal("predict", model, "in.csv", "--excel", "--out", "out.xlsx")


def test_what_the_output_cannot_hold_is_refused_before_the_model_loads(rows, monkeypatch):
    saved(rows.rename(columns={"Body": "text"}), "in.csv")
    monkeypatch.setattr(excel, "MAX_ROWS", len(rows))
    assert "out.xlsx: Excel holds at most 16 rows" in refusal(
        "predict", "absent", "in.csv", "--out", "out.xlsx"
    )
    with open("in.csv", "a") as file:
        file.write("a,b\n" * 3000 + "a,b,c\n")
    assert "row 3018: 3 fields" in refusal("predict", "absent", "in.csv")


@pytest.mark.parametrize("command", ["fit", "export"])
def test_the_rights_of_the_folder_itself_are_checked_first(rows, monkeypatch, command):
    Path("out").mkdir()
    source = saved(rows.set_axis(["text", "label"], axis=1), "in.csv") if command == "fit" else "absent"
    arguments = [command, source, "--out", "out", "--encoder", "./absent"]
    monkeypatch.setattr(os, "access", lambda path, mode: mode == os.R_OK or Path(path).name != "out")
    assert "out is not a folder that you may write to" in refusal(*arguments)
    monkeypatch.setattr(os, "access", lambda path, mode: Path(path) != Path.cwd())
    assert "may write to" not in refusal(*arguments)


def test_a_link_stays_and_its_target_is_written(rows):
    Path("data").mkdir()
    Path("out.csv").symlink_to("data/target")
    write_chunks([rows], "out.csv")
    assert Path("out.csv").is_symlink() and len(pd.read_csv("data/target")) == len(rows)


def test_an_error_in_writing_names_the_file(rows):
    def until_the_disk_is_full():
        yield rows
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match=r"^Cannot write out\.csv: "):
        write_chunks(until_the_disk_is_full(), "out.csv")


def test_a_killed_runs_folder_is_removed_and_a_live_one_is_not(rows):
    script = (
        "from pyro_corrbm._utils.atomic import replacing\nwith replacing('a.csv'): print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as run:
        run.stdout.readline()
        write_chunks([rows], "b.csv")
        assert len(os.listdir()) == 2
        run.kill()
    write_chunks([rows], "b.csv")
    assert os.listdir() == ["b.csv"]
