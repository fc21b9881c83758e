import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import quick
from cli_support import SUBJECTS, corrbm, refusal, saved, subjects

from pyro_corrbm import load, metrics

CODES = dict(zip(SUBJECTS, [10, 2, 7, 33], strict=True))


@pytest.fixture(scope="module")
def model(tmp_path_factory, corpus, tiny_encoder):
    """Fitted in Python on integer labels, each under a parent of its own."""
    folder, train = tmp_path_factory.mktemp("models") / "model", subjects(corpus.train)
    classifier = quick.dirichlet(encoder=tiny_encoder, taxonomy={code: name for name, code in CODES.items()})
    classifier.fit(train["text"], train["label"].map(CODES)).save(folder)
    return folder


@pytest.fixture
def rows(corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test = subjects(corpus.test)
    return test.assign(label=test["label"].map(CODES))


def evaluated(*arguments):
    def refuse(constant):
        pytest.fail(f"{constant} is not JSON.")

    return json.loads(corrbm("evaluate", *arguments, "--json").out, parse_constant=refuse)


@pytest.mark.parametrize("kind", [int, float])
def test_integer_classes_are_found_in_labels_and_in_a_matrix(model, rows, kind):
    codes = list(CODES.values())
    matrix = pd.DataFrame(0.5 ** np.abs(np.subtract.outer(range(4), range(4))), index=codes, columns=codes)
    matrix.to_csv("matrix.csv")
    saved(rows.astype({"label": kind}), "test.csv")
    reported = evaluated(model, "test.csv", "--similarity", "matrix.csv", "--level", 0.7)

    classifier = load(model)
    proba, classes = classifier.predict_proba(rows["text"]), classifier.classes_
    sets = classifier.conformal_sets(rows["text"], 0.7)
    assert reported == {
        "texts": 36,
        **metrics.summary(
            rows["label"], proba, classes=classes, taxonomy=classifier.taxonomy, similarity=matrix
        ),
        "conformal_level": 0.7,
        "conformal_coverage": sets[rows["label"].to_numpy()[:, None] == classes].mean(),
        "conformal_width": sets.sum(1).mean(),
        "skipped_rows": [],
    }


def test_the_table_agrees_with_the_json_and_an_undefined_score_is_null(model, rows):
    reported = evaluated(model, saved(rows, "test.csv"))
    assert reported["ranking_accuracy"] is None
    table = corrbm("evaluate", model, "test.csv").out
    assert re.search(rf"Calibration error +{reported['ece']:.3f}", table)
    assert re.search(r"Ranking accuracy +n/a", table)


def test_unknown_labels_are_named_with_their_rows_and_skipped_only_on_request(model, rows):
    expected = evaluated(model, saved(rows.drop([0, 3, 5]), "known.csv"))
    rows = rows.astype({"label": str})
    rows.loc[[0, 3, 5], "label"] = ["other", "8", "other"]
    named = "never saw: 'other' (rows 2, 7), '8' (row 5)."
    assert named in refusal("evaluate", model, saved(rows, "test.csv"))

    outcome = corrbm("evaluate", model, "test.csv", "--skip-unknown-labels", "--json", "--report", "r.html")
    assert (found := json.loads(outcome.out)).pop("skipped_rows") == [2, 5, 7]
    assert expected.pop("skipped_rows") == [] and found == pytest.approx(expected)
    assert named in outcome.err
    assert "leave out those 3 of 36 rows" in Path("r.html").read_text(encoding="utf-8")


def test_with_no_known_label_there_is_nothing_to_skip_to(model, rows):
    saved(rows.assign(label="x"), "test.csv")
    assert refusal("evaluate", model, "test.csv", "--skip-unknown-labels").endswith("are 2, 7, 10, 33.")


def test_the_report_cannot_replace_the_input(model, rows):
    assert "End its name in one of .html" in refusal(
        "evaluate", model, saved(rows, "test.csv"), "--report", "test.csv"
    )


def test_a_model_of_vectors_is_refused(rows, blobs):
    quick.dirichlet().fit(*blobs(4)).save("vectors")
    assert "fitted on vectors" in refusal("evaluate", "vectors", saved(rows, "test.csv"))
