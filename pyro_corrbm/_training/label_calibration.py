"""Platt scaling for several labels a text: one line for all labels, and each label's departure from it."""

from typing import NamedTuple

import torch
from torch import Tensor

from .. import _tuned

_STEPS, _TOLERANCE = 30, 1e-2
_FLATTEST = 0.02  # a label's order of texts is never turned round
_DEPARTURES = torch.logspace(-3, 0.5, 15)  # the standard deviations that the labels choose among


class Line(NamedTuple):
    """Each part is a number, or one for each label."""

    slope: Tensor
    shift: Tensor

    def __call__(self, logits: Tensor) -> Tensor:
        return self.slope * logits + self.shift


def shared_line(logits: Tensor, labels: Tensor) -> Line:
    """From held-out ``logits``, ``[text, class]``, and how often each label was given and asked."""
    given, asked = (own.reshape(-1, 1) for own in labels.unbind(1))
    prior_sds = torch.tensor([[_tuned.LOG_SCALE_SD], [_tuned.WEIGHT_SD]])
    return _fitted(logits.reshape(-1, 1), given, asked, prior_sds)


def own_lines(logits: Tensor, labels: Tensor) -> Line:
    """For logits that the shared line has calibrated. A rare label has little to say, and so stays on it.

    How far labels depart is itself learned, as the mode of Laplace's approximation to the evidence.
    """
    given, asked = labels.unbind(1)
    score, information = _derivatives(logits, logits - _pivot(logits, asked), given, asked)
    variances = _DEPARTURES[:, None, None] ** 2
    growth = 1 + variances * information[:2]
    evidence = (variances * score**2 / growth - growth.log()).sum(-1)
    return _fitted(logits, given, asked, _DEPARTURES[evidence.argmax(0), None])


def _fitted(logits: Tensor, given: Tensor, asked: Tensor, prior_sds: Tensor) -> Line:
    """For each column, by Newton's steps from the identity."""
    centred = logits - (pivot := _pivot(logits, asked))
    change, precision = torch.zeros(2, logits.shape[1]), prior_sds**-2
    for count in range(_STEPS):
        score, information = _derivatives(logits + change[0] * centred + change[1], centred, given, asked)
        score, own, cross = score - precision * change, information[:2] + precision, information[2]
        step = (own.flip(0) * score - cross * score.flip(0)) / (own.prod(0) - cross**2).clamp(min=1e-12)
        # Where the logits are far too sure, the loss is nearly straight and a whole step would overshoot.
        limit = torch.stack([(1 + change[0]) / 2, torch.ones_like(pivot)]) / (1 + count / 10)
        change = change + step / (step.abs() / limit).amax(0).clamp(min=1)
        change[0].clamp_(min=_FLATTEST - 1)
        if step.abs().max() < _TOLERANCE:
            break
    return Line(1 + change[0], change[1] - change[0] * pivot)


def _pivot(logits: Tensor, asked: Tensor) -> Tensor:
    """The logit about which a change of slope says nothing of the shift."""
    weights = asked * logits.sigmoid() * (-logits).sigmoid() + 1e-12
    return (weights * logits).sum(0) / weights.sum(0)


def _derivatives(logits: Tensor, centred: Tensor, given: Tensor, asked: Tensor) -> tuple[Tensor, Tensor]:
    """The score for the slope and the shift, and the information for each and between them."""
    expected = asked * (proba := logits.sigmoid())
    residuals, weights = given - expected, expected * (1 - proba)
    sums = (residuals * centred, residuals, weights * centred**2, weights, weights * centred)
    return torch.stack([own.sum(0) for own in sums]).split([2, 3])
