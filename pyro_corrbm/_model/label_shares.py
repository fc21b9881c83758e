"""Draws of each label's share of a batch's texts, where a text may have several.

Each label is a question of yes or no. docs/several-labels.md states the two models.
"""

import numpy as np
from scipy.special import expit, logit

from .. import _tuned

_HALVINGS, _WIDEST_LOGIT, _TINY = 20, 16.0, 1e-12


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
    rates = rng.beta(*(counts + _TINY), (draws, *sizes.shape))
    strata = rng.standard_gamma(texts, rates.shape) + _TINY * sizes
    return (sizes * yes / total).sum(1).clip(0, 1), (strata * rates).sum(-1) / strata.sum(-1)


def draw_unaudited(
    predicted: np.ndarray, confusion: np.ndarray, rates: np.ndarray, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """``[draw, group, label]``, under label shift, from the counts ``[no or yes, group, label]``.

    ``confusion`` is ``[lacks or has, no or yes, label]``. Each draw perturbs it, the counts, and a normal
    prior around the logit of the labelled texts' ``rates``, and finds the mode.
    """
    false_alarms, recall = (rng.beta(yes, no, (draws, 1, len(rates))) for no, yes in confusion + _TINY)
    false_alarms, recall = (own.clip(_TINY, 1 - _TINY) for own in (false_alarms, recall))
    shares = np.empty((draws, *predicted.shape[1:]), np.float32)
    for group in range(predicted.shape[1]):
        no, yes = (rng.standard_gamma(own[group], recall.shape) for own in predicted)
        centre = logit(rates) + _tuned.LABEL_SHIFT_SD * rng.standard_normal(recall.shape)
        mode = np.zeros(recall.shape)
        for step in _WIDEST_LOGIT / 2 ** np.arange(1, _HALVINGS):
            share = expit(mode)
            chance = false_alarms + share * (recall - false_alarms)
            slope = (yes / chance - no / (1 - chance)) * (recall - false_alarms) * share * (1 - share)
            mode += step * np.sign(slope - (mode - centre) / _tuned.LABEL_SHIFT_SD**2)
        shares[:, [group]] = expit(mode)
    return shares
