"""Labels that have come since the fit, from which the choice of texts learns at once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .. import _tuned
from .._core.link import Link
from .._core.minimising import minimise
from .._core.neighbours import likeness
from .._data.label_sets import as_label_sets
from .._data.labels import by_label, label_indices
from .._features.feature_map import unit
from .._training.result import KnownRows
from .._utils.messages import listing

#: Something of each of a posterior's rows that are asked for.
ByRows = Callable[[np.ndarray], Any]


@dataclass(frozen=True)
class NewLabels:
    """Labels that some of a posterior's rows have got since the fit."""

    rows: np.ndarray
    table: np.ndarray  # [row, class] 1, 0, or NaN for not asked

    @classmethod
    def of(cls, labelled: Any, size: int, classes: np.ndarray, link: Link) -> "NewLabels":
        given = {} if labelled is None else by_label("labelled", labelled, "a row's label")
        if odd := [row for row in given if row not in range(size)]:
            raise ValueError(f"The keys of labelled must be rows from 0 to {size - 1}; got {listing(odd)}.")
        labels = list(given.values())
        if link.exclusive or not labels:
            table = label_indices(labels, classes)[:, None] == np.arange(len(classes))
        else:
            table = as_label_sets(labels, len(labels), classes).on(classes)
        return cls(np.array(list(given), int), table.astype(np.float32))

    def joined(self, known: KnownRows | None, features: Tensor, digests: np.ndarray) -> KnownRows | None:
        """As far as the choice reads them. The new texts count as chosen."""
        if not len(self.rows):
            return known
        own = KnownRows(
            self.rows, self.table.argmax(1), unit(features[self.rows]).numpy(), digests[self.rows]
        )
        own = replace(own, random=np.zeros(len(self.rows), bool))
        if known is None or known.digests is None or known.directions is None:
            return own
        known = replace(known, random=np.zeros(len(known.rows), bool)) if known.random is None else known
        names = "rows", "labels", "directions", "digests", "random"
        both: dict[str, Any] = {name: np.concatenate([vars(known)[name], vars(own)[name]]) for name in names}
        return replace(known, **both)

    def taught(self, proba_of: ByRows, directions_of: ByRows, link: Link) -> ByRows:
        """The probabilities once these labels have moved them."""
        if not len(self.rows):
            return proba_of

        def logits_of(rows: np.ndarray) -> Tensor:
            return link.inverse(torch.from_numpy(proba_of(rows))).float()

        pull = self.pull(logits_of(self.rows), own := directions_of(self.rows), link)
        return lambda rows: link(logits_of(rows) + likeness(directions_of(rows) @ own.T) @ pull).numpy()

    @torch.enable_grad()
    def pull(self, logits: Tensor, directions: Tensor, link: Link) -> Tensor:
        """``[row, class]``: a text's logits move by its likeness to these rows times this.

        That is the mode of a Gaussian process whose mean is the last fit's ``logits``.
        """
        table, kernel = torch.from_numpy(self.table), likeness(directions @ directions.T)
        asked, table = ~table.isnan(), table.nan_to_num()  # a masked NaN would still reach the gradient
        pull = torch.zeros_like(table, requires_grad=True)

        def loss() -> Tensor:
            moved = logits + (moves := kernel @ pull)
            fits = table * link.log(moved) + (0 if link.exclusive else (1 - table) * link.log(-moved))
            return (pull * moves).sum() / (2 * _tuned.WEIGHT_SD**2) - fits[asked].sum()

        minimise(loss, [pull], 15)
        return pull.detach()
