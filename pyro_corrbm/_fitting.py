"""From checked inputs to a :class:`Fitted`: encode, validate, train and calibrate."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from sklearn.base import clone
from torch import Tensor

from ._encoder.encoder import Encoder, LoadedEncoder
from ._finetuning.checkpoint import Checkpoint
from ._finetuning.settings import FineTune
from ._fitted import Fitted
from ._held_out import HeldOut
from ._knowledge import Knowledge
from ._messages import progress_bar, warn
from ._options import to_json
from ._pair import Pair, Recipe
from ._random import seeded
from ._similarity import shared_ancestors
from ._training.calibration import cautious_temperature, fit_temperature
from ._training.fit import fit, validate
from ._training.optimise import Record
from ._training.rows import Rows, deal, first_occurrences, held_out_folds

# Dropout passes over each training text. The head sees them all, and so learns under the same noise.
_TRAINING_PASSES = 4
# A pair, the positions of rows that it has not trained on, and their encodings.
Unseen = tuple[Pair, np.ndarray, Tensor]


@dataclass(frozen=True)
class Job:
    inputs: list[str] | Tensor
    labels: np.ndarray  # class indices
    knowledge: Knowledge
    recipe: Recipe
    encoder: Encoder | None
    finetune: FineTune | None
    dropout_draws: int
    calibrate: bool
    seed: int
    progress: bool

    def run(self) -> Fitted:
        if self.encoder is not None and self.finetune is not None:
            return self._fine_tuned(self.encoder, self.finetune)
        encoder = None if self.encoder is None else self.encoder._load()
        with seeded(self.seed):
            rows, truncated = self._rows(encoder, dropout=self.dropout_draws > 0)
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
            return self._calibrated(pair, encoder, history, unseen, truncated)

    def _fine_tuned(self, settings: Encoder, finetune: FineTune) -> Fitted:
        from ._finetuning.processes import from_first, join, require_same
        from ._finetuning.trainer import FineTuner

        originals = first_occurrences(self.inputs)
        if not held_out_folds(self.labels, originals, self.seed):
            raise ValueError(
                "Fine-tuning needs rows to hold out, but no class has two rows with different texts."
            )
        frozen = settings._load()
        # Under a launcher every process gets here, and with random_state=None each has its own seed.
        accelerator = join(frozen.network.model.device)
        self = replace(self, seed=from_first(self.seed))
        fingerprint = self._fingerprint(frozen, finetune)
        require_same(
            fingerprint,
            "The processes were given different rows or options. Give each all the rows, in the same order.",
        )
        checkpoint = None if finetune.checkpoint is None else Checkpoint(finetune.checkpoint, fingerprint)
        # A fifth of few rows, a tenth of many.
        held_out = deal(self.labels, int(np.clip(len(self.labels) // 500, 5, 10)), self.seed, originals)[0]
        assert isinstance(self.inputs, list)
        held_texts = [self.inputs[row] for row in held_out]
        texts = [self.inputs[row] for row in np.setdiff1d(np.arange(len(self.labels)), held_out)]

        with seeded(self.seed):
            rows, truncated = self._rows(frozen, dropout=False)
            with progress_bar(self.progress, "Validating") as bar:
                recipe = from_first(validate(self.recipe, rows, [held_out], bar.update))
            training = rows.without(held_out)
            pair, history = fit(recipe, training)
            precision = settings._precision(str(frozen.network.model.device))
            network = settings._load("float32").network
            tuner = FineTuner(
                accelerator, network, pair, (texts, training.labels), finetune, precision, self.seed
            )
            history += tuner.run((held_texts, rows.labels[held_out]), checkpoint, self.progress)

            encoder = LoadedEncoder(tuner.network.frozen(precision), name=None)
            pair.fit_novelty(encoder.encode(texts, self.progress)[0], training.labels)
            if self.dropout_draws:
                encoded, _ = encoder.encode_with_dropout(held_texts, _TRAINING_PASSES, self.progress)
            else:
                encoded, _ = encoder.encode(held_texts, self.progress)
            return self._calibrated(pair, encoder, history, [(pair, held_out, encoded)], truncated)

    def _rows(self, encoder: LoadedEncoder | None, dropout: bool) -> tuple[Rows, int]:
        vectors, described, passes, truncated = self.inputs, self.knowledge.descriptions, None, 0
        if not isinstance(vectors, Tensor):
            assert encoder is not None
            if dropout:
                passes, truncated = encoder.encode_with_dropout(vectors, _TRAINING_PASSES, self.progress)
                vectors = passes.mean(0)
            else:
                vectors, truncated = encoder.encode(vectors, self.progress)
        if isinstance(described, list):
            assert encoder is not None
            described = encoder.encode(described)[0]
        paths, classes = self.knowledge.paths, tuple(self.knowledge.classes.tolist())
        taxonomy = None if paths is None else shared_ancestors(paths)
        return Rows(vectors, torch.tensor(self.labels), classes, described, taxonomy, passes), truncated

    def _calibrated(
        self,
        pair: Pair,
        encoder: LoadedEncoder | None,
        history: list[Record],
        unseen: list[Unseen],
        truncated: int,
    ) -> Fitted:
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
        return Fitted(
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

    def _fingerprint(self, encoder: LoadedEncoder, finetune: FineTune) -> str:
        """Identifies a fine-tuning run by all that decides its course."""
        network, recipe = encoder.network, self.recipe
        parts = [
            [self.inputs, self.labels, self.seed, *vars(self.knowledge).values()],
            [recipe.prior, recipe.guide, recipe.psi, clone(finetune).set_params(checkpoint=None)],
            [network.revision, network.prompt, network.max_length],
        ]
        return hashlib.sha256(json.dumps(to_json(parts)).encode()).hexdigest()
