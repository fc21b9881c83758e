"""One score for "none of these classes"."""

import torch
from torch import Tensor, nn

from .. import _tuned
from .._core.similarity import class_means, class_totals
from .._features.sharing import WIDE, is_low_rank, shared_axes, within_heads_span
from .._utils.matrices import LowRankMatrix, Matrix, keep

_MOST_COMPARED = 2000  # class means, which are plenty for their mean distance


class Novelty(nn.Module):
    """The distance to the nearest class mean, less a share of the largest logit.

    The distance is Mahalanobis', with a shrunken covariance pooled within classes. Both parts are
    measured against the class means, so that they can be added. The distance is the embedding's alone,
    since in the words' basis a text with unknown words would lie close to the centre.
    """

    whitening: Matrix
    means: Tensor
    typical_logit: Tensor

    def __init__(self, n_classes: int, n_features: int, n_measured: int) -> None:
        super().__init__()
        shape = n_features, n_measured  # it is fitted or loaded
        keep(
            self,
            "whitening",
            torch.empty(shape) if n_measured <= WIDE else LowRankMatrix.identity(n_features),
        )
        self.register_buffer("means", torch.zeros(n_classes, n_measured))
        self.register_buffer("typical_logit", torch.ones(()))

    @torch.no_grad()
    def fit(self, features: Tensor, shares: Tensor, weights: Tensor, axes: Tensor | None = None) -> None:
        """The distance is measured along ``axes``, ``[feature, measured]``; by default along all."""
        means, counts = class_means(features, shares), class_totals(shares)
        residuals = features - shares @ means
        largest = torch.cat([_largest(own @ weights) for own in means.split(_MOST_COMPARED)])
        residuals = residuals if axes is None else residuals @ axes
        whitening = _whitening(residuals) if axes is None else axes @ _whitening(residuals)
        means = within_heads_span(means, weights, axes)
        means[counts == 0] = means[counts.argmax()].clone()  # a class without rows is near nothing new
        unit = torch.pdist(means[counts > 0][:_MOST_COMPARED] @ whitening).mean().nan_to_num(1.0)
        keep(self, "whitening", unit.clamp(min=1e-6).reciprocal() * whitening)
        self.means = means @ self.whitening
        self.typical_logit = largest[counts > 0].mean().clamp(min=1e-6)

    @torch.no_grad()
    def forward(self, features: Tensor, logits: Tensor, stretch: float = 1.0) -> Tensor:
        distance = stretch * torch.cdist((features @ self.whitening).double(), self.means.double()).amin(1)
        # Capped, since a linear head's logits keep growing far from the data.
        largest = (_largest(logits) / self.typical_logit).clamp(max=_tuned.NOVELTY_CAP)
        return distance - _tuned.NOVELTY_LOGIT_WEIGHT * largest


def _whitening(residuals: Tensor) -> Matrix:
    """W, such that WWᵀ is the inverse of the shrunken covariance, which is even outside the shared axes."""
    axes, total = shared_axes(residuals), residuals.square().mean(0).sum()
    variances, size = (residuals @ axes).square().mean(0), residuals.shape[1]
    ridge = (_tuned.NOVELTY_SHRINKAGE * total / size).clamp(min=1e-8)
    elsewhere = ((total - variances.sum()).clamp(min=0) / max(1, size - len(variances)) + ridge).rsqrt()
    whitening = LowRankMatrix(elsewhere, axes * ((variances + ridge).rsqrt() - elsewhere), axes)
    return whitening if is_low_rank(*axes.shape) else whitening.to_dense()


def _largest(logits: Tensor) -> Tensor:
    return logits.amax(1) - logits.mean(1)
