"""Draws from the models of a batch's class shares, whose data are counts of predicted classes.

docs/method.md states the models, and the tests hold these draws to them as Pyro programs.
"""

import numpy as np
from scipy.special import softmax

from .. import _tuned

_MOST_STEPS, _TOLERANCE = 300, 1e-4
_PIECE = 2**18  # cells of confusion matrices, which then stay in the processor's cache
_TINY = 1e-12
_SHIFTS = np.r_[0, 2.0 ** np.arange(-2, 7)]  # as multiples of a rare class's own share


def prior_texts(classes: int, draws: int = 2) -> np.ndarray:
    """``[draw, class]``: the Dirichlet prior on shares, which is Jeffreys' and Perks' in turns.

    Neither suits a small group alone: one pulls a large class down, and the other rules out absent ones.
    """
    jeffreys = min(0.5, _tuned.SHARES_MOST_PRIOR_TEXTS / classes)
    return np.resize([jeffreys, 1 / classes], (draws, 1)).repeat(classes, 1)


def draw_under_label_shift(
    predicted: np.ndarray,
    confusion: np.ndarray,
    draws: int,
    rng: np.random.Generator,
    rows: np.ndarray | float = np.inf,
) -> np.ndarray:
    """``[draw, group, class]``, from counts ``[group, predicted]`` and the Dirichlet ``[class, predicted]``.

    Each draw perturbs the confusion, the counts and the prior, and finds the mode. This is the weighted
    Bayesian bootstrap, and it is exact for a classifier that never errs. A class's recall is known no
    better than its labelled ``rows`` can show it.
    """
    groups, classes = predicted.shape
    shares = np.empty((draws, groups, classes), np.float32)
    step = max(1, _PIECE // (classes * max(classes, groups)))
    cuts, priors = range(step, draws, step), prior_texts(classes, draws)[:, None]
    recall = normalised(confusion).diagonal().mean()
    for piece, prior in zip(np.split(shares, cuts), np.split(priors, cuts), strict=True):
        rates = _rates(confusion, rows, len(piece), rng)
        prior = rng.standard_gamma(prior, piece.shape) + _TINY
        counts = rng.standard_gamma(predicted, piece.shape)
        mode = mixture_weights(rates, counts, prior)
        piece[:] = _residual_step(mode, normalised(counts + prior @ rates) - mode @ rates, recall)
    return shares


def draw_stratified(
    predicted: np.ndarray, within: np.ndarray, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """``[draw, group, class]``, from counts ``[group, predicted]`` and a Dirichlet for each stratum."""
    shares = np.empty((draws, *predicted.shape), np.float32)
    cuts = range(step := max(1, _PIECE // max(within.size, predicted.size)), draws, step)
    for piece, prior in zip(
        np.split(shares, cuts), np.split(prior_texts(len(within), draws), cuts), strict=True
    ):
        strata = normalised(rng.standard_gamma(predicted + prior[:, None]) + _TINY)
        piece[:] = strata @ _dirichlet(within, len(piece), rng)
    return shares


def draw_by_regression(
    predicted: np.ndarray,
    truth: np.ndarray,
    batch: tuple[np.ndarray, np.ndarray],
    sample: tuple[np.ndarray, np.ndarray],
    draws: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The mean prediction plus the sample's mean residual, and its draws by the Bayesian bootstrap.

    Both are ``[text, class]``. ``batch`` and ``sample`` have each text's number of rows there, and the weight
    of one. Perks' prior keeps every class possible.
    """
    (rows, weights), (checks, worth), classes = batch, sample, truth.shape[1]
    weights, worth = (
        weights / (rows @ weights),
        worth[checked := checks > 0] * checks.sum() / (checks @ worth),
    )
    away = predicted - rows * weights @ predicted
    values = np.vstack([(truth - away)[checked], np.eye(classes)])
    mass, drawn = np.append(checks[checked], np.full(classes, 1 / classes)), np.empty((draws, classes))
    for piece in np.array_split(drawn, 1 + draws * len(mass) // _PIECE):
        resampled = rng.standard_gamma(mass, (len(piece), len(mass))) * np.append(worth, np.ones(classes))
        piece[:] = normalised(resampled) @ values
    # The mean prediction is of a sample too.
    _, scales, axes = np.linalg.svd((np.sqrt(rows) * weights)[:, None] * away, full_matrices=False)
    drawn += (rng.standard_normal((draws, len(scales))) * scales) @ axes
    shares = checks[checked] * worth @ values[:-classes]
    return normalised(shares.clip(min=_TINY)), normalised(drawn.clip(min=_TINY))


def with_unanswered(shares: np.ndarray, unanswered: float, rng: np.random.Generator) -> np.ndarray:
    """A sample's unanswered part has a mix of its own, which for two equal classes could be any."""
    if not unanswered:
        return shares
    return shares + unanswered * (normalised(rng.standard_gamma(2 * shares) + _TINY) - shares)


def less_labelled(
    shares: np.ndarray, draws: np.ndarray, labelled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From a pool's shares to those of its rest. ``labelled`` counts each class in units of that rest.

    More may have been found than a sample expects. The draws then keep their spread, around 0 (Mandelkern and
    Schultz, 2000), so that the class is not ruled out.
    """
    shares, draws = (pool * (1 + labelled.sum()) - labelled for pool in (shares, draws))
    draws, shares = draws - shares.clip(max=0), shares.clip(min=0)
    shares = (shares + draws - draws.mean(0)).clip(min=_TINY).mean(0)
    return normalised(shares), normalised(draws.clip(min=_TINY)).astype(np.float32)


def shift_variances(
    change: np.ndarray,
    noise: np.ndarray,
    slope: np.ndarray,
    mix: np.ndarray,
    quantiles: np.ndarray,
    together: bool = True,
) -> np.ndarray:
    """``[quantile, class]``: the posterior of τ², where a share has moved from the ``mix`` by N(0, τ²).

    What is seen is the ``change`` in the share predicted as it: ``slope`` times that move, with the variance
    ``noise``. The classes share a prior on the ladder of τ, and may learn it ``together`` (Stephens, 2017).
    """
    variances = np.minimum(_SHIFTS[:, None] * mix * (1 - mix), 0.5) ** 2
    seen = noise + slope**2 * variances
    likelihoods = softmax(-(change**2 / seen + np.log(seen)) / 2, axis=0) + _TINY
    prior = np.r_[
        _tuned.SHARES_UNSHIFTED, np.full(len(_SHIFTS) - 1, (1 - _tuned.SHARES_UNSHIFTED) / (len(_SHIFTS) - 1))
    ]
    # Each class counts for a little less than one, as the last share follows from the others.
    (weights,) = mixture_weights(
        likelihoods, np.full((1, len(mix)), together * (1 - 1 / len(mix))), prior[None]
    )
    below = normalised(likelihoods.T * weights).cumsum(1)[:, :-1]
    return np.take_along_axis(variances, (quantiles[:, None, None] > below).sum(-1), 0)


def mixture_weights(likelihoods: np.ndarray, counts: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """The w that maximises Σ counts · log(w @ likelihoods) + Σ prior · log w, by EM (Saerens et al., 2002).

    The shapes are ``[..., class, outcome]``, ``[..., group, outcome]`` and ``[..., group, class]``.
    """
    # Where the outcomes cannot tell classes apart, their ratio stays at this start.
    weights = normalised(prior)
    for _ in range(_MOST_STEPS):
        explained = (counts / (weights @ likelihoods)) @ likelihoods.swapaxes(-1, -2)
        before, weights = weights, normalised(prior + weights * explained)
        if (np.abs(weights - before) < _TOLERANCE * np.sqrt(weights)).all():
            break
    return weights


def _residual_step(shares: np.ndarray, residual: np.ndarray, recall: float) -> np.ndarray:
    """Give a large class back what the mode takes from it because the small ones cannot go below 0.

    Each class steps to close its residual, and the excess is then taken from all alike, not by size. A
    mode with no share near 0 has no residual, and stays where it is.
    """
    stepped = shares + residual / recall
    # The nearest point of the simplex.
    largest = np.flip(np.sort(stepped), -1).cumsum(-1)
    excess = ((largest - 1) / np.arange(1, shares.shape[-1] + 1)).max(-1, keepdims=True)
    return (stepped - excess).clip(min=_TINY)


def _rates(
    confusion: np.ndarray, rows: np.ndarray | float, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """A Dirichlet's row is a beta for the recall and a Dirichlet for the errors. Here the beta is wider."""
    right, totals = confusion.diagonal(), confusion.sum(1)
    worth = np.minimum(1, (rows + 1) / totals)
    recall = rng.beta(worth * right + 1e-3, worth * (totals - right) + 1e-3, (draws, len(right)))[..., None]
    own = np.eye(len(right))
    errors = normalised((rng.standard_gamma(confusion, (draws, *own.shape)) + _TINY) * (1 - own))
    return (recall * own + (1 - recall) * errors).clip(min=_TINY)


def _dirichlet(concentration: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
    return normalised(rng.standard_gamma(concentration, (draws, *concentration.shape)) + _TINY)


def normalised(mass: np.ndarray) -> np.ndarray:
    return mass / mass.sum(-1, keepdims=True)
