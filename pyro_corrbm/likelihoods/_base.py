"""The base class of likelihoods."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor

from .._core.distributions import Tally
from .._core.link import SOFTMAX, Link
from .._core.parts import Part

_OF_EXCLUSIVE_CLASSES = {
    *("abstention_threshold", "class_shares", "credible_sets", "estimate_shares", "outlook", "roll_up"),
    *("suspect_labels", "uncertainty", "unlabelled"),
}


class Likelihood(Part):
    """The base class of likelihoods. A subclass defines ``build(context)``, and all else has a default.

    ``build`` returns a module that maps logits, ``[..., text, class]``, to the ``Categorical`` distribution
    of the label that each text is given. Its parameters, if it has any, are trained with the guide's.

    Attributes
    ----------
    link : Link
        From logits to the probabilities π(x) that a posterior reports. By default it is :class:`Softmax`.
    has_votes : bool
        Whether the labels of one text are different people's, so that how they divide teaches the spread.
    is_ordered : bool
        Whether the classes have an order, which a fit takes from the attribute ``order`` or from the labels.
    """

    link: ClassVar[Link] = SOFTMAX
    has_votes: ClassVar[bool] = False
    is_ordered: ClassVar[bool] = False

    def observed(self, label: Any, labels: Tensor | None, parents: Tensor | None) -> Any:
        """The distribution at the Pyro site ``label``.

        Parameters
        ----------
        label : Distribution
            What the module returned.
        labels : Tensor of shape (n_texts,) or (n_texts, n_classes + n_parents), or None
            The value to be observed: each text's class, or the weight of each of its labels.
        parents : Tensor of shape (n_parents, n_classes) or None
            The classes that each parent label stands for.
        """
        if labels is None or labels.dim() == 1:
            return label
        tally = Tally(with_parents(label.logits, parents))
        if labels.shape[1:] != tally.event_shape:  # [text, 1] would broadcast without complaint
            raise ValueError(
                f"labels must have shape [text] or [text, {tally.event_shape[0]}]; got {list(labels.shape)}."
            )
        return tally

    def held_out_loss(self, probabilities: Tensor, log_prob: Callable[[Tensor], Tensor]) -> Tensor:
        """The loss of each held-out text, which chooses the options and the temperature.

        Parameters
        ----------
        probabilities : Tensor of shape (n_texts, n_classes)
            The posterior mean of π(x).
        log_prob : callable
            From logits to the log-probability of each text's labels at the site.
        """
        return -log_prob(self.link.inverse(probabilities).float())

    def supports(self, summary: str) -> bool:
        """Whether a method or argument, such as ``"roll_up"``, applies. Some need exclusive classes."""
        return self.link.exclusive or summary not in _OF_EXCLUSIVE_CLASSES

    def require(self, summary: str) -> None:
        """Raise ``ValueError`` unless the likelihood :meth:`supports` this."""
        if not self.supports(summary):
            reason = "" if self.link.exclusive else ", whose probabilities do not sum to 1"
            raise ValueError(f"{summary} does not apply to the likelihood {type(self).__name__}{reason}.")


def with_parents(log_values: Tensor, parents: Tensor | None) -> Tensor:
    """Append a value for each parent label, which is the sum of its classes'."""
    if parents is None:
        return log_values
    sums = [log_values[..., members].logsumexp(-1, keepdim=True) for members in parents]
    return torch.cat([log_values, *sums], -1)
