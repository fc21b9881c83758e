"""From a batch's posteriors to each label's share of its texts, where a text may have several."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from .._data.batch import Batch
from .._data.label_sets import distinct_sets
from .._model.label_shares import draw_audited, draw_unaudited
from .._model.shares import with_unanswered
from .._training.result import FittedModel, HeldOut
from .._utils.messages import listing
from . import share_cautions
from .audit import Audit, cross_fitted, part_of_pool, predicted_by_folds, unscored
from .class_shares import Estimate
from .posterior import Posterior

# Even steps of the angle, on which a proportion has the same variance everywhere.
_EDGES = np.sin(np.linspace(0, np.pi / 2, 6)[1:-1]) ** 2
_PIECE = 2**20  # probabilities that are tallied at once
_FEWEST_TEXTS, _UNLIKELY = 10, 0.01


def label_shares(
    fitted: FittedModel, batch: Batch, posteriors: Iterable[Posterior], draws: int, rng: np.random.Generator
) -> Estimate:
    chunks = [(own.mean.astype(np.float16), own.novelty, own._digests) for own in posteriors]
    proba, novelty, digests = map(np.concatenate, zip(*chunks, strict=True))
    rows, (batch, sets) = fitted.held_out, _on_known_sets(fitted, batch)
    audit = Audit.of(fitted, batch, digests)
    # These are positions in the folds' probabilities, which follow the batch's.
    of_folds = [proba]

    def appended(own: np.ndarray) -> np.ndarray:
        of_folds.append(own.astype(np.float16))
        return np.arange(-len(own), 0) + sum(map(len, of_folds))

    by_folds = predicted_by_folds(fitted, appended)
    proba = np.concatenate(of_folds)[cross_fitted(audit, np.arange(len(batch)), by_folds, rng)]

    members = [np.flatnonzero((batch.group_of == at) & (batch.weights > 0)) for at in range(batch.n_groups)]
    tallies = np.stack([_tally(proba, own, batch.weights) for own in members])
    sizes, totals = tallies[:, 0, 0].sum(-1), tallies[:, 1].sum(-1)
    drawn = draw_unaudited(sizes, totals / sizes[:, None], _by_truth(rows), draws, rng)
    shares, labels = np.median(drawn, 0).astype(float), sets[audit.labels].astype(np.float32)
    n_audited, unasked = np.bincount(batch.group_of[audit.rows], minlength=batch.n_groups), set()
    for group in np.flatnonzero(n_audited):
        own = batch.group_of[audit.rows] == group
        sample = _tally(proba[audit.rows[own]], np.arange(own.sum()), audit.weights[own], labels[own])
        estimate, of_audit = _audited(tallies[group], sample, audit.unanswered, draws, rng)
        asked = sample[0].any(1)
        shares[group, asked], drawn[:, group, asked] = estimate[asked], of_audit[:, asked]
        unasked |= set(fitted.classes[~asked].tolist())

    if not len(audit.rows) and (part := part_of_pool(fitted, batch, digests)):
        shares[0], drawn[:, 0] = _of_project(fitted, part == "whole", tallies[0], draws, rng)
        n_audited[0] = len(rows.rows)

    scored = ~unscored(audit, by_folds)
    cautions = [
        *share_cautions.novelty_caution(batch, novelty, rows),
        *share_cautions.size_caution(batch, sizes[:, None], _FEWEST_TEXTS),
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
    return Estimate(shares, drawn, n_audited, cautions, digests)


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
    sample = _tally(rows.proba, np.arange(len(rows.rows)), rows.worth, rows.labels)
    if is_whole:  # its training texts cannot be told apart, and would be in the wrong strata
        return _audited(
            tally.sum(-1, keepdims=True), sample.sum(-1, keepdims=True), rows.unanswered, draws, rng
        )
    part, of_folds = (
        len(known.rows) / known.n_unlabelled,
        _tally(folds.proba, np.arange(len(folds.rows)), folds.worth),
    )
    pool = _audited(
        tally + of_folds * part * tally[0].sum() / of_folds[0].sum(), sample, rows.unanswered, draws, rng
    )
    table = known.sets[known.labels].astype(float)
    labelled = np.where(np.isnan(table), pool[0], table).mean(0)
    shares, drawn = (own * (1 + part) - labelled * part for own in pool)
    # More may have been found than the sample expects. The draws then keep their spread, around 0.
    return shares.clip(0, 1), (drawn - shares.clip(max=0)).clip(0, 1)


def _on_known_sets(fitted: FittedModel, batch: Batch) -> tuple[Batch, np.ndarray]:
    """The batch's audit as positions in one table of sets, which begins with the model's own."""
    assert fitted.known_rows is not None and fitted.known_rows.sets is not None
    known = fitted.known_rows.sets
    if batch.sets is None:
        return batch, known
    sets, positions = distinct_sets(np.vstack([known, batch.sets]))
    return replace(
        batch, audit=np.where(batch.audit < 0, batch.audit, positions[len(known) + batch.audit])
    ), sets


def _tally(
    proba: np.ndarray, rows: np.ndarray, weights: np.ndarray, labels: np.ndarray | None = None
) -> np.ndarray:
    """``[2, label, stratum]``: Kish's effective number of these rows, and its part with the label.

    Without ``labels``, that part is the one that the probabilities expect.
    """
    size, strata = proba.shape[1], len(_EDGES) + 1
    sums = np.zeros((3, size * strata))
    for piece in np.array_split(rows, 1 + len(rows) * size // _PIECE):
        values = (proba if labels is None else labels)[piece].astype(float)
        cells = np.digitize(proba[piece], _EDGES) + strata * np.arange(size)
        mass = weights[piece, None] * ~np.isnan(values)
        parts = mass, mass * np.nan_to_num(values), mass**2
        sums += [np.bincount(cells.ravel(), part.ravel(), size * strata) for part in parts]
    texts, _, squares = sums = sums.reshape(3, size, strata)
    return sums[:2] * texts.sum(1, keepdims=True) / squares.sum(1, keepdims=True).clip(min=1e-300)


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
