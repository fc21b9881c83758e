"""The base class of guides, and what one can say about how it is trained and calibrated."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import pyro.distributions as dist
from torch import Tensor, nn
from torch.distributions import Distribution

from .. import _tuned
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
from ._correlation import learned_correlation
from ._disagreement import NormalDisagreement


class ModeStage(NamedTuple):
    """A stage of training that fits the head alone, by L-BFGS on all rows.

    Attributes
    ----------
    keep_spread : bool, default=False
        By default the guide is collapsed to a point, so the stage finds the posterior mode. True keeps
        the guide's own distribution, which suits a loss that needs no sampling.
    """

    keep_spread: bool = False


class AdamStage(NamedTuple):
    """A stage of training that fits all parameters of the prior and the guide, by Adam on minibatches.

    It is skipped if the stage before it kept the spread and the head is all there is to learn.

    Attributes
    ----------
    steps : int
        The fewest steps. On many rows there are enough to see each row once for every 20 of these.
    learning_rate : float
        The size of the first step. It falls linearly to 0.
    haste : int, default=1
        At the automatic ψ, and with few rows, validation's folds take this many times fewer steps, each as
        many times longer for all but the head. The last fit does so by the square root of this. It suits a
        spread with few parameters, which calibration rescales anyway.
    """

    steps: int
    learning_rate: float
    haste: int = 1


class CalibrationRule(NamedTuple):
    """What ``calibrate=True`` does to a guide's logits.

    Attributes
    ----------
    widening : float, default=1
        A factor on the spread, for a family that is known to understate it.
    cautious : bool, default=False
        Search without a temperature, and keep it at 1 unless the held-out rows reject that. This is for a
        guide whose width comes from σ0, where a temperature would cover for a wrong σ0.
    width_from_data : bool, default=False
        With ``psi="auto"``, rescale each text's spread to what further labels could still change, and
        keep its mean.
    """

    widening: float = 1.0
    cautious: bool = False
    width_from_data: bool = False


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
        ladder = Ladder.geometric(_tuned.LARGEST_SIGMA0 / 1.25**4, 1.25, down=12, up=4)
        return ladder._replace(margin=0, errors=0)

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
        return NormalDisagreement(context, learned_correlation(context.correlation_tril))

    def logit_posterior(self, program: Any, features: Tensor) -> LogitPosterior:
        """The distribution of these texts' logits, from which all predictions are made.

        The default takes the very distribution that the Pyro guide samples. It has shortcuts for the
        package's own distributions, and samples any other.

        Parameters
        ----------
        program : Module
            The trained guide, before calibration. ``distribution(features)`` gives that of its latent,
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
