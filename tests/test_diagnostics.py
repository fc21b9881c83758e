import numpy as np
import pytest
from posterior_support import normal_posterior
from scipy.stats import binom

from pyro_corrbm import diagnostics, metrics
from pyro_corrbm._posterior.arviz import draw_labels

CLASSES = np.array([10, 20, 30, 40, 50])
# The last class is rare, so even a calibrated classifier's sets often miss it.
LOGITS = 1.5 * np.random.default_rng(0).normal(size=(1500, 5)) + [1, 0, 0, 0, -2]


@pytest.fixture(scope="module")
def calibrated():
    return normal_posterior(LOGITS, CLASSES)


@pytest.fixture(scope="module")
def labels(calibrated):
    return CLASSES[draw_labels(calibrated.mean, np.random.default_rng(1))]


@pytest.fixture(scope="module")
def data(calibrated, labels):
    return calibrated.to_arviz(labels)


def test_coverage_agrees_with_the_metrics(calibrated, labels, data):
    for row in diagnostics.coverage(data).itertuples():
        expected = metrics.coverage(labels, calibrated.mean, classes=CLASSES, level=row.level)
        assert (row.coverage, row.width) == expected
    for row in diagnostics.coverage(data, 0.8, per_class=True).to_dict("records"):
        own = labels == row["class"]
        expected = metrics.coverage(labels[own], calibrated.mean[own], classes=CLASSES, level=0.8)
        assert (row["count"], row["coverage"], row["width"]) == (own.sum(), *expected)


def test_the_band_has_the_variance_of_the_sets_masses(calibrated, data):
    mass = (calibrated.mean * calibrated.credible_sets(0.5)).sum(1)
    reach = 1.96 * np.sqrt((mass * (1 - mass)).sum()) / len(mass)
    row = diagnostics.coverage(data, [0.5]).iloc[0]
    assert row["mass"] == pytest.approx(mass.mean())
    assert [row["lower"], row["upper"]] == pytest.approx([mass.mean() - reach, mass.mean() + reach], abs=1e-3)


@pytest.mark.parametrize("texts", [1, 2, 100])
def test_the_band_is_exact_where_misses_are_rare(texts):
    posterior = normal_posterior(np.log([[0.998, 0.002]] * texts), [0, 1], scale=1e-6)
    table = diagnostics.coverage(posterior.to_arviz([0] * texts, draws=1), 0.9)
    assert (table.loc[0, "lower"] * texts, table.loc[0, "upper"] * texts) == binom.interval(
        0.95, texts, 0.998
    )


def test_a_calibrated_classifier_is_seldom_flagged(calibrated):
    posterior, rng = calibrated[:300], np.random.default_rng(2)
    flags = []
    for seed in range(40):
        data = posterior.to_arviz(CLASSES[draw_labels(posterior.mean, rng)], draws=40, random_state=seed)
        tables = (
            diagnostics.coverage(data, [0.5, 0.9]),
            diagnostics.coverage(data, [0.5, 0.9], per_class=True),
            diagnostics.predictive_check(data),
        )
        flags.append([table["flagged"].any() for table in tables])
    assert np.sum(flags, axis=0).max() <= 5  # 2 are expected at most


def test_a_rare_class_is_held_to_its_own_reference(data):
    rare = diagnostics.coverage(data, 0.8, per_class=True).set_index("class").loc[50]
    assert rare["coverage"] < diagnostics.coverage(data, 0.8).loc[0, "lower"] - 0.2
    assert rare["lower"] < rare["coverage"] < rare["upper"]


@pytest.mark.parametrize(
    ("sharpening", "sign"), [(2.0, -1), (0.5, 1)], ids=["overconfident", "underconfident"]
)
def test_a_miscalibrated_classifier_is_flagged(labels, sharpening, sign):
    data = normal_posterior(sharpening * LOGITS, CLASSES).to_arviz(labels)
    table = diagnostics.coverage(data, [0.5, 0.8, 0.9])
    assert table["flagged"].all()
    assert (np.sign(table["coverage"] - table["mass"]) == sign).all()
    assert diagnostics.coverage(data, 0.8, per_class=True)["flagged"].sum() >= 3
    accuracy = diagnostics.predictive_check(data).iloc[0]
    assert accuracy["flagged"]
    assert np.sign(accuracy["observed"] - accuracy["replicated"]) == sign


def test_the_predictive_check_reports_accuracy_and_counts(calibrated, labels, data):
    table = diagnostics.predictive_check(data)
    accuracy, counts = table.iloc[0], table.iloc[1:]
    assert accuracy["observed"] == metrics.accuracy(labels, calibrated.mean, classes=CLASSES)
    assert accuracy["replicated"] == pytest.approx(calibrated.mean.max(1).mean(), abs=0.005)
    assert counts["class"].tolist() == CLASSES.tolist()
    assert counts["observed"].tolist() == [(labels == name).sum() for name in CLASSES]
    np.testing.assert_allclose(counts["replicated"], calibrated.mean.sum(0), atol=4)
    assert not table["flagged"].any()


def test_a_class_that_the_model_neglects_is_flagged(labels):
    data = normal_posterior(LOGITS - [0, 0, 0, 0, 200], CLASSES).to_arviz(labels)
    assert diagnostics.predictive_check(data).set_index("class").loc[50, "flagged"]


def test_classes_without_texts_have_no_coverage_row(calibrated):
    table = diagnostics.coverage(calibrated[:3].to_arviz([40, 10, 40]), 0.9, per_class=True)
    assert table[["class", "count"]].to_numpy().tolist() == [[10, 1], [40, 2]]


def test_mistakes_are_explained(calibrated, data):
    with pytest.raises(TypeError, match=r"to_arviz\(labels\); got Posterior"):
        diagnostics.coverage(calibrated)
    with pytest.raises(ValueError, match=r"no observed_data.*to_arviz\(labels\)"):
        diagnostics.predictive_check(calibrated[:2].to_arviz())
    with pytest.raises(ValueError, match="draws=19"):
        diagnostics.predictive_check(calibrated[:2].to_arviz([10, 20], draws=18))
    with pytest.raises(ValueError, match="between 0 and 1; got 95"):
        diagnostics.coverage(data, [95])
    with pytest.raises(ValueError, match="levels is empty"):
        diagnostics.coverage(data, [])
