"""Normal distributions of logits and of weights, with one correlation matrix P for the whole batch."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from pyro.distributions import Independent, TorchDistribution, constraints
from torch import Tensor
from torch.distributions import register_kl

from ..._utils.matrices import Matrix


class ScaledCorrelatedNormal(TorchDistribution):
    """A multivariate normal with covariance ``diag(scale) P diag(scale)``.

    All members of the batch share P, so density, entropy, KL and draws cost O(K²) each and no
    K×K matrix is formed for any of them.

    Parameters
    ----------
    loc : Tensor of shape (..., K)
        The mean f.
    scale : Tensor
        The standard deviations h, broadcastable with ``loc``.
    correlation_tril : Tensor of shape (K, K)
        The Cholesky factor L of P = LLᵀ. In a classifier with very many classes, L is another square root,
        held as a diagonal plus a matrix of low rank; its ``to_dense()`` is the tensor.
    validate_args : bool, optional
        As for any PyTorch distribution.
    """

    arg_constraints = {  # noqa: RUF012
        "loc": constraints.real_vector,
        "scale": constraints.independent(constraints.positive, 1),
        "correlation_tril": constraints.corr_cholesky,
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self, loc: Tensor, scale: Tensor, correlation_tril: Matrix, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = torch.broadcast_tensors(loc, scale)
        self.correlation_tril = correlation_tril
        shape = self.loc.shape
        if correlation_tril.shape != shape[-1:] * 2:
            raise ValueError(
                f"correlation_tril must be one K×K factor for loc of shape [..., K]; "
                f"got {list(correlation_tril.shape)} and {list(shape)}."
            )
        if not isinstance(correlation_tril, Tensor):
            self.arg_constraints = {name: self.arg_constraints[name] for name in ("loc", "scale")}
        super().__init__(shape[:-1], shape[-1:], validate_args=validate_args)

    def expand(self, batch_shape: Sequence[int], _instance: None = None) -> ScaledCorrelatedNormal:
        if tuple(batch_shape) == self.batch_shape:
            return self
        loc = self.loc.expand(*batch_shape, -1)
        expanded = ScaledCorrelatedNormal(loc, self.scale, self.correlation_tril, validate_args=False)
        expanded._validate_args = self._validate_args
        return expanded

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(torch.Size(sample_shape))).normal_()
        return self.place(self.correlate(noise))

    def correlate(self, noise: Tensor) -> Tensor:
        """Lε, from standard normal noise ε of shape ``[..., K]``. The whole batch can share it."""
        return noise @ self.correlation_tril.T

    def place(self, correlated: Tensor) -> Tensor:
        """The draw f + h ⊙ Lε, from the result of :meth:`correlate`."""
        return torch.addcmul(self.loc, self.scale, correlated)

    def log_prob(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        constant = self.event_shape[0] * math.log(2 * math.pi)
        return -0.5 * (self._mahalanobis(value) + constant) - self._half_log_det()

    def entropy(self) -> Tensor:
        return self._half_log_det() + 0.5 * self.event_shape[0] * math.log(2 * math.pi * math.e)

    def _half_log_det(self) -> Tensor:
        root = self.correlation_tril
        return self.scale.log().sum(-1) + (
            root.diagonal().log().sum() if isinstance(root, Tensor) else root.log_det
        )

    def _mahalanobis(self, value: Tensor) -> Tensor:
        standardised = (value - self.loc) / self.scale
        if not isinstance(self.correlation_tril, Tensor):
            return (standardised @ self.correlation_tril.inverse.T).square().sum(-1)
        rows = standardised.reshape(-1, self.event_shape[0])  # one solve, so L is never broadcast
        white = torch.linalg.solve_triangular(self.correlation_tril.T, rows, upper=True, left=False)
        return white.square().sum(-1).reshape(standardised.shape[:-1])


@register_kl(ScaledCorrelatedNormal, ScaledCorrelatedNormal)
def _kl(q: ScaledCorrelatedNormal, p: ScaledCorrelatedNormal) -> Tensor:
    if not (isinstance(p.correlation_tril, Tensor) and isinstance(q.correlation_tril, Tensor)):
        raise NotImplementedError("With a P of low rank, draws are far cheaper than the exact trace.")
    # tr(Σp⁻¹ Σq) = rᵀ(Pp⁻¹ ⊙ Pq)r, with r the ratio of the scales.
    coupling = torch.cholesky_inverse(p.correlation_tril) * (q.correlation_tril @ q.correlation_tril.T)
    ratio = q.scale / p.scale
    trace = ((ratio @ coupling) * ratio).sum(-1)
    return 0.5 * (trace + p._mahalanobis(q.loc) - q.event_shape[0]) + p._half_log_det() - q._half_log_det()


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

    def __init__(self, loc: Tensor, row_scale: Tensor, class_scale: Tensor, correlation_tril: Matrix) -> None:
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
