"""The prior of belief matching, π(x) ~ Dirichlet(β)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from .._core.distributions import LogDirichlet
from .._core.parts import Context
from .._utils.checks import is_auto, require_positive
from ._base import Prior


class SymmetricDirichlet(nn.Module):
    concentration: Tensor

    def __init__(self, beta: float, n_classes: int) -> None:
        super().__init__()
        self.register_buffer("concentration", torch.full((n_classes,), float(beta)))

    def forward(self, features: Tensor) -> LogDirichlet:
        return LogDirichlet(self.concentration.log())


@dataclass(kw_only=True, repr=False, eq=False)
class Dirichlet(Prior):
    """π(x) ~ Dirichlet(β). With ``guides.Dirichlet`` and β = 1 this is belief matching, and ψ is its λ.

    Parameters
    ----------
    beta : float, default=1
        The concentration of every class. Below 1 it needs a ψ above 1 − β.
    weight_scale : float, "auto" or None, default="auto"
        See :class:`Prior`. P0 is the identity.
    """

    latent: ClassVar[str] = "probs"

    beta: float = 1.0

    def build(self, context: Context) -> nn.Module:
        return SymmetricDirichlet(self.beta, context.n_classes)

    def check(self) -> None:
        super().check()
        require_positive("beta", self.beta)

    def check_psi(self, psi: float | str) -> None:
        """The loss holds ψ·KL to Dirichlet(1 + (β − 1)/ψ), and has no minimum unless that exists."""
        if self.beta < 1 and (is_auto(psi) or float(psi) + self.beta <= 1):
            raise ValueError(
                f"With beta={self.beta}, the loss has a minimum only if psi is a number above "
                f"{1 - self.beta:g}; got {psi!r}. Use psi=1, or a beta of at least 1."
            )
