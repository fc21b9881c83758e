"""Matrices held as a diagonal plus a low rank, against dense algebra in float64."""

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from pyro_corrbm._utils.matrices import LowRankMatrix, keep, load_state, rotation_to, row_norms, with_corner
from pyro_corrbm._utils.randomness import seeded

ranks = pytest.mark.parametrize("rank", [0, 1, 4])


def drawn(rank, seed=0):
    with seeded(seed):
        parts = 1 + torch.rand(9), torch.randn(9, rank) / 4, torch.randn(9, rank) / 4
    diagonal, left, right = (part.double() for part in parts)
    return LowRankMatrix(*parts), diagonal.diag() + left @ right.T


def same(found, expected):
    assert_close(found.to_dense().double(), expected, atol=1e-5, rtol=1e-5)


@ranks
def test_it_multiplies_as_its_dense_form_does(rank):
    (matrix, dense), (other, other_dense) = drawn(rank), drawn(2, seed=1)
    rows, column = other_dense[:6].float(), torch.arange(1.0, 10)[:, None]
    same(rows.view(2, 3, 9) @ matrix, (rows.double() @ dense).view(2, 3, 9))
    same(matrix @ rows.T, dense @ rows.T.double())
    same(matrix.T @ other, dense.T @ other_dense)
    same(column * matrix, column * dense)
    same(with_corner(matrix), torch.block_diag(dense, torch.ones(1, 1)))


@ranks
def test_its_inverse_determinant_and_norms(rank):
    matrix, dense = drawn(rank)
    same(matrix.inverse, dense.inverse())
    same(matrix.log_det, dense.slogdet()[1])
    for scale in (1e-25, 1.0, 1e25):  # whose squares float32 cannot hold
        same(row_norms(torch.tensor(scale) * matrix) / scale, dense.norm(dim=1))


@ranks
@pytest.mark.parametrize("is_degenerate", [False, True])
def test_a_rotation_is_orthogonal_and_ends_with_its_axes(rank, is_degenerate):
    axes = torch.eye(9).flip(0)[:, :rank] * torch.arange(rank) if is_degenerate else drawn(rank)[0].left
    rotation = rotation_to(axes).to_dense()
    same(rotation.T @ rotation, torch.eye(9).double())
    coordinates = (rotation.T @ axes).flip(0)
    same(coordinates, coordinates.triu().double())


@pytest.mark.parametrize("form", [0, 1], ids=["low rank", "dense"])
def test_a_module_takes_the_form_that_was_stored(form):
    saved, loaded, stored = nn.Module(), nn.Module(), drawn(3)
    keep(saved, "axes", stored[form])
    keep(loaded, "axes", LowRankMatrix.identity(9))
    load_state(loaded, saved.state_dict())
    assert type(loaded.axes) is type(stored[form])
    same(loaded.axes, stored[1])
