import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli_support import corrbm, refusal, saved

from pyro_corrbm import load

ORDER, _rng = ["low", "middle", "high"], np.random.default_rng(0)
_TRUTH, _FILLER = _rng.integers(3, size=48), ["the", "a", "of", "in", "and", "to", "is", "for"]
WIDE = pd.DataFrame(
    {
        "text": [" ".join([["fuel", "gene", "treaty"][own], *_rng.choice(_FILLER, 5)]) for own in _TRUTH],
        "gpt": np.array(ORDER)[np.where(_rng.random(48) < 0.8, _TRUTH, 1)],
        "me": pd.Series(np.array(ORDER)[_TRUTH[:18]]),
        "month": [1, 2] * 24,
    },
    range(48),
)
WIDE.loc[20, "gpt"], WIDE.loc[21, "gpt"] = "NA", WIDE.loc[21, "gpt"].upper()
LONG = WIDE.melt("text", ["gpt", "me"], "who", "label").dropna().query("label != 'NA'")
BY_COLUMN = "--rater-columns", "gpt,me", "--trusted", "me", "--order", ",".join(ORDER)
BY_ROW = "--rater-column", "who", *BY_COLUMN[2:]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_ordered_classes_and_raters_go_from_a_fit_to_a_mean_rating(tiny_encoder):
    file = saved(WIDE, "wide.csv")
    out = corrbm("fit", file, *BY_COLUMN, "--encoder", tiny_encoder, "--out", "model").out
    classifier = load("model")
    assert "Krippendorff" in out and "Ranked score" in out and classifier.classes_.tolist() == ORDER
    assert (
        classifier.raters_["labels"].to_dict() == {"gpt": 47, "me": 18} and len(classifier.consensus()) == 48
    )

    found = corrbm(
        "shares", "model", file, "--rating", "--group-column", "month", "--report", "shares.html"
    ).table
    expected = classifier.estimate_shares(WIDE["text"], WIDE["month"])
    np.testing.assert_allclose(found["mean"], expected.rating()["mean"], atol=1e-5)
    assert expected.n_audited.tolist() == [9, 9] and "The mean rating" in Path("shares.html").read_text(
        "utf-8"
    )

    table = corrbm("predict", "model", file).table
    np.testing.assert_allclose(
        table["rating_mean"], classifier.predict_proba(WIDE["text"]) @ [1, 2, 3], atol=1e-5
    )
    test = saved(WIDE[:18].rename(columns={"me": "label"}), "test.csv")
    assert json.loads(corrbm("evaluate", "model", test, "--json", "--report", "page.html").out)["mae"] < 0.5
    assert "Krippendorff" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize(("rows", "options"), [(WIDE, BY_COLUMN), (LONG, BY_ROW)], ids=["columns", "rows"])
def test_a_round_of_checks_is_suggested_and_read_back(rows, options, tiny_encoder):
    file, options = saved(rows, "in.csv"), (*options, "--encoder", tiny_encoder)
    corrbm("suggest", file, *options, "--count", 6, "--out", "round.csv")
    chosen = pd.read_csv("round.csv")
    assert not set(chosen["text"]) & set(WIDE["text"][:18])
    saved(chosen.assign(**{"me" if rows is WIDE else "label": "low"}), "round.csv")
    outcome = corrbm("check", file, "round.csv", *options, "--count", 48)
    assert "me: 24 labels" in outcome.err and "gpt: 47 labels" in outcome.err
    assert outcome.table["probability"].is_monotonic_increasing
    assert (outcome.table.set_index("text").loc[chosen["text"], "probability"] == 1).all()


def test_what_is_no_class_or_no_rater_is_named():
    file = saved(WIDE.replace({"gpt": {"high": "I cannot say"}}), "in.csv")
    assert "'I cannot say' (rows " in refusal("fit", file, *BY_COLUMN[:4], "--out", "model")
    assert "names no rater: 'you'" in refusal(
        "fit", saved(LONG, "long.csv"), *BY_ROW[:2], "--trusted", "you", "--out", "model"
    )
    assert "no column named 'other'" in refusal("fit", file, "--rater-columns", "gpt,other", "--out", "model")
    assert "Is it 'me'" in refusal("suggest", file, *BY_COLUMN[:2], "--trusted", "mee", "--out", "round.csv")
    assert "not in --order: 'high'" in refusal("fit", "long.csv", "--order", "low,middle", "--out", "model")
