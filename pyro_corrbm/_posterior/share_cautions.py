"""The signs that an estimate of class shares may be off. None of them moves it."""

import math
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import betabinom

from .._model.shares import prior_texts
from .._training.result import FittedModel
from .._utils.messages import listing
from .share_summary import COPIES, NOVEL, ORDINARY_NOVEL, ShareSummary, novel_rank

_MANY_NOVEL, _FALSE_ALARMS = 0.12, 0.01
_TEXTS_TO_ONE_OF_THE_PRIORS = 10
_LEAST_GAP, _ERRORS = 0.1, 3.0  # a gap in accuracy must pass both, as folds train on fewer rows
_ADVICE = "Label a random sample of the batch, and pass it as the audit."


def novelty_caution(fitted: FittedModel, summary: ShareSummary, groups: pd.Index | None) -> Iterator[str]:
    if not (above := novel_rank(fitted)):
        return
    texts, novel = summary.sums[:, [COPIES, NOVEL]].T
    # The last entry is the whole batch, where small groups may show together what none shows alone.
    texts, novel = np.append(texts, texts.sum()), np.append(novel, novel.sum())
    chance = betabinom.sf(novel - 1, texts, above, len(fitted.held_out.novelty) + 1 - above)
    if (many := (novel > _MANY_NOVEL * texts) & (chance < _FALSE_ALARMS / summary.n_groups)).any():
        where, rate = "", novel[-1] / texts[-1]
        if groups is not None and many[:-1].any():
            named = np.flatnonzero(many[:-1])
            where = f" in the groups {listing(groups[named])}"
            rate = novel[named].sum() / texts[named].sum()
        yield (
            f"{rate:.0%} of the texts{where} are novel, where about {ORDINARY_NOVEL:.0%} is usual. Each "
            "text is counted under some class, so read the most novel ones, and add a class if one is "
            "missing."
        )


def audit_caution(predicted: np.ndarray, labels: np.ndarray, held_out: np.ndarray) -> Iterator[str]:
    """Labels that are matched to the wrong texts agree with the predicted classes only by chance."""
    if not (len(labels) and held_out.any()):
        return
    chance = np.bincount(predicted, minlength=len(held_out))[labels].mean() / len(labels)
    found, usual = np.mean(predicted == labels), held_out.trace() / held_out.sum()
    if found < (2 * chance + usual) / 3 and usual - found > _ERRORS * 0.5 / math.sqrt(len(labels)):
        yield (
            f"The classifier agrees with only {found:.0%} of the audit's labels, against {usual:.0%} of its "
            "own. Check that each label is matched to its text; a Series is matched by its index."
        )


def size_caution(groups: pd.Index | None, counts: np.ndarray, enough: int | None = None) -> Iterator[str]:
    enough = enough or round(_TEXTS_TO_ONE_OF_THE_PRIORS * prior_texts(counts.shape[1]).sum(1).mean())
    if (small := counts.sum(1).round() < enough).any():
        where = "The batch has" if groups is None else f"The groups {listing(groups[small])} have"
        yield (
            f"{where} the weight of fewer than {enough} texts, so the prior has a large say in the "
            "estimates. Go by the intervals."
        )


def unscored_classes(classes: np.ndarray) -> str:
    return (
        f"No labelled text of the classes {listing(classes)} was held out, so their errors are unknown and "
        f"the intervals may be too narrow. {_ADVICE}"
    )


def confusion_cautions(
    classes: np.ndarray, held_out: np.ndarray, implied: np.ndarray, n_texts: float
) -> Iterator[str]:
    rows = held_out.sum(1)
    if not rows.all():
        yield unscored_classes(classes[rows == 0])
    if not rows.any():
        return
    found, expected = held_out.trace() / rows.sum(), rows @ implied.diagonal() / rows.sum()
    error = math.sqrt(expected * (1 - expected) * (1 / rows.sum() + 1 / n_texts))
    if abs(found - expected) > max(_LEAST_GAP, _ERRORS * error):
        yield (
            f"The classifier is right on {found:.0%} of the labelled texts, but expects {expected:.0%} on "
            "these. So the two differ within the classes, and "
            f"the shares may be off. {_ADVICE}"
        )
