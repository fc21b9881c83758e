"""Square matrices that are too large to hold whole, and what is asked of them and of whole ones alike."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn


class LowRankMatrix(nn.Module):
    """``diag(diagonal) + left @ right.T``. It multiplies as a tensor does, and is saved as three buffers."""

    diagonal: Tensor
    left: Tensor
    right: Tensor

    def __init__(self, diagonal: Tensor | float, left: Tensor, right: Tensor) -> None:
        super().__init__()
        self.register_buffer("diagonal", diagonal * left.new_ones(len(left)))
        self.register_buffer("left", left)
        self.register_buffer("right", right)

    @classmethod
    def identity(cls, size: int) -> LowRankMatrix:
        return cls(1.0, torch.zeros(size, 0), torch.zeros(size, 0))

    def __len__(self) -> int:
        return len(self.left)

    @property
    def shape(self) -> torch.Size:
        return torch.Size([len(self)] * 2)

    @property
    def T(self) -> LowRankMatrix:
        return LowRankMatrix(self.diagonal, self.right, self.left)

    def __rmatmul__(self, rows: Tensor) -> Tensor:
        return torch.addcmul(rows @ self.left @ self.right.T, rows, self.diagonal)

    def __matmul__(self, other: Any) -> Any:
        if isinstance(other, Tensor):
            return (other.T @ self.T).T
        left, right = [self @ other.left, self.left], [other.right, other.diagonal[:, None] * self.right]
        return LowRankMatrix(self.diagonal * other.diagonal, torch.cat(left, 1), torch.cat(right, 1))

    def __rmul__(self, factors: Tensor) -> LowRankMatrix:
        """By one number, or by a column with one for each row."""
        return LowRankMatrix(factors.flatten() * self.diagonal, factors * self.left, self.right)

    def detach(self) -> LowRankMatrix:
        return LowRankMatrix(self.diagonal.detach(), self.left.detach(), self.right.detach())

    def to_dense(self) -> Tensor:
        return torch.addmm(self.diagonal.diag(), self.left, self.right.T)

    @cached_property
    def inverse(self) -> LowRankMatrix:
        """By Woodbury's identity."""
        left, right = self.left / self.diagonal[:, None], self.right / self.diagonal[:, None]
        return LowRankMatrix(1 / self.diagonal, -left @ self._capacitance.inverse(), right)

    @cached_property
    def log_det(self) -> Tensor:
        return self.diagonal.log().sum() + self._capacitance.slogdet()[1]

    @cached_property
    def _capacitance(self) -> Tensor:
        product = self.right.T @ (self.left / self.diagonal[:, None])
        return product + torch.eye(len(product), device=product.device)


Matrix = Tensor | LowRankMatrix


def row_norms(matrix: Matrix) -> Tensor:
    if isinstance(matrix, Tensor):
        return matrix.double().norm(dim=1).to(matrix.dtype)  # the squares may not fit in float32
    left, right = matrix.left / matrix.diagonal[:, None], matrix.right
    crossed = (left @ (right.T @ right)).add_(right, alpha=2).mul_(left).sum(1)
    return matrix.diagonal.abs() * (1 + crossed).sqrt()


def with_corner(matrix: Matrix) -> Matrix:
    """With one more row and column, which are those of the identity."""
    if isinstance(matrix, Tensor):
        return torch.block_diag(matrix, torch.ones(1, 1))
    left, right = (nn.functional.pad(part, (0, 0, 0, 1)) for part in (matrix.left, matrix.right))
    return LowRankMatrix(nn.functional.pad(matrix.diagonal, (0, 1), value=1), left, right)


def rotation_to(axes: Tensor) -> LowRankMatrix:
    """An orthogonal matrix whose last columns, from the right, are these axes made orthonormal.

    It is the product of the Householder reflections of a QR factorisation, in their compact form.
    """
    packed, gains = torch.geqrf(axes.flip(0))
    reflectors = packed.tril_(-1).fill_diagonal_(1).mul_(gains != 0).flip(0)
    triangle = (reflectors.T @ reflectors).triu(1) + gains.where(gains != 0, 1).reciprocal().diag()
    left = torch.linalg.solve_triangular(-triangle, reflectors, upper=True, left=False)
    return LowRankMatrix(1.0, left, reflectors)


def keep(module: nn.Module, name: str, matrix: Matrix) -> None:
    """Make the matrix part of the module's state, in place of any that has this name."""
    if hasattr(module, name):
        delattr(module, name)
    if isinstance(matrix, Tensor):
        module.register_buffer(name, matrix)
    else:
        module.add_module(name, matrix)


def load_state(module: nn.Module, state: Mapping[str, Tensor]) -> None:
    """Like ``load_state_dict``, but each matrix that may be of low rank takes the form that was stored."""
    for path, own in list(module.named_modules(remove_duplicate=False)):
        if isinstance(own, LowRankMatrix):
            owner, _, name = path.rpartition(".")
            parts = (state[f"{path}.{part}"] for part in ("diagonal", "left", "right"))
            keep(module.get_submodule(owner), name, state[path] if path in state else LowRankMatrix(*parts))
    module.load_state_dict(state)
