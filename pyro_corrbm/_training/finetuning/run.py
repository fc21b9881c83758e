"""A fit with fine-tuning: hold out rows, fit the head, train it with the encoder, and calibrate."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from ..._features.encoder import Encoder, LoadedEncoder
from ..._posterior.prediction import FittedModel
from ..._saving.options import to_json
from ..._utils.messages import INTERRUPTED, progress_bar, warn
from ..._utils.randomness import seeded
from ..plan import TRAINING_PASSES, FitPlan
from ..rows import deal, first_occurrences, held_out_folds
from ..validation import fit, validate
from .checkpoint import Checkpoint
from .processes import failing_together, from_first, join, require_same
from .settings import FineTune
from .trainer import FineTuner


def fine_tune(job: FitPlan, settings: Encoder, finetune: FineTune) -> FittedModel:
    originals = first_occurrences(job.inputs)
    if not held_out_folds(job.labels, originals, job.seed):
        raise ValueError(
            "Fine-tuning needs rows to hold out, but no class has two rows with different texts."
        )
    frozen = settings._load()
    # Under a launcher every process gets here, and with random_state=None each has its own seed.
    accelerator = join(frozen.network.model.device)
    job = replace(job, seed=from_first(job.seed))
    fingerprint = _fingerprint(job, frozen, finetune)
    require_same(
        fingerprint,
        "The processes were given different rows or options. Give each all the rows, in the same order.",
    )
    with failing_together():
        checkpoint = None if finetune.checkpoint is None else Checkpoint(finetune.checkpoint, fingerprint)
    # A fifth of few rows, a tenth of many.
    held_out = deal(job.labels, int(np.clip(len(job.labels) // 500, 5, 10)), job.seed, originals)[0]
    assert isinstance(job.inputs, list)
    held_texts = [job.inputs[row] for row in held_out]
    texts = [job.inputs[row] for row in np.setdiff1d(np.arange(len(job.labels)), held_out)]

    with seeded(job.seed):
        rows, truncated = job.rows(frozen, dropout=False)
        with progress_bar(job.progress, "Validating") as bar:
            recipe = from_first(validate(job.recipe, rows, [held_out], bar.update))
        training = rows.without(held_out)
        pair, history = fit(recipe, training)
        precision = settings._precision(str(frozen.network.model.device))
        network = settings._load("float32").network
        tuner = FineTuner(accelerator, network, pair, (texts, training.labels), finetune, precision, job.seed)
        history += tuner.run((held_texts, rows.labels[held_out]), checkpoint, job.progress)

        def finish() -> FittedModel:
            encoder = LoadedEncoder(tuner.network.frozen(precision), name=None)
            pair.fit_novelty(encoder.encode(texts, job.progress)[0], training.labels)
            if job.dropout_draws:
                encoded, _ = encoder.encode_with_dropout(held_texts, TRAINING_PASSES, job.progress)
            else:
                encoded, _ = encoder.encode(held_texts, job.progress)
            return job.calibrated(pair, encoder, history, [(pair, held_out, encoded)], truncated)

        try:
            return finish()
        except KeyboardInterrupt:
            warn(f"{INTERRUPTED} while calibrating, which restarts. One more discards the fit.")
            return finish()


def _fingerprint(job: FitPlan, encoder: LoadedEncoder, finetune: FineTune) -> str:
    """Identifies a fine-tuning run by all that decides its course."""
    network, recipe = encoder.network, job.recipe
    parts = [
        [job.inputs, job.labels, job.seed, *vars(job.knowledge).values()],
        [recipe.prior, recipe.guide, recipe.psi, clone(finetune).set_params(checkpoint=None)],
        [network.revision, network.prompt, network.max_length],
    ]
    return hashlib.sha256(json.dumps(to_json(parts)).encode()).hexdigest()
