"""The studies' own tools, since the published figures rest on them."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from analysis import intervals, logistic, markdown, store


def test_a_stored_result_is_measured_once_and_survives_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "RESULTS", tmp_path)
    monkeypatch.setattr(store, "CACHE", tmp_path)
    calls = []

    def square(x):
        calls.append(x)
        return {"value": x * x}

    assert [store.stored(square)(x)["value"] for x in (2, 3, 2)] == [4, 9, 4]
    assert calls == [2, 3]


def test_a_table_replaces_only_its_own_block(tmp_path, monkeypatch):
    monkeypatch.setattr(markdown, "ROOT", tmp_path)
    other = "<!-- table: b -->\nkept\n<!-- end -->\n"
    (tmp_path / "README.md").write_text(f"<!-- table: a -->\nold\n<!-- end -->\n{other}")
    markdown.fill_docs({"a": [{"x": markdown.estimate([1, 3], 1)}]})
    expected = f"<!-- table: a -->\n| x |\n| --- |\n| 2.0 ± 1.0 |\n<!-- end -->\n{other}"
    assert (tmp_path / "README.md").read_text(encoding="utf-8") == expected


def test_the_tuned_baseline_recovers_known_probabilities():
    rng = np.random.default_rng(0)
    vectors = 0.05 * rng.normal(size=(3000, 5))  # so short that C = 1 would shrink far too much
    truth = softmax(vectors @ (30 * rng.normal(size=(5, 3))), axis=1)
    identity = SimpleNamespace(encode=lambda rows, progress: rows)
    baseline = logistic.TunedLogistic(identity, seed=0).fit(vectors, intervals.draw_labels(truth, rng))
    assert np.abs(baseline.predict_proba(vectors) - truth).mean() < 0.02


def test_interval_scores_count_misses_and_unseen_classes():
    truth = np.array([[0.7, 0.2, 0.1], [0.2, 0.7, 0.1]])
    mean = np.array([[0.72, 0.28], [0.1, 0.9]])
    posterior = SimpleNamespace(classes=[0, 1], mean=mean, interval=lambda level: (mean - 0.05, mean + 0.05))
    scores = intervals.interval_scores(posterior, truth)
    assert scores["held_all_0.9"] == pytest.approx(1 / 6)
    assert scores["held_top_0.9"] == 0.5
    assert scores["width_all_0.9"] == pytest.approx(0.1)


def test_the_span_of_the_rows_gives_scikit_learns_own_tf_idf_regression(corpus):
    rows, new = corpus.few_shot(3), corpus.test["text"]
    features = logistic.TfIdf(rows["text"], longest=2)
    assert features.training.shape == (30, 30)
    model = LogisticRegression(C=30, tol=1e-8)
    pipeline = make_pipeline(TfidfVectorizer(sublinear_tf=True, ngram_range=(1, 2)), model)
    expected = pipeline.fit(rows["text"], rows["label"]).predict_proba(new)
    found = model.fit(features.training, rows["label"]).predict_proba(features(new))
    np.testing.assert_allclose(found, expected, atol=1e-4)
