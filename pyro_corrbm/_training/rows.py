"""Training rows, and the features and context that a set of rows gives."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from .._core.parts import Context
from .._core.similarity import class_means, directions
from .._features.feature_map import FeatureMap
from .._model.likelihoods import Categorical, Likelihood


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

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, rows: np.ndarray) -> Rows:
        passes = None if self.passes is None else self.passes[:, rows]
        return replace(self, vectors=self.vectors[rows], labels=self.labels[rows], passes=passes)

    def encodings(self, rows: np.ndarray) -> Tensor:
        """What a prediction for these rows starts from: their passes if there are any."""
        return self.vectors[rows] if self.passes is None else self.passes[:, rows]

    @property
    def shares(self) -> Tensor:
        return self.likelihood.class_shares(self.labels, len(self.classes))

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
        counts = (self.shares.T @ self.likelihood.weights(self.labels)[:, None])[:, 0]
        counts = counts.long() if counts.equal(counts.round()) else counts
        described = self.description_vectors
        return Context(
            classes=self.classes,
            counts=counts,
            energy=features.square().sum(0),
            centroids=directions(class_means(features, self.shares), known=counts > 0),
            descriptions=None if described is None else directions(self.feature_map(described)),
            taxonomy=self.taxonomy,
        )
