"""From what is known about the classes to a correlation matrix."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._data.labels import renumbering_advice
from .._data.taxonomy import nodes_above
from .._utils.matrices import LowRankMatrix, Matrix, rotation_to
from .._utils.messages import listing
from .._utils.randomness import generator

# Below this, P0⁻¹ is too large for float32 training.
SMALLEST_EIGENVALUE = 1e-3
#: The most directions that classes share in a correlation matrix of low rank. Saved models depend on it.
RANK = 128


def shared_ancestors(paths: Sequence[tuple[Hashable, ...]]) -> Tensor:
    """Cosine between the classes' sets of ancestors: 1 for siblings, 0 under different roots."""
    factor = ancestors(paths)
    return (factor @ factor.T).fill_diagonal_(1)


def ancestors(paths: Sequence[tuple[Hashable, ...]], rank: int | None = None) -> Tensor:
    """``[class, node]``, a factor of those cosines.

    With more nodes than ``rank``, each has a random direction. Siblings keep their cosine of 1, and unrelated
    classes get one of about ±1/√rank.
    """
    nodes = nodes_above(paths).values()
    is_exact = rank is None or len(nodes) <= rank
    codes = torch.eye(len(nodes)) if is_exact else torch.randn(len(nodes), rank, generator=generator(0))  # type: ignore[arg-type]
    factor = torch.zeros(len(paths), codes.shape[1])
    for classes, code in zip(nodes, codes, strict=True):
        factor[classes] += code
    return torch.nn.functional.normalize(factor, dim=1)


def low_rank_loadings(factor: Tensor) -> Tensor:
    """G for :func:`correlation_root`, so that its P is ``factor @ factor.T`` off the diagonal.

    Only the ``RANK`` leading directions are kept, from the strongest down. Rows must be shorter than 1.
    """
    factor = factor @ torch.linalg.eigh((factor.T @ factor).double())[1].flip(1)[:, :RANK].float()
    return factor / (1 - factor.square().sum(1, keepdim=True)).sqrt()


def correlation_root(loadings: Tensor) -> LowRankMatrix:
    """L, such that LLᵀ is I + GGᵀ scaled to a unit diagonal. Its ``right`` part is G itself.

    With CCᵀ = I + GᵀG, the matrix I + G (I + C)⁻¹ Gᵀ is a square root of I + GGᵀ.
    """
    identity = torch.eye(loadings.shape[1], device=loadings.device)
    triangle = identity + torch.linalg.cholesky(identity + (loadings.T @ loadings).double()).to(
        loadings.dtype
    )
    left = torch.linalg.solve_triangular(triangle, loadings, upper=False, left=False)
    return (1 + loadings.square().sum(1, keepdim=True)).rsqrt() * LowRankMatrix(1.0, left, loadings)


def correlation_inverse(root: Matrix) -> Matrix:
    """P⁻¹, from P's Cholesky factor or its :func:`correlation_root`."""
    if isinstance(root, Tensor):
        return torch.cholesky_inverse(root.double()).float()
    own, factor = _own_and_shared(root)
    return LowRankMatrix(own, factor, factor).inverse


def correlation_spectrum(root: Matrix) -> tuple[Tensor, Matrix]:
    """Likewise P's eigenvalues and eigenvectors. With a low rank they are only rough."""
    if isinstance(root, Tensor):
        return torch.linalg.eigh(root @ root.T)
    own, factor = _own_and_shared(root)
    shared = torch.nn.functional.pad(factor.square().sum(0), (0, len(factor) - factor.shape[1]))
    return own.mean() + shared.flip(0), rotation_to(factor)


def _own_and_shared(root: LowRankMatrix) -> tuple[Tensor, Tensor]:
    """d and F, such that P = diag(d) + FFᵀ."""
    return root.diagonal.square(), root.diagonal[:, None] * root.right


def class_totals(shares: Tensor) -> Tensor:
    """``[class]``, from each text's share in each class, which may be sparse."""
    return (shares.T @ torch.ones(len(shares), 1))[:, 0]


def class_means(features: Tensor, shares: Tensor) -> Tensor:
    """``[class, feature]``, from each text's share in each class; zero for a class with no share."""
    return shares.T @ features / class_totals(shares).clamp(min=1e-30)[:, None]


def directions(vectors: Tensor, known: Tensor | None = None) -> Tensor:
    """Unit vectors from the mean of the known rows to each; zero where there is no direction."""
    known = torch.ones(len(vectors), dtype=torch.bool) if known is None else known
    centred = vectors - vectors[known].mean(0)
    lengths = centred.norm(dim=1, keepdim=True)
    distinct = known[:, None] & (lengths > 1e-4 * vectors.norm(dim=1).max())
    return torch.where(distinct, centred / lengths, 0.0)


def cosines(vectors: Tensor) -> Tensor:
    unit = torch.nn.functional.normalize(vectors, dim=1)
    return (unit @ unit.T).fill_diagonal_(1)


def match_by_label(similarity: pd.DataFrame, classes: Sequence[Hashable]) -> np.ndarray:
    """The matrix in the order of ``classes``, checked to be finite and symmetric."""
    if not isinstance(similarity, pd.DataFrame):
        raise TypeError("The similarity matrix must be a DataFrame with the labels on both axes.")
    for axis, labels in (("rows", similarity.index), ("columns", similarity.columns)):
        if labels.has_duplicates:
            raise ValueError(f"The similarity matrix repeats {axis}: {listing(labels[labels.duplicated()])}.")
        if missing := [label for label in classes if label not in labels]:
            advice = renumbering_advice(classes, labels)
            raise ValueError(
                f"Classes missing from the similarity matrix's {axis}: {listing(missing)}.{advice}"
            )
    order = list(classes)
    matrix = (
        similarity.reindex(index=order, columns=order).apply(pd.to_numeric, errors="coerce").to_numpy(float)
    )
    for problem, cells in (
        ("has no finite number", ~np.isfinite(matrix)),
        ("is not symmetric", ~np.isclose(matrix, matrix.T, atol=1e-6)),
    ):
        if cells.any():
            row, column = np.argwhere(cells)[0]
            raise ValueError(f"The similarity matrix {problem} at ({order[row]!r}, {order[column]!r}).")
    return (matrix + matrix.T) / 2


def as_correlation(matrix: np.ndarray) -> tuple[Tensor, list[str]]:
    """A valid correlation matrix close to a symmetric one, and the repairs that this took."""
    if (matrix.diagonal() <= 0).any():
        raise ValueError(
            "The similarity matrix must have a positive diagonal. If it holds distances, convert them first."
        )
    repairs = []
    if not np.allclose(matrix.diagonal(), 1):
        repairs.append("its diagonal was rescaled to 1")
    result = _unit_diagonal(matrix)
    values, vectors = np.linalg.eigh(result)
    if values[0] < 0.99 * SMALLEST_EIGENVALUE:  # a repaired matrix passes, despite rounding
        # The floor comes last, since rescaling the diagonal would lower it again.
        semidefinite = _unit_diagonal((vectors * values.clip(min=0)) @ vectors.T)
        repaired = (1 - SMALLEST_EIGENVALUE) * semidefinite + SMALLEST_EIGENVALUE * np.eye(len(matrix))
        repairs.append(
            f"its smallest eigenvalue, {values[0]:.3g}, was raised to about {SMALLEST_EIGENVALUE}, "
            f"which moved no entry by more than {np.abs(repaired - result).max():.2g}"
        )
        result = repaired
    return torch.tensor(result), repairs


def _unit_diagonal(matrix: np.ndarray) -> np.ndarray:
    scale = np.sqrt(matrix.diagonal())
    return matrix / np.outer(scale, scale)
