"""From checked inputs to a :class:`FittedModel`: encode, validate, train and calibrate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from .._core.similarity import shared_ancestors
from .._data.class_info import ClassInfo
from .._features.encoder import Encoder, LoadedEncoder
from .._model.pair import ModelGuidePair, ModelSpec
from .._posterior.prediction import FittedModel
from .._posterior.thresholds import HeldOut
from .._utils.messages import progress_bar, warn
from .._utils.randomness import seeded
from .adam import Record
from .calibration import cautious_temperature, fit_temperature
from .finetuning.settings import FineTune
from .rows import Rows, first_occurrences, held_out_folds
from .validation import fit, validate

# Dropout passes over each training text. The head sees them all, and so learns under the same noise.
TRAINING_PASSES = 4
# A pair, the positions of rows that it has not trained on, and their encodings.
Unseen = tuple[ModelGuidePair, np.ndarray, Tensor]


@dataclass(frozen=True)
class FitPlan:
    inputs: list[str] | Tensor
    labels: np.ndarray  # class indices
    knowledge: ClassInfo
    recipe: ModelSpec
    encoder: Encoder | None
    finetune: FineTune | None
    dropout_draws: int
    calibrate: bool
    seed: int
    progress: bool

    def run(self) -> FittedModel:
        if self.encoder is not None and self.finetune is not None:
            from .finetuning.run import fine_tune

            return fine_tune(self, self.encoder, self.finetune)
        encoder = None if self.encoder is None else self.encoder._load()
        with seeded(self.seed):
            rows, truncated = self.rows(encoder, dropout=self.dropout_draws > 0)
            folds = held_out_folds(self.labels, first_occurrences(self.inputs), self.seed)
            if not folds:
                warn(
                    "No class has two rows with different texts, so nothing can be validated: the options "
                    "keep their starting values and the probabilities are not calibrated."
                )
            with progress_bar(self.progress, "Validating") as bar:
                recipe = validate(self.recipe, rows, folds, bar.update)
            unseen = []
            with progress_bar(self.progress, "Training", len(folds) + 1) as bar:
                for fold in folds:
                    encoded = rows.vectors[fold] if rows.passes is None else rows.passes[:, fold]
                    unseen.append((fit(recipe, rows.without(fold))[0], fold, encoded))
                    bar.update()
                pair, history = fit(recipe, rows)
            return self.calibrated(pair, encoder, history, unseen, truncated)

    def rows(self, encoder: LoadedEncoder | None, dropout: bool) -> tuple[Rows, int]:
        vectors, described, passes, truncated = self.inputs, self.knowledge.descriptions, None, 0
        if not isinstance(vectors, Tensor):
            assert encoder is not None
            if dropout:
                passes, truncated = encoder.encode_with_dropout(vectors, TRAINING_PASSES, self.progress)
                vectors = passes.mean(0)
            else:
                vectors, truncated = encoder.encode(vectors, self.progress)
        if isinstance(described, list):
            assert encoder is not None
            described = encoder.encode(described)[0]
        paths, classes = self.knowledge.paths, tuple(self.knowledge.classes.tolist())
        taxonomy = None if paths is None else shared_ancestors(paths)
        return Rows(vectors, torch.tensor(self.labels), classes, described, taxonomy, passes), truncated

    def calibrated(
        self,
        pair: ModelGuidePair,
        encoder: LoadedEncoder | None,
        history: list[Record],
        unseen: list[Unseen],
        truncated: int,
    ) -> FittedModel:
        guide, classes = pair.recipe.guide, self.knowledge.classes
        widening, temperature = guide._widening if self.calibrate else 1.0, 1.0
        out_of_fold = HeldOut(np.empty(0, int), np.empty(0, int), np.empty((0, len(classes))), np.empty(0))
        if unseen:
            rows = np.concatenate([rows for _, rows, _ in unseen])
            beliefs = [fold.beliefs(encoded, widening) for fold, _, encoded in unseen]
            if self.calibrate:
                choose = cautious_temperature if guide.intervals_cover else fit_temperature
                temperature = choose(beliefs, torch.tensor(self.labels[rows]))
            proba = torch.cat([part.adjusted(temperature).mean() for part in beliefs]).numpy()
            novelty = torch.cat([fold.novelty_of(encoded) for fold, _, encoded in unseen]).numpy()
            order = np.argsort(rows)
            out_of_fold = HeldOut(rows[order], self.labels[rows[order]], proba[order], novelty[order])
        return FittedModel(
            classes=classes,
            pair=pair,
            encoder=encoder,
            temperature=temperature,
            widening=widening,
            dropout_draws=self.dropout_draws,
            seed=self.seed,
            n_truncated=truncated,
            history=pd.DataFrame(history).rename_axis("step").reset_index(),
            out_of_fold=out_of_fold,
        )
