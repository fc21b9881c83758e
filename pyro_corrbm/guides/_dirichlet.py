"""The guide of belief matching, π(x) ~ Dirichlet(exp f(x))."""

from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor, nn

from .._core.distributions import LogDirichlet
from .._core.parts import GuideContext, Ladder
from ._base import AdamStage, Guide, ModeStage
from ._disagreement import DirichletDisagreement


class AmortisedDirichlet(nn.Module):
    def forward(self, features: Tensor, location: Tensor) -> LogDirichlet:
        return LogDirichlet(location)


class Dirichlet(Guide):
    """The guide of belief matching (Joo, Chung and Seo, 2020), for ``priors.Dirichlet``."""

    latent: ClassVar[str] = "probs"

    def build(self, context: GuideContext) -> nn.Module:
        return AmortisedDirichlet()

    def disagreement(self, context: GuideContext) -> nn.Module:
        return DirichletDisagreement(context)

    def training_stages(self) -> Sequence[ModeStage | AdamStage]:
        """The loss needs no sampling, so L-BFGS takes all of it."""
        return ModeStage(keep_spread=True), AdamStage(self.steps, self.learning_rate)

    def auto_psi(self, sigma0: float) -> Ladder:
        """λ caps the top probability at (1 + 1/λ)/(K + 1/λ), so it has to be validated."""
        return Ladder.geometric(1e-4, ratio=10, down=3, up=4)
