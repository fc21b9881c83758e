"""The last step of a fit: calibrating on rows that each fold's pair has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._features.feature_map import mean_of_passes
from .._model.pair import ModelGuidePair
from .plan import FitPlan
from .result import Calibration, HeldOut
from .temperature import Scorer


class Unseen(NamedTuple):
    pair: ModelGuidePair
    rows: np.ndarray  # which it has not trained on
    features: Tensor  # theirs, by its own feature map


def calibrate(
    plan: FitPlan, labels: Tensor, pair: ModelGuidePair, unseen: Sequence[Unseen], factor: float = 1.0
) -> tuple[Calibration, HeldOut]:
    """``factor`` corrects the temperature for the way in which the rows were chosen."""
    rule = plan.spec.guide.calibration_rule()
    calibration = Calibration(widening=rule.widening if plan.calibrate else 1.0)
    if not unseen:
        none = np.empty(0, int)
        return calibration, HeldOut(none, none, np.empty((0, len(plan.class_info.classes))), np.empty(0))

    rows = np.concatenate([fold.rows for fold in unseen])
    posteriors = [fold.pair.logit_posterior(fold.features) for fold in unseen]
    if plan.calibrate:
        scorer = Scorer(plan.spec.likelihood, labels[rows])
        choose = scorer.cautious_temperature if rule.cautious else scorer.temperature
        temperature = choose([calibration.applied(posterior) for posterior in posteriors])
        calibration = replace(calibration, temperature=factor * temperature)
    proba = torch.cat([calibration.applied(posterior).mean() for posterior in posteriors]).numpy()
    novelty = torch.cat(
        [fold.pair.novelty_of(mean_of_passes(fold.features), _stretch(fold.pair, pair)) for fold in unseen]
    ).numpy()
    rows, first = np.unique(rows, return_index=True)  # a user's folds may overlap
    return calibration, HeldOut.of(plan.targets, rows, proba[first], novelty[first], plan.seed)


def _stretch(fold: ModelGuidePair, final: ModelGuidePair) -> float:
    """What makes a fold's distances to its class means like the final model's, whose threshold they set.

    Fewer rows make those means noisier. That lengthens the unit, which is the distance between them, and
    it adds 1/m to a squared distance from a mean of m rows.
    """

    def scale(pair: ModelGuidePair) -> Tensor:
        rows = pair.context.energy.sum()  # as features have a mean square length of 1
        return pair.novelty.whitening.norm() * (1 + pair.context.n_classes / rows).sqrt()

    return float(scale(final) / scale(fold))
