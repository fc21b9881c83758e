"""A normal distribution on the weights of a linear head."""

from __future__ import annotations

from collections.abc import Sequence

from pyro.distributions import Independent
from torch import Tensor

from .scaled_correlated_normal import ScaledCorrelatedNormal


def project(features: Tensor, weights: Tensor) -> Tensor:
    """``features @ weights``, for weights drawn outside the plate of texts.

    [text, feature] and [feature, class] or [..., 1, feature, class] give [..., text, class].
    """
    return features @ (weights.squeeze(-3) if weights.dim() > 2 else weights)


class MatrixNormal(Independent):
    """MN(M, U, V) on a head's weights, with U = diag(row_scale²) and V = diag(s) P diag(s).

    Parameters
    ----------
    loc : Tensor of shape (..., n_features, n_classes)
        The mean M.
    row_scale : Tensor of shape (n_features,)
        The square root of U's diagonal.
    class_scale : Tensor of shape (n_classes,)
        The standard deviations s.
    correlation_tril : Tensor of shape (n_classes, n_classes)
        The Cholesky factor of P.
    """

    def __init__(self, loc: Tensor, row_scale: Tensor, class_scale: Tensor, correlation_tril: Tensor) -> None:
        self.row_scale, self.class_scale, self.correlation_tril = row_scale, class_scale, correlation_tril
        super().__init__(ScaledCorrelatedNormal(loc, row_scale[:, None] * class_scale, correlation_tril), 1)

    def expand(self, batch_shape: Sequence[int], _instance: None = None) -> MatrixNormal:
        if tuple(batch_shape) == self.batch_shape:
            return self
        loc = self.mean.expand(*batch_shape, -1, -1)
        return MatrixNormal(loc, self.row_scale, self.class_scale, self.correlation_tril)

    def loadings(self, features: Tensor) -> Tensor:
        """φU^½, ``[text, feature]``: how much of each row's noise reaches each text."""
        return features * self.row_scale

    def marginal(self, features: Tensor) -> ScaledCorrelatedNormal:
        """Each text's logits Wᵀφ ~ N(Mᵀφ, (φᵀUφ) V), which is diag(h) P diag(h) again."""
        spread = self.loadings(features).norm(dim=-1, keepdim=True)
        return ScaledCorrelatedNormal(
            project(features, self.mean), spread * self.class_scale, self.correlation_tril
        )
