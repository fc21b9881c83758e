"""Training rows, and the features and context that a set of rows gives."""

import copy
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .. import _tuned
from .._core.parts import Context
from .._core.similarity import class_means, class_totals, directions
from .._data.set_targets import SetLabels
from .._data.targets import FEWEST_TEXTS, Labels
from .._features.blocks import Embedding, Inputs, kind_of
from .._features.feature_map import INTERCEPT, FeatureMap
from .._features.projection import Learned
from .._features.sharing import is_low_rank
from .folds import Fold
from .pool import Pool

_FAINT = 0.1


@dataclass(frozen=True)
class Rows:
    """Different texts, encoded and labelled, with what is known about their classes."""

    inputs: Inputs
    labels: Labels
    classes: tuple[Hashable, ...]
    description_vectors: Tensor | None = None  # [class, dimension]
    taxonomy: Tensor | None = None  # [class, class]
    by_name_alone: np.ndarray | None = None  # see ClassInfo
    #: Further encodings of the same texts, [pass, text, dimension], to train on in place of the vectors.
    passes: Tensor | None = None
    pool: Pool | None = None
    ancestors: Tensor | None = None  # in place of the taxonomy; see Context
    block_weights: Mapping[str, float] = field(default_factory=dict)
    #: By name, each block and these rows' values in it, which are kept whatever weights are tried.
    learned: dict[str, Learned] = field(default_factory=dict)
    # These two are on the rows' own features: weights near the mode, and the directions that the pool gives.
    start: Tensor | None = field(default=None, init=False)
    pool_directions: Tensor | None = field(default=None, init=False)
    #: ``[text, class]``: what a fold's held-out texts get from their own part in those directions.
    held_out_pull: Tensor | float = field(default=0.0, init=False)
    #: A head that was not trained on the random sample; see KnownRows.
    choosing_head: Tensor | None = field(default=None, init=False)
    is_reduced: bool = field(default=False, init=False)

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, rows: np.ndarray) -> Self:
        passes = None if self.passes is None else self.passes[:, rows]
        return replace(self, inputs=self.inputs[rows], labels=self.labels[rows], passes=passes, learned={})

    def weighted(self, block_weights: Mapping[str, float]) -> Self:
        used = {name: weight for name, weight in block_weights.items() if weight}
        return self if used == self.block_weights else replace(self, block_weights=used)

    def narrowed(self) -> Self:
        """Very wide vectors on a basis for their span, where modes predict the same in far less memory."""
        given = [own for own in (self.inputs.vectors, self.description_vectors) if own is not None]
        if self.pool or self.passes is not None or not is_low_rank(given[0].shape[1], sum(map(len, given))):
            return self
        vectors, *described = torch.linalg.qr(torch.cat(given).T, mode="r").R.T.split(list(map(len, given)))
        inputs = replace(self.inputs, vectors=vectors)
        return replace(self, inputs=inputs, description_vectors=next(iter(described), None), learned={})

    def having(self, **changes: Any) -> Self:
        """Unlike ``replace``, it keeps the features that have been worked out."""
        rows = copy.copy(self)
        vars(rows).update(changes)
        return rows

    @cached_property
    def present(self) -> Tensor:
        """Bool ``[class]``: those that have rows."""
        return class_totals(self.labels.shares) > 0

    @property
    def is_a_start(self) -> bool:
        """Whether the pool must give the features a centre and a scale, as the rows cannot yet."""
        few = self.present.sum() < 2 or (len(self) < FEWEST_TEXTS and not self.present.all())
        return bool(few) and self.pool is not None and not self.block_weights

    @cached_property
    def trust(self) -> Tensor:
        """``[class]``, from 0 to 1: how far its description is believed.

        Names may be codes, so they are believed as far as they point to their own classes' texts. Each
        class counts once, and from a centre that no label moves.
        """
        trust = torch.full((len(self.classes),), float(self.description_vectors is not None))
        if self.description_vectors is None or self.by_name_alone is None or len(self) < FEWEST_TEXTS:
            return trust
        named = torch.from_numpy(self.by_name_alone)
        means = class_means(self.inputs.vectors, self.labels.shares) - self._centre
        cosine = torch.cosine_similarity(means, directions(self.description_vectors))[named & self.present]
        # Labels of one class compare none, so the names must keep their order, if only faintly.
        least = _FAINT if self.present.sum() == 1 else 0.0
        return trust.where(~named, (cosine.mean() / _tuned.TELLING_COSINE).nan_to_num(1.0).clamp(least, 1))

    @property
    def believed(self) -> Tensor:
        """Bool ``[class]``: those whose description is more believed than not."""
        return self.trust > 0.5

    @property
    def _centre(self) -> Tensor:
        """Of all classes' texts. Where some class has no rows, the mean of the rows is far from it."""
        assert self.description_vectors is not None
        return self.description_vectors.mean(0) if self.pool is None else self.pool.centre

    @cached_property
    def each_text_once(self) -> np.ndarray:
        """Rows that differ only in their cells must not pass for several texts that share something."""
        texts = [] if self.inputs.texts is None else [text.strip() for text in self.inputs.texts]
        return np.flatnonzero(~pd.Index(texts, dtype=object).duplicated()) if texts else np.arange(len(self))

    def block(self, name: str) -> Learned:
        if name not in self.learned:
            table = self.inputs.table(name, kind := kind_of(name))
            repeats = kind.is_wide and len(self.each_text_once) < len(self)
            block = kind.fitted(table[self.each_text_once] if repeats else table)
            self.learned[name] = Learned(block, block.values(table), self.labels.strata)
        return self.learned[name]

    @cached_property
    def _mapped(self) -> tuple[FeatureMap, Tensor]:
        """With the features of all the texts that the map was fitted on, these rows' first."""
        if self.pool is not None and self.is_a_start:
            vectors = torch.cat([self.inputs.vectors, self.pool.inputs.vectors])
            return (feature_map := FeatureMap.of_vectors(vectors)), feature_map(vectors)
        learned = {name: self.block(name) for name in (Embedding.kind, *self.block_weights)}
        return FeatureMap.fitted(learned, self.block_weights)

    @cached_property
    def feature_map(self) -> FeatureMap:
        return self._mapped[0]

    @cached_property
    def mean_features(self) -> Tensor:
        """One row a text, even with passes."""
        return self._mapped[1][: len(self)]

    def reduced(self, mode: Tensor) -> Self:
        """On the features that a fitted model may keep, with this head as their start."""
        heads = {"start": mode, "choosing_head": self.choosing_head}
        features = self._mapped[1]
        kept = torch.cat([head for head in heads.values() if head is not None], 1)
        feature_map, way = self.feature_map.reduced(
            features if self.is_a_start else features[self.each_text_once], kept
        )
        heads["pool_directions"] = self.pool_directions
        moved = {name: way.T @ head for name, head in heads.items() if head is not None}
        return replace(self).having(_mapped=(feature_map, features @ way), is_reduced=True, **moved)

    @cached_property
    def features(self) -> Tensor:
        """What training reads; row i has the label of text ``i % len(self)``."""
        return self.mean_features if self.passes is None else self.passes_by(self.feature_map).flatten(0, 1)

    @cached_property
    def unreached(self) -> int:
        """How many of the first features are 0 in every row, but for rounding, as with few rows most are."""
        return int((self.features.square().mean(0) > 1e-10).int().argmax())

    def passes_by(self, feature_map: FeatureMap) -> Tensor:
        """The features by any rows' map: ``[pass, text, feature]``, or without passes ``[text, feature]``."""
        return feature_map.of(
            self.inputs if self.passes is None else replace(self.inputs, vectors=self.passes)
        )

    @cached_property
    def context(self) -> Context:
        features, labels = self.features[: len(self)], self.labels
        shares, counts, sets = labels.shares, labels.counts, labels if isinstance(labels, SetLabels) else None
        return Context(
            classes=self.classes,
            counts=counts.long() if counts.equal(counts.round()) else counts,
            energy=features.square().sum(0),
            centroids=directions(class_means(features, shares), known=self.present),
            descriptions=self._descriptions(),
            taxonomy=self.taxonomy,
            ancestors=self.ancestors,
            parents=labels.parents,
            rates=None if sets is None else sets.rates,
            cooccurrence=None if sets is None else sets.cooccurrence,
        )

    def _descriptions(self) -> Tensor | None:
        if self.description_vectors is None:
            return None
        described = directions(self.feature_map(self.description_vectors)) * self.trust[:, None]
        if isinstance(self.labels, SetLabels):
            return described * (1 + sum(self.block_weights.values())) ** 0.5
        if self.present.all():
            return described
        # A class without rows has nothing else, so neither the labels' mix nor other blocks may move this.
        described[:, -1] = -(described @ self.feature_map(self._centre)) / INTERCEPT
        return described * (1 + sum(self.block_weights.values())) ** 0.5


class Split(NamedTuple):
    """A fold's rows."""

    training: Rows
    held_out: Rows
    features: Tensor  # of the held-out rows, by the training rows' map

    @classmethod
    def of(cls, training: Rows, held_out: Rows, block_weights: Mapping[str, float]) -> Self:
        training = training.weighted(block_weights)
        return cls(training, held_out, training.feature_map.of(held_out.inputs))

    @classmethod
    def by(cls, fold: Fold, rows: Rows, block_weights: Mapping[str, float]) -> Self:
        return cls.of(rows.subset(fold.training), rows.subset(fold.held_out), block_weights)
