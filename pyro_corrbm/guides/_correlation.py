"""Modules that return a square root, usually the Cholesky factor, of a guide's correlation matrix P."""

import torch
from torch import Tensor, nn

from .._core.similarity import correlation_root
from .._utils.matrices import LowRankMatrix, Matrix, keep


def learned_correlation(start: Matrix, rank: int | None = None) -> nn.Module:
    """A P that starts at this root's. It has at most ``rank`` shared factors, or the root's own."""
    if isinstance(start, LowRankMatrix):
        return LearnedLoadings(start.right[:, :rank])
    return LearnedCorrelation(start) if rank is None else LowRankCorrelation(start, rank)


class FixedCorrelation(nn.Module):
    start: Matrix

    def __init__(self, root: Matrix) -> None:
        super().__init__()
        keep(self, "start", root.clone() if isinstance(root, Tensor) else root)

    def forward(self) -> Matrix:
        return self.start


class LearnedCorrelation(FixedCorrelation):
    """The starting factor times a learned triangle, with rows scaled back to unit length.

    The factor is never refactorised and holds no long products, so it stays valid in float32 with a
    thousand classes.
    """

    start: Tensor

    def __init__(self, tril: Tensor) -> None:
        super().__init__(tril)
        self.change = nn.Parameter(torch.zeros_like(tril))

    def forward(self) -> Tensor:
        # Damped, so that a step in all entries moves a row about as far as a step in one.
        triangle = self.change.tril(-1) / len(self.change) ** 0.5 + self.change.diagonal().exp().diag()
        return nn.functional.normalize(self.start @ triangle, dim=1)


class LowRankCorrelation(nn.Module):
    """I + FFᵀ scaled to a unit diagonal, with F starting along the leading eigenvectors of P0."""

    def __init__(self, tril: Tensor, rank: int) -> None:
        super().__init__()
        vectors, singular_values, _ = torch.linalg.svd(tril)
        self.factor = nn.Parameter((vectors * singular_values)[:, :rank].contiguous())

    def forward(self) -> Tensor:
        identity = torch.eye(len(self.factor), device=self.factor.device)
        return nn.functional.normalize(torch.linalg.cholesky(identity + self.factor @ self.factor.T), dim=1)


class LearnedLoadings(nn.Module):
    """The same P with no K×K matrix on the way, for very many classes."""

    start: Tensor

    def __init__(self, loadings: Tensor) -> None:
        super().__init__()
        self.register_buffer("start", loadings.clone())
        self.change = nn.Parameter(torch.zeros_like(loadings))

    def forward(self) -> LowRankMatrix:
        return correlation_root(self.start + self.change / len(self.change) ** 0.5)  # damped likewise
