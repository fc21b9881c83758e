"""The blocks' weights, as variance components."""

import numpy as np
import pytest
import torch
from scipy.stats import multivariate_normal

from pyro_corrbm import BeliefClassifier
from pyro_corrbm._data.targets import Labels
from pyro_corrbm._features.blocks import Inputs
from pyro_corrbm._training import weighing
from pyro_corrbm._training.rows import Rows


def test_the_likelihood_differs_from_scipys_by_a_constant():
    rng, differences = np.random.default_rng(0), []
    contrasts, basis = rng.normal(size=(12, 2)), np.linalg.svd(np.eye(3) - 1 / 3)[0][:, :2]
    for root in rng.normal(size=(3, 12, 20)):
        covariance = root @ root.T
        scale = np.trace(contrasts.T @ np.linalg.solve(covariance, contrasts)) / contrasts.size
        ours = weighing._negative_log_likelihood(
            torch.tensor(contrasts @ basis.T).float(), torch.tensor(covariance).float()
        )
        differences.append(
            ours.item() + multivariate_normal(cov=scale * covariance).logpdf(contrasts.T).sum()
        )
    assert np.ptp(differences) < 1e-3


def layers_weight(count, of_embedding, of_layers, seed):
    """Each class's logit is linear in both blocks, with these standard deviations."""
    rng = np.random.default_rng(seed)
    blocks, heads = rng.normal(size=(2, count, 40)), rng.normal(size=(2, 40, 3))
    labels = (of_embedding * blocks[0] @ heads[0] + of_layers * blocks[1] @ heads[1]).argmax(1)
    vectors, layers = torch.tensor(blocks).float()
    rows = Rows(Inputs(vectors, None, layers), Labels(torch.tensor(labels), 3), tuple("abc"))
    return weighing.likeliest_weights(rows, {}, {"layers": False})["layers"]


@pytest.mark.parametrize("ratio", [0.25, 1, 4])
def test_many_rows_give_the_true_ratio_of_variances(ratio):
    found = [layers_weight(700, 1, ratio**0.5, seed) for seed in range(3)]
    assert np.exp(np.log(found).mean()) == pytest.approx(ratio, rel=0.35)


def test_few_rows_leave_the_weight_near_1_and_many_take_a_useless_block_away():
    assert np.log([layers_weight(30, 1, 1, seed) for seed in range(12)]).std() < np.log(4) / 1.5
    assert layers_weight(500, 1, 0, 0) < 0.05


@pytest.mark.parametrize("needed", [False, True])
def test_the_rivals_get_lighter_and_end_with_only_what_is_needed(needed):
    found = list(weighing.rivals({"words": 4.0, "layers": 1.0}, {"words": False, "layers": needed}))
    assert (
        found[0] == {"words": 4.0, "layers": 1.0}
        and (np.diff([sum(own.values()) for own in found]) < 0).all()
    )
    assert found[-1]["words"] == 0 and bool(found[-1]["layers"]) == needed


def test_one_emoji_that_decides_the_label_is_learned_from_60_rows(corpus):
    rng, emoji = np.random.default_rng(0), np.array(["🙂", "😡", "😢"])
    texts, labels = rng.permutation(corpus.train["text"])[:160], np.arange(160) % 3
    texts = [f"{text} {emoji[label]}" for text, label in zip(texts, labels, strict=True)]
    assert BeliefClassifier().fit(texts[:60], labels[:60]).score(texts[60:], labels[60:]) > 0.85
