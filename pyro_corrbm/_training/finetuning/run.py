"""A fit with fine-tuning: hold out rows, fit the head, train it with the encoder, and calibrate."""

import hashlib
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from ..._data.inputs import digests
from ..._data.near_copies import near_copies
from ..._data.schema import Entry
from ..._data.targets import FEWEST_TEXTS
from ..._features.blocks import Words
from ..._features.encoder import LoadedEncoder
from ..._features.languages import warn_if_foreign
from ..._features.pretrained import load_network
from ..._features.projection import Learned
from ..._features.revisions import former_revisions
from ..._features.runtimes import Runtime
from ..._utils.messages import INTERRUPTED, warn
from ..._utils.options_json import to_json
from ..._utils.randomness import seeded
from ...likelihoods import Categorical, Votes
from ..calibration import FoldFit
from ..folds import Fold, make_folds
from ..optimisation import train
from ..plan import TRAINING_PASSES, FitPlan
from ..result import FittedModel
from ..rows import Rows
from .checkpoint import Checkpoint
from .processes import failing_together, from_first, join, require_same
from .settings import FineTune
from .trainer import FineTuner


def fit_fine_tuned(plan: FitPlan, finetune: FineTune) -> FittedModel:
    settings, all_texts = plan.encoder, plan.inputs
    assert settings is not None and isinstance(all_texts, list)
    frozen = settings._load()
    warn_if_foreign(frozen, plan.all_texts)
    # Under a launcher every process gets here, and with random_state=None each has its own seed.
    accelerator = join(frozen.network.device)
    seed, fold = from_first((plan.seed, _fold(plan)))
    plan = replace(plan, seed=seed, folds=[fold])
    # An earlier release may have known the same encoder by another revision, and may have parted near-copies.
    source = Path(str(frozen.name))
    revisions = [
        frozen.network.revision,
        *(former_revisions(source) if source.is_dir() else [settings.revision]),
    ]
    default_split = partial(make_folds, None, plan.targets, None, seed, finetune._parts(len(plan.given)))
    default = default_split(near_copies(all_texts, plan.targets.strata[plan.targets.first_rows]))
    runs = {
        _fingerprint(replace(plan, folds=[own]), frozen, revision, finetune): own
        for own in ([fold, *default_split()[:1]] if _is_first(fold, default) else [fold])
        for revision in revisions
    }
    spec = plan.spec
    free = {name: needed or "auto" for name, needed in spec.free_blocks.items()}
    tried = {name: free.get(name, spec.block_weights[name]) for name in spec.blocks}
    reading = json.dumps([tried, frozen.long_texts])
    require_same(
        next(iter(runs)) + reading,
        "The processes were given different rows or options. Give each all the rows, in the same order.",
    )
    with failing_together():
        folder = finetune.checkpoint
        checkpoint = None if folder is None else Checkpoint(folder, list(runs), reading, spec.on_weights)
    if from_first(checkpoint is not None and checkpoint.reads_plainly):
        warn("The checkpoint is from a release without words and windows, so this fit uses neither.")
        frozen = replace(frozen, long_texts="truncate")
    begun = (
        (runs[checkpoint.run], checkpoint.blocks, checkpoint.coordinates)
        if checkpoint
        else (fold, None, None)
    )
    fold, blocks, coordinates = from_first(begun)
    if coordinates is not None:
        blocks = [Words.kind] * (coordinates > frozen.dimension)
    texts, held_texts = ([all_texts[row] for row in rows] for rows in fold)

    with seeded(seed):
        rows, truncated = plan.encoded(frozen, dropout=False)
        if blocks is not None:  # this release's search might choose others than those that were trained
            spec = spec.with_only(blocks)
        plan = replace(plan, folds=[fold], spec=spec)
        chosen = plan.search(rows)
        directions = chosen.searched[0].training.pool_directions if chosen.teacher else None
        spec, directions = from_first((chosen.spec, directions))
        training = rows.subset(fold.training).weighted(spec.block_weights).having(pool_directions=directions)
        if coordinates is not None:
            training = _unreduced(training)
        pair, history, _ = train(spec, training)
        precision = frozen.runtime.precision
        network = frozen.network
        if network.is_rounded:
            network = load_network(network.source, settings._device(), "float32")
        start = replace(frozen, runtime=Runtime("torch", network, "float32"))
        tuner = FineTuner(accelerator, start, pair, (texts, training.labels), finetune, precision, seed)
        history += tuner.run((held_texts, rows.labels[fold.held_out]), checkpoint, plan.progress)

        def finish() -> FittedModel:
            encoder = LoadedEncoder(settings._runtime(tuner.network.frozen), None, frozen.long_texts)
            features = pair.feature_map(encoder.encode(all_texts, plan.progress)[0], all_texts)
            once = training.each_text_once
            pair.fit_novelty(features[fold.training[once]], training.labels[once].shares)
            fit = FoldFit(pair, fold, rows.labels[fold.held_out], features[fold.held_out])
            if plan.dropout_draws:
                passes, _ = encoder.encode_with_dropout(held_texts, TRAINING_PASSES, plan.progress)
                fit = fit._replace(features=pair.feature_map(passes, held_texts))
            calibration = plan.calibration(pair, [fit], features)
            fitted = plan.result(pair, [fit], calibration, features, encoder, history, truncated)
            return plan.with_sample(fitted, [fit])

        try:
            return finish()
        except KeyboardInterrupt:
            warn(f"{INTERRUPTED} while calibrating, which restarts. One more discards the fit.")
            return finish()


def _unreduced(rows: Rows) -> Rows:
    """The features of a checkpoint of format 7 or earlier, whose head reads all terms of all anchors."""
    if rows.block_weights:
        words = Words.fitted(table := rows.inputs.table(Words.kind, Words), fewest_texts=1)
        rows.learned[Words.kind] = Learned(words, words.values(table), rows.labels.strata)
    return rows.having(is_reduced=True)


def _fold(plan: FitPlan) -> Fold:
    """The encoder cannot be trained again for each fold, so a random sample is held out whole."""
    if plan.sample is not None:
        labels, random = plan.targets.strata[plan.targets.first_rows], plan.sample.texts
        held_out = random & np.isin(labels, labels[~random])  # a class's only rows must be learned
        if held_out.sum() >= FEWEST_TEXTS:
            return Fold(np.flatnonzero(~held_out), np.flatnonzero(held_out))
    return plan.folds[0]


def _is_first(fold: Fold, folds: list[Fold]) -> bool:
    return bool(folds) and all(map(np.array_equal, fold, folds[0]))


def _fingerprint(plan: FitPlan, encoder: LoadedEncoder, revision: str | None, finetune: FineTune) -> str:
    """Identifies a fine-tuning run by all that decides its course, but for blocks and long texts."""
    network, spec, known = encoder.network, plan.spec, plan.class_info
    parts: list[Any] = [
        [plan.given, plan.targets.strata, plan.seed, known.classes, known.paths, known.descriptions],
        [spec.prior, spec.guide, spec.psi, clone(finetune).set_params(checkpoint=None)],
        [revision, network.prompt, network.max_length],
    ]
    # The default split is left out, so that checkpoints from before the option cv still resume.
    default = make_folds(None, plan.targets, None, plan.seed, finetune._parts(len(plan.given)))
    if not _is_first(plan.folds[0], default):
        parts.append(list(plan.folds[0]))
    # So is the tally of rows that have one label each and no weights.
    tally = plan.targets.tally
    counted = pd.Series(1.0, [plan.targets.text_of_row, plan.targets.strata]).groupby(level=[0, 1]).sum()
    if known.parents or not np.array_equal(counted, tally["mass"]):
        parts.append([known.parents, tally.to_numpy().tolist()])
    if type(spec.likelihood) not in (Categorical, Votes):  # these two train alike
        parts.append(spec.likelihood)
    if isinstance(plan.given[0], Entry):
        parts.append(digests(plan.given))
    if plan.pool is not None:
        parts.append(digests(plan.pool))
    return hashlib.sha256(json.dumps(to_json(parts)).encode()).hexdigest()
