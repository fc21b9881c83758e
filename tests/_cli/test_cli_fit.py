import json
import re

import numpy as np
import pandas as pd
import pytest
from cli_support import SUBJECTS, corrbm, refusal, saved, subjects

from pyro_corrbm import BeliefClassifier, guides, load, metrics, priors
from pyro_corrbm._features.encoder import Encoder


@pytest.fixture
def folder(tmp_path, monkeypatch, corpus):
    """The working folder, with train.csv, test.csv and classes.csv."""
    monkeypatch.chdir(tmp_path)
    saved(subjects(corpus.train).groupby("label").head(6), "train.csv")
    saved(subjects(corpus.test), "test.csv")
    classes = pd.DataFrame({"parent": corpus.taxonomy, "description": corpus.descriptions})
    classes.loc[SUBJECTS].to_csv("classes.csv", index_label="label")
    return tmp_path


@pytest.fixture
def fit(folder, tiny_encoder):
    return lambda *options, file="train.csv": corrbm(
        "fit", file, "--out", "model", "--encoder", tiny_encoder, *options
    )


def test_fit_and_evaluate_give_the_figures_of_the_python_api(fit, corpus, tiny_encoder):
    options = "--taxonomy classes.csv --descriptions classes.csv --calibration test.csv --seed 3"
    printed = fit(*options.split())
    train, test = pd.read_csv("train.csv"), pd.read_csv("test.csv")
    expected = BeliefClassifier(
        encoder=tiny_encoder,
        taxonomy=corpus.taxonomy,
        descriptions={name: corpus.descriptions[name] for name in SUBJECTS},
        random_state=3,
    )
    expected.fit(train["text"], train["label"]).conformalize(test["text"], test["label"])
    assert load("model").novelty_threshold(0.2) == expected.novelty_threshold(0.2)

    _, labels, proba = expected.out_of_fold_
    out_of_fold = metrics.summary(labels, proba, classes=SUBJECTS)
    assert re.search(rf"Accuracy +{out_of_fold['accuracy']:.1%}", printed.out)
    assert re.search(rf"Log loss +{out_of_fold['nll']:.3f}", printed.out)

    proba = expected.predict_proba(test["text"])
    scores = metrics.summary(test["label"], proba, classes=SUBJECTS, taxonomy=corpus.taxonomy).to_dict()
    reported = json.loads(corrbm("evaluate", "model", "test.csv", "--json").out)
    assert {name: reported[name] for name in scores} == pytest.approx(scores, rel=1e-9)


def test_words_and_long_texts_reach_the_model_and_cut_rows_have_their_numbers(fit):
    rows = pd.read_csv("train.csv").assign(text=lambda rows: rows["text"].str[:80])
    rows.loc[3, "text"] = "fuel " * 60
    saved(rows, "train.csv")
    outcome = fit("--words", "--long-texts", "truncate", "--prior", "dirichlet", "--psi", 0.01)
    assert load("model").word_weight_ > 0
    for err in (outcome.err, corrbm("evaluate", "model", "train.csv").err):
        assert "1 of 24 texts were truncated to the encoder's limit. See row 5." in err
    outcome = fit("--no-words", "--prior", "dirichlet", "--psi", 0.01)
    assert load("model").word_weight_ == 0 and "reveals" not in outcome.out and not outcome.err


def test_a_workbook_and_a_matrix_with_decimal_commas_reach_the_model(fit, folder):
    names = ["NA", "None", "007", "1.10"]
    rows = pd.read_csv("train.csv").replace({"label": dict(zip(SUBJECTS, names, strict=True))})
    rows = rows.set_axis(["Body", "Topic"], axis=1)
    with pd.ExcelWriter("book.xlsx") as book:
        rows[:2].to_excel(book, sheet_name="Draft", index=False)
        rows.to_excel(book, sheet_name="Final", index=False, startrow=2)
        rows[3:7].to_excel(book, sheet_name="Spare", index=False)
    matrix = pd.DataFrame(np.eye(4), index=names, columns=names)
    matrix.loc["NA", "007"] = matrix.loc["007", "NA"] = 0.6
    matrix.to_csv("matrix.csv", sep=";", decimal=",")

    options = (
        "--sheet Final --text-column body --label-column topic --similarity matrix.csv --sigma0 12 "
        "--psi 0.02 --guide low-rank --calibration book.xlsx --calibration-sheet Spare "
        "--precision float32 --cache cache"
    )
    outcome = fit(*options.split(), file="book.xlsx")
    model = load("model")
    pd.testing.assert_frame_equal(
        model.prior_correlation_.loc[names, names],
        matrix,
        atol=1e-5,
        check_index_type=False,
        check_column_type=False,
    )
    assert (model.prior_.sigma0, model.psi_, type(model.guide)) == (12, 0.02, guides.LowRank)
    assert model.encoder.precision == "float32" and any((folder / "cache").iterdir())
    assert "Fitted on 24 texts of 4 classes" in outcome.out
    assert "warning: book.xlsx repeats training texts in rows 2, 3, 4, 5." in outcome.err


def test_a_described_class_without_rows_can_be_predicted(fit):
    rows = pd.read_csv("train.csv")
    saved(rows[rows["label"] != "genetics"], "train.csv")
    outcome = fit("--descriptions", "classes.csv", "--calibration", "test.csv", "--sigma0", 30)
    assert "no rows, so their descriptions alone define them: 'genetics'." in outcome.err
    results = corrbm("predict", "model", "classes.csv", "--text-column", "description").table
    assert results.set_index("label").loc["genetics", "predicted_label"] == "genetics"


def test_fine_tuning_options_reach_the_trainer(fit, folder):
    options = "--prior dirichlet --psi 0.001 --epochs 2 --learning-rate 0.002 --batch-size 8 --checkpoint run"
    fit(*options.split(), "--prompt", "the cell ")
    model = load("model")
    assert model.encoder.prompt == "the cell "
    assert isinstance(model.prior_, priors.Dirichlet)
    assert (model.finetune.learning_rate, model.finetune.batch_size) == (0.002, 8)
    assert model.history_["held_out_nll"].count() == 2
    assert any((folder / "run").iterdir()) and any((folder / "model").glob("encoder-*"))


def test_one_row_a_class_has_no_metrics_to_print(fit):
    saved(pd.read_csv("train.csv").groupby("label").head(1), "train.csv")
    assert "no out-of-fold metrics" in fit().out


def test_only_the_first_process_of_a_launcher_prints(fit, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    assert fit("--prior", "dirichlet", "--psi", 0.01).out == ""
    assert load("model").classes_.tolist() == SUBJECTS


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv", "There is no file at absent.csv"),
        ("train.csv --label-column topic", "no column named 'topic'. Columns found: 'text', 'label'"),
        ("header.csv", "header.csv has a header but no rows"),
        ("gap.csv", "no label in row 3"),
        ("train.csv --calibration odd.csv", "not in the training file: 'Genetics' (rows 2, 4), 'x' (row 5)."),
        ("train.csv --calibration gap.csv", "gap.csv has no label in row 3"),
        ("train.csv --calibration-sheet One", "needs --calibration"),
        ("train.csv --taxonomy short.csv", "missing from the taxonomy: 'arms_control'"),
        ("train.csv --descriptions short.csv", "no column named 'description'"),
        ("train.csv --similarity small.csv", "'arms_control'"),
        ("train.csv --similarity small.csv --prior independent", "--similarity does not apply"),
        ("train.csv --prior dirichlet --sigma0 3", "--sigma0 does not apply to --prior dirichlet"),
        ("train.csv --prior dirichlet --guide weight-space", "WeightSpace"),
        ("train.csv --sigma0 0", "sigma0 must be a positive number"),
        ("train.csv --psi nan", "psi must be a positive number"),
        ("train.csv --learning-rate 0", "learning_rate must be a positive number"),
        ("train.csv --out .", "is not a saved model"),
        ("train.csv --out train.csv", "is not a saved model"),
        ("train.csv --out train.csv/model", "not a folder that you may write to"),
        ("train.csv --checkpoint model/run", "--checkpoint must lie outside model"),
    ],
)
def test_bad_input_is_refused_before_the_encoder_loads(folder, monkeypatch, arguments, message):
    files = {
        "header.csv": "text,label\n",
        "gap.csv": "text,label\none,a\ntwo,\nthree,b\n",
        "odd.csv": "text,label\none,Genetics\ntwo,genetics\nthree,Genetics\nfour,x\n",
        "short.csv": "label,parent\ngenetics,biology\n",
        "small.csv": ",genetics,x\ngenetics,1,0\nx,0,1\n",
    }
    for name, content in files.items():
        (folder / name).write_text(content)
    before = {file: file.read_bytes() for file in folder.iterdir()}
    monkeypatch.setattr(Encoder, "_load", lambda *_: pytest.fail("The encoder was loaded."))
    assert message in refusal("fit", "--out", "model", *arguments.split())
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
