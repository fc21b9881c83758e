import json
import os
import signal

import numpy as np
import openpyxl
import pandas as pd
import pytest
import quick
from cli_support import corrbm, refusal, saved, subjects

from pyro_corrbm import Encoder, load, read_table
from pyro_corrbm._cli.results import Results
from pyro_corrbm._tables import grid

RESULTS = [
    "predicted_label",
    "probability",
    "probability_lower",
    "probability_upper",
    "runner_up_1",
    "runner_up_1_probability",
    "runner_up_2",
    "runner_up_2_probability",
    "conformal_set",
    "conformal_set_size",
    "novelty",
]


@pytest.fixture(scope="module")
def models(tmp_path_factory, corpus, tiny_encoder):
    folder, train = tmp_path_factory.mktemp("models"), subjects(corpus.train)
    labels = train["label"].replace({"arms_control": "=1+1"})
    for name, make in {"structured": quick.structured, "weights": quick.weight_space}.items():
        classifier = make(encoder=Encoder(tiny_encoder, precision="float32", long_texts="truncate"))
        classifier.fit(train["text"], labels).save(folder / name)
    return folder


@pytest.fixture
def model(models):
    return models / "structured"


@pytest.fixture
def rows(corpus):
    texts = subjects(corpus.test)["text"][:11]
    return pd.DataFrame({"ID": [f"n{number}" for number in range(11, 0, -1)], "Text": texts, "label": "?"})


@pytest.fixture(autouse=True)
def small_chunks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(grid, "CHUNK_ROWS", 3)


def test_the_users_rows_come_first_and_the_results_equal_the_python_api(model, rows):
    table = corrbm("predict", model, saved(rows, "in.csv")).table
    assert list(table.columns) == [*rows.columns, *RESULTS]
    assert table[rows.columns].to_numpy().tolist() == rows.to_numpy().tolist()

    posterior = load(model).posterior(rows["Text"])
    top = posterior.to_frame(top=3)
    labels = table[["predicted_label", "runner_up_1", "runner_up_2"]].replace("'=1+1", "=1+1")
    assert labels.to_numpy().ravel().tolist() == top["label"].tolist()
    proba = table[["probability", "runner_up_1_probability", "runner_up_2_probability"]]
    np.testing.assert_allclose(proba.to_numpy().ravel(), top["probability"], atol=1e-5)
    np.testing.assert_allclose(table["novelty"], posterior.novelty, atol=1e-4)


@pytest.mark.filterwarnings("ignore:Too few calibration rows")
@pytest.mark.parametrize("per_class", [False, True])
def test_sets_and_flags_follow_their_options(model, rows, per_class):
    classifier = load(model)
    proba = classifier.predict_proba(rows["Text"])
    # Only the surer half is right, so that the threshold falls among these rows.
    truth = np.where(proba.max(1) >= np.median(proba.max(1)), proba.argmax(1), proba.argmin(1))
    classifier.conformalize(rows["Text"], classifier.classes_[truth]).save("calibrated")
    rows = rows.assign(Text=rows["Text"] + " fuel")  # no text then lies exactly on a threshold
    options = ["--level", 0.6, "--false-alarm-rate", 0.5, "--error-rate", 0.2, "--runners-up", 9]
    table = corrbm(
        "predict", "calibrated", saved(rows, "in.csv"), *options, *["--per-class"] * per_class
    ).table
    posterior = classifier.posterior(rows["Text"])
    sets = posterior.conformal_sets(0.6, per_class=per_class)
    assert [sorted(json.loads(cell)) for cell in table["conformal_set"]] == [
        classifier.classes_[held].tolist() for held in sets
    ]
    assert table["conformal_set_size"].tolist() == sets.sum(1).tolist()
    assert table["novel"].tolist() == (posterior.novelty > classifier.novelty_threshold(0.5)).tolist()
    assert (
        table["abstain"].tolist() == (posterior.mean.max(1) < classifier.abstention_threshold(0.2)).tolist()
    )
    assert table["novel"].nunique() == table["abstain"].nunique() == 2
    assert "runner_up_3" in table and "runner_up_4" not in table


@pytest.mark.parametrize("name", ["weights", "structured"])
def test_a_guide_whose_intervals_cover_adds_them(models, rows, name):
    table = corrbm("predict", models / name, saved(rows, "in.csv"), "--level", 0.7).table
    assert table.columns[5] == "probability_lower"
    expected = load(models / name).posterior(rows["Text"]).to_frame(top=1, level=0.7)
    np.testing.assert_allclose(
        table[["probability_lower", "probability_upper"]], expected[["lower", "upper"]], atol=1e-4
    )


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet", ".xlsx"])
def test_empty_texts_keep_their_rows_even_when_they_fill_the_first_chunk(model, rows, suffix):
    full = corrbm("predict", model, saved(rows, "full.csv")).table
    empty = rows.index.isin([0, 1, 2, 7])
    saved(rows.assign(Text=rows["Text"].mask(empty, " ")), "in.csv")
    outcome = corrbm("predict", model, "in.csv", "--error-rate", 0.5, "--out", f"out{suffix}")
    assert "There is no text, and so no result, in rows 2, 3, 4, 9." in outcome.err and not outcome.out
    table = read_table(f"out{suffix}", label=None).replace("", None).reset_index(drop=True)
    assert table["ID"].tolist() == rows["ID"].tolist()
    assert table.loc[empty, [*RESULTS, "abstain"]].isna().all(axis=None)
    np.testing.assert_allclose(
        table["probability"][~empty].astype(float), full["probability"][~empty], atol=1e-5
    )


def test_a_header_alone_gives_a_header_alone(model, rows):
    assert corrbm("predict", model, saved(rows[:0], "in.csv")).out == ",".join([*rows, *RESULTS]) + "\n"


def test_results_never_take_the_name_of_a_users_column(model, rows):
    rows["Probability "] = 7
    for prefix in ("corrbm_", "corrbm2_"):
        outcome = corrbm("predict", model, saved(rows, "in.csv"))
        assert list(outcome.table.columns) == [*rows.columns, *(prefix + name for name in RESULTS)]
        assert outcome.err.count(f"start with {prefix!r}") == 1
        rows = outcome.table
        assert (rows["Probability "] == 7).all()


def test_each_warning_is_one_plain_line_for_the_whole_file(model, rows):
    rows["Text"] = ["fuel " * 100 if number % 2 else "fuel" for number in rows.index]
    lines = corrbm("predict", model, saved(rows, "in.csv"), "--level", 0.999).err.splitlines()
    assert len(lines) == 2 and lines[0].startswith("warning: Too few calibration rows")
    assert (
        lines[1] == "warning: 5 of 11 texts were truncated to the encoder's limit. See rows 3, 5, 7, 9, 11."
    )


def test_explain_adds_the_telling_words_last(model, rows):
    table = corrbm("predict", model, saved(rows, "in.csv"), "--explain").table
    assert table.columns[-len(RESULTS) - 1 :].tolist() == [*RESULTS, "telling_words"]
    assert (
        table["telling_words"].map(json.loads).tolist() == load(model).explain(rows["Text"])["words"].tolist()
    )


def test_neither_a_text_nor_a_label_becomes_a_formula(model, rows):
    saved(pd.DataFrame({"text": ["=SUM(A1:A2)"], "@note": ["-x"]}), "in.csv")
    table = corrbm("predict", model, "in.csv", "--runners-up", 3).table
    assert {"'=SUM(A1:A2)", "'-x", "'=1+1"} <= set(table.iloc[0]) and "'@note" in table
    corrbm("predict", model, "in.csv", "--runners-up", 3, "--out", "out.xlsx")
    types = {cell.value: cell.data_type for cell in openpyxl.load_workbook("out.xlsx").active[2]}
    assert types["=SUM(A1:A2)"] == types["=1+1"] == "s"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--out in.csv", "it is one of the inputs"),
        ("--out out.pdf", "Cannot tell how to write"),
        ("--out absent/out.csv", "there is no folder absent"),
        ("--level 90", "--level must lie strictly between 0 and 1"),
        ("--error-rate 0", "--error-rate must lie"),
        ("--text-column body", "Columns found: 'ID', 'Text', 'label'"),
        ("", "There is no model folder at no-model"),
    ],
)
def test_bad_input_is_refused_before_the_model_loads(rows, options, message):
    assert message in refusal("predict", "no-model", saved(rows, "in.csv"), *options.split())


def test_standard_output_may_not_be_appended_to_the_input(model, rows, monkeypatch):
    with open(saved(rows, "in.csv"), "a") as appended:
        monkeypatch.setattr("pyro_corrbm._cli.predict._STANDARD_OUTPUT", appended.fileno())
        assert "which is the input" in refusal("predict", model, "in.csv")


def test_a_broken_row_late_in_the_file_leaves_no_output(model, rows, tmp_path):
    (tmp_path / "in.csv").write_text(rows.to_csv(index=False) + "a,b,c,d\n")
    assert "row 13: 4 fields" in refusal("predict", model, "in.csv", "--out", "out.csv")
    assert os.listdir() == ["in.csv"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_in_mid_file_leaves_the_old_output(model, rows, tmp_path, monkeypatch, number):
    added_to, handler = Results.added_to, signal.getsignal(number)

    def interrupted(self, *chunks):
        yield next(added_to(self, *chunks))
        signal.raise_signal(number)

    monkeypatch.setattr(Results, "added_to", interrupted)
    (tmp_path / "out.csv").write_text("old")
    options = "--out", "out.csv", "--overwrite"
    outcome = corrbm("predict", model, saved(rows, "in.csv"), *options, status=128 + number)
    assert outcome.err == "error: Interrupted.\n"
    assert sorted(os.listdir()) == ["in.csv", "out.csv"] and (tmp_path / "out.csv").read_text() == "old"
    assert signal.getsignal(number) is handler


def test_an_error_rate_says_what_is_answered_and_how_many_errors_to_expect(model, rows):
    classifier, file = load(model), saved(rows, "in.csv")
    texts = rows["Text"].tolist() * 10
    classifier.conformalize(texts, classifier.predict(texts)).save("sure")
    # The tests start where the model itself expects to pass, and this one expects a third or more to err.
    outcome = corrbm("predict", "sure", file, "--error-rate", 0.6, "--confidence", 0.9)
    threshold, answered = classifier.abstention_threshold(0.6, 0.9), (~outcome.table["abstain"]).sum()
    fewest, most = classifier.expected_errors(threshold, answered)
    assert f"{answered} of the {len(rows)} texts are answered" in outcome.err and answered
    assert f"at least {threshold:.3f}. Expect {fewest} to {most} of them" in outcome.err

    outcome = corrbm("predict", "sure", file, "--error-rate", 0.001, "--confidence", 0.9)
    assert outcome.table["abstain"].all() and "None of the" in outcome.err
    assert "needs --error-rate" in refusal("predict", "sure", file, "--confidence", 0.9)
