"""What priors, guides and likelihoods have in common, and what they are built from."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from sklearn.base import BaseEstimator
from torch import Tensor, nn

from .. import _tuned
from .._utils.matrices import Matrix


@dataclass(frozen=True)
class Context:
    """What is known when a part is built. All of it comes from the rows being fitted.

    Attributes
    ----------
    classes : tuple
        The labels, in order.
    counts : Tensor of shape (n_classes,)
        The training texts in each class. With weights or votes, the median text counts as 1.
    energy : Tensor of shape (n_features,)
        Each feature's sum of squares over the training rows.
    centroids : Tensor of shape (n_classes, n_features)
        The unit directions of the classes' centred mean features.
    descriptions : Tensor of shape (n_classes, n_features) or None
        The unit directions of the classes' centred descriptions. Where a class has no rows, they are
        longer with words, and shorter for names that do not fit their classes' texts.
    taxonomy : Tensor of shape (n_classes, n_classes) or None
        The share of ancestors that two classes have in common.
    pool_weights : Tensor of shape (n_features, n_classes) or None
        The head's weights that unlabelled texts suggest, if the fit uses them.
    parents : Tensor of shape (n_parents, n_classes) or None
        The classes that each parent stands for, if the taxonomy's inner nodes were used as labels.
    rates : Tensor of shape (n_classes,) or None
        With several labels a text, each label's share of the texts.
    cooccurrence : Tensor of shape (n_classes, n_classes) or None
        With several labels a text, the correlation of the labels over the texts.
    is_ordered : bool
        Whether the likelihood takes the classes to be in their order.
    is_low_rank : bool
        Whether there are so many classes that P0 and P are a diagonal plus a matrix of low rank. That is
        never so with a part of your own.
    ancestors : Tensor of shape (n_classes, rank) or None
        With too many classes for ``taxonomy``, a factor of low rank for it.
    """

    classes: tuple[Hashable, ...]
    counts: Tensor
    energy: Tensor
    centroids: Tensor
    descriptions: Tensor | None = None
    taxonomy: Tensor | None = None
    pool_weights: Tensor | None = None
    parents: Tensor | None = None
    rates: Tensor | None = None
    cooccurrence: Tensor | None = None
    is_ordered: bool = False
    is_low_rank: bool = False
    ancestors: Tensor | None = None

    @property
    def order(self) -> Tensor:
        """``[class, class]``: exp(−d²), for classes that are the share d of the whole scale apart."""
        places = torch.linspace(0, 1, self.n_classes, dtype=torch.double)
        return (-(places[:, None] - places).square()).exp()

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return len(self.classes)

    @property
    def n_features(self) -> int:
        """The length of φ(x), which without words is one more than that of the encoder's vectors."""
        return len(self.energy)

    @property
    def likelihood_precision(self) -> Tensor:
        """Roughly, the precision that the rows give one weight of each feature, ``[feature]``."""
        rarity = self.n_classes if self.rates is None else 1 / (self.rates * (1 - self.rates)).mean()
        return _tuned.FITTED_CURVATURE * self.energy / rarity


@dataclass(frozen=True, kw_only=True)
class GuideContext(Context):
    """A :class:`Context` that also tells a guide about its prior, so that it can start there.

    Attributes
    ----------
    correlation_tril : Tensor of shape (n_classes, n_classes)
        The Cholesky factor of P0.
    width : float
        The result of :meth:`Guide.starting_width`, by default σ0√ψ.
    """

    correlation_tril: Matrix
    width: float


class Ladder(NamedTuple):
    """Ordered values for an ``"auto"`` option. Validation climbs from ``start`` while it gains.

    Attributes
    ----------
    values : tuple
        The values, with like ones next to each other.
    start
        The value to try first, which is kept unless a neighbour is better.
    margin : float, default=0.005
        The share of the held-out loss that a step must save.
    errors : float, default=1
        How many standard errors that saving must be.
    """

    values: tuple[Any, ...]
    start: Any
    margin: float = 0.005
    errors: float = 1.0

    @classmethod
    def geometric(cls, start: float, ratio: float, down: int, up: int) -> Ladder:
        """``start`` times the powers of ``ratio`` from ``-down`` to ``up``."""
        values = tuple(float(f"{start * ratio**power:.3g}") for power in range(-down, up + 1))
        return cls(values, values[down])


#: Where validation looks for the standard deviation of an L2 penalty on the head's weights.
PENALTY_SCALES = Ladder.geometric(6.0, ratio=1.8, down=7, up=6)


class Part(BaseEstimator):
    """A stateless description of a prior, guide or likelihood, with scikit-learn's parameter protocol."""

    def build(self, context: Any) -> nn.Module:
        """Make the module that returns this part's distribution. Called anew for each fold.

        Parameters
        ----------
        context : Context
            What is known from the rows being fitted. A guide gets a :class:`GuideContext`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define build(context).")

    def check(self) -> None:
        """Raise ``ValueError`` for invalid options. Called before any text is encoded."""

    def ladders(self, context: Context) -> dict[str, Ladder]:
        """The values to try for each option that may be ``"auto"``, in the order of the search."""
        return {}
