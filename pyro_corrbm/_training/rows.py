"""Training rows, their folds, and the context that a set of rows gives."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .._core.parts import Context
from .._core.similarity import directions
from .._features.feature_map import FeatureMap

FOLDS = 5
# Further folds are left out once this many rows have been held out.
ENOUGH_HELD_OUT = 1500


@dataclass(frozen=True)
class Rows:
    """Encoded, labelled rows with what is known about their classes."""

    vectors: Tensor  # [text, dimension]
    labels: Tensor  # [text] indices into classes
    classes: tuple[Hashable, ...]
    description_vectors: Tensor | None = None  # [class, dimension]
    taxonomy: Tensor | None = None  # [class, class]
    #: Further encodings of the same texts, [pass, text, dimension], to train on in place of `vectors`.
    passes: Tensor | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, rows: np.ndarray) -> Rows:
        passes = None if self.passes is None else self.passes[:, rows]
        return replace(self, vectors=self.vectors[rows], labels=self.labels[rows], passes=passes)

    def without(self, rows: np.ndarray) -> Rows:
        return self.subset(np.setdiff1d(np.arange(len(self)), rows))

    @cached_property
    def feature_map(self) -> FeatureMap:
        return FeatureMap.fitted(self.vectors)

    @cached_property
    def features(self) -> Tensor:
        """What training reads; row i has the label ``labels[i % len(self)]``."""
        return self.feature_map(self.vectors if self.passes is None else self.passes.flatten(0, 1))

    @cached_property
    def context(self) -> Context:
        features = self.features[: len(self)]
        counts = torch.bincount(self.labels, minlength=len(self.classes))
        sums = torch.zeros(len(self.classes), features.shape[1]).index_add_(0, self.labels, features)
        described = self.description_vectors
        return Context(
            classes=self.classes,
            counts=counts,
            energy=features.square().sum(0),
            centroids=directions(sums / counts.clamp(min=1)[:, None], known=counts > 0),
            descriptions=None if described is None else directions(self.feature_map(described)),
            taxonomy=self.taxonomy,
        )


def deal(labels: np.ndarray, piles: int, seed: int, originals: np.ndarray | None = None) -> list[np.ndarray]:
    """Deal the rows into piles, class by class. A class's only text is never dealt.

    ``originals`` gives each row's first occurrence. Repeats follow it into its pile, or else a model
    would be scored on texts that it has trained on.
    """
    originals = np.arange(len(labels)) if originals is None else originals
    only_texts = originals[_distinct_texts(labels, originals)[labels] == 1]
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(np.setdiff1d(originals, only_texts))
    class_order = rng.permutation(labels.max() + 1)
    by_class = shuffled[np.argsort(class_order[labels[shuffled]], kind="stable")]
    hands = (by_class[pile::piles] for pile in range(min(piles, len(by_class))))
    return [np.flatnonzero(np.isin(originals, hand)) for hand in hands]


def _distinct_texts(labels: np.ndarray, originals: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique([labels, originals], axis=1)[0])


def held_out_folds(labels: np.ndarray, originals: np.ndarray, seed: int) -> list[np.ndarray]:
    """The rows that each fold holds out; none if no class has two different texts."""
    # With fewer rows a class than folds, a held-out row's class would be rarer than all its rivals.
    folds = deal(labels, min(FOLDS, int(_distinct_texts(labels, originals).max())), seed, originals)
    return folds[: int(np.searchsorted(np.cumsum([len(fold) for fold in folds]), ENOUGH_HELD_OUT)) + 1]


def first_occurrences(inputs: list[str] | Tensor) -> np.ndarray:
    """Each row's first copy. The encoder strips texts, so white space around one does not make it new."""
    keys = (
        (hash(row.tobytes()) for row in inputs.numpy())
        if isinstance(inputs, Tensor)
        else map(str.strip, inputs)
    )
    first: dict[Hashable, int] = {}
    return np.array([first.setdefault(key, row) for row, key in enumerate(keys)])
