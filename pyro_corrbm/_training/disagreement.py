"""Learning the spread from how people's votes depart from predictions made without them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from .._core.logits import MEAN_DRAWS
from .._data.targets import FEWEST_TEXTS
from .._model.pair import ModelGuidePair
from .calibration import Unseen
from .plan import FitPlan
from .result import Calibration

# A few conflicting copies among single labels are no sample of how people disagree.
_SPLIT_SHARE = 0.05
_STEPS, _LEARNING_RATE = 120, 0.1
_BATCH, _BATCH_CELLS = 128, 2**21
# A normal prior on every parameter, so that few texts leave h and P near their start.
_PRIOR_SD = 0.5


def learn_disagreement(
    plan: FitPlan,
    pair: ModelGuidePair,
    unseen: Sequence[Unseen],
    calibration: Calibration,
    features: Tensor | None = None,
) -> nn.Module | None:
    """Maximise the held-out votes' marginal likelihood, around the folds' calibrated means.

    ``features`` are those of all texts, by ``pair``'s map. Without them, the folds' features must be by it.
    """
    if not (plan.spread_from_data and unseen) or len(plan.targets.tally) == len(plan.targets):
        return None
    texts = np.concatenate([fold.rows for fold in unseen])
    votes = torch.from_numpy(plan.targets.votes()[texts])
    split = int((votes.count_nonzero(1) > 1).sum())
    if split < max(FEWEST_TEXTS, _SPLIT_SHARE * len(texts)) or (module := pair.new_disagreement()) is None:
        return None
    mean = torch.cat(
        [calibration.applied(fold.pair.logit_posterior(fold.features)).mean() for fold in unseen]
    )
    features = torch.cat([fold.features for fold in unseen]) if features is None else features[texts]
    several = votes.sum(1) > 1
    _maximise(module, features[several], mean[several], votes[several])
    return module.eval()


def _maximise(module: nn.Module, features: Tensor, mean: Tensor, votes: Tensor) -> None:
    starts = [parameter.detach().clone() for parameter in module.parameters()]
    size = min(_BATCH, max(16, _BATCH_CELLS // (MEAN_DRAWS * votes.shape[1])))
    optimiser = torch.optim.Adam(module.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, _STEPS)
    for _ in range(_STEPS):
        batch = torch.randperm(len(votes))[:size]
        likelihood = module(features[batch]).with_mean(mean[batch]).vote_log_prob(votes[batch]).mean()
        moved = sum(
            (now - start).square().sum() for now, start in zip(module.parameters(), starts, strict=True)
        )
        optimiser.zero_grad()
        (moved / (2 * _PRIOR_SD**2 * len(votes)) - likelihood).backward()
        optimiser.step()
        schedule.step()
    optimiser.zero_grad()
