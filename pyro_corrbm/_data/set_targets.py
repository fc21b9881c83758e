"""Several labels a text, gathered by text as :mod:`targets` gathers single ones."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from scipy.sparse import csr_array
from torch import Tensor

from .._utils.messages import listing, warn
from .targets import FEWEST_TEXTS, MASSES, Labels, Targets


class SetLabels(Labels):
    """The values are ``[text, 2, class]``: the mass with which each label was given, and was asked."""

    @classmethod
    def of(cls, table: np.ndarray) -> SetLabels:
        return cls(torch.from_numpy(np.stack([table == 1, ~np.isnan(table)], 1)).float(), table.shape[1])

    @property
    def given(self) -> Tensor:
        return self.values[:, 0]

    @property
    def asked(self) -> Tensor:
        return self.values[:, 1]

    @cached_property
    def shares(self) -> Tensor:
        """A text is divided among its labels, so that one with fewer says more of each."""
        return torch.nn.functional.normalize(self.given, 1).to_sparse()

    @cached_property
    def weights(self) -> Tensor:
        return self.asked.amax(1)

    @property
    def counts(self) -> Tensor:
        return self.given.sum(0)

    @cached_property
    def strata(self) -> np.ndarray:
        return _rarest(self.given.numpy() > 0)

    @property
    def rates(self) -> Tensor:
        """``[class]``: each label's share of texts, with one more text at the rate of all labels."""
        pooled = (self.counts.sum() + 1) / (self.asked.sum() + self.n_classes)
        return (self.counts + pooled) / (self.asked.sum(0) + 1)

    @property
    def centred(self) -> Tensor:
        return (self.given - self.asked * self.rates) / self.weights[:, None]

    @property
    def cooccurrence(self) -> Tensor:
        """The labels' correlation, with one more text's variance so that one shared text is no proof."""
        products = (centred := self.centred).T @ centred + torch.eye(self.n_classes)
        scale = products.diagonal().rsqrt()
        return scale[:, None] * products * scale


@dataclass(frozen=True)
class SetTargets(Targets):
    """The ``tally`` has a line for each row that counts, with its stratum as its node."""

    table: np.ndarray  # [row, class] 1, 0 or NaN

    @classmethod
    def of(cls, table: np.ndarray, weights: np.ndarray, copies: np.ndarray) -> SetTargets:
        """A row of which nothing was asked is left out, as one with no weight is."""
        rows = np.flatnonzero((weights > 0) & ~np.isnan(table).all(1))
        if len(table) and not len(rows):
            raise ValueError("No label was asked of any row that counts, as all their cells are empty.")
        text_of_row, strata = np.full(len(table), -1), np.zeros(len(table), np.int64)
        text_of_row[rows], strata[rows] = pd.factorize(copies[rows])[0], _rarest(table[rows] == 1)
        tally = {"text": text_of_row[rows], "node": strata[rows], "row": rows, "mass": weights[rows]}
        no_parents = np.zeros((0, table.shape[1]), bool)
        return cls(pd.DataFrame(tally), text_of_row, strata, no_parents, np.empty(0, int), table)

    @property
    def too_few_texts(self) -> bool:
        return len(self) < FEWEST_TEXTS

    @property
    def has_rivals(self) -> bool:
        return len(self) > 1

    @property
    def has_rowless(self) -> bool:
        """A label's only text is held out like any other."""
        return True

    def scorable(self, training: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        return held_out if len(training) else held_out[:0]

    def labels(self) -> SetLabels:
        text, row, mass = (self.tally[name].to_numpy() for name in ("text", "row", "mass"))
        totals = pd.Series(np.bincount(text, mass))
        mass = mass * ((totals / totals.median()).clip(*MASSES) / totals).to_numpy()[text]
        summing = csr_array((mass.astype(np.float32), (text, row)), (len(self), len(self.table)))
        values = np.stack([summing @ own for own in (self.table == 1, ~np.isnan(self.table))], 1)
        return SetLabels(torch.from_numpy(values), self.table.shape[1])

    def observed(self, rows: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """What a row did not ask comes from its text's other rows."""
        table, counted = self.table[rows], self.text_of_row >= 0
        if len(self.tally) > len(self) and np.isnan(table).any():
            by_text = pd.DataFrame(self.table[counted]).groupby(self.text_of_row[counted]).first()
            table = np.where(np.isnan(table), by_text.to_numpy()[self.text_of_row[rows]], table)
        return table

    def one_label_each(self, seed: int) -> pd.DataFrame:
        return self._drawn(self.tally, seed)

    def warn_if_nearly_exclusive(self) -> None:
        sizes = (self.table == 1).sum(1)[rows := self.tally["row"].to_numpy()]
        if sizes.max(initial=0) == 1 and (sizes == 0).any():
            warn(
                f"Each text has one label, but for rows {listing(rows[sizes == 0])} (counting from 0), so "
                "this is a fit with several labels a text. If those rows are unlabelled, leave them out."
            )

    def warn_of_constant_labels(self, classes: np.ndarray) -> None:
        counted = self.table[self.text_of_row >= 0]
        given, denied = (counted == 1).any(0), (counted == 0).any(0)
        for how, constant in (("No text has", ~given), ("Every text has", given & ~denied)):
            if len(counted) and constant.any():
                warn(
                    f"{how} the labels {listing(classes[constant])}, so which texts get them rests on the "
                    "prior: their names or descriptions, and the labels related to them."
                )


def _rarest(given: np.ndarray) -> np.ndarray:
    """Each text's rarest label, which a sample would most easily miss; one past the last if it has none."""
    order = np.argsort(given.sum(0), kind="stable")
    return np.where(given.any(1), order[given[:, order].argmax(1)], given.shape[1])
