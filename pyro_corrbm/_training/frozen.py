"""A fit on a frozen encoder: encode, choose the options, train, and calibrate."""

from __future__ import annotations

from dataclasses import replace

from .._utils.messages import progress_bar, warn
from .._utils.randomness import seeded
from .calibration import Unseen, calibrate
from .disagreement import learn_disagreement
from .plan import FitPlan
from .result import FittedModel, KnownRows, Spread
from .search import choose_options
from .stages import train
from .width import choose_width


def fit_frozen(plan: FitPlan) -> FittedModel:
    encoder = None if plan.encoder is None else plan.encoder._load()
    with seeded(plan.seed):
        rows, truncated = plan.encoded(encoder, dropout=plan.dropout_draws > 0)
        if not plan.folds:
            cause = (
                f"The rows have only {len(rows)} different texts"
                if plan.targets.too_few_texts
                else "No class has two rows with different texts"
            )
            warn(
                f"{cause}, so nothing can be validated: the options keep their starting values and the "
                "probabilities are not calibrated."
            )
        with progress_bar(plan.progress, "Validating") as bar:
            spec = choose_options(plan.spec, rows, plan.folds, bar.update)
        rows, unseen = rows.weighing_words(spec.word_weight), []
        with progress_bar(plan.progress, "Training", len(plan.folds) + 1) as bar:
            for training, held_out in plan.folds:
                pair = train(spec, rows.subset(training))[0]
                unseen.append(
                    Unseen(pair, held_out, rows.features_by(pair.feature_map, held_out, passes=True))
                )
                bar.update()
            pair, history = train(spec, rows)
        plan = replace(plan, spec=spec)
        calibration, out_of_fold = calibrate(plan, rows.labels, pair, unseen)
        spread = Spread(
            width=choose_width(plan, rows, pair, unseen),
            disagreement=learn_disagreement(plan, pair, unseen, calibration, rows.mean_features),
        )
        known = KnownRows.of(plan.targets, rows.mean_features)
        return plan.result(pair, encoder, history, truncated, calibration, out_of_fold, spread, known)
