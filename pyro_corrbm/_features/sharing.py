"""The rule that a fitted model keeps only what several training texts share."""

from contextlib import suppress

import torch
from torch import Tensor

from .._utils.matrices import Matrix, rotation_to

FEWEST_SHARING = 3
_SLOW_TO_FACTORISE = 256  # rows
#: With more dimensions than this, a square matrix is held whole only if the rows fill most of it.
WIDE = 1024


def principal_axes(centred: Tensor, only_shared: bool = False) -> Matrix:
    """An orthonormal basis in columns, by rising variance.

    The axes that no row reaches are kept, since new texts are novel and uncertain along them. With
    ``only_shared``, the basis depends on the rows through :func:`shared_axes` alone.
    """
    axes = shared_axes(centred) if only_shared else _leading_axes(centred)
    if is_low_rank(*axes.shape):
        return rotation_to(axes)
    return (axes if axes.shape == (len(axes),) * 2 else torch.linalg.qr(axes, mode="complete").Q).flip(1)


def is_low_rank(size: int, rank: int) -> bool:
    """Whether a matrix that differs from a diagonal one along so many axes is better held in parts."""
    return size > max(WIDE, 4 * rank)


def shared_axes(centred: Tensor) -> Tensor:
    """The principal axes that each hold as much as ``FEWEST_SHARING`` whole texts do, by falling variance.

    All axes of a few rows would span them, and a guessed text would be confirmed by lying in that span. But
    with so many rows for each dimension, the axes span every text alike.
    """
    axes = _leading_axes(centred)
    if len(centred) >= FEWEST_SHARING * centred.shape[1]:
        return axes
    squares = (centred @ (axes := torch.nn.functional.normalize(axes, dim=0))).square()
    of_one_text = squares.amax(0).clamp(min=centred.square().sum(1).mean())
    # What rounding leaves of an axis beyond the rows' rank points anywhere, and has no variance of its own.
    spectrum = squares.sum(0).cummin(0).values
    return axes[:, spectrum > FEWEST_SHARING * of_one_text]


def within_heads_span(means: Tensor, weights: Tensor, axes: Tensor | None = None) -> Tensor:
    """Of classes' mean features, the part that the head's weights reach along ``axes``, by default all.

    A whole mean of one or two texts gives them away, and the other classes' means would give that one.
    """
    contrasts = (weights - weights.mean(1, keepdim=True))[:-1]
    basis = spanning(contrasts if axes is None else axes[:-1] @ (axes[:-1].T @ contrasts))
    return torch.cat([means[:, :-1] @ basis @ basis.T, means[:, -1:]], 1)


def spanning(columns: Tensor) -> Tensor:
    """An orthonormal basis for them. Beyond their rank, where rounding would choose, its columns are 0."""
    basis, sizes, _ = torch.linalg.svd(columns, full_matrices=False)
    return basis * (sizes > 1e-3 * sizes[0])


def _leading_axes(centred: Tensor) -> Tensor:
    """From the smaller of XᵀX and XXᵀ. From the second they are roughly orthogonal, and of any length."""
    if len(centred) >= centred.shape[1]:
        return _rough_eigenvectors(centred.T @ centred).flip(1)
    return centred.T @ _rough_eigenvectors(centred @ centred.T).flip(1)


def _rough_eigenvectors(gram: Tensor) -> Tensor:
    """Float32 takes half the time, but may fail to converge where many eigenvalues are equal."""
    if len(gram) > _SLOW_TO_FACTORISE:
        with suppress(torch.linalg.LinAlgError):  # type: ignore[attr-defined]
            if (vectors := torch.linalg.eigh(gram)[1]).isfinite().all():
                return vectors
    return torch.linalg.eigh(gram.double())[1].float()
