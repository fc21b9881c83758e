"""The closed form of the mode's loss, against the Pyro programs that it stands for."""

from dataclasses import replace

import numpy as np
import pytest
import quick
import torch
from sklearn.linear_model import LogisticRegression

from pyro_corrbm import SoftmaxClassifier, guides, priors
from pyro_corrbm._data.targets import Labels
from pyro_corrbm._features.blocks import Inputs
from pyro_corrbm._model.pair import ModelGuidePair
from pyro_corrbm._model.spec import ModelSpec
from pyro_corrbm._training import optimisation as mode
from pyro_corrbm._training.rows import Rows
from pyro_corrbm._utils.randomness import seeded
from pyro_corrbm.guides._weights import Point

# A small σ0 makes the prior on the logits count for as much as the rest.
NORMAL = {"sigma0": 1.5, "description_weight": 4.0}
SPECS = {
    "penalised": ModelSpec(quick.prior(**NORMAL), guides.Structured(), 0.1),
    "published": ModelSpec(quick.prior(weight_scale=None, **NORMAL), guides.Structured(), 0.1),
    "independent": ModelSpec(priors.Independent(weight_scale=2.0, **NORMAL), guides.Diagonal(), 0.1),
    "weight space": ModelSpec(quick.prior(weight_scale="auto", **NORMAL), guides.WeightSpace(), 1.0),
    "point": ModelSpec(quick.prior(weight_scale="auto", **NORMAL), Point(), 1.0),
}


def random_rows(count, dimension):
    """Stretched, off-centre vectors. The last class has no rows."""
    vectors = 3 + torch.randn(count, dimension) @ torch.randn(dimension, dimension)
    return Rows(
        Inputs(vectors), Labels(torch.arange(count) % 4, 5), tuple("abcde"), torch.randn(5, dimension)
    )


def assert_both_forms_agree(spec, rows):
    pair = ModelGuidePair(spec, rows.context, rows.feature_map)
    weights = pair.guide.head.weights
    assert rows.unreached == max(0, len(weights) - len(rows))
    weights.data[rows.unreached :] = 3 * torch.randn(weights[rows.unreached :].shape)
    expected = mode.through_programs(pair, rows)()
    gradient, weights.grad = weights.grad, None
    assert mode.in_closed_form(pair, rows)() == pytest.approx(expected, rel=1e-5)
    assert (weights.grad - gradient).norm() < 1e-5 * gradient.norm()


@pytest.mark.parametrize("name", SPECS)
@pytest.mark.parametrize("shape", [(200, 6), (12, 30)], ids=["many rows", "fewer rows than features"])
def test_the_closed_form_has_the_programs_terms_and_gradient(name, shape):
    with seeded(0):
        assert_both_forms_agree(SPECS[name], random_rows(*shape))


def test_it_does_so_in_pieces_and_with_dropout_passes(monkeypatch):
    monkeypatch.setattr(mode, "_PIECE", 170)
    with seeded(0):
        rows = random_rows(50, 6)
        assert_both_forms_agree(
            SPECS["point"], replace(rows, passes=rows.inputs.vectors + torch.randn(3, 50, 6))
        )


def test_a_subclass_that_builds_another_density_is_not_taken_for_normal():
    class Heavy(priors.Independent):
        def build(self, context):
            return quick.StudentT().build(context)

    with seeded(0):
        rows = random_rows(50, 6)
    spec = ModelSpec(Heavy(weight_scale=2.0, **NORMAL), guides.Diagonal(), 0.1)
    pair, fresh = (ModelGuidePair(spec, rows.context, rows.feature_map) for _ in range(2))
    first_step = mode.find_mode(pair, rows, guides.ModeStage())[0]
    assert first_step["prior"] == pytest.approx(mode.through_programs(fresh, rows)().prior / 50)


@pytest.mark.parametrize("warm", [False, True])
def test_the_search_ends_at_the_mode_from_any_start(warm):
    spec = SPECS["independent"]
    with seeded(0):
        rows = random_rows(200, 6)
        rows = rows.having(start=3 * torch.randn(7, 5)) if warm else rows
    pair = mode.at_mode(spec, rows)
    evaluate = mode.through_programs(pair, rows)
    optimiser = torch.optim.LBFGS([pair.guide.head.weights], max_iter=200, line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        terms = evaluate()
        return -(terms.likelihood + terms.prior)

    found = optimiser.step(loss)
    assert 0 <= found - loss() < 1e-3 * len(rows)


def test_a_weak_penalty_on_separable_rows_predicts_as_logistic_regression_does():
    def draw(per_class, seed):
        centres, y = np.random.default_rng(9).normal(size=(10, 96)), np.repeat(np.arange(10), per_class)
        noise = 2 * np.random.default_rng(seed).normal(size=(len(y), 96))
        return (centres[y] + noise) / np.sqrt(1 + np.arange(96)), y

    training, new = draw(6, 21), draw(60, 1)
    expected = LogisticRegression(C=1000, max_iter=1000).fit(*training).score(*new)
    assert SoftmaxClassifier(encoder=None).fit(*training).score(*new) > expected - 0.03
