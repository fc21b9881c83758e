"""Unlabelled texts, and the direction that their guessed labels give each class."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from scipy.sparse import csr_array
from torch import Tensor, nn

from .. import _tuned
from .._core.neighbours import nearest, neighbour_graph
from .._features.blocks import Inputs
from .._features.sharing import is_low_rank
from .._utils.matrices import LowRankMatrix

_SPREADING_STEPS = 12  # by which it has all but converged


@dataclass(frozen=True)
class Pool:
    """Different texts without labels."""

    inputs: Inputs

    @cached_property
    def centre(self) -> Tensor:
        return self.inputs.vectors.mean(0)

    def directions_of(self, vectors: Tensor) -> Tensor:
        return nn.functional.normalize((vectors - self.centre).double(), dim=1).float()

    @cached_property
    def directions(self) -> Tensor:
        return self.directions_of(self.inputs.vectors)

    def guessed(self, proba: Tensor, joining: Tensor) -> Tensor:
        """Soft labels: the probabilities, spread among neighbours (Zhou et al., 2004) and sharpened.

        They are for the pool's texts, and then for the vectors ``joining`` them.
        """
        graph = neighbour_graph(self._nearest, nearest(self.directions_of(joining), self.directions))
        own = spread = proba.numpy()
        for _ in range(_SPREADING_STEPS):
            spread = _tuned.NEIGHBOURS_SHARE * (graph @ spread) + (1 - _tuned.NEIGHBOURS_SHARE) * own
        relative = nn.functional.normalize(torch.from_numpy(spread), math.inf, eps=1e-38)  # against underflow
        return nn.functional.normalize(relative**_tuned.SHARPENING, 1)

    @cached_property
    def _nearest(self) -> csr_array:
        return nearest(self.directions)


def discriminants(features: Tensor, shares: Tensor, known: Tensor) -> Tensor:
    """``[feature, class]``, of mean length 1: Fisher's directions for the ``known`` classes, and else 0.

    No class gains from its size, since guessed shares that are wrong would feed on themselves.
    """
    varying, constant, shares = features[:, :-1], features[0, -1], shares[:, known]
    totals = shares.sum(0).clamp(min=1e-30)[:, None]
    means = shares.T @ varying / totals
    squares = varying.square().sum(0).double()
    within = (squares - (totals * means.square()).sum(0)).mean()
    ridge = _tuned.POOL_SHRINKAGE * within + 1e-6 * squares.mean() + 1e-12
    centre = means.mean(0)
    contrasts = (means - centre).T.double()
    # The scatter within classes is that of all the texts, less that of the means.
    if is_low_rank(*varying.T.shape):
        left, right = (torch.cat([varying, own]).T.double() for own in (means, -totals * means))
        solved = LowRankMatrix(ridge, left, right).inverse @ contrasts
    else:
        scatter = (varying.T @ varying - means.T @ (totals * means)).double()
        solved = torch.linalg.solve(scatter + ridge * torch.eye(len(scatter)), contrasts)
    solved = solved / (contrasts * solved).sum(0).sqrt().clamp(min=1e-30)
    solved = (solved / solved.norm(dim=0).mean().clamp(min=1e-30)).float()
    weights = torch.zeros(features.shape[1], len(known))
    weights[:, known] = torch.cat([solved, -(centre @ solved)[None] / constant])
    return weights
