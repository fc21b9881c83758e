"""What priors and guides have in common, and what they are built from."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

from sklearn.base import BaseEstimator
from torch import Tensor, nn


@dataclass(frozen=True)
class Context:
    """What is known when a prior or guide is built. All of it comes from the rows being fitted."""

    classes: tuple[Hashable, ...]
    counts: Tensor  #: [class] training rows in each class
    energy: Tensor  #: [feature] sum of squares of each feature over the training rows
    centroids: Tensor  #: [class, feature] unit directions of the classes' mean features
    descriptions: Tensor | None = None  #: [class, feature] unit directions of the descriptions
    taxonomy: Tensor | None = None  #: [class, class] share of ancestors in common

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def n_features(self) -> int:
        return len(self.energy)


@dataclass(frozen=True, kw_only=True)
class GuideContext(Context):
    """A guide is also told about its prior, so that it can start there."""

    correlation_tril: Tensor  #: [class, class] the Cholesky factor of P0
    width: float  #: σ0√ψ, the guide's best width when there is no likelihood


class Ladder(NamedTuple):
    """Ordered values for an ``"auto"`` option; validation climbs from ``start`` while it gains."""

    values: tuple[Any, ...]
    start: Any
    margin: float = 0.005  #: the share of the held-out loss that a step must save
    errors: float = 1.0  #: and how many standard errors that must be

    @classmethod
    def geometric(cls, start: float, ratio: float, down: int, up: int) -> Ladder:
        values = tuple(float(f"{start * ratio**power:.3g}") for power in range(-down, up + 1))
        return cls(values, values[down])


class Spec(BaseEstimator):
    """A stateless description of a prior or guide, with scikit-learn's parameter protocol."""

    def build(self, context: Any) -> nn.Module:
        raise NotImplementedError(f"{type(self).__name__} must define build(context).")

    def check(self) -> None:
        """Refuse invalid options. Called before any text is encoded."""
