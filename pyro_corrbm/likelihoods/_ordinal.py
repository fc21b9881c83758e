"""Classes that have an order."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from .._data.inputs import as_labels
from .._data.labels import label_indices
from ._categorical import Votes


@dataclass(repr=False, eq=False)
class Ordinal(Votes):
    """Each text has one of some ordered classes, such as ratings. Its labels may be several people's votes.

    The link is still a softmax. The order enters through P0, which falls with the distance between classes,
    and sets are runs of neighbouring classes. ``likelihood="auto"`` takes it for an ordered Categorical, and
    for numbers if validation favours it.

    Parameters
    ----------
    order : sequence, optional
        All the classes, from the lowest to the highest. By default it is that of an ordered Categorical, or
        of the labels' values if they are numbers.
    """

    is_ordered: ClassVar[bool] = True

    order: Sequence[Hashable] | None = None

    def check(self) -> None:
        if self.order is not None:
            label_indices([], as_labels(self.order, what="classes in the order"))  # which refuses repeats
