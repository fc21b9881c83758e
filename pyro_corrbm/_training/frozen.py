"""A fit on a frozen encoder: encode, choose the options, train, and calibrate."""

from __future__ import annotations

from dataclasses import replace

from .._utils.messages import progress_bar, warn
from .._utils.randomness import seeded
from .calibration import Unseen, calibrate
from .disagreement import learn_disagreement
from .guessing import choose_options_and_guesses
from .plan import FitPlan
from .result import FittedModel, Spread
from .selection import selection_factor
from .stages import train
from .width import choose_width


def fit_frozen(plan: FitPlan) -> FittedModel:
    encoder = None if plan.encoder is None else plan.encoder._load()
    with seeded(plan.seed):
        rows, truncated = plan.encoded(encoder, dropout=plan.dropout_draws > 0)
        if not plan.folds:
            warn(_why_uncalibrated(plan))
        with progress_bar(plan.progress, "Validating") as bar:
            chosen, guesses = choose_options_and_guesses(plan.spec, rows, plan.folds, bar.update)
        rows = rows.weighing_words(chosen.spec.word_weight)
        plan, spec, unseen = replace(plan, spec=chosen.spec), (guesses or chosen).spec, []
        with progress_bar(plan.progress, "Training", len(plan.folds) + 1) as bar:
            for i, training in enumerate(chosen.trainings(rows, plan.folds)):
                context, held_out = None, plan.folds[i].held_out
                if guesses:
                    training, context = guesses.of_folds[i].rows, guesses.of_folds[i].context(spec)
                pair = train(spec, training, context, for_a_fold=True)[0]
                unseen.append(
                    Unseen(pair, held_out, rows.features_by(pair.feature_map, held_out, passes=True))
                )
                bar.update()
            pair, history = train(spec, rows, guesses.context(rows) if guesses else None)
        # Where the pool does not help, labels do not follow neighbourhoods, and a hole misleads no fold.
        factor = selection_factor(rows, plan.folds) if guesses else 1.0
        calibration, out_of_fold = calibrate(plan, rows.labels, pair, unseen, factor)
        spread = Spread(
            width=choose_width(plan, rows, pair, unseen, guesses),
            disagreement=learn_disagreement(plan, pair, unseen, calibration, rows.mean_features),
        )
        return plan.result(
            pair, encoder, history, truncated, calibration, out_of_fold, spread, rows.mean_features
        )


def _why_uncalibrated(plan: FitPlan) -> str:
    if not len(plan.targets):
        source = "its probabilities rest on the names and descriptions of the classes alone"
        if plan.class_info.descriptions is None:
            source = "with no descriptions either, all classes are equally likely"
        return f"No text is labelled yet, so the classifier is uncalibrated: {source}."
    cause = "No class has two rows with different texts"
    if plan.targets.too_few_texts:
        cause = f"The rows have only {len(plan.targets)} different texts"
    elif plan.targets.tally["node"].nunique() < 2:
        cause = "The rows have only one class"
    return (
        f"{cause}, so nothing can be validated: the options keep their starting values and the "
        "probabilities are not calibrated."
    )
