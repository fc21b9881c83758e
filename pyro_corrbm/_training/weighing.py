"""Each block's weight, as a variance component in a linear model of the labels.

A choice among a few values by held-out loss is a coin toss on few rows. The marginal likelihood uses every
pair of rows, and its prior holds a weight near 1 until the labels say otherwise.
"""

from collections import Counter
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .. import _tuned
from .._core.minimising import minimise
from .._core.similarity import directions
from .._data.targets import trimmed
from .._features.blocks import Embedding, kind_of
from .._features.projection import sum_of_squares, times
from .rows import Rows

# The components do not depend on the number of rows, so this many will do, of which so many share a class.
_MOST_ROWS, _ROWS_PER_CLASS = 500, 10
_LEAST_NOISE = 1e-3


def likeliest_weights(rows: Rows, fixed: Mapping[str, float], free: Mapping[str, bool]) -> dict[str, float]:
    """The ``free`` blocks' weights at their posterior mode. Each says whether it must stay above 0."""
    known = {Embedding.kind: 1.0, **{name: weight for name, weight in fixed.items() if weight}}
    rows, given, kinds = _enough(rows), torch.tensor(list(known.values())), Counter(map(kind_of, free))
    kernels = torch.stack([_kernel(rows, name) for name in [*known, *free]])
    targets, described = rows.labels.centred[:, rows.present], _described(rows)
    variances = torch.from_numpy(1 / trimmed(rows.labels.weights.numpy()))
    usual = torch.tensor([1 / kinds[kind_of(name)] for name in free])  # so that many columns weigh as one
    # The log of the noise's variance, the descriptions' slope, and the logs of the weights over the usual.
    parameters = torch.zeros(2 + len(free), requires_grad=True)

    def weights() -> Tensor:
        return torch.cat([given, usual * parameters[2:].clamp(-10, 10).exp()])

    def loss() -> Tensor:
        noise = (parameters[0].clamp(max=10).exp() / 2 + _LEAST_NOISE) * variances
        covariance = torch.tensordot(weights() / weights().sum(), kernels, 1) + noise.diag()
        penalty = (parameters / _tuned.BLOCK_WEIGHT_SD).square().sum() / 2
        misfit = _negative_log_likelihood(targets - parameters[1] * described, covariance)
        return (misfit + penalty) / len(rows)

    minimise(loss, [parameters], 30, tolerance_change=1e-4)
    best = weights().detach()
    # Such a block would cost its time at every prediction, and change none.
    idle = (best < _tuned.NEGLIGIBLE_WEIGHT * best.sum()) | ~kernels.flatten(1).any(1)
    found = zip(free.items(), best[len(known) :].tolist(), idle[len(known) :].tolist(), strict=True)
    return {name: weight * (needed or not is_idle) for (name, needed), weight, is_idle in found}


def rivals(weights: Mapping[str, float], free: Mapping[str, bool]) -> Iterator[dict[str, float]]:
    """From heavy to light: these weights as they are, and with the heaviest cut again and again.

    Among many classes a line fits indicators badly even where it parts them well. That favours a block with
    a dimension for everything, so the rivals are lighter. The last has no block that may go.
    """
    own = dict(weights)
    yield dict(own)
    while own[heaviest := max(own, key=own.__getitem__)] > _tuned.LIGHTEST_WEIGHT:
        own[heaviest] /= _tuned.LIGHTER_STEP
        yield dict(own)
    yield {name: weight * free[name] for name, weight in own.items()}


def _negative_log_likelihood(residuals: Tensor, covariance: Tensor) -> Tensor:
    """Of the classes' contrasts, each normal with this covariance between rows, at its likeliest scale."""
    factor = torch.linalg.cholesky(covariance)
    squares = torch.linalg.solve_triangular(factor, residuals, upper=False).square().sum() + 1e-9
    return (residuals.shape[1] - 1) * (factor.diagonal().log().sum() + len(factor) / 2 * squares.log())


def _enough(rows: Rows) -> Rows:
    """Many classes are thinned by leaving some out, since a class's rows must be seen to be alike."""
    if len(rows) <= _MOST_ROWS:
        return rows
    order, strata = np.random.default_rng(0).permutation(len(rows)), rows.labels.strata
    place = pd.Series(order).groupby(strata[order]).cumcount().to_numpy()
    class_order = pd.factorize(strata[order])[0]
    return rows.subset(order[np.lexsort([class_order, place // _ROWS_PER_CLASS])[:_MOST_ROWS]])


def _kernel(rows: Rows, name: str) -> Tensor:
    """The centred rows' products, with a mean of 1 on the diagonal."""
    values = rows.block(name).values
    if torch.is_tensor(values):
        values = values - values.mean(0)
    gram = times(values, values.T).double()
    gram = gram - gram.mean(0) - gram.mean(1, keepdim=True) + gram.mean()
    return (gram * len(gram) / (sum_of_squares(values) or np.inf)).float()


def _described(rows: Rows) -> Tensor | float:
    """The prior's mean, at about the size of the indicators that it could explain."""
    if rows.description_vectors is None:
        return 0.0
    centred = rows.inputs.vectors - rows.inputs.vectors.mean(0)
    centred = centred / centred.square().sum(1).mean().sqrt().clamp(min=1e-12)
    return centred @ directions(rows.description_vectors)[rows.present].T / 3
