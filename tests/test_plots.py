import matplotlib as mpl
import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest
from nbclient import NotebookClient
from posterior_support import normal_posterior
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from pyro_corrbm import BeliefClassifier, diagnostics, guides, metrics, plots

CLASSES = ["ant", "birch", "cat", "daisy"]
TAXONOMY = {"ant": "animal", "birch": "plant", "cat": "animal", "daisy": "plant"}
LABELS = ["ant", "ant", "birch", "cat"]
PROBA = np.array(
    [[0.9, 0.03, 0.06, 0.01], [0.3, 0.15, 0.5, 0.05], [0.1, 0.7, 0.05, 0.15], [0.05, 0.1, 0.55, 0.3]]
)


class Fitted(BaseEstimator):
    """What the plots read from a classifier, with values that the tests know."""

    is_ordered_ = False

    def __init__(self, taxonomy=None):
        self.taxonomy = taxonomy

    def fit(self, parents, learned=True):
        self.classes_ = names = np.array(list(parents), dtype=object)
        siblings = np.array([[a == b for a in parents.values()] for b in parents.values()])
        self.prior_correlation_ = pd.DataFrame((siblings + np.eye(len(names))) / 2, names, names)
        self.correlation_ = self.prior_correlation_.iloc[::-1, ::-1] ** 2 if learned else None
        self.history_ = pd.DataFrame(
            [(0, "mode", 9, -5, -4, 0), (1, "mode", 7, -4, -3, 0), (0, "guide", 2, -1, -3, 2)],
            columns=["step", "stage", "loss", "likelihood", "prior", "entropy"],
        )
        return self


def scores(*rows):
    return pd.DataFrame(rows, columns=["classifier", "metric", "mean", "se"])


def line(ax, label):
    return next(drawn for drawn in ax.lines if drawn.get_label() == label)


def cells(ax):
    return ax.images[0].get_array().filled(np.nan)


def rows_of(ax):
    """The names on the vertical axis, from the top."""
    names = sorted(
        ax.get_yticklabels(), key=lambda name: name.get_position()[1], reverse=not ax.yaxis_inverted()
    )
    return [name.get_text() for name in names]


@pytest.fixture(scope="module")
def data():
    return normal_posterior(np.log(PROBA), CLASSES, ["w", "x", "y", "z"]).to_arviz(LABELS)


def test_a_texts_intervals_bars_and_names_line_up(data):
    forest, bars = plots.text_posterior(data, "x", top=3).axes
    assert rows_of(forest) == ["cat", "ant", "birch"]
    height = dict(
        zip([name.get_text() for name in forest.get_yticklabels()], forest.get_yticks(), strict=True)
    )
    marks = [drawn.get_xydata() for drawn in forest.lines] + [
        drawn.get_offsets() for drawn in forest.collections
    ]
    marks = np.concatenate(marks)
    for name, bar in zip(rows_of(forest), bars.patches, strict=True):
        at = {"text": 1, "class": name}
        median = float(data.posterior["probs"].sel(at).median())
        assert np.isclose(marks, [median, height[name]], atol=1e-5).all(1).any()
        assert bar.get_center()[1] == pytest.approx(height[name])
        assert bar.get_width() == float(data.constant_data["mean_probs"].sel(at))


def test_the_observed_label_is_shown_even_outside_the_top(data):
    forest, bars = plots.text_posterior(data, 1, top=1).axes
    assert rows_of(forest) == ["cat", "ant"]
    assert ["observed" in note.get_text() for note in bars.texts] == [False, True]


@pytest.mark.parametrize("caveat", [None, "These do not cover."])
def test_intervals_that_are_not_known_to_cover_say_so(caveat):
    data = normal_posterior(np.log(PROBA), CLASSES, caveat=caveat).to_arviz()
    forest = plots.text_posterior(data, 0, top=1).axes[0]
    assert ("not known to cover" in forest.get_xlabel()) == bool(caveat)


def test_boolean_labels_are_not_taken_for_a_mask():
    prior, learned = plots.correlations(Fitted().fit({False: "x", True: "x"})).axes[:2]
    assert (cells(prior)[0, 1], cells(learned)[0, 1]) == (0.5, 0.25)


def test_reliability_draws_each_bin():
    curve, counts = plots.reliability(LABELS, PROBA, classes=CLASSES, bins=5).axes
    np.testing.assert_allclose(line(curve, "observed").get_xydata(), [[0.525, 0.5], [0.7, 1], [0.9, 1]])
    np.testing.assert_allclose([bar.get_center()[0] for bar in counts.patches], [0.5, 0.7, 0.9])
    assert [bar.get_height() for bar in counts.patches] == [2, 1, 1]


def test_risk_rises_with_the_least_sure_text():
    risk, threshold = plots.risk_coverage(LABELS, PROBA, classes=CLASSES).axes
    assert line(risk, "surest texts first").get_xydata().tolist() == [
        [0.25, 0],
        [0.5, 0],
        [0.75, 0],
        [1, 0.25],
    ]
    assert threshold.lines[0].get_ydata().tolist() == [0.9, 0.7, 0.55, 0.5]


def test_the_coverage_curve_marks_the_flagged_levels():
    data = normal_posterior([[3.0, 0]] * 40, [0, 1]).to_arviz([0, 1] * 20, draws=1)
    covered, width = plots.coverage(data, [0.99, 0.5]).axes
    assert line(covered, "observed").get_xydata().tolist() == [[0.5, 0.5], [0.99, 1]]
    assert line(covered, "outside it").get_xdata().tolist() == [0.5]
    assert (
        line(covered, "expected: the sets' mass").get_ydata()[0] == diagnostics.coverage(data, 0.5)["mass"][0]
    )
    assert width.lines[0].get_ydata().tolist() == [1, 2]


@pytest.mark.parametrize("taxonomy", [TAXONOMY, None])
def test_correlations_put_siblings_together(taxonomy):
    prior, learned, _ = plots.correlations(Fitted(taxonomy).fit(TAXONOMY)).axes
    assert rows_of(prior) == ["ant", "cat", "birch", "daisy"]
    blocks = np.kron(np.eye(2), [[0, 1], [1, 0]]) + np.diag([np.nan] * 4)
    np.testing.assert_array_equal(cells(prior), blocks / 2)
    np.testing.assert_array_equal(cells(learned), blocks / 4)
    assert prior.images[0].get_clim() == learned.images[0].get_clim() == (-0.5, 0.5)


def test_a_guide_without_a_correlation_shows_the_prior_alone():
    prior, _ = plots.correlations(Fitted().fit(TAXONOMY, learned=False)).axes
    assert "no P" in prior.get_title()


def test_many_classes_are_named_by_the_deepest_branches_that_fit():
    paths = {f"class {k}": (f"root {k % 3}", f"parent {k % 75}") for k in range(150)}
    assert rows_of(plots.correlations(Fitted(paths).fit(paths)).axes[0]) == [
        "root 0",
        "root 1",
        "root 2",
    ]


def test_ranking_sets_similarity_beside_probability():
    figure = plots.ranking(LABELS, PROBA, TAXONOMY, classes=CLASSES)
    similarity, probability, _ = figure.axes
    assert rows_of(similarity) == ["ant", "cat", "birch", "daisy"]
    np.testing.assert_array_equal(cells(similarity)[1], [1, np.nan, 2.5, 2.5])
    np.testing.assert_array_equal(cells(probability)[:2], [[np.nan, 1, 2, 3], [3, np.nan, 2, 1]])
    assert np.isnan(cells(probability)[3]).all()
    assert (
        f"{metrics.ranking_accuracy(LABELS, PROBA, TAXONOMY, classes=CLASSES):.3f}" in figure.get_suptitle()
    )


def test_ranking_lists_the_others_for_one_class():
    figure = plots.ranking(LABELS, PROBA, TAXONOMY, classes=CLASSES, label="cat", top=2)
    assert [rows_of(ax) for ax in figure.axes] == [["ant", "birch"], ["daisy", "birch"]]


def test_each_stage_of_the_loss_has_its_own_axes():
    axes = plots.loss_terms(Fitted().fit(TAXONOMY)).axes
    assert [ax.get_title() for ax in axes[:2]] == ["mode stage", "guide stage"]
    drawn = [ax.lines[0].get_ydata().tolist() for ax in axes]
    assert drawn == [[9, 7], [2], [-5, -4], [-1], [-4, -3], [-3], [0, 0], [2]]


def test_comparison_keeps_each_classifier_on_its_row():
    table = scores(
        ("B", "ece", 0.1, np.nan), ("A", "ece", 0.2, 0.01), ("A", "nll", 2, 0.5), ("A", "width", 3, 1)
    )
    nll, ece = plots.comparison(table, metrics=["nll", "ece"]).axes
    assert rows_of(nll) == ["B", "A"]
    np.testing.assert_array_equal(ece.lines[0].get_xydata(), [[0.1, 0], [0.2, 1]])
    assert nll.collections[0].get_segments()[-1].tolist() == [[1.5, 1], [2.5, 1]]


@pytest.mark.filterwarnings("error::UserWarning")  # matplotlib only warns when a layout collapses
@pytest.mark.parametrize("count", [2, 150])
def test_awkward_labels_stay_apart_and_inside_the_figure(count):
    # Not valid as mathematics, so drawing fails if it is parsed.
    names = [rf"$\nonsense$ {'very ' * 40}long {k}" for k in range(count)]
    parents = {name: rf"$\branch$ {k % 10}" for k, name in enumerate(names)}
    posterior = normal_posterior(3 * np.eye(count), names, names)
    settings, open_figures = dict.copy(mpl.rcParams), plt.get_fignums()
    for figure in (
        plots.text_posterior(posterior[:1].to_arviz(names[:1]), 0),
        plots.correlations(Fitted().fit(parents)),
        plots.ranking(names, posterior.mean, parents, classes=names),
        plots.ranking(names, posterior.mean, parents, classes=names, label=names[0]),
        plots.comparison(scores(*[(name, name, 1, 0.1) for name in names[:3]])),
    ):
        figure.draw_without_rendering()
        drawn = figure.axes[0].get_yticklabels()
        boxes = [name.get_window_extent() for name in drawn]
        assert len({name.get_text() for name in drawn}) == len(drawn) > 0
        assert all(box.x0 >= 0 and box.count_overlaps(boxes) == 1 for box in boxes)
        assert figure.axes[0].get_position().width > 0.12
    assert (dict.copy(mpl.rcParams), plt.get_fignums()) == (settings, open_figures)


def test_a_figure_shows_once_in_jupyter_with_or_without_pyplot(monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    call = "plots.risk_coverage([0], [[0.6, 0.4]], classes=[0, 1])"
    sources = [
        f"from pyro_corrbm import plots\n{call}",
        "import matplotlib.pyplot as plt\nplt.plot([1]);",
        call,
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source) for source in sources])
    NotebookClient(notebook).execute()
    images = [
        sum("image/png" in output.get("data", {}) for output in cell.outputs) for cell in notebook.cells
    ]
    assert images == [1, 1, 1]


def test_mistakes_are_explained(data):
    for text in (4, "no such text"):
        with pytest.raises(ValueError, match="a number from 0 to 3"):
            plots.text_posterior(data, text)
    with pytest.raises(ValueError, match="No text has the label 'daisy'"):
        plots.ranking(LABELS, PROBA, TAXONOMY, classes=CLASSES, label="daisy")
    with pytest.raises(ValueError, match="some of 'ece'"):
        plots.comparison(scores(("A", "ece", 0.1, 0)), metrics=["ECE"])
    for plot in (plots.correlations, plots.loss_terms):
        with pytest.raises(NotFittedError):
            plot(Fitted())


def test_a_real_fit_is_plotted_and_exported():
    vectors = np.tile(np.eye(4), (6, 1)) + 0.3 * np.random.default_rng(0).normal(size=(24, 4))
    clf = BeliefClassifier(encoder=None, taxonomy=TAXONOMY, guide=guides.WeightSpace())
    clf.fit(vectors, CLASSES * 6)
    learned = cells(plots.correlations(clf).axes[1])
    assert learned[0, 1] == clf.correlation_.loc["ant", "cat"]
    losses = [ax.lines[0].get_ydata() for ax in plots.loss_terms(clf).axes[: clf.history_["stage"].nunique()]]
    np.testing.assert_array_equal(np.concatenate(losses), clf.history_["loss"])
    bars = plots.text_posterior(clf.posterior(vectors).to_arviz(), 5).axes[1].patches
    assert [bar.get_width() for bar in bars] == sorted(clf.predict_proba(vectors)[5], reverse=True)
