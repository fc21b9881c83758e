"""One score for "none of these classes"."""

import torch
from torch import Tensor, nn

from .. import _tuned
from .._core.similarity import class_means, class_totals
from .._features.sharing import shared_axes, within_heads_span


class Novelty(nn.Module):
    """The distance to the nearest class mean, less a share of the largest logit.

    The distance is Mahalanobis', with a shrunken covariance pooled within classes. Both parts are
    measured against the class means, so that they can be added. The distance is the embedding's alone,
    since in the words' basis a text with unknown words would lie close to the centre.
    """

    whitening: Tensor
    means: Tensor
    typical_logit: Tensor

    def __init__(self, n_classes: int, n_features: int, n_measured: int) -> None:
        super().__init__()
        self.register_buffer("whitening", torch.empty(n_features, n_measured))  # fitted or loaded
        self.register_buffer("means", torch.zeros(n_classes, n_measured))
        self.register_buffer("typical_logit", torch.ones(()))

    @torch.no_grad()
    def fit(self, features: Tensor, shares: Tensor, weights: Tensor, axes: Tensor | None = None) -> None:
        """The distance is measured along ``axes``, ``[feature, measured]``; by default along all."""
        means, counts = class_means(features, shares), class_totals(shares)
        residuals, logits = features - shares @ means, means @ weights
        residuals = residuals if axes is None else residuals @ axes
        whitening = _whitening(residuals) if axes is None else axes @ _whitening(residuals)
        means = within_heads_span(means, weights, axes)
        means[counts == 0] = means[counts.argmax()].clone()  # a class without rows is near nothing new
        seen = means[counts > 0]
        self.whitening = whitening / torch.pdist(seen @ whitening).mean().nan_to_num(1.0).clamp(min=1e-6)
        self.means = means @ self.whitening
        self.typical_logit = _largest(logits[counts > 0]).mean().clamp(min=1e-6)

    @torch.no_grad()
    def forward(self, features: Tensor, logits: Tensor, stretch: float = 1.0) -> Tensor:
        distance = stretch * torch.cdist((features @ self.whitening).double(), self.means.double()).amin(1)
        # Capped, since a linear head's logits keep growing far from the data.
        largest = (_largest(logits) / self.typical_logit).clamp(max=_tuned.NOVELTY_CAP)
        return distance - _tuned.NOVELTY_LOGIT_WEIGHT * largest


def _whitening(residuals: Tensor) -> Tensor:
    """W, such that WWᵀ is the inverse of the shrunken covariance, which is even outside the shared axes."""
    axes, total = shared_axes(residuals), residuals.square().mean(0).sum()
    variances, size = (residuals @ axes).square().mean(0), residuals.shape[1]
    ridge = (_tuned.NOVELTY_SHRINKAGE * total / size).clamp(min=1e-8)
    elsewhere = ((total - variances.sum()).clamp(min=0) / max(1, size - len(variances)) + ridge).rsqrt()
    return torch.addmm(elsewhere * torch.eye(size), axes * ((variances + ridge).rsqrt() - elsewhere), axes.T)


def _largest(logits: Tensor) -> Tensor:
    return logits.amax(1) - logits.mean(1)
