"""Signs that the assumption behind a batch's shares does not hold."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from scipy.stats import betabinom

from .._model.shares import prior_texts
from .._utils.messages import listing
from .share_evidence import ShareEvidence

_ADVICE = "Label a random sample of the batch, and pass it as the audit."
_ORDINARY_NOVEL, _MANY_NOVEL = 0.05, 0.12
_FALSE_ALARMS = 0.01
_TEXTS_TO_ONE_OF_THE_PRIORS = 10
# A gap in accuracy must pass both. Folds train on fewer rows, which explains a few points.
_LEAST_GAP, _ERRORS = 0.1, 3.0


def cautions(evidence: ShareEvidence, audited: np.ndarray) -> list[str]:
    """``audited`` counts each group's audited texts."""
    found = [*_of_novelty(evidence), *_of_small_groups(evidence), *_of_the_audit(evidence)]
    if not audited.all():
        found += _of_held_out_rows(evidence)
    if audited.any() and not audited.all():
        assert evidence.batch.groups is not None
        found.append(
            f"No text was audited in the groups {listing(evidence.batch.groups[audited == 0])}, so their "
            "shares still assume that each class's texts are like its labelled ones."
        )
    return found


def _of_novelty(evidence: ShareEvidence) -> Iterator[str]:
    batch, ordinary = evidence.batch, np.sort(evidence.fitted.held_out.novelty)
    if not (above := math.floor(_ORDINARY_NOVEL * (len(ordinary) + 1))):
        return
    counted = batch.weights > 0
    texts = np.bincount(batch.group_of, counted)
    novel = np.bincount(batch.group_of, counted & (evidence.novelty > ordinary[-above]))
    # The last entry is the whole batch, where small groups may show together what none shows alone.
    texts, novel = np.append(texts, texts.sum()), np.append(novel, novel.sum())
    chance = betabinom.sf(novel - 1, texts, above, len(ordinary) + 1 - above)
    if (many := (novel > _MANY_NOVEL * texts) & (chance < _FALSE_ALARMS / batch.n_groups)).any():
        where, rate = "", novel[-1] / texts[-1]
        if batch.groups is not None and many[:-1].any():
            named = np.flatnonzero(many[:-1])
            where, rate = (
                f" in the groups {listing(batch.groups[named])}",
                novel[named].sum() / texts[named].sum(),
            )
        yield (
            f"{rate:.0%} of the texts{where} are novel, where about {_ORDINARY_NOVEL:.0%} is usual. Each "
            "text is counted under some class, so read the most novel ones, and add a class if one is "
            "missing."
        )


def _of_the_audit(evidence: ShareEvidence) -> Iterator[str]:
    """Labels that are matched to the wrong texts agree with the calls only by chance."""
    rows, held_out = evidence.audited_rows, evidence.held_out
    if not (len(rows) and held_out.any()):
        return
    calls, labels = evidence.calls[rows], evidence.batch.audit[rows]
    chance = np.bincount(calls, minlength=len(held_out))[labels].mean() / len(rows)
    found, usual = np.mean(calls == labels), held_out.trace() / held_out.sum()
    if found < (2 * chance + usual) / 3 and usual - found > _ERRORS * 0.5 / math.sqrt(len(rows)):
        yield (
            f"The classifier agrees with only {found:.0%} of the audit's labels, against {usual:.0%} of its "
            "own. Check that each label is matched to its text; a Series is matched by its index."
        )


def _of_small_groups(evidence: ShareEvidence) -> Iterator[str]:
    calls, groups = evidence.label_shift.calls, evidence.batch.groups
    enough = round(_TEXTS_TO_ONE_OF_THE_PRIORS * prior_texts(calls.shape[1]).sum(1).mean())
    if (small := calls.sum(1).round() < enough).any():
        where = "The batch has" if groups is None else f"The groups {listing(groups[small])} have"
        yield (
            f"{where} the weight of fewer than {enough} texts, so the prior pulls the estimates towards "
            "equal shares. Go by the intervals."
        )


def _of_held_out_rows(evidence: ShareEvidence) -> Iterator[str]:
    rows, implied = evidence.held_out.sum(1), evidence.implied.diagonal()
    if not rows.all():
        yield (
            f"No labelled text of the classes {listing(evidence.fitted.classes[rows == 0])} was held out, so "
            f"their errors are unknown and the intervals may be too narrow. {_ADVICE}"
        )
    if not rows.any():
        return
    found, expected = evidence.held_out.trace() / rows.sum(), rows @ implied / rows.sum()
    error = math.sqrt(expected * (1 - expected) * (1 / rows.sum() + 1 / len(evidence.kept)))
    if abs(found - expected) > max(_LEAST_GAP, _ERRORS * error):
        yield (
            f"The classifier is right on {found:.0%} of the labelled texts, but expects {expected:.0%} on "
            "these. So the two differ within the classes, as when label_next chose the labelled ones, and "
            f"the shares may be off. {_ADVICE}"
        )
