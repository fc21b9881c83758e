import numpy as np
import pandas as pd
import pytest
import quick
import torch
from scipy import stats
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from torch.nn.modules.module import register_module_forward_hook

from pyro_corrbm import Encoder, compare


def test_the_table_is_tidy_and_the_classifiers_are_left_as_they_were(blobs):
    classifiers = {"ours": quick.dirichlet(), "logistic": LogisticRegression()}
    taxonomy = {"ant": "insect", "bee": "insect", "cat": "mammal", "dog": "mammal"}
    table = compare(classifiers, *blobs(5, noise=0.3), seeds=2, taxonomy=taxonomy)
    assert table.columns.tolist() == ["classifier", "metric", "mean", "se", "seeds"]
    assert table["classifier"].unique().tolist() == ["ours", "logistic"]
    assert (table["seeds"] == 2).all()
    means = table.pivot(index="classifier", columns="metric", values="mean")
    assert {"nll", "ece", "coverage", "width", "ranking_accuracy", "fit_seconds"} < set(means)
    assert means.filter(regex="^(?!chosen_)").notna().all(axis=None) and (means["accuracy"] == 1).all()
    assert not any(hasattr(classifier, "classes_") for classifier in classifiers.values())


def test_means_and_standard_errors_equal_a_loop_over_seeds(blobs):
    (X, y), (new_X, new_y), seeds = blobs(5), blobs(20, seed=1), [4, 9, 11]

    def forest(seed=None):  # its fit depends on the seed, and not on the order of the rows
        return make_pipeline(ExtraTreesClassifier(5, max_depth=1, random_state=seed))

    losses = [log_loss(new_y, forest(seed).fit(X, y).predict_proba(new_X)) for seed in seeds]
    row = compare({"forest": forest()}, X, y, new_X, new_y, seeds=seeds).set_index("metric").loc["nll"]
    assert row["mean"] == pytest.approx(np.mean(losses))
    truth = np.unique(new_y, return_inverse=True)[1]
    of_rows = [-np.log(forest(seed).fit(X, y).predict_proba(new_X)[range(80), truth]) for seed in seeds]
    assert row["se"] == pytest.approx(np.hypot(stats.sem(losses), stats.sem(np.mean(of_rows, 0))), rel=0.1)
    each = compare({"forest": forest()}, X, y, new_X, new_y, seeds=seeds, per_seed=True).query(
        "metric == 'nll'"
    )
    assert each["seed"].tolist() == seeds
    np.testing.assert_allclose(each["value"], losses)


@pytest.mark.parametrize("noise", [1.5, 0.1])
def test_seeds_that_agree_still_leave_the_error_of_the_test_rows(blobs, noise):
    table = compare({"logistic": LogisticRegression()}, *blobs(noise=noise), *blobs(31, seed=1, noise=noise))
    share, error = table.set_index("metric").loc["accuracy", ["mean", "se"]]
    assert error == pytest.approx(max(np.sqrt(share * (1 - share) / 124), 1 / 124), rel=0.15)


def test_differences_from_a_baseline_are_paired(blobs):
    (X, y), (new_X, new_y) = blobs(noise=1.5), blobs(50, seed=1, noise=1.5)
    classifiers = {"weak": LogisticRegression(C=1.2), "strong": LogisticRegression(C=1.0)}
    table = compare(classifiers, X, y, new_X, new_y, baseline="strong").query("metric == 'nll'")
    truth = np.unique(new_y, return_inverse=True)[1]
    weak, strong = (
        -np.log(c.fit(X, y).predict_proba(new_X)[range(200), truth]) for c in classifiers.values()
    )
    np.testing.assert_allclose(table["difference"], [np.mean(weak - strong), 0], atol=1e-4)
    np.testing.assert_allclose(table["difference_se"], [stats.sem(weak - strong), 0], rtol=0.15)
    assert table["difference_se"].max() < table["se"].min() / 5


@pytest.mark.filterwarnings("ignore:.*truncated")
def test_a_classifier_of_vectors_gets_the_embeddings(tiny_encoder, corpus):
    train, test = corpus.few_shot(3), corpus.test
    classifiers = {"logistic": LogisticRegression(), "svm": LinearSVC()}
    encoder = Encoder(tiny_encoder, precision="float32")
    on_texts, on_vectors = (
        compare(
            classifiers,
            read(train["text"]),
            train["label"],
            read(test["text"]),
            test["label"],
            seeds=1,
            encoder=encoder,
        ).query("metric != 'fit_seconds'")
        for read in (list, encoder.encode)
    )
    pd.testing.assert_frame_equal(on_texts, on_vectors, atol=1e-4)
    assert on_texts.query("classifier == 'svm'")["metric"].tolist() == ["accuracy", "macro_f1"]


def test_classifiers_share_a_seeds_rows_and_are_scored_on_others(blobs, spy):
    compare({"first": spy, "second": spy}, *blobs(10), seeds=2, per_class=4)
    assert spy.trained[0] == spy.trained[1] != spy.trained[2] == spy.trained[3]
    assert spy.scored[0] == spy.scored[1] != spy.scored[2]
    for (rows, counts), scored in zip(spy.trained, spy.scored, strict=True):
        assert set(counts.values()) == {4} and len(scored) == 12 and not rows & scored


def test_a_class_with_one_row_stays_in_training(spy):
    compare({"spy": spy}, np.arange(8.0)[:, None], list("aaaaabbc"), seeds=1)
    assert spy.trained[0][1] == {"a": 3, "b": 1, "c": 1}


def test_containers_of_vectors_are_alike(blobs):
    X, y = blobs(4)
    forms = [X, X.tolist(), pd.DataFrame(X), pd.Series(list(X)), torch.tensor(X)]
    tables = [compare({"logistic": LogisticRegression()}, form, y, seeds=1) for form in forms]
    assert len({table.set_index("metric").loc["nll", "mean"] for table in tables}) == 1


@pytest.mark.filterwarnings("ignore:.*truncated")
def test_texts_are_encoded_once(tiny_encoder, corpus):
    rows, encoded = corpus.few_shot(3), []

    def count(module, inputs, output):
        if type(module).__name__ == "BertEmbeddings":
            encoded.append(len(output))

    encoder = Encoder(tiny_encoder, runtime="torch")  # where a hook can count
    encoder.encode(["The checks on loading come first."])
    classifiers = {
        "belief matching": quick.dirichlet(encoder=encoder),
        "correlated": quick.brief(encoder=encoder),
        "words": make_pipeline(TfidfVectorizer(), LogisticRegression()),
    }
    with register_module_forward_hook(count):
        table = compare(classifiers, rows["text"], rows["label"], seeds=2)
    assert sum(encoded) == len(rows) + rows["label"].nunique()  # and the names
    assert table["classifier"].nunique() == 3
    assert classifiers["correlated"].encoder is encoder and encoder.cache is None


@pytest.mark.parametrize(
    ("last", "options", "message"),
    [
        (quick.structured(psi=-1), {}, "psi must be"),
        (quick.structured(encoder="some/name"), {}, "For vectors, use encoder=None"),
        (quick.structured(taxonomy={"ant": "insect"}), {}, "missing from the taxonomy"),
        (TfidfVectorizer(), {}, "'last' has no fit or no predict"),
        (LogisticRegression(), {"baseline": "none"}, "baseline must be one of"),
        (LogisticRegression(), {"taxonomy": {"ant": "insect"}}, "missing from the taxonomy"),
        (LogisticRegression(), {"X_test": np.ones((1, 8))}, "both X_test and y_test"),
        (LogisticRegression(), {"X_test": np.ones((1, 8)), "y_test": ["eel"]}, "Unknown labels 'eel'"),
        (LogisticRegression(), {"X_test": np.ones((1, 7)), "y_test": ["ant"]}, "same length"),
        (LogisticRegression(), {"seeds": 0}, "seeds must be"),
        (LogisticRegression(), {"seeds": []}, "nothing to compare"),
        (LogisticRegression(), {"per_class": 0}, "per_class must be"),
    ],
)
def test_mistakes_are_refused_before_the_first_fit(blobs, spy, last, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        compare({"first": spy, "last": last}, *blobs(4), **options)
    assert not spy.trained
