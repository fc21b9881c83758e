from copy import copy
from functools import partial

import numpy as np
import pandas as pd
import pytest
import quick
import xarray as xr
from scipy.stats import binomtest

from pyro_corrbm import SoftmaxClassifier, load, plots
from pyro_corrbm._posterior import share_estimation, share_scores, share_summary

CLASSES = np.array(["ant", "bee", "cat"])
TAXONOMY = {"ant": "insect", "bee": "insect", "cat": "mammal"}
CENTRES = 1.8 * np.eye(3, 4)
SHIFTED = [0.7, 0.2, 0.1]


def draw(shares, size, seed=0, offset=0.0):
    rng = np.random.default_rng(seed)
    index = rng.permutation(np.repeat(np.arange(3), np.round(np.multiply(shares, size)).astype(int)))
    return CENTRES[index] + offset + rng.normal(size=(len(index), 4)), CLASSES[index]


def holds(table, truth):
    return ((table["lower"] <= truth) & (truth <= table["upper"])).to_numpy()


def width(estimate):
    table = estimate.to_frame()
    return (table["upper"] - table["lower"]).mean()


@pytest.fixture(scope="module")
def classifier():
    return quick.brief(taxonomy=TAXONOMY).fit(*draw([1 / 3] * 3, 240, seed=100))


@pytest.fixture(scope="module")
def months(classifier):
    X = np.vstack(
        [draw([0.2, 0.3, 0.5], 600)[0], draw([0.3, 0.3, 0.4], 600, 1)[0], draw([0.5, 0.3, 0.2], 600, 2)[0]]
    )
    return classifier.estimate_shares(X, np.repeat(pd.period_range("2025-01", periods=3, freq="M"), 600))


@pytest.mark.filterwarnings("error")
def test_it_undoes_the_pull_towards_the_training_mix(classifier):
    X, _ = draw(SHIFTED, 2000)
    table = classifier.estimate_shares(X).to_frame()
    assert list(table) == ["label", "share", "lower", "upper"] and table["share"].sum() == pytest.approx(1)
    assert holds(table, SHIFTED).all()
    assert abs(table["share"][0] - 0.7) < 0.4 * abs(classifier.predict_proba(X)[:, 0].mean() - 0.7)


def test_the_intervals_hold_over_fits_on_few_and_unbalanced_labels():
    held = []
    for seed in range(12):
        truth = np.random.default_rng(seed).dirichlet([3, 3, 3])
        fitted = quick.brief(cv=3).fit(*draw([0.5, 0.3, 0.2], 60, 50 + seed))
        held += [*holds(fitted.estimate_shares(draw(truth, 3000, seed)[0], draws=300).to_frame(), truth)]
    assert np.mean(held) >= 0.8


def test_more_labels_narrow_what_more_texts_cannot(classifier):
    X, _ = draw(SHIFTED, 20_000)
    better = copy(classifier).conformalize(*draw([1 / 3] * 3, 6000, seed=7))
    wide = width(classifier.estimate_shares(X))
    assert wide > 0.7 * width(classifier.estimate_shares(X[:2000]))
    assert width(better.estimate_shares(X)) < 0.5 * wide


@pytest.mark.parametrize(
    "build", [quick.weight_space, quick.dirichlet, partial(SoftmaxClassifier, encoder=None)]
)
def test_it_works_for_other_classifiers_and_after_loading(build, tmp_path):
    fitted, X = build(cv=2).fit(*draw([1 / 3] * 3, 120, seed=100)), draw(SHIFTED, 1000)[0]
    fitted.save(tmp_path / "model")
    table = fitted.estimate_shares(X).to_frame(0.99)
    assert holds(table, SHIFTED).all() and table["lower"][0] > 0.45
    pd.testing.assert_frame_equal(load(tmp_path / "model").estimate_shares(X).to_frame(0.99), table)


def test_a_sample_of_the_probabilities_does_for_a_large_batch(classifier, monkeypatch):
    X, _ = draw(SHIFTED, 10_000)
    whole = classifier.estimate_shares(X).to_frame()
    monkeypatch.setattr(share_summary, "_MOST_CELLS", 6000)
    np.testing.assert_allclose(classifier.estimate_shares(X).to_frame()["share"], whole["share"], atol=0.015)


def test_a_difference_is_the_change_from_the_first_group_to_the_second(months):
    table = months.difference("2025-01", "2025-03")
    assert list(table) == ["label", "difference", "lower", "upper"]
    assert holds(table, [0.3, 0, -0.3]).all() and table["lower"][0] > 0.15
    shares = months.to_frame().set_index(["group", "label"])["share"]
    np.testing.assert_allclose(table["difference"], shares["2025-03"] - shares["2025-01"], atol=1e-6)
    for absent in ("2025-04", "2025"):
        with pytest.raises(ValueError, match=f"No text is in a group '{absent}'"):
            months.difference("2025-01", absent)


def test_groups_share_the_classifiers_error(classifier):
    estimate = classifier.estimate_shares(draw(SHIFTED, 20_000)[0], np.arange(20_000) % 2)
    table = estimate.difference(0, 1)
    assert (table["upper"] - table["lower"]).mean() < 0.5 * width(estimate[0])


def test_weights_undo_oversampling_and_widen_the_intervals(classifier):
    X, y = draw([1 / 3] * 3, 600)
    weights = pd.Series(SHIFTED, CLASSES)[y].to_numpy()
    weighted = classifier.estimate_shares(X, sample_weight=weights)
    assert holds(weighted.to_frame(), SHIFTED).all()
    np.testing.assert_allclose(
        classifier.estimate_shares(X, sample_weight=1e9 * weights).draws, weighted.draws, atol=1e-3
    )
    uneven = np.where(np.arange(600) < 30, 1000.0, 1)
    assert width(classifier.estimate_shares(X, sample_weight=uneven)) > 2 * width(
        classifier.estimate_shares(X)
    )


def test_a_weight_of_0_leaves_a_text_out(classifier):
    X, _ = draw(SHIFTED, 400)
    padded = classifier.estimate_shares(np.vstack([X, X[:200] + 9]), sample_weight=np.arange(600) < 400)
    np.testing.assert_allclose(padded.draws, classifier.estimate_shares(X).draws, atol=1e-3)
    assert not padded.cautions and padded.n_texts.tolist() == [400]


def test_an_audit_holds_when_the_texts_within_each_class_have_moved(classifier):
    plain, audited, narrower = [], [], []
    for seed in range(15):
        X, y = draw([0.2, 0.4, 0.4], 1000, seed, offset=[1, -0.5, 0, 0])
        estimate = classifier.estimate_shares(X, audit=dict(enumerate(y[:100])), draws=400)
        plain += [*holds(classifier.estimate_shares(X, draws=100).to_frame(), [0.2, 0.4, 0.4])]
        audited += [*holds(estimate.to_frame(), [0.2, 0.4, 0.4])]
        alone = [np.ptp(binomtest((y[:100] == c).sum(), 100).proportion_ci(0.9, "wilson")) for c in CLASSES]
        narrower.append(width(estimate) / np.mean(alone))
    assert np.mean(plain) < 0.5 and np.mean(audited) >= 0.8 and np.mean(narrower) < 0.95
    assert "random sample" in estimate.assumption


def test_an_audit_of_every_text_gives_their_own_shares(classifier):
    X, y = draw(SHIFTED, 1000, offset=[-1, 1, 0, 0])
    np.testing.assert_allclose(
        classifier.estimate_shares(X, audit=y).to_frame()["share"], SHIFTED, atol=0.005
    )


def test_a_group_without_an_audit_is_named(classifier):
    X, y = draw(SHIFTED, 400)
    with pytest.warns(UserWarning, match="No text was audited in the groups 'new'"):
        estimate = classifier.estimate_shares(X, np.repeat(["old", "new"], 200), dict(enumerate(y[:50])))
    assert "random sample" in estimate["old"].assumption and "random" not in estimate["new"].assumption


def test_an_absent_class_reaches_0_and_one_text_says_little(classifier):
    X, _ = draw([0.5, 0.5, 0], 500)
    with pytest.warns(UserWarning, match="groups 'one' have the weight of fewer than"):
        table = (
            classifier.estimate_shares(X, ["many"] * 499 + ["one"]).to_frame().set_index(["group", "label"])
        )
    assert "Go by the intervals" in table.attrs["cautions"][0]
    assert table.loc[("many", "cat"), "lower"] == 0 and table.loc[("many", "cat"), "upper"] < 0.15
    assert (table.loc["one", "upper"] - table.loc["one", "lower"]).min() > 0.5
    assert width(classifier.estimate_shares(X[:1])) > 0.5


def test_shares_roll_up_draw_by_draw(months):
    parents = months.roll_up()
    assert parents.classes.tolist() == ["insect", "mammal"]
    np.testing.assert_allclose(parents.draws[..., 0], months.draws[..., :2].sum(-1))
    uneven = {"ant": ("wild", "other"), "bee": ("kept", "other"), "cat": ()}
    assert months.roll_up(2, taxonomy=uneven).classes.tolist() == ["wild / other", "kept / other", "cat"]
    with pytest.raises(ValueError, match="needs a taxonomy"):
        parents.roll_up()


def test_the_estimate_improves_each_texts_prediction(classifier, months):
    X, y = draw([0.85, 0.1, 0.05], 2000)
    adjusted = classifier.predict(X, class_shares=classifier.estimate_shares(X))
    assert (adjusted == y).mean() > classifier.score(X, y) + 0.05
    with pytest.raises(ValueError, match=r"shares\[group\]"):
        classifier.predict(X, class_shares=months)


def test_many_novel_texts_are_reported_with_their_group(classifier):
    X, _ = draw(SHIFTED, 600)
    X[:100, 3] += 8
    with pytest.warns(UserWarning, match=r"3\d% of the texts in the groups 1 are novel"):
        estimate = classifier.estimate_shares(X, np.repeat([1, 2], 300))
    assert "novel" in repr(estimate)


def test_labelled_texts_that_are_harder_than_the_batchs_are_reported():
    X, y = draw([1 / 3] * 3, 300, seed=100)
    easy = 1.5 * CENTRES[np.arange(300) % 3] + 0.3 * np.random.default_rng(0).normal(size=(300, 4))
    with pytest.warns(UserWarning, match="differ within the classes"):
        quick.brief().fit(X, y).estimate_shares(easy)


def test_a_classifier_that_held_nothing_out_says_so():
    with pytest.warns(UserWarning, match="not calibrated"):
        fitted = quick.brief().fit(CENTRES, CLASSES)
    with pytest.warns(UserWarning, match="No labelled text of the classes 'ant', 'bee', 'cat' was held out"):
        assert width(fitted.estimate_shares(draw(SHIFTED, 500)[0])) > 0.2


def test_bad_input_is_refused_before_any_prediction(classifier, monkeypatch):
    X, _ = draw(SHIFTED, 10)
    monkeypatch.setattr(share_estimation, "MOST_CELLS", 9000)
    monkeypatch.setattr(share_scores, "encode", None)
    for options, message in [
        ({"X": X[:0]}, "0 sample"),
        ({"X": X, "audit": ["eel"] * 10}, "Unknown labels 'eel'"),
        ({"X": X, "draws": 0}, "draws must be"),
        ({"X": X, "groups": range(10)}, "10 groups.* the limit is 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            classifier.estimate_shares(**options)


def test_the_assumption_goes_wherever_the_result_does(months, tmp_path):
    months.to_arviz().to_netcdf(str(tmp_path / "shares.nc"))
    exported = xr.load_dataset(tmp_path / "shares.nc", group="posterior")
    np.testing.assert_array_equal(exported["shares"].sel(group="2025-02")[0], months["2025-02"].draws)
    caption = " ".join(plots.shares(months).get_supxlabel().split())
    attributes = exported.attrs, months.to_frame().attrs, months.difference("2025-01", "2025-02").attrs
    for shown in (
        repr(months),
        months._repr_html_(),
        caption,
        *(attrs["assumption"] for attrs in attributes),
    ):
        assert "texts are like its labelled ones" in shown


def test_ordered_groups_are_lines_and_others_a_forest(months):
    table = months.to_frame(0.8)
    (ax,) = plots.shares(months, 0.8, classes=["cat"]).axes
    cats = table[table["label"] == "cat"]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), cats["share"])
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {*cats["lower"], *cats["upper"]}

    (ax,) = plots.shares(months["2025-01"], 0.8).axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["cat", "bee", "ant"]
    bounds = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    np.testing.assert_allclose(bounds, table[["lower", "upper"]][2::-1])
    with pytest.raises(ValueError, match="have none"):
        plots.shares(months["2025-01"], kind="lines")


@pytest.mark.parametrize(
    ("groups", "steps"),
    [
        ([2000, 2003, 2004], 3),
        (["2025-01-01", "2025-01-07", "2025-01-09"], 3),
        (["2024Q4", "2025Q1", "2025Q2"], 1),
    ],
)
def test_a_line_shows_a_gap_between_its_groups(classifier, groups, steps):
    estimate = classifier.estimate_shares(draw(SHIFTED, 90)[0], np.resize(groups, 90), draws=20)
    first, second = np.diff(plots.shares(estimate).axes[0].lines[0].get_xdata())
    assert first == pytest.approx(steps * second)


def test_many_groups_with_odd_names_stay_text(classifier):
    names = ["<b>$x_$", "_hidden", *"abcdef"]
    for count in (2, 8):
        estimate = classifier.estimate_shares(draw(SHIFTED, 80)[0], np.resize(names[:count], 80), draws=50)
        assert plots.shares(estimate)._repr_png_() and "<b>" not in estimate._repr_html_()


def test_an_audit_that_is_matched_to_the_wrong_texts_is_reported(classifier):
    X, y = draw(SHIFTED, 600)
    audit = pd.Series(y).sample(100, random_state=0)
    assert not classifier.estimate_shares(X, audit=audit.to_dict()).cautions
    with pytest.warns(UserWarning, match="Check that each label is matched to its text"):
        classifier.estimate_shares(X, audit=audit.reset_index(drop=True).to_dict())
