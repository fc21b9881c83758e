"""How raters err, and so what each text's class is. docs/method.md states both models.

``logits`` are what the texts alone say, ``[text, class]``, by heads that have not trained on them.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from .. import _tuned
from .._core.minimising import minimise

_ROUNDS, _STEPS = 6, 5


class Votes(NamedTuple):
    """Each is ``[vote]``, and holds positions."""

    text: Tensor
    rater: Tensor
    label: Tensor

    def __call__(self, values: Tensor, texts: int) -> Tensor:
        """Each text's sum of its votes' values."""
        return values.new_zeros(texts, *values.shape[1:]).index_add(0, self.text, values)


class Verdict(NamedTuple):
    proba: Tensor  # [text, class]
    #: What turns the logits, which foretell votes, into those of the true class.
    slope: Tensor
    shift: Tensor


def without_truth(logits: Tensor, votes: Votes, raters: int) -> Verdict:
    """Dawid and Skene's model, with raters shrunk to a common confusion and votes that sway each other.

    The confusions are integrated out, so each vote is judged by the soft counts of the other texts.
    """
    texts, classes = logits.shape
    hit = one_hot(votes.label, classes).float()
    counts = votes(hit, texts)
    alike, totals = counts[votes.text, votes.label][:, None], counts.sum(1, keepdim=True)
    # The logs of the slope, the urn's size and the two shrinkages, and the logit of being misled.
    scales, shift = torch.zeros(5, requires_grad=True), torch.zeros(classes, requires_grad=True)
    usual = torch.tensor([1.0, _tuned.RATERS_WORTH, _tuned.RATERS_WORTH, _tuned.RATERS_WORTH]).log()
    spreads = torch.tensor([1, 2, 2, 2, 1]) * _tuned.LOG_SCALE_SD

    def parts(confusion: Callable[[Tensor, Tensor], Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """The prior of the true class, the votes' log-probability by how a text seems, and the odds' link."""
        slope, urn, of_cells, of_accuracy = (usual + scales[:4]).exp()
        balls = urn * confusion(of_cells, of_accuracy)
        evidence = votes(((balls + alike).lgamma() - balls.lgamma()) / alike, texts)
        misled = (1 / (urn.detach() + 1) + _tuned.MISLED_SHARE).clamp(max=0.4).logit() + scales[4]
        evidence = evidence - (urn + totals).lgamma() + urn.lgamma()
        return (slope * logits + shift).softmax(1), evidence, misled.sigmoid().clamp(max=0.45)

    def blurred(proba: Tensor, misled: Tensor) -> Tensor:
        return (1 - misled) * proba + misled * (1 - proba) / (classes - 1)

    def joint() -> Tensor:
        prior, evidence, misled = parts(confusion)
        return blurred(prior, misled).log() + evidence

    def loss() -> Tensor:
        penalty = (scales / spreads).square().sum() + (shift / _tuned.LOG_SCALE_SD).square().sum()
        return (penalty / 2 - joint().logsumexp(1).sum()) / texts

    seeming = (logits + counts).softmax(1)
    for _ in range(_ROUNDS):
        confusion = _confusion_of_the_others(seeming[votes.text], votes, raters, alike, totals[votes.text])
        minimise(loss, [scales, shift], _STEPS, history_size=10)
        seeming = joint().detach().softmax(1)
    with torch.no_grad():
        prior, evidence, misled = parts(confusion)
        proba = torch.nn.functional.normalize(prior * blurred(evidence.softmax(1), misled), 1, eps=1e-30)
        return Verdict(proba, scales[0].exp(), shift.detach())


def _confusion_of_the_others(
    own: Tensor, votes: Votes, raters: int, alike: Tensor, totals: Tensor
) -> Callable[[Tensor, Tensor], Tensor]:
    """From the two shrinkages to each vote's probability under each class, ``[vote, class]``.

    ``own`` has the probabilities of each vote's text, which are taken out of all counts.
    """
    classes, rater, label = own.shape[1], votes.rater, votes.label
    hit, guess = one_hot(label, classes).bool(), (1 + 1 / classes) / 2  # halfway from chance to certainty
    counts = torch.zeros(raters, classes, classes).index_put_((rater, label), own, accumulate=True)
    pooled = counts.sum(0)  # [label, class]
    blank = classes * torch.where(hit, guess, (1 - guess) / (classes - 1))
    common = ((pooled[label] - own * alike).clamp(min=0) + blank) / (
        (pooled.sum(0) - own * totals).clamp(min=0) + classes
    )
    recalls = (pooled.diagonal() + classes * guess) / (pooled.sum(0) + classes)
    cells, rows = (counts[rater, label] - own).clamp(min=0), (counts.sum(1)[rater] - own).clamp(min=0)
    right = (counts.diagonal(dim1=1, dim2=2).sum(1)[rater] - own[hit]).clamp(min=0)
    expected = (rows @ recalls + guess) / (rows.sum(1) + 1)

    def confusion(of_cells: Tensor, of_accuracy: Tensor) -> Tensor:
        accuracy = (right + of_accuracy * expected) / (rows.sum(1) + of_accuracy)
        odds = (accuracy.logit(1e-4) - expected.logit(1e-4)).exp()[:, None]
        prior = common * torch.where(hit, odds, 1.0) / (recalls * odds + 1 - recalls)
        return (cells + of_cells * prior) / (rows + of_cells)

    return confusion


def with_truth(logits: Tensor, votes: Votes, raters: int, truth: Tensor, slope: float) -> Verdict:
    """A regression of the ``truth``, which is 0 in other rows, on the text and the votes.

    It assumes nothing of how errors go together, nor of which texts were checked. ``slope`` is the prior's.
    """
    (texts, classes), checked = logits.shape, truth.any(1)
    logits, hit = logits - logits.mean(1, keepdim=True), one_hot(votes.label, classes)
    # Raters err together, so a text's votes count as the root of their number.
    worth = votes(torch.ones(len(votes.text)), texts).rsqrt()[votes.text, None]
    sizes = (), (classes,), (), (raters,), (raters, classes, classes)
    parameters = steeper, shift, of_all, of_rater, confusion = [
        torch.zeros(own, requires_grad=True) for own in sizes
    ]

    def combined(among: Tensor) -> Tensor:
        text, rater, label = (own[among] for own in votes)
        weight = 1 + of_all + 2 * of_rater[rater, None]
        evidence = worth[among] * (weight * hit[among] + 2 * confusion[rater, label])
        return ((slope + steeper) * logits + shift).index_add(0, text, evidence)

    def loss() -> Tensor:
        penalty = sum(own.square().sum() for own in parameters) / (2 * _tuned.LOG_SCALE_SD**2)
        return (penalty - (truth * combined(checked[votes.text]).log_softmax(1)).sum()) / (1 + checked.sum())

    minimise(loss, parameters, 50, history_size=10)
    with torch.no_grad():
        return Verdict(combined(votes.text >= 0).softmax(1), slope + steeper, shift.detach())
