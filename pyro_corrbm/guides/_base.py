"""The base class of guides."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import pyro.distributions as dist
from torch import Tensor, nn
from torch.distributions import Distribution

from .._core.distributions import LogDirichlet, MatrixNormal, ScaledCorrelatedNormal, draws_like
from .._core.logits import (
    DirichletLogits,
    LogitPosterior,
    NormalLogits,
    PointLogits,
    SampledLogits,
    SampledWeights,
    SharedNormalLogits,
)
from .._core.parts import Context, GuideContext, Ladder, Part
from ._correlation import LearnedCorrelation
from ._disagreement import NormalDisagreement
from ._rules import AdamStage, CalibrationRule, ModeStage

# Past this, the prior already makes nearly every π one-hot, and the ELBO is hard to optimise.
LARGEST_SIGMA0 = 10.0


class Guide(Part):
    """The base class of guides. A subclass defines ``build(context)``, and all else has a default.

    All guides share one linear head, f(x) = Wᵀφ(x). ``build`` returns a module that is called as
    ``module(features, location)`` with f(x), ``[text, class]``, and returns each text's distribution
    around it. If ``latent`` is ``"weights"``, it is called as ``module(weights)`` with W,
    ``[feature, class]``, and returns one distribution around that.

    Attributes
    ----------
    latent : {"logits", "probs", "weights"}
        What the distribution is over.
    intervals_cover : bool
        Whether its intervals for π(x) have been shown to hold the truth as often as they claim, with its
        defaults. It decides a warning and nothing else. A subclass with a distribution of its own does not
        inherit it.
    steps, learning_rate, haste : int, float, int
        The settings of the default :class:`AdamStage`.
    """

    latent: ClassVar[str] = "logits"
    intervals_cover: ClassVar[bool] = False
    steps: ClassVar[int] = 80
    learning_rate: ClassVar[float] = 0.02
    haste: ClassVar[int] = 1

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        deciding = {"intervals_cover", "build", "logit_posterior"}
        if "intervals_cover" not in next(vars(base) for base in cls.__mro__ if deciding & set(vars(base))):
            cls.intervals_cover = False

    def auto_psi(self, sigma0: float) -> float | Ladder:
        """What ``psi="auto"`` means: a number, or a ladder for validation to climb.

        One label a text cannot identify h(x), so a guide for each text trains with σ0√ψ at 1, and gets its
        width afterwards. A guide on the weights takes the ordinary ELBO, whose width follows the
        evidence by itself.
        """
        return 1.0 if self.latent == "weights" else sigma0**-2

    def starting_width(self, sigma0: float, psi: float) -> float:
        """The ``width`` that ``build`` is told: σ0√ψ, which is the best when there is no likelihood."""
        return sigma0 * psi**0.5

    def sigma0_ladder(self) -> Ladder:
        """For a guide on the weights: the values to try when the prior has ``sigma0="auto"``."""
        # Intervals need the best estimate of σ0, not the safest, so the steps are fine and any gain counts.
        return Ladder.geometric(LARGEST_SIGMA0 / 1.25**4, 1.25, down=12, up=4)._replace(margin=0, errors=0)

    def sigma0_from_mode(self, sigma0: float, context: Context) -> float:
        """For a guide on the weights: the σ0 to train with, given the one whose mode predicted best."""
        return sigma0

    def training_stages(self) -> Sequence[ModeStage | AdamStage]:
        """How a fit trains this guide: by default the mode, and from there the whole loss."""
        return ModeStage(), AdamStage(self.steps, self.learning_rate, self.haste)

    def calibration_rule(self) -> CalibrationRule:
        """How a fit calibrates this guide: a temperature, and for each text's logits a width too."""
        return CalibrationRule(width_from_data=self.latent == "logits")

    def disagreement(self, context: GuideContext) -> nn.Module | None:
        """The spread to learn from votes, or None to keep the guide's own.

        The module maps features, ``[text, feature]``, to a :class:`LogitPosterior` whose location does not
        matter. By default that is N(·, diag(h) P diag(h)), with h and P learned.
        """
        return NormalDisagreement(context, LearnedCorrelation(context.correlation_tril))

    def logit_posterior(self, program: Any, features: Tensor) -> LogitPosterior:
        """The distribution of these texts' logits, from which all predictions are made.

        The default takes the very distribution that the Pyro guide samples. It has shortcuts for the
        package's own distributions, and samples any other.

        Parameters
        ----------
        program : Module
            The fitted ``guide_``. Its ``distribution(features)`` gives the distribution of its latent,
            ``head(features)`` gives f(x), and ``family`` is the module that ``build`` returned.
        features : Tensor of shape (n_texts, n_features)
            The texts' features.
        """
        q: Distribution = program.distribution(features)
        if draws_like(q, ScaledCorrelatedNormal) and self.latent == "logits":
            return NormalLogits(q.loc.detach(), q.scale.detach(), q.correlation_tril.detach())
        if draws_like(q, MatrixNormal):
            z, loadings = q.marginal(features), nn.functional.normalize(q.loadings(features), dim=1)
            return SharedNormalLogits(z.loc, z.scale, z.correlation_tril.detach(), loadings)
        if draws_like(q, LogDirichlet):
            return DirichletLogits(q.log_concentration)
        location = program.head(features)
        if self.latent != "weights":
            return SampledLogits(location, features, location, program.distribution, self.latent)
        if draws_like(q, dist.Delta):
            return PointLogits(features @ q.v)
        return SampledWeights(location, features, location, q)
