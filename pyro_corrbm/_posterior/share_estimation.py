"""From a batch's posteriors to the posterior of its class shares."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from .._data.batch import Batch
from .._training.result import FittedModel
from .._utils.checks import require_count
from .._utils.messages import warn
from .._utils.randomness import RandomState, as_seed
from .class_shares import ClassShares
from .posterior import Posterior
from .share_cautions import cautions
from .share_evidence import ShareEvidence

DRAWS = 1000
MOST_CELLS = 5 * 10**7  # of draws × groups × classes, which take 200 MB


def estimate_shares(
    fitted: FittedModel,
    batch: Batch,
    posteriors: Iterable[Posterior],
    draws: int = DRAWS,
    random_state: RandomState = 0,
) -> ClassShares:
    """``posteriors`` hold the batch's texts in order. They are read once, and after the last check."""
    require_count("draws", draws)
    if batch.n_groups > (most := MOST_CELLS // (int(draws) * len(fitted.classes))):
        raise ValueError(
            f"There are {batch.n_groups:,} groups, and with {len(fitted.classes):,} classes and {draws:,} "
            f"draws the limit is {most:,}. Join some groups, such as days into months."
        )
    rng = np.random.default_rng(as_seed(random_state))
    evidence = ShareEvidence.of(fitted, batch, posteriors, rng)
    shares = evidence.label_shift.draw(draws, rng)
    audited = np.bincount(batch.group_of[evidence.audited_rows], minlength=batch.n_groups)
    for group in np.flatnonzero(audited).tolist():
        shares[:, group] = evidence.audit(group, shares[:, group].mean(0)).draw(draws, rng)
    for caution in (found := cautions(evidence, audited)):
        warn(caution)
    texts = np.bincount(batch.group_of, batch.weights > 0).astype(int)
    return ClassShares(fitted.classes, batch.groups, texts, audited, found, shares, fitted.taxonomy)
