"""Draws of each label's share of a batch's texts, where a text may have several.

Each label is a question of yes or no. docs/method.md states the two models.
"""

import numpy as np

from .shares import shift_variances

_TINY = 1e-12


def draw_audited(
    texts: np.ndarray,
    expected: np.ndarray,
    audited: np.ndarray,
    found: np.ndarray,
    draws: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The shares, ``[label]``, and their draws, from counts ``[label, stratum]``.

    A stratum has so many ``texts``, with the mean probability ``expected``. Of those, so many were
    ``audited``, and so many of them were ``found`` to have the label.
    """
    sizes = texts / texts.sum(1, keepdims=True)
    yes, total = found + expected, audited + 1  # the model's word counts as one text
    # Jeffreys' prior is spread over the strata, as a label may be anywhere. It widens the draws alone.
    counts = np.stack([yes, total - yes]).clip(min=0) + sizes / 2
    # A beta's variance divides by n + 2, where a sample's divides by n − 1.
    counts *= counts.sum(0) / (counts.sum(0) + 3)
    rates = rng.beta(counts[0] + _TINY, counts[1] + _TINY, (draws, *sizes.shape))
    strata = rng.standard_gamma(texts, rates.shape) + _TINY * sizes
    return (sizes * yes / total).sum(1).clip(0, 1), (strata * rates).sum(-1) / strata.sum(-1)


def draw_unaudited(
    texts: np.ndarray,
    means: np.ndarray,
    held_out: np.ndarray,
    draws: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """``[draw, group, label]``, where a label's share may have moved, and its texts are as they were.

    A group has so many ``texts``, whose probabilities have the ``means``, ``[group, label]``. ``held_out`` is
    ``[lacks or has, (texts, their summed probability), label]``. A mean follows a share's move only by the
    label's slope, so the rest of the move is added, and so is the held-out rows' mean residual.
    """
    (lacking, false), (having, found) = held_out
    rows, missed, shape = lacking + having + 1, having - found, (draws, len(found))
    rates, usual = (having + 0.5) / rows, (found.sum() + 0.5) / (having.sum() + 1)
    residuals = (rng.standard_gamma(missed + 0.5, shape) - rng.standard_gamma(false + 0.5, shape)) / rows
    recalls = rng.beta(found + usual, missed + 1 - usual, shape)
    slopes = (recalls - (false + rates) / (lacking + 1)).clip(min=0)
    variance, quantiles = rates * (1 - rates), rng.random(draws)
    of_sample = rng.standard_normal(shape) * np.sqrt(variance / rows)
    shares = np.empty((draws, *means.shape), np.float32)
    for group, (size, mean) in enumerate(zip(texts, means, strict=True)):
        of_batch = slopes.mean(0) * mean * (1 - mean) / size
        change, noise = mean - (found + false + 0.5) / rows, variance / rows + of_batch
        # One label may move alone, so that the others have not says nothing of it.
        priors = shift_variances(change, noise, slopes.mean(0), rates, quantiles, together=False)
        move, luck = (np.sqrt(own) * rng.standard_normal(shape) for own in (priors, of_batch))
        move += priors * slopes / (noise + priors * slopes**2) * (change + of_sample + luck - slopes * move)
        shares[:, group] = (mean + luck + residuals + (1 - slopes) * move).clip(0, 1)
    return shares
