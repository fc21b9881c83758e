"""The posterior's width, from how much the logits were still changing as labels were added."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .._core.logits import PointLogits
from .._core.parts import Context
from .._model.pair import ModelGuidePair
from .calibration import Unseen
from .guessing import Guesses
from .mode import at_mode
from .plan import FitPlan
from .rows import Rows
from .temperature import Scorer

# Each fold is fitted again on a third of its rows. The variance still to come falls as rows ** -0.6.
_THINNING, _DECAY = 3, 0.6
# These three were set on rows held out of four training files and on simulations; see docs/method.md.
_MARGIN = 1.15
_DOUBT_POWER = 1.5
_WEIGHT_SD = 2.0
_DRAWS = 128


def choose_width(
    plan: FitPlan, rows: Rows, pair: ModelGuidePair, unseen: Sequence[Unseen], guesses: Guesses | None
) -> Tensor | None:
    """``[feature]``, such that √(φ² · width) is the factor on a text's spread; None to keep the guide's.

    Guessed labels steady the logits whether or not they are right, so the change is measured without
    them: ``plan.spec`` is the one that was chosen without the pool.
    """
    if not (plan.spread_from_data and plan.spec.guide.calibration_rule().width_from_data and unseen):
        return None
    scorer = Scorer(rows.likelihood, rows.labels[np.concatenate([fold.rows for fold in unseen])])
    thinned = [_thinned_logits(plan, rows, *fold) for fold in plan.folds]
    pairs = [lesson.teacher for lesson in guesses.of_folds] if guesses else [fold.pair for fold in unseen]
    with torch.no_grad():
        whole = [own.guide.head(fold.features) for own, fold in zip(pairs, unseen, strict=True)]
    before, after = (_calibrated(scorer, torch.cat(logits)) for logits in (thinned, whole))
    rivals = (before + after).topk(2).indices
    of_guide = _gap_variance(unseen, rivals)
    if not of_guide > 0:
        return None
    remaining = _gap(after - before, rivals).var(correction=0) / (_THINNING**_DECAY - 1)

    variance = torch.cat(
        [fold.features.square() @ _weight_variance(fold.pair.context) for fold in unseen]
    ).mean()
    undetermined = variance / (
        _WEIGHT_SD**2 * torch.cat([fold.features.square().sum(1) for fold in unseen]).mean()
    )
    # An unsure model's logits are flattened, so they change less than the truth that they follow.
    flattening = after.softmax(1).amax(1).mean() ** (-_DOUBT_POWER * undetermined)
    wanted = (_MARGIN * flattening) ** 2 * remaining / of_guide
    # Logits that have learned nothing do not change either, so the linear model's own variance is a floor.
    return _weight_variance(pair.context) * (wanted / variance).clamp(min=1)


def _weight_variance(context: Context) -> Tensor:
    """Roughly, what the rows leave of a normal prior's variance along each principal axis."""
    return 1 / (_WEIGHT_SD**-2 + context.likelihood_precision)


def _thinned_logits(plan: FitPlan, rows: Rows, training: np.ndarray, held_out: np.ndarray) -> Tensor:
    shuffled = training[torch.randperm(len(training)).numpy()]
    strata = rows.likelihood.strata(rows.labels).numpy()
    class_order = torch.randperm(strata.max() + 1).numpy()
    few = rows.subset(shuffled[np.argsort(class_order[strata[shuffled]], kind="stable")][::_THINNING])
    pair = at_mode(plan.spec, few)
    with torch.no_grad():
        return pair.guide.head(rows.features_by(few.feature_map, held_out))


def _calibrated(scorer: Scorer, logits: Tensor) -> Tensor:
    return logits / scorer.temperature([PointLogits(logits)])


def _gap(logits: Tensor, rivals: Tensor) -> Tensor:
    return logits.take_along_dim(rivals, -1).diff()[..., 0]


def _gap_variance(unseen: Sequence[Unseen], rivals: Tensor) -> Tensor:
    """The mean variance that the folds' guides give the gap between each text's two rival classes."""
    variances, sizes = torch.empty(len(rivals)), [len(fold.rows) for fold in unseen]
    for fold, own, variance in zip(unseen, rivals.split(sizes), variances.split(sizes), strict=True):
        for texts, draws in fold.pair.logit_posterior(fold.features).fixed_draws(_DRAWS):
            variance[texts] = _gap(draws, own[texts, None]).var(1, correction=0)
    return variances.mean()
