"""Labels gathered by text. Repeated rows, weights and a table of votes all come to the same tally."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .annotations import Annotations
from .class_info import ClassInfo
from .inputs import digests
from .labels import label_indices

#: Validation needs this many different texts to say more than their own repeated labels do.
FEWEST_TEXTS = 10
# Validation trims the heaviest texts' weights: this share of the texts, and at least this many.
_TRIMMED_SHARE, _TRIMMED_TEXTS = 0.05, 4
# A class that was offered and got no vote is unlikely. With no mass at all, it would count as unknown.
TRACE = 1e-6
MASSES = 1e-12, 1e3  # of a text; the optimisers lose the other texts beside a heavier one


@dataclass(frozen=True)
class Labels:
    """What the likelihood observes of some texts, and what the rest of a fit needs to know of it."""

    values: Tensor  # [text] class indices, or [text, node] masses
    n_classes: int
    parents: Tensor | None = None  # bool [parent, class]

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, texts: np.ndarray) -> Self:
        return type(self)(self.values[texts], self.n_classes, self.parents)

    @cached_property
    def shares(self) -> Tensor:
        """How each text is divided among the classes, ``[text, class]``; sparse for class indices."""
        if self.values.dim() == 1:
            cells, shape = torch.stack([torch.arange(len(self)), self.values]), (len(self), self.n_classes)
            return torch.sparse_coo_tensor(cells, self.weights, shape, check_invariants=False)
        own, of_parents = (self.values / self.weights[:, None]).tensor_split([self.n_classes], 1)
        return own if self.parents is None else own + of_parents @ (self.parents / self.parents.sum(1, True))

    @property
    def weights(self) -> Tensor:
        """How much each text counts."""
        return (
            self.values.new_ones(len(self), dtype=torch.float)
            if self.values.dim() == 1
            else self.values.sum(1)
        )

    @property
    def counts(self) -> Tensor:
        """``[class]``: the texts of each, by their weights."""
        return (self.shares.T @ self.weights[:, None])[:, 0]

    @property
    def centred(self) -> Tensor:
        """``[text, class]``: what a linear model of the labels would explain."""
        return (indicators := self.shares.to_dense()) - indicators.mean(0)

    @property
    def strata(self) -> np.ndarray:
        """Each text's leading node, by which samples of the texts are stratified."""
        return (self.values if self.values.dim() == 1 else self.values.argmax(1)).numpy()


@dataclass(frozen=True)
class Targets:
    """What was observed of each different text. A node is a class, or after those a parent label.

    ``tally`` has a line for each label of each text: its ``text``, its ``node``, the first ``row`` that
    gave it, its ``mass`` (counts times weights) and its ``votes``.
    """

    tally: pd.DataFrame
    text_of_row: np.ndarray  # [row]; −1 for a row with no weight
    strata: np.ndarray  # [row] the node with the most votes
    parents: np.ndarray  # [parent, class] the classes that each parent label stands for
    unvoted: np.ndarray  # the nodes of a table's columns that hold only zeros

    def __len__(self) -> int:
        return int(self.text_of_row.max(initial=-1)) + 1

    @cached_property
    def first_rows(self) -> np.ndarray:
        return self.tally.groupby("text")["row"].min().to_numpy(copy=True)

    @property
    def is_plain(self) -> bool:
        """Whether each text has one class, and all weigh the same."""
        alike = len(self.tally) == len(self) and self.tally["mass"].nunique() <= 1
        return alike and not len(self.parents) and not len(self.unvoted)

    @property
    def has_rowless(self) -> bool:
        """Whether some class is in no label, and was not offered for votes either."""
        return self.tally["node"].nunique() + len(self.unvoted) < sum(self.parents.shape)

    @property
    def too_few_texts(self) -> bool:
        """Whether these are many labels of a few texts, which say nothing about other texts."""
        return len(self) < min(FEWEST_TEXTS, len(self.tally))

    @property
    def has_rivals(self) -> bool:
        """Whether the labels compare anything, which validation needs."""
        return bool(len(self)) and self.tally["node"].nunique() + len(self.unvoted) > 1

    def scorable(self, training: np.ndarray, held_out: np.ndarray) -> np.ndarray:
        """The ``held_out`` rows whose class the ``training`` rows have, beside another."""
        trained = self.tally["node"][self.tally["text"].isin(self.text_of_row[training])].unique()
        return held_out[np.isin(self.strata[held_out], trained) & (len(trained) > 1)]

    def observed(self, rows: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """What :meth:`one_label_each` drew, as held-out rows keep it."""
        return nodes

    def labels(self) -> Labels:
        """Class indices if plain, and otherwise the mass ``[text, node]``.

        The median text has a mass of 1, so that the units of the weights change nothing. Where too few
        texts leave the penalty unvalidated, the labels keep their full force against it.
        """
        n_classes = self.parents.shape[1]
        if self.is_plain:
            return Labels(torch.tensor(self.tally["node"].to_numpy(np.int64)), n_classes)
        totals = self.tally.groupby("text")["mass"].sum()
        scaled = (totals / (1 if self.too_few_texts else totals.median())).clip(*MASSES)
        mass = self._table(self.tally["mass"] * (scaled / totals)[self.tally["text"]].to_numpy())
        mass[:, self.unvoted] = TRACE / len(self)
        return Labels(
            torch.from_numpy(mass), n_classes, torch.tensor(self.parents) if len(self.parents) else None
        )

    def votes(self) -> np.ndarray:
        """The counts ``[text, class]``. A text with shares in place of whole counts has none."""
        votes = self._table(self.tally["votes"])[:, : self.parents.shape[1]]
        return votes * (votes == votes.round()).all(1, keepdims=True)

    def one_label_each(self, seed: int) -> pd.DataFrame:
        """By text: a ``node`` drawn from its classes, a ``row`` that gave it, and its ``mass`` over classes.

        Texts with only parents as labels are left out.
        """
        return self._drawn(self.tally[self.tally["node"] < self.parents.shape[1]], seed)

    @staticmethod
    def _drawn(tally: pd.DataFrame, seed: int) -> pd.DataFrame:
        race = np.random.default_rng(seed).exponential(size=len(tally)) / tally["mass"]
        drawn = tally.loc[race.groupby(tally["text"]).idxmin()].set_index("text")
        return drawn[["node", "row"]].assign(mass=tally.groupby("text")["mass"].sum())

    def _table(self, values: pd.Series) -> np.ndarray:
        table = np.zeros((len(self), sum(self.parents.shape)), np.float32)
        table[self.tally["text"], self.tally["node"]] = values
        return table


def gathered(annotations: Annotations, copies: np.ndarray, class_info: ClassInfo) -> Targets:
    """``copies`` has the same number for all the rows that are to count as one text."""
    entries, nodes = annotations.counted, class_info.nodes
    row, weight, count = (entries[name].to_numpy() for name in ("row", "weight", "count"))
    node = label_indices(entries["label"].set_axis(row), nodes)
    text = pd.factorize(copies[row])[0]
    # Weights add no voters, unless they stand for the repeats of rows that each give another text or label.
    votes = count
    if annotations.columns is None and not pd.MultiIndex.from_arrays([text, node]).has_duplicates:
        repeats = weight / weight.min(initial=np.inf)
        votes = repeats.round() * np.allclose(repeats, repeats.round(), rtol=0, atol=1e-6)
    lines = {"row": row, "mass": weight * count, "votes": votes}
    by_label = pd.DataFrame({"text": text, "node": node, **lines}).groupby(["text", "node"], as_index=False)
    tally = by_label.agg({"row": "min", "mass": "sum", "votes": "sum"})

    text_of_row, strata = np.full(annotations.n_rows, -1), np.zeros(annotations.n_rows, np.int64)
    text_of_row[row] = text
    leading = pd.Series(count).groupby(row).idxmax().to_numpy()
    strata[row[leading]] = node[leading]
    offered = label_indices(annotations.names, nodes)
    return Targets(tally, text_of_row, strata, class_info.members, np.setdiff1d(offered, node))


def first_occurrences(inputs: list[str] | Tensor) -> np.ndarray:
    """Each row's first copy. White space around a text does not make it new."""
    _, first, copy_of = np.unique(digests(inputs), return_index=True, return_inverse=True)
    return first[copy_of]


def trimmed(weights: np.ndarray) -> np.ndarray:
    """The weights that validation gives texts, with mean 1 and trimmed so that no text decides alone."""
    if not len(weights):
        return weights
    heaviest = min(max(_TRIMMED_TEXTS, int(_TRIMMED_SHARE * len(weights))), (len(weights) + 1) // 2)
    capped = np.minimum(weights, np.sort(weights)[max(0, len(weights) - 1 - heaviest)])
    return capped / capped.mean()
