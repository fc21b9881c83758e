"""The base class of priors, with the prior on the head's weights that all of them carry."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import torch
from torch import Tensor, nn

from .._core.distributions import MatrixNormal
from .._core.parts import PENALTY_SCALES, Context, Ladder, Part
from .._core.similarity import correlation_root, low_rank_loadings
from .._features.feature_map import INTERCEPT
from .._utils.checks import require_positive
from .._utils.matrices import Matrix, keep


@dataclass(kw_only=True, repr=False, eq=False)
class Prior(Part):
    """The base class of priors. A subclass defines ``build(context)``, and all else has a default.

    ``build`` returns a module that maps features, ``[text, feature]``, to each text's distribution. If
    ``latent`` is ``"weights"``, the module takes no argument and returns one over ``[feature, class]``.
    An option named ``sigma0`` is taken as the prior's scale, which is otherwise 1.

    Parameters
    ----------
    weight_scale : float, "auto" or None, default="auto"
        The standard deviation τ of the L2 penalty on the head's weights, whose rows get N(M0, τ²P0).
        None switches the penalty off. A guide on the weights has no separate penalty.

    Attributes
    ----------
    latent : {"logits", "probs", "weights"}
        What the distribution is over.
    """

    latent: ClassVar[str] = "logits"

    weight_scale: float | Literal["auto"] | None = "auto"

    def check(self) -> None:
        if self.weight_scale is not None:
            require_positive("weight_scale", self.weight_scale, auto=True)

    def check_classes(self, classes: Sequence[Hashable], known: Collection[str]) -> None:
        """Raise ``ValueError`` for classes that the prior cannot cover, before any text is encoded.

        Parameters
        ----------
        classes : sequence
            The labels, in order.
        known : collection of str
            Which of ``"centroids"``, ``"descriptions"``, ``"taxonomy"`` and ``"cooccurrence"`` the
            context will have.
        """

    def check_psi(self, psi: float | str) -> None:
        """Raise ``ValueError`` for a ψ, perhaps ``"auto"``, at which the loss has no minimum."""

    def is_normal(self) -> bool:
        """Whether ``build`` gives exactly N(features @ mean_weights, sigma0² P0) on the logits.

        The mode of such a prior has a quick closed form, and the prior can serve a guide on the weights.
        """
        return False

    def ladders(self, context: Context) -> dict[str, Ladder]:
        return {"weight_scale": PENALTY_SCALES}

    def correlation(self, context: Context) -> Tensor:
        """P0, ``[class, class]``."""
        return torch.eye(context.n_classes)

    def _factor(self, context: Context) -> Tensor:
        """F, ``[class, direction]``, such that P0 is FFᵀ off the diagonal."""
        return torch.zeros(context.n_classes, 0)

    def correlation_tril(self, context: Context) -> Matrix:
        """The Cholesky factor of P0, found in float64. If the context is of low rank, another square root."""
        if context.is_low_rank:
            return correlation_root(low_rank_loadings(self._factor(context)))
        return torch.linalg.cholesky(self.correlation(context).double()).float()

    def mean_weights(self, context: Context) -> Tensor:
        """M0, ``[feature, class]``: the prior mean of a text's logits is ``features @ M0``.

        This is where unlabelled texts enter a fit, and the rates of several labels or of ordered classes. So
        an override should add to it.
        """
        weights = torch.zeros(context.n_features, context.n_classes)
        if context.rates is not None:
            weights[-1] = context.rates.mean().logit() / INTERCEPT
        if context.is_ordered:  # a smooth P0 would not let one class be much rarer than its neighbours
            weights[-1] = ((logs := (context.counts + 0.5).log()) - logs.mean()) / INTERCEPT
        return weights if context.pool_weights is None else weights + context.pool_weights


class NormalWeights(nn.Module):
    """Independent rows N(M0, scale² P0), which share evidence between related classes."""

    loc: Tensor
    scale: Tensor
    correlation_tril: Matrix

    def __init__(self, loc: Tensor, scale: float, correlation_tril: Matrix) -> None:
        super().__init__()
        self.register_buffer("loc", loc)
        self.register_buffer("scale", torch.tensor(float(scale)))
        keep(self, "correlation_tril", correlation_tril)

    def forward(self) -> MatrixNormal:
        rows, classes = self.loc.shape
        return MatrixNormal(
            self.loc, self.loc.new_ones(rows), self.scale.expand(classes), self.correlation_tril
        )
