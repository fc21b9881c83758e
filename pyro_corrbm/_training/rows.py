"""Training rows, and the features and context that a set of rows gives."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from .._core.parts import Context
from .._core.similarity import class_means, class_totals, directions
from .._data.targets import FEWEST_TEXTS
from .._features.feature_map import FeatureMap
from .._features.words import TrainingWords
from .._model.likelihoods import Categorical, Likelihood
from .pool import Pool

# A class without rows has only its description, which fades as words take more of φ's length. Validation
# cannot see that. This power of 1 + their weight kept such classes' recall on arxiv's training file.
_ROWLESS_POWER = 0.25
# The share of other names that a text's own should beat. Chance is ½, and the benchmarks' names reach 0.9.
_TELLING_NAMES = 0.7


@dataclass(frozen=True)
class Rows:
    """Different texts, encoded and labelled, with what is known about their classes."""

    vectors: Tensor  # [text, dimension]
    labels: Tensor  # [text, ...] in the likelihood's form
    classes: tuple[Hashable, ...]
    description_vectors: Tensor | None = None  # [class, dimension]
    taxonomy: Tensor | None = None  # [class, class]
    #: Further encodings of the same texts, [pass, text, dimension], to train on in place of `vectors`.
    passes: Tensor | None = None
    likelihood: Likelihood = field(default_factory=Categorical)
    words: TrainingWords | None = None
    word_weight: float = 0.0
    pool: Pool | None = None
    by_name_alone: np.ndarray | None = None  # see ClassInfo
    #: Weights near the mode, on these rows' features.
    start: Tensor | None = field(default=None, init=False)

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, rows: np.ndarray) -> Rows:
        passes = None if self.passes is None else self.passes[:, rows]
        words = None if self.words is None else self.words.subset(rows)
        return replace(self, vectors=self.vectors[rows], labels=self.labels[rows], passes=passes, words=words)

    def starting_at(self, weights: Tensor) -> Rows:
        """Unlike ``replace``, it keeps the features that have been worked out."""
        rows = copy.copy(self)
        vars(rows)["start"] = weights.detach()
        return rows

    def weighing_words(self, weight: float) -> Rows:
        return self if weight == self.word_weight else replace(self, word_weight=weight)

    def features_by(self, feature_map: FeatureMap, rows: np.ndarray, passes: bool = False) -> Tensor:
        """These rows' features by a map from other rows. With ``passes``, those of any passes are kept."""
        vectors = self.passes[:, rows] if passes and self.passes is not None else self.vectors[rows]
        if feature_map.words is None or self.words is None:
            return feature_map(vectors)
        return feature_map(vectors, feature_map.words.coordinates(self.words.frequencies[rows]))

    @property
    def shares(self) -> Tensor:
        return self.likelihood.class_shares(self.labels, len(self.classes))

    @property
    def is_a_start(self) -> bool:
        """Whether the rows are too few to give the features a centre and a scale, and some class has none."""
        present = int(class_totals(self.shares).count_nonzero())
        few = present < 2 or (len(self) < FEWEST_TEXTS and present < len(self.classes))
        return few and not self.word_weight

    @cached_property
    def described(self) -> Tensor:
        """Bool ``[class]``. Names such as codes, which the rows show to say nothing, describe no class."""
        described = torch.full((len(self.classes),), self.description_vectors is not None)
        if self.description_vectors is None or self.by_name_alone is None or len(self) < FEWEST_TEXTS:
            return described
        named, shares = torch.from_numpy(self.by_name_alone), self.shares.to_dense()
        ranks = (directions(self.vectors) @ directions(self.description_vectors).T).argsort(1).argsort(1)
        of_own = (shares * ranks)[:, named].sum() / shares[:, named].sum() / (len(self.classes) - 1)
        return ~named if shares[:, named].sum() >= FEWEST_TEXTS and of_own < _TELLING_NAMES else described

    @cached_property
    def feature_map(self) -> FeatureMap:
        if self.pool is not None and self.is_a_start:
            return FeatureMap.fitted(torch.cat([self.vectors, self.pool.vectors]))
        return FeatureMap.fitted(self.vectors, self.words if self.word_weight else None, self.word_weight)

    @property
    def coordinates(self) -> Tensor | None:
        return self.words.coordinates if self.words and self.word_weight else None

    @cached_property
    def features(self) -> Tensor:
        """What training reads; row i has the label ``labels[i % len(self)]``."""
        vectors = self.vectors if self.passes is None else self.passes
        return self.feature_map(vectors, self.coordinates).flatten(0, -2)

    @property
    def mean_features(self) -> Tensor:
        """One row a text, even with passes."""
        return self.features if self.passes is None else self.feature_map(self.vectors, self.coordinates)

    @cached_property
    def context(self) -> Context:
        features = self.features[: len(self)]
        counts = (self.shares.T @ self.likelihood.weights(self.labels)[:, None])[:, 0]
        counts = counts.long() if counts.equal(counts.round()) else counts
        described = self.description_vectors
        if described is not None:
            described = directions(self.feature_map(described), known=self.described)
            described *= (1 + self.word_weight) ** _ROWLESS_POWER if (counts == 0).any() else 1
        return Context(
            classes=self.classes,
            counts=counts,
            energy=features.square().sum(0),
            centroids=directions(class_means(features, self.shares), known=counts > 0),
            descriptions=described,
            taxonomy=self.taxonomy,
        )
