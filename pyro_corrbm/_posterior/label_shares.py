"""From a batch's summary to each label's share of its texts, where a text may have several."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from .._data.label_sets import distinct_sets
from .._model.label_shares import draw_audited, draw_unaudited
from .._model.shares import with_unanswered
from .._training.result import FittedModel, HeldOut
from .._utils.messages import listing
from . import share_cautions
from .audit import Audit, cross_fitted, part_of_pool, predicted_by_folds, unscored
from .class_shares import Estimate
from .share_strata import band_sums, compact, mass_by_stratum
from .share_summary import WEIGHT, ShareSummary

_FEWEST_TEXTS, _UNLIKELY = 10, 0.01


def label_shares(
    fitted: FittedModel, summary: ShareSummary, groups: pd.Index | None, draws: int, rng: np.random.Generator
) -> Estimate:
    rows, (summary, sets) = fitted.held_out, _on_known_sets(fitted, summary)
    records, audit = summary.records, Audit.of(fitted, summary)
    # These are positions in the folds' probabilities, which follow the records'.
    of_folds = [records.proba]

    def appended(own: np.ndarray) -> np.ndarray:
        of_folds.append(compact(own, None))
        return np.arange(-len(own), 0) + sum(map(len, of_folds))

    by_folds = predicted_by_folds(fitted, appended)
    proba = np.concatenate(of_folds)[cross_fitted(summary, audit, np.arange(len(records.row)), by_folds, rng)]

    mass = mass_by_stratum(proba, records.sums[:, WEIGHT], records.group, summary.n_groups, are_sets=True)
    tallies = summary.effective(mass)
    sizes, totals = tallies[:, 0, 0].sum(-1), tallies[:, 1].sum(-1)
    drawn = draw_unaudited(sizes, totals / sizes[:, None], _by_truth(rows), draws, rng)
    shares, labels = np.median(drawn, 0).astype(float), sets[audit.labels].astype(np.float32)
    n_audited, unasked = np.bincount(records.group[audit.rows], minlength=summary.n_groups), set()
    for group in np.flatnonzero(n_audited):
        own = records.group[audit.rows] == group
        sample = _tally(proba[audit.rows[own]], audit.weights[own], labels[own])
        estimate, of_audit = _audited(tallies[group], sample, audit.unanswered, draws, rng)
        asked = sample[0].any(1)
        shares[group, asked], drawn[:, group, asked] = estimate[asked], of_audit[:, asked]
        unasked |= set(fitted.classes[~asked].tolist())

    if not len(audit.rows) and (part := part_of_pool(fitted, summary)):
        shares[0], drawn[:, 0] = _of_project(fitted, part == "whole", tallies[0], draws, rng)
        n_audited[0] = len(rows.rows)

    scored = ~unscored(audit, by_folds)
    cautions = [
        *share_cautions.novelty_caution(fitted, summary, groups),
        *share_cautions.size_caution(groups, sizes[:, None], _FEWEST_TEXTS),
        *_blank_caution(labels, rows),
        *_mismatch_caution(labels[scored], proba[audit.rows[scored]].astype(float), rows),
    ]
    if unasked:
        cautions.append(
            f"The audit did not ask about the labels {listing(sorted(unasked))} in every group. There, their "
            "shares assume that each one's texts are like its labelled ones."
        )
    if not n_audited.all() and len(unseen := fitted.classes[~(rows.labels == 1).any(0)]):
        cautions.append(share_cautions.unscored_classes(unseen))
    return Estimate(shares, drawn, n_audited, cautions)


def _audited(
    tally: np.ndarray, sample: np.ndarray, unanswered: float, draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    shares, drawn = draw_audited(
        tally[0], tally[1] / tally[0].clip(min=1e-30), sample[0], sample[1], draws, rng
    )
    return shares, with_unanswered(np.stack([drawn, 1 - drawn], -1), unanswered, rng)[..., 0]


def _of_project(
    fitted: FittedModel, is_whole: bool, tally: np.ndarray, draws: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A labelling project's sample audits its whole pool, and the rest is the whole less the labels."""
    known, rows, folds = fitted.known_rows, fitted.held_out, fitted.out_of_fold
    assert known is not None and known.sets is not None and known.n_unlabelled
    sample = _tally(rows.proba, rows.worth, rows.labels)
    if is_whole:  # its training texts cannot be told apart, and would be in the wrong strata
        return _audited(
            tally.sum(-1, keepdims=True), sample.sum(-1, keepdims=True), rows.unanswered, draws, rng
        )
    part, of_folds = len(known.rows) / known.n_unlabelled, _tally(folds.proba, folds.worth)
    pool = _audited(
        tally + of_folds * part * tally[0].sum() / of_folds[0].sum(), sample, rows.unanswered, draws, rng
    )
    table = known.sets[known.labels].astype(float)
    labelled = np.where(np.isnan(table), pool[0], table).mean(0)
    shares, drawn = (own * (1 + part) - labelled * part for own in pool)
    # More may have been found than the sample expects. The draws then keep their spread, around 0.
    return shares.clip(0, 1), (drawn - shares.clip(max=0)).clip(0, 1)


def _on_known_sets(fitted: FittedModel, summary: ShareSummary) -> tuple[ShareSummary, np.ndarray]:
    """The audit as positions in one table of sets, which begins with the model's own."""
    assert fitted.known_rows is not None and fitted.known_rows.sets is not None
    known, audit = fitted.known_rows.sets, summary.records.audit.copy()
    sets, positions = distinct_sets(np.vstack([known, summary.sets]))
    audit[audit >= 0] = positions[len(known) + audit[audit >= 0]]
    return replace(summary, records=summary.records._replace(audit=audit)), sets


def _tally(proba: np.ndarray, weights: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
    """``[2, label, stratum]``: Kish's effective number of these rows, and its part with the label.

    Without ``labels``, that part is the one that the probabilities expect.
    """
    (sums,) = band_sums(proba, proba if labels is None else labels, weights, np.zeros(len(proba), int), 1)
    texts, _, squares = sums
    return (sums[:2] * (texts.sum(1) / squares.sum(1).clip(min=1e-300))[:, None]).round(6)


def _by_truth(rows: HeldOut) -> np.ndarray:
    """``[lacks or has, (texts, their summed probability), label]``."""
    return np.array(
        [[rows.worth @ ((rows.labels == truth) * own) for own in (1, rows.proba)] for truth in (0, 1)]
    )


def _blank_caution(labels: np.ndarray, rows: HeldOut) -> Iterator[str]:
    without = np.sum(~(rows.labels == 1).any(1)) / max(1, len(rows.rows))
    if (labels == 1).any(1).all() and (1 - without) ** len(labels) < _UNLIKELY:
        yield (
            f"Every audited text has a label, though {without:.0%} of the labelled texts have none. If those "
            "were left blank, they count as not audited, and the shares are too high. Give each of them []."
        )


def _mismatch_caution(labels: np.ndarray, proba: np.ndarray, rows: HeldOut) -> Iterator[str]:
    """Labels that are matched to the wrong texts are no likelier on their own text than on any other."""
    if not (len(labels) and len(rows.rows)):
        return
    (found, chance), (usual, blind) = (_lift(*own) for own in ((labels, proba), (rows.labels, rows.proba)))
    if found - chance < (usual - blind) / 3 and usual - blind > 3 * 0.5 / np.sqrt(1 + np.nansum(labels)):
        yield (
            f"The audit's labels have a mean probability of only {found:.0%}, against {usual:.0%} for the "
            "classifier's own. Check that each is matched to its text; a Series is matched by its index."
        )


def _lift(labels: np.ndarray, proba: np.ndarray) -> tuple[float, float]:
    """The given labels' mean probability, on their own texts and on any."""
    given = labels == 1
    return proba[given].sum() / max(1, given.sum()), given.sum(0) @ proba.mean(0) / max(1, given.sum())
