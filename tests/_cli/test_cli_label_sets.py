import json
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import corrbm, refusal, saved
from sets_support import answers

from pyro_corrbm import load, metrics, report

NAMES, TRAIN, TEST = ["card", "fees", "pin"], answers(60), answers(30, seed=1)
TEST.loc[0, "text"] += " <b>"
JOINED = ("--label-separator", ";")


def joined(rows):
    return rows.assign(label=rows["label"].map(lambda own: ";".join(own) or "[]"))


def flagged(rows):
    return rows[["text"]].join(metrics.label_table(rows["label"], classes=NAMES).astype(int))


@pytest.fixture(scope="module")
def model(tmp_path_factory, tiny_encoder):
    folder = tmp_path_factory.mktemp("sets")
    file = saved(joined(TRAIN), folder / "train.csv")
    options = "--out", folder / "model", "--encoder", tiny_encoder, "--precision", "float32"
    assert "--label-separator ';'" in refusal("fit", file, *options)
    assert "Micro-F1" in corrbm("fit", file, *JOINED, *options).out
    return folder / "model"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_predict_and_the_export_give_the_labels_and_a_probability_for_each(model):
    classifier, file = load(model), saved(TEST[["text"]][:6], "in.csv")
    table = corrbm("predict", model, file, "--explain", "--error-rate", 0.3).table
    posterior = classifier.posterior(table["text"])
    assert table["predicted_labels"].map(json.loads).tolist() == posterior.label_sets()
    np.testing.assert_allclose(table[[f"probability_{name}" for name in NAMES]], posterior.mean, atol=1e-5)
    assert table["abstain"].tolist() == list(posterior.confidence < classifier.abstention_threshold(0.3))

    corrbm("export", model, "--out", "export")
    predictor = runpy.run_path("export/predictor.py")["Predictor"]("export")
    results = pd.DataFrame(predictor.results(table["text"]))
    assert results["labels"].tolist() == posterior.label_sets()
    assert results["set"].tolist() == table["conformal_set"].map(json.loads).tolist()
    np.testing.assert_allclose(results["probability"], posterior.confidence, atol=1e-3)
    np.testing.assert_array_equal(predictor.predict(table["text"]), classifier.predict(table["text"]))


def test_evaluate_reads_any_form_and_writes_the_report(model):
    expected = report(load(model), TEST["text"], TEST["label"], "page.html", title="<b>")
    assert expected["micro_f1"] > 0.9 and "<b>" not in Path("page.html").read_text(encoding="utf-8")
    forms = [(saved(joined(TEST), "a.csv"), *JOINED), (saved(flagged(TEST).assign(female=1), "b.csv"),)]
    for form in forms:
        found = json.loads(corrbm("evaluate", model, *form, "--json").out)
        assert pd.Series(found)[expected.index].to_dict() == pytest.approx(expected.to_dict(), abs=1e-5)
    odd = saved(joined(TEST).replace({"label": {"pin": "pin;tax"}}), "c.csv")
    assert "'tax'" in refusal("evaluate", model, odd, *JOINED)
    found = json.loads(corrbm("evaluate", model, odd, *JOINED, "--skip-unknown-labels", "--json").out)
    assert found["micro_f1"] == pytest.approx(expected["micro_f1"])


def test_shares_take_an_audit_in_one_column_or_several(model):
    audited = TEST.index < 20
    one = saved(joined(TEST).assign(label=lambda rows: rows["label"].where(audited)), "a.csv")
    several = saved(flagged(TEST)[audited].reindex(TEST.index).assign(text=TEST["text"]), "b.csv")
    expected = load(model).estimate_shares(TEST["text"], audit=TEST["label"][audited]).to_frame()
    for form in ((one, "--audit-column", "label", *JOINED), (several, "--audit-columns", ",".join(NAMES))):
        np.testing.assert_allclose(
            corrbm("shares", model, *form).table["share"], expected["share"], atol=1e-5
        )


@pytest.mark.parametrize("form", [JOINED, ("--label-columns", ",".join(NAMES))], ids=["cell", "columns"])
def test_a_project_goes_from_no_labels_to_a_check(form, tiny_encoder):
    pile, write = saved(TRAIN[["text"]], "pile.csv"), joined if form is JOINED else flagged
    options = *form, "--classes", ",".join(NAMES), "--encoder", tiny_encoder
    assert "write []" in corrbm("suggest", pile, *options, "--count", 40, "--out", "round.xlsx").out
    first = pd.read_excel("round.xlsx")
    given = TRAIN.iloc[first["source_row"] - 2].reset_index(drop=True)
    assert set(write(given).columns) < set(first.columns)
    at = given["label"].map(len).idxmax()
    given.at[at, "label"] = []
    saved(first.assign(**write(given)), "round.csv")
    out = corrbm("suggest", pile, "round.csv", *options, "--count", 5, "--out", "next.csv").out
    assert "40 rows have labels" in out and not set(pd.read_csv("next.csv")["text"]) & set(given["text"])
    worst = corrbm("check", pile, "round.csv", *options).table.iloc[0]
    assert worst[["file", "row", "problem"]].tolist() == ["round.csv", at + 2, "missing"]


def test_a_label_that_a_second_file_adds_keeps_its_absences(tiny_encoder):
    files = saved(flagged(TRAIN).assign(pin=None), "a.csv"), saved(flagged(TRAIN), "b.csv")
    outcome = corrbm(
        "fit", *files, "--label-columns", ",".join(NAMES), "--out", "model", "--encoder", tiny_encoder
    )
    assert "different labels" not in outcome.err
    np.testing.assert_allclose(load("model").class_shares_, flagged(TRAIN)[NAMES].mean(), atol=0.01)
