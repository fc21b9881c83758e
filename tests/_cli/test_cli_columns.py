"""Several columns of text, further columns, and the options for layers and rows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import corrbm, refusal, saved
from wording import tickets

from pyro_corrbm import BeliefClassifier, load, priors

READING = "--text-column", "title", "--text-column", "body", "--columns", "channel, age"
TRAINING, NEW = (rows.assign(age=rows["age"] + 0.5) for rows in (tickets(100), tickets(40, seed=1)))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def model(tmp_path_factory, tiny_encoder):
    folder = tmp_path_factory.mktemp("columns")
    options = "--out", folder / "model", "--encoder", tiny_encoder, "--prior", "dirichlet", "--no-layers"
    corrbm("fit", saved(TRAINING, folder / "train.csv"), *READING, *options)
    return folder / "model"


def test_the_model_is_the_one_that_python_fits(model, tiny_encoder):
    options = {"text": ["title", "body"], "columns": ["channel", "age"], "layers": False}
    expected = BeliefClassifier(encoder=tiny_encoder, prior=priors.Dirichlet(), **options)
    expected.fit(TRAINING, TRAINING["label"])
    np.testing.assert_allclose(load(model).predict_proba(NEW), expected.predict_proba(NEW), atol=1e-6)


@pytest.mark.parametrize("name", ["plain.csv", "continental.csv", "in.xlsx", "in.parquet", "in.jsonl"])
def test_predict_finds_the_models_columns_in_a_file_as_people_save_it(model, name):
    rows = NEW.assign(age=NEW["age"].mask(NEW.index == 3), channel=NEW["channel"].mask(NEW.index == 4))
    written = rows.rename(columns=str.upper).iloc[:, ::-1]
    {
        "plain.csv": lambda: written.to_csv(name, index=False),
        "continental.csv": lambda: written.to_csv(name, index=False, sep=";", decimal=","),
        "in.xlsx": lambda: written.to_excel(name, index=False),
        "in.parquet": lambda: written.to_parquet(name),
        "in.jsonl": lambda: written.to_json(name, orient="records", lines=True),
    }[name]()
    table = corrbm("predict", model, name, "--explain").table
    np.testing.assert_allclose(table["probability"], load(model).predict_proba(rows).max(1), atol=1e-5)
    assert table["telling_words"][rows["channel"] == "<phone>"].str.contains("channel=<phone>").all()


def test_evaluate_and_shares_read_them_too(model):
    file, classifier = saved(NEW, "new.csv"), load(model)
    scores = json.loads(corrbm("evaluate", model, file, "--json", "--report", "report.html").out)
    assert scores["accuracy"] == classifier.score(NEW, NEW["label"]) > 0.8
    assert "\x1f" not in Path("report.html").read_text(encoding="utf-8")
    table = corrbm("shares", model, file, "--group-column", "channel").table
    expected = classifier.estimate_shares(NEW, groups=NEW["channel"]).to_frame()
    np.testing.assert_allclose(table["share"], expected["share"], atol=1e-5)


def test_a_round_of_labelling_knows_its_rows_and_its_sample_again(tiny_encoder):
    rows, options = (
        tickets(300, seed=2),
        (*READING, "--encoder", tiny_encoder, "--classes", "word,phone,old,other"),
    )
    pile = saved(rows.drop(columns="label"), "pile.csv")
    corrbm("suggest", pile, "--out", "one.csv", "--count", 60, *options)
    batch = pd.read_csv("one.csv")
    saved(batch.assign(label=rows["label"].to_numpy()[batch["source_row"] - 2]), "one.csv")
    assert (
        "the random texts"
        in corrbm("fit", pile, "one.csv", "--unlabelled", "--out", "model", "--with-rows", *options).out
    )
    assert (
        "saved without" not in corrbm("suggest", pile, "one.csv", "--model", "model", "--out", "two.csv").err
    )
    assert not set(pd.read_csv("two.csv")["source_row"]) & set(batch["source_row"])
    assert not corrbm("check", "one.csv", *options).table["text"].str.contains("\x1f").any()


def test_a_missing_doubtful_or_twice_used_column_is_named(model):
    assert "no column named 'age'" in refusal("predict", model, saved(NEW.drop(columns="age"), "in.csv"))
    assert "thousands or decimals" in refusal("predict", model, saved(NEW.assign(age="1,250"), "in.csv"))
    for columns in ("label", "Body"):
        line = refusal(
            "fit", saved(NEW, "in.csv"), "--out", "m", "--text-column", "body", "--columns", columns
        )
        assert "cannot serve twice" in line
