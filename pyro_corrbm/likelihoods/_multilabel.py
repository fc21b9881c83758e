"""Several labels a text, or none."""

from typing import Any, ClassVar

import pyro.distributions as dist
from torch import Tensor, nn

from .._core.distributions import Indicators
from .._core.link import Link, Sigmoid
from .._core.parts import Context
from ._base import Likelihood


class BernoulliLabels(nn.Module):
    def forward(self, logits: Tensor) -> dist.Bernoulli:
        return dist.Bernoulli(logits=logits)


class MultiLabel(Likelihood):
    """Each label is present or absent, y_k ~ Bernoulli(sigmoid z_k), so a text may have several or none.

    ``likelihood="auto"`` takes it for lists of labels, and for a table of 0 and 1. The site ``label``
    observes such a table, ``[text, class]``, in which NaN means that the label was not asked.
    """

    link: ClassVar[Link] = Sigmoid()

    def build(self, context: Context) -> nn.Module:
        return BernoulliLabels()

    def observed(self, label: Any, labels: Tensor | None, parents: Tensor | None) -> Indicators:
        if labels is not None and labels.shape[1:] not in ((size := label.logits.shape[-1:]), (2, *size)):
            raise ValueError(f"labels must have shape [text, {size[0]}]; got {list(labels.shape)}.")
        return Indicators(label.logits, counted=labels is not None and labels.dim() == 3)

    def supports(self, summary: str) -> bool:
        return summary not in ("credible_sets", "roll_up")
