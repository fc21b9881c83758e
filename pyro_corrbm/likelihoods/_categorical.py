"""Labels that are drawn from a text's class probabilities."""

from typing import ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor, nn

from .._core.parts import Context
from ._base import Likelihood, with_parents


class CategoricalLabel(nn.Module):
    def forward(self, logits: Tensor) -> dist.Categorical:
        return dist.Categorical(logits=logits)

    def under_dirichlet(self, concentration: Tensor, labels: Tensor, parents: Tensor | None) -> Tensor:
        """E log p(labels | π) for π ~ Dirichlet. A sum of classes has the sum of their concentrations."""
        of_all = concentration.sum(-1).digamma()
        if labels.dim() == 1:
            return concentration[..., torch.arange(len(labels)), labels].digamma() - of_all
        of_nodes = with_parents(concentration.log(), parents).exp().digamma()
        return (labels * (of_nodes - of_all[..., None])).sum(-1)


class Categorical(Likelihood):
    """Each text has one class, y ~ Categorical(softmax z). A text's further labels count as further rows."""

    def build(self, context: Context) -> nn.Module:
        return CategoricalLabel()


class Votes(Categorical):
    """Each label is one person's vote, and π(x) is how all voters would divide.

    ``likelihood="auto"`` takes it where some text has different labels.
    """

    has_votes: ClassVar[bool] = True
