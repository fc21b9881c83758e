"""The strata that texts are counted in for shares: their predicted class, or a band of each label."""

import numpy as np
from scipy.optimize import minimize_scalar

from .._model.shares import normalised
from .._training.result import FittedModel

# Even steps of the angle, on which a proportion has the same variance everywhere.
_EDGES = np.sin(np.linspace(0, np.pi / 2, 6)[1:-1]) ** 2
_PIECE = 2**20  # probabilities that are tallied at once


def favoured_mix(fitted: FittedModel) -> np.ndarray:
    """The training shares to a power near 1, since the prior and the temperature scale their pull."""
    rows, shares = fitted.held_out, fitted.training_shares.astype(float)
    weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
    among_rows = np.bincount(rows.labels, weights, len(shares)) + 1e-9

    def loss(power: float) -> float:
        proba = likelihoods(rows.proba, shares**power / among_rows)
        return (power - 1) ** 2 / 2 - weights @ np.log(proba[np.arange(len(proba)), rows.labels])

    return shares ** minimize_scalar(loss, bounds=(0, 3), method="bounded").x


def likelihoods(proba: np.ndarray, mix: np.ndarray) -> np.ndarray:
    """The probabilities if all classes were equally common, which are proportional to P(text | class)."""
    return normalised(proba.astype(float).clip(min=1e-30) / mix)


def compact(proba: np.ndarray, mix: np.ndarray | None) -> np.ndarray:
    """What is kept of a text: its likelihoods, or without a ``mix`` the probabilities of its labels."""
    return proba.astype(np.float16) if mix is None else likelihoods(proba, mix).astype(np.float32)


def mass_by_stratum(
    proba: np.ndarray, weights: np.ndarray, groups: np.ndarray, n_groups: int, are_sets: bool
) -> np.ndarray:
    """``[group, predicted class]``, or for sets the first two sums of :func:`band_sums`."""
    if are_sets:
        return band_sums(proba, proba, weights, groups, n_groups)[:, :2]
    return weighted_table(groups, proba.argmax(1), weights, (n_groups, proba.shape[1]))


def weighted_table(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    return np.bincount(rows * shape[1] + columns, weights, shape[0] * shape[1]).reshape(shape)


def band_sums(
    proba: np.ndarray, values: np.ndarray, weights: np.ndarray, groups: np.ndarray, n_groups: int
) -> np.ndarray:
    """``[group, (Σw, Σw·value, Σw²), label, band of its probability]``, less the values that are NaN."""
    shape = n_groups, (size := proba.shape[1]), len(_EDGES) + 1
    sums = np.zeros((3, np.prod(shape)))
    for piece in np.array_split(np.arange(len(proba)), 1 + proba.size // _PIECE):
        cells = np.digitize(proba[piece], _EDGES) + shape[2] * (size * groups[piece, None] + np.arange(size))
        mass = weights[piece, None] * ~np.isnan(own := values[piece].astype(float))
        parts = mass, mass * np.nan_to_num(own), mass**2
        sums += [np.bincount(cells.ravel(), part.ravel(), sums.shape[1]) for part in parts]
    return sums.reshape(3, *shape).swapaxes(0, 1)
