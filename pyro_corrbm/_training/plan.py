"""A fit whose inputs have all been checked, and whose slow work has not begun."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._core.similarity import shared_ancestors
from .._data.class_info import ClassInfo
from .._data.inputs import digests, take
from .._data.targets import Targets
from .._features.encoder import Encoder, LoadedEncoder, warn_if_foreign
from .._features.terms import term_frequencies
from .._features.words import TrainingWords
from .._model.pair import ModelGuidePair
from .._model.spec import ModelSpec
from .folds import Fold
from .history import Record
from .pool import Pool
from .result import Calibration, FittedModel, HeldOut, KnownRows, Spread
from .rows import Rows

# Dropout passes over each training text. The head sees them all, and so learns under the same noise.
TRAINING_PASSES = 4


@dataclass(frozen=True)
class FitPlan:
    given: list[str] | Tensor  # every row, copies too
    targets: Targets
    class_info: ClassInfo
    spec: ModelSpec
    folds: list[Fold]
    encoder: Encoder | None
    dropout_draws: int
    calibrate: bool
    spread_from_data: bool
    seed: int
    progress: bool
    pool: list[str] | Tensor | None = None  # different texts, none of them labelled

    @cached_property
    def inputs(self) -> list[str] | Tensor:
        """The different texts, to which the folds refer."""
        rows = self.targets.first_rows
        return self.given if len(rows) == len(self.given) else take(self.given, rows)

    def encoded(self, encoder: LoadedEncoder | None, dropout: bool) -> tuple[Rows, np.ndarray]:
        """The rows as vectors, and which of the given rows were truncated."""
        vectors, described, passes, words = self.inputs, self.class_info.descriptions, None, None
        labels, truncated = torch.from_numpy(self.targets.labels()), np.empty(0, int)
        if isinstance(vectors, list):
            assert encoder is not None
            warn_if_foreign(encoder, vectors + (self.pool if isinstance(self.pool, list) else []))
        pool = self._encoded_pool(encoder)
        if pool is not None and not len(vectors):
            vectors = pool.vectors[:0]
        elif not isinstance(vectors, Tensor):
            assert encoder is not None
            if self.spec.word_weight or self.spec.word_ladder:
                words = TrainingWords(term_frequencies(vectors), self.spec.likelihood.strata(labels).numpy())
            if dropout:
                passes, truncated = encoder.encode_with_dropout(vectors, TRAINING_PASSES, self.progress)
                vectors = passes.mean(0)
            else:
                vectors, truncated = encoder.encode(vectors, self.progress)
        if isinstance(described, list):
            assert encoder is not None
            described = encoder.encode(described)[0]
        paths, classes = self.class_info.paths, tuple(self.class_info.classes.tolist())
        taxonomy = None if paths is None else shared_ancestors(paths)
        rows = Rows(vectors, labels, classes, described, taxonomy, passes, self.spec.likelihood, words)
        rows = replace(rows, pool=pool, by_name_alone=self.class_info.by_name_alone)
        return rows, np.flatnonzero(np.isin(self.targets.text_of_row, truncated))

    def _encoded_pool(self, encoder: LoadedEncoder | None) -> Pool | None:
        if not isinstance(self.pool, list):
            return None if self.pool is None else Pool(self.pool, None)
        assert encoder is not None
        return Pool(encoder.encode(self.pool, self.progress)[0], self.pool)

    def result(
        self,
        pair: ModelGuidePair,
        encoder: LoadedEncoder | None,
        history: list[Record],
        truncated: np.ndarray,
        calibration: Calibration,
        out_of_fold: HeldOut,
        spread: Spread,
        features: Tensor,
    ) -> FittedModel:
        return FittedModel(
            classes=self.class_info.classes,
            pair=pair,
            encoder=encoder,
            calibration=calibration,
            dropout_draws=self.dropout_draws,
            spread=spread,
            seed=self.seed,
            n_rows=len(self.given),
            n_truncated=len(truncated),
            truncated_rows=truncated,
            history=pd.DataFrame(history).rename_axis("step").reset_index(),
            out_of_fold=out_of_fold,
            known_rows=KnownRows.of(self.targets, features, digests(self.inputs)),
            parents=self.class_info.parents,
        )
