"""Several columns of text, and further columns with categories and numbers."""

import json
import pickle
import subprocess
import sys
import warnings
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import quick
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from wording import tickets

from pyro_corrbm import (
    BeliefClassifier,
    DropoutClassifier,
    FineTune,
    SoftmaxClassifier,
    compare,
    guides,
    load,
    report,
)
from pyro_corrbm._export.predictor import Predictor
from pyro_corrbm._features.blocks.column import _knots
from pyro_corrbm._utils.records import number_of, spelling

OPTIONS = {"text": ["title", "body"], "columns": ["channel", "age", "noise"]}
TRAINING, NEW = tickets(120), tickets(100, seed=1)


@pytest.fixture(scope="module")
def fitted(tiny_encoder):
    return BeliefClassifier(encoder=tiny_encoder, **OPTIONS).fit(TRAINING, TRAINING["label"])


@pytest.mark.filterwarnings("ignore:No epoch")
@pytest.mark.parametrize(
    "classifier",
    [
        quick.brief(),
        quick.weight_space(cv=quick.ONE_FOLD),
        quick.dirichlet(),
        SoftmaxClassifier(),
        DropoutClassifier(draws=2, cv=2),
        quick.dirichlet(finetune=FineTune(epochs=1)),
    ],
    ids=["structured", "weight space", "dirichlet", "softmax", "dropout", "fine-tuned"],
)
def test_every_classifier_learns_from_a_title_a_category_and_a_number(classifier, tiny_encoder, tmp_path):
    classifier = (
        clone(classifier).set_params(encoder=tiny_encoder, **OPTIONS).fit(TRAINING, TRAINING["label"])
    )
    assert classifier.score(NEW, NEW["label"]) > 0.85
    classifier.save(tmp_path)
    loaded = load(
        tmp_path,
        **{"guide": quick.Brief()} if type(getattr(classifier, "guide", None)) is quick.Brief else {},
    )
    np.testing.assert_array_equal(loaded.predict_proba(NEW), classifier.predict_proba(NEW))


def test_a_useless_column_gets_little_weight_and_an_unnamed_one_none(fitted):
    weights = fitted.column_weights_
    assert weights["noise"] < 0.2 * min(weights["channel"], weights["age"])
    assert "with a weight" in fitted.summary()["Column 'channel'"]
    np.testing.assert_array_equal(
        fitted.predict_proba(NEW.assign(label="x").iloc[:, ::-1]), fitted.predict_proba(NEW)
    )


def test_a_row_may_come_in_any_container_and_spelling(fitted):
    expected, records = fitted.predict_proba(NEW), NEW.to_dict("records")
    as_typed = NEW.assign(channel=" " + NEW["channel"].str.upper(), age=NEW["age"].map("{:.2f}".format))
    typed = NEW.astype({"channel": "category", "age": "Float32"})
    np.testing.assert_array_equal(fitted.predict_proba(NEW.astype({"age": "category"})), expected)
    for rows in (records, as_typed, typed, fitted.posterior(NEW).texts):
        np.testing.assert_array_equal(fitted.predict_proba(rows), expected)
    streamed = np.vstack([part.mean for part in fitted.stream(iter(records), chunk_size=30)])
    np.testing.assert_allclose(streamed, expected, atol=0.02)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict_proba(NEW), expected)


@pytest.mark.parametrize(
    "same",
    [
        (3, 3.0, "3", " +3.00 ", np.int8(3), Decimal("3.0"), "0.3e1", "3,0", "300%"),
        (None, np.nan, pd.NA, pd.NaT, "", " ", "NA", "#N/A"),
        (True, np.True_, "TRUE"),
        (date(2025, 3, 1), "2025-03-01", pd.Timestamp("2025-03-01"), "2025-03-01T01:00:00+01:00"),
    ],
)
def test_a_value_has_one_spelling(same):
    (only,) = set(map(spelling, same))
    assert spelling(only) == only and only not in map(spelling, ("003", "None", 4, "2025-03-02"))


def test_dates_are_numbers_and_codes_are_not():
    assert (
        number_of(spelling("1970-01-03")) == 2
        and np.isnan([number_of(spelling(own)) for own in ("007", "inf")]).all()
    )


@pytest.mark.parametrize("seed", range(5))
def test_each_knot_is_the_mean_of_at_least_three_rows(seed):
    rng = np.random.default_rng(seed)
    numbers = np.sort(np.r_[rng.lognormal(size=rng.integers(6, 200)).round(seed), 1e9])
    start = 0
    for knot in _knots(numbers):
        means = numbers[start:].cumsum() / np.arange(1, len(numbers) - start + 1)
        start += (size := np.flatnonzero(np.isclose(means, knot))[-1] + 1)
        assert size >= 3
    assert start == len(numbers)
    assert _knots(np.repeat([1.0, 2, 7], [40, 3, 9])).tolist() == [1, 2, 7]


def test_new_categories_gaps_and_wild_numbers_give_no_more_confidence(fitted):
    row = NEW[NEW["label"] == "old"][:1]
    odd = pd.concat([row.assign(age=age) for age in (99.0, 1e30, np.nan)] + [row.assign(channel="pigeon")])
    old = fitted.predict_proba(odd)[:, list(fitted.classes_).index("old")]
    assert old[0] == pytest.approx(old[1], abs=1e-3) and old[2] < old[0] - 0.1 and np.isfinite(old).all()


def test_numbers_that_are_declared_categories_have_no_order(tiny_encoder):
    rows = pd.DataFrame({"text": [f"cell {row}" for row in range(120)], "region": np.arange(120) % 30})
    labels = np.random.default_rng(0).integers(2, size=30)[rows["region"]]
    with pytest.warns(UserWarning, match="gives the label away"):
        classifier = quick.brief(encoder=tiny_encoder, columns="region").fit(
            rows.astype({"region": "category"}), labels
        )
    assert classifier.score(rows.assign(text="fuel"), labels) == 1


def test_one_text_in_two_channels_is_two_rows_and_no_votes(tiny_encoder):
    rows = pd.DataFrame(
        {"text": np.repeat([f"cell {row}" for row in range(20)], 2), "channel": ["a", "b"] * 20}
    )
    with warnings.catch_warnings(action="ignore"):
        classifier = quick.dirichlet(encoder=tiny_encoder, columns="channel").fit(rows, rows["channel"])
    assert len(classifier.out_of_fold_.rows) == 40 and classifier.score(rows, rows["channel"]) == 1


@pytest.mark.parametrize("column", ["copy", "score", "channel", "age", "identifier"])
def test_only_a_column_that_alone_gives_the_label_away_draws_a_warning(column):
    codes = pd.factorize(TRAINING["label"])[0]
    rows = TRAINING.assign(
        copy=TRAINING["label"] + "!",
        score=codes + TRAINING["noise"] / 100,
        identifier=[f"t{row}" for row in range(120)],
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        BeliefClassifier(text="body", columns=[column])._plan(rows, rows["label"])
    assert any(f"{column!r} alone gives the label away" in str(own.message) for own in caught) == (
        column in ("copy", "score")
    )


@pytest.mark.parametrize(
    ("options", "X", "message"),
    [
        (
            {"columns": ["chanel"], "text": "body"},
            TRAINING,
            "one column each named 'chanel'. Its columns are 'title'",
        ),
        ({"columns": ["age"]}, TRAINING, "one column each named 'text'"),
        ({"columns": ["age"]}, list(TRAINING["body"]), "must be a DataFrame or a list of dictionaries"),
        ({"text": "body", "columns": ["body"]}, TRAINING, "cannot serve twice"),
        ({"text": "body", "columns": ["day"]}, TRAINING.assign(day="03/04/2025"), "in the form 2025-03-14"),
        ({"text": [0]}, TRAINING, "text must be a column's name"),
        ({"text": "body", "columns": {"age": -1}}, TRAINING, "Each weight in columns must be"),
        ({"text": "body", "columns": ["age"]}, TRAINING.assign(age=[[1, 2]] * 120), "must hold one value"),
        (
            {"text": ["title", "body"]},
            TRAINING.assign(title=None, body=" "),
            "Missing or empty texts in rows 0",
        ),
        ({"columns": list(map(str, range(51)))}, TRAINING, "the limit is 50"),
        ({"columns": ["age"], "encoder": None}, TRAINING, "need an encoder"),
    ],
)
def test_bad_input_is_refused_before_the_encoder_loads(options, X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        BeliefClassifier(**{"encoder": "no/such"} | options).fit(X, TRAINING["label"])


def test_amounts_with_units_draw_a_warning():
    rows = TRAINING.assign(spent=TRAINING["noise"].map("{} euros".format))
    with pytest.warns(UserWarning, match="'spent' are no numbers and occur once"):
        BeliefClassifier(text="body", columns="spent")._plan(rows, rows["label"])


def test_explain_names_a_cell_as_it_does_a_word_and_shows_it_as_text(fitted):
    by_phone, by_word = (NEW[NEW["label"] == label][:1] for label in ("phone", "word"))
    table = fitted.explain(pd.concat([by_phone, by_word]), words=2)
    assert [words[0] for words in table["words"]] == ["channel=<phone>", "zqa"]
    assert "channel=&lt;phone&gt;</mark>" in table._repr_html_() and "<phone>" not in table._repr_html_()


def test_the_export_reads_a_frame_dictionaries_and_lines_of_json(fitted, tmp_path):
    fitted.export(tmp_path)
    rows = NEW[:12].assign(channel=["pigeon", None, *NEW["channel"][2:12]], age=[np.nan, *NEW["age"][1:12]])
    predictor, expected = Predictor(tmp_path), fitted.predict_proba(rows)
    for given in (rows, rows.to_dict("records")):
        np.testing.assert_allclose(predictor.predict_proba(given), expected, atol=0.02)
    lines = rows.to_json(orient="records", lines=True)
    said = subprocess.run(
        [sys.executable, tmp_path / "predictor.py"], input=lines, text=True, capture_output=True, check=True
    )
    assert [json.loads(line)["label"] for line in said.stdout.splitlines()] == list(fitted.predict(rows))
    with pytest.raises(ValueError, match="must have all of"):
        predictor.predict(["a plain text"])


@pytest.mark.filterwarnings("ignore:.*(calibrated|not to be trusted|audit)")
def test_a_labelling_project_its_shares_and_its_report_work_on_a_frame(tiny_encoder, tmp_path):
    pool = tickets(400, seed=2)
    classifier = quick.brief(encoder=tiny_encoder, classes=pool["label"].unique(), **OPTIONS).set_params(
        prior=None
    )
    batch = classifier.fit(pool[:0], [], unlabelled=pool).posterior(pool).label_next(100)
    classifier.fit(rows := pool.iloc[batch["row"]], rows["label"], unlabelled=pool)
    assert classifier.rows_were_chosen_ and classifier.estimate_shares(pool).n_audited >= 25
    assert not set(classifier.posterior(pool).label_next(50)["row"]) & set(batch["row"])
    scores = report(classifier, NEW, NEW["label"], tmp_path / "report.html")
    assert scores["accuracy"] == pytest.approx(classifier.score(NEW, NEW["label"]), abs=0.011)
    assert "\x1f" not in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_scikit_learn_splits_a_frame(tiny_encoder):
    classifier = quick.dirichlet(encoder=tiny_encoder, **OPTIONS)
    assert cross_val_score(classifier, TRAINING, TRAINING["label"], cv=2, error_score="raise").min() > 0.7


def test_compare_shows_each_variants_choices_and_can_hold_the_features_fixed(tiny_encoder):
    variants = {
        "first": quick.brief(encoder=tiny_encoder, **OPTIONS),
        "second": quick.brief(encoder=tiny_encoder, guide=guides.Diagonal(), text="body", words=False, cv=2),
    }
    own, same = (
        compare(variants, TRAINING, TRAINING["label"], seeds=1, same_features=fixed).pivot(
            index="metric", columns="classifier", values="mean"
        )
        for fixed in (False, True)
    )
    assert own.at["chosen_weight of age", "first"] > 0 == own.at["chosen_word_weight", "second"]
    assert (
        own.at["chosen_sigma0", "first"] == 30
        and own.at["accuracy", "second"] < 0.6 < 0.8 < same.at["accuracy", "second"]
    )
    weights = same.filter(regex="chosen_(word|layer|weight of)", axis=0)
    assert len(weights) == 5 and weights["first"].equals(weights["second"])


def test_compare_gives_the_texts_or_their_vectors_to_classifiers_that_read_no_table(tiny_encoder):
    variants = {
        "columns": quick.dirichlet(encoder=tiny_encoder, **OPTIONS),
        "texts": quick.dirichlet(encoder=tiny_encoder),
        "vectors": LogisticRegression(),
        "tf-idf": make_pipeline(TfidfVectorizer(), LogisticRegression()),
        "table": make_pipeline(make_column_transformer((OneHotEncoder(), ["channel"])), LogisticRegression()),
    }
    table = compare(variants, TRAINING, TRAINING["label"], seeds=1).query("metric == 'accuracy'")
    first, *others = table["mean"]
    assert len(others) == 4 and first > 0.8 > max(others) and min(others[2:]) > 0.35


def test_with_the_same_features_nobody_reads_layers_if_one_cannot(tiny_encoder):
    variants = {"ours": quick.dirichlet(encoder=tiny_encoder), "dropout": DropoutClassifier(draws=2, cv=2)}
    table = compare(variants, TRAINING["body"], TRAINING["label"], seeds=1, same_features=True)
    assert table.query("metric == 'chosen_layer_weight'")["mean"].tolist() == [0, 0]


def test_a_column_with_one_value_changes_nothing(tiny_encoder):
    rows = TRAINING.assign(site="north")
    classifier = quick.dirichlet(encoder=tiny_encoder, text="body", columns={"site": 1}).fit(
        rows, rows["label"]
    )
    np.testing.assert_array_equal(classifier.features(rows.assign(site="south")), classifier.features(rows))


def test_copies_of_a_text_keep_their_own_cells(fitted):
    rows = NEW.iloc[[0, 0, 1, 0]].assign(channel=["<phone>", "mail", "web", "<phone>"])
    alone = np.vstack([fitted.predict_proba(rows[at : at + 1]) for at in range(4)])
    np.testing.assert_allclose(fitted.predict_proba(rows), alone, atol=1e-4)
    assert np.abs(alone[0] - alone[1]).max() > 0.01
