"""How often the top class is right, and the two proper scoring rules."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import f1_score

from ._arguments import Labels, checked, top_label


def accuracy(labels: Labels, proba: ArrayLike, *, classes: Labels) -> float:
    """The share of texts whose most probable class is the true one."""
    _, correct = top_label(labels, proba, classes)
    return float(correct.mean())


def macro_f1(labels: Labels, proba: ArrayLike, *, classes: Labels) -> float:
    """The unweighted mean of F1 over the classes that occur in the labels or the predictions."""
    truth, values = checked(labels, proba, classes)
    return float(f1_score(truth, values.argmax(1), average="macro", zero_division=0))


def negative_log_likelihood(labels: Labels, proba: ArrayLike, *, classes: Labels) -> float:
    """The mean of −log p(true class), in nats. A probability below 2.2e-16 counts as that, to stay finite."""
    truth, values = checked(labels, proba, classes)
    of_truth = values[np.arange(len(truth)), truth]
    return float(-np.log(of_truth.clip(np.finfo(float).eps, 1)).mean())


def brier_score(labels: Labels, proba: ArrayLike, *, classes: Labels) -> float:
    """The mean squared distance to the one-hot label, summed over classes: from 0 to 2."""
    truth, values = checked(labels, proba, classes)
    one_hot = truth[:, None] == np.arange(values.shape[1])
    return float(np.square(values - one_hot).sum(1).mean())
