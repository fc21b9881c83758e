"""The prior of belief matching, π(x) ~ Dirichlet(β)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import pyro.distributions as dist
import torch
from torch import Tensor, nn

from .._spec import Context, require_positive
from ._base import Prior


class SymmetricDirichlet(nn.Module):
    concentration: Tensor

    def __init__(self, beta: float, n_classes: int) -> None:
        super().__init__()
        self.register_buffer("concentration", torch.full((n_classes,), float(beta)))

    def forward(self, features: Tensor) -> dist.Dirichlet:
        return dist.Dirichlet(self.concentration)


@dataclass(kw_only=True, repr=False, eq=False)
class Dirichlet(Prior):
    """π(x) ~ Dirichlet(β). With ``guides.Dirichlet`` and β = 1 this is belief matching, and ψ is its λ.

    :param beta: the concentration of every class.
    :param weight_scale: see :class:`Prior`; P0 is the identity.
    """

    latent: ClassVar[str] = "probs"

    beta: float = 1.0

    def build(self, context: Context) -> nn.Module:
        return SymmetricDirichlet(self.beta, context.n_classes)

    def check(self) -> None:
        super().check()
        require_positive("beta", self.beta)
