"""From a batch's summary to the posterior of its class shares."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import nn

from .. import _tuned
from .._data.batch import refuse_uncounted
from .._features.feature_map import INTERCEPT
from .._model.shares import (
    draw_stratified,
    draw_under_label_shift,
    less_labelled,
    mixture_weights,
    normalised,
    prior_texts,
    shift_variances,
    with_unanswered,
)
from .._training.result import WITHOUT_ROWS, FittedModel, HeldOut
from .._utils.checks import require_count
from .._utils.messages import listing, warn
from .._utils.randomness import RandomState, as_seed
from . import share_cautions
from .audit import Audit, cross_fitted, has_unknown_training_texts, part_of_pool, predicted_by_folds, unscored
from .checked_shares import with_checks
from .class_shares import ClassShares, Estimate
from .label_shares import label_shares
from .share_strata import favoured_mix, likelihoods, weighted_table
from .share_summary import COPIES, WEIGHT, ShareSummary, model_number

DRAWS = 1000
MOST_CELLS = 5 * 10**7  # of draws × groups × classes, which take 200 MB


class Drawn(NamedTuple):
    shares: np.ndarray  # [group, class]
    draws: np.ndarray  # [draw, group, class]


def require_few_groups(fitted: FittedModel, n_groups: int, draws: int) -> None:
    require_count("draws", draws)
    if n_groups > (most := MOST_CELLS // (int(draws) * len(fitted.classes))):
        raise ValueError(
            f"There are {n_groups:,} groups, and with {len(fitted.classes):,} classes and {draws:,} "
            f"draws the limit is {most:,}. Join some groups, such as days into months."
        )


def estimate_shares(
    fitted: FittedModel, summary: ShareSummary, draws: int = DRAWS, random_state: RandomState = 0
) -> ClassShares:
    if summary.terms.model != model_number(fitted):
        raise ValueError(
            "This summary is from another classifier. Pass it to the one that made it. A copy is another "
            "once it has been conformalized, or saved without its rows."
        )
    if not summary.n_rows:
        raise ValueError("There are no texts.")
    require_few_groups(fitted, summary.n_groups, draws)
    audit, groups = summary.records.audit if summary.has_audit else None, None
    refuse_uncounted(summary.groups, summary.sums[:, COPIES], audit)
    if summary.groups is not None:
        groups, positions = summary.groups.in_order()
        summary = summary.regrouped(positions, len(groups))

    are_exclusive, rng = fitted.threshold is None, np.random.default_rng(as_seed(random_state))
    estimator = _exclusive_shares if are_exclusive else label_shares
    estimate = estimator(fitted, summary, groups, draws, rng)
    shares, drawn, n_audited, cautions = with_checks(fitted, summary, estimate, rng)
    if not n_audited.all() and has_unknown_training_texts(fitted, summary.records.digest):
        cautions.append(
            "These texts include training texts, which the model gets right too easily. Give their labels "
            f"as the audit. {WITHOUT_ROWS}"
        )
    if groups is not None and n_audited.any() and not n_audited.all():
        cautions.append(
            f"No text was audited in the groups {listing(groups[n_audited == 0])}, so their shares "
            "still assume that each class's texts are like its labelled ones."
        )
    for caution in cautions:
        warn(caution)
    return ClassShares(
        fitted.classes,
        groups,
        summary.sums[:, COPIES].astype(int),
        n_audited,
        cautions,
        shares,
        drawn,
        fitted.taxonomy,
        are_exclusive,
        fitted.held_out.is_ordered,
    )


def _exclusive_shares(
    fitted: FittedModel, summary: ShareSummary, groups: pd.Index | None, draws: int, rng: np.random.Generator
) -> Estimate:
    rows, classes, mix = fitted.held_out, len(fitted.classes), favoured_mix(fitted)
    records, audit = summary.records, Audit.of(fitted, summary)
    by_folds = predicted_by_folds(fitted, lambda proba: likelihoods(proba, mix).argmax(1))
    predicted = cross_fitted(summary, audit, records.proba.argmax(1), by_folds, rng)
    shape = summary.n_groups, classes
    counts = summary.effective(weighted_table(records.group, predicted, records.sums[:, WEIGHT], shape))

    of_rows = likelihoods(rows.proba, mix)
    copies, weights = summary.sample * records.sums[:, [COPIES, WEIGHT]].T
    weights = weights * copies.sum() / (weights.sum() or 1)  # a row counts 1 on average
    held_out = _effective_counts(rows.labels, of_rows.argmax(1), rows.weights, (classes, classes))
    implied = _implied_confusion(records.proba[weights > 0], weights[weights > 0], of_rows)
    sizes = held_out.sum(1, keepdims=True).clip(min=1)
    worth = 1 / (1 / (_tuned.SHARES_IMPLIED_WORTH * sizes) + 1 / _tuned.SHARES_MOST_IMPLIED_WORTH)
    confusion = worth * implied + (1 if fitted.conformal else _tuned.SHARES_OUT_OF_FOLD_WORTH) * held_out
    mismatch = _mismatch(fitted, mix)
    if part := None if len(audit.rows) else part_of_pool(fitted, summary):
        estimate = _of_project(
            fitted, part == "whole", counts, by_folds, mismatch, held_out, confusion, draws, rng
        )
    else:
        trusted = counts if fitted.conformal else _discounted(counts, mismatch)
        estimate = _unaudited(fitted, trusted, held_out, confusion, draws, rng)

    for group in np.unique(records.group[audit.rows]):
        own = records.group[audit.rows] == group
        strata, labels = predicted[audit.rows[own]], audit.labels[own]
        sample = _effective_counts(strata, labels, audit.weights[own], confusion.shape)
        trained = np.mean(audit.training_text[audit.rows[own]] >= 0)
        others = _discounted((counts[[group]] - sample.sum(1)).clip(min=0), mismatch * trained**2)
        shares, drawn = _from_sample(others, sample, confusion, estimate.shares[group], draws, rng)
        estimate.shares[group] = shares[0]
        estimate.draws[:, group] = with_unanswered(drawn[:, 0], audit.unanswered, rng)

    n_audited = np.bincount(records.group[audit.rows], minlength=summary.n_groups)
    n_audited += bool(part) * len(rows.labels)
    scored = ~unscored(audit, by_folds)
    cautions = [
        *share_cautions.novelty_caution(fitted, summary, groups),
        *share_cautions.size_caution(groups, counts),
        *share_cautions.audit_caution(predicted[audit.rows[scored]], audit.labels[scored], held_out),
    ]
    if not n_audited.all():
        cautions += share_cautions.confusion_cautions(fitted.classes, held_out, implied, copies.sum() or 1)
    return Estimate(*estimate, n_audited, cautions)


def _unaudited(
    fitted: FittedModel,
    counts: np.ndarray,
    held_out: np.ndarray,
    confusion: np.ndarray,
    draws: int,
    rng: np.random.Generator,
) -> Drawn:
    """The held-out rows audit a share that has not moved. If it has, only their confusion carries over."""
    shifted = draw_under_label_shift(counts, confusion, draws, rng, held_out.sum(1))
    estimate, rows = Drawn(shifted.mean(0, dtype=float), shifted), fitted.held_out
    if not len(rows.labels):
        return estimate
    sample = _as_sample(rows, held_out)
    unshifted = _unshifted(fitted, counts, sample, confusion, draws, rng)
    mix, rates = normalised(sample.sum(1) + prior_texts(len(sample)).mean(0)), normalised(confusion)
    slope = (rates.diagonal() - mix @ rates) / (1 - mix)
    quantiles = np.append(rng.random(draws), 0.5)  # for the draws, and last for the estimate
    for group, own in enumerate(counts):
        pooled = (own + sample.sum(0) + 0.5) / (own.sum() + sample.sum() + 1)
        noise = pooled * (1 - pooled) * (1 / own.sum() + 1 / sample.sum())
        change, start = normalised(own) - normalised(sample.sum(0)), unshifted.shares[group]
        variances, step = (
            shift_variances(change, noise, slope, mix, quantiles),
            estimate.shares[group] - start,
        )
        # Draws that spread further than the median shift show a weak classifier, and lean to equal shares.
        # The estimate follows them only in part, and only the way that the predictions have moved.
        part = variances[-1] / shifted[:, group].var(0).clip(min=1e-12)
        estimate.shares[group] = normalised(start + step * np.where(part >= 1, 1, part * (step * change > 0)))
        estimate.draws[:, group] = normalised(
            np.where(variances[:-1] > 0, shifted[:, group], unshifted.draws[:, group])
        )
    return estimate


def _unshifted(
    fitted: FittedModel,
    counts: np.ndarray,
    sample: np.ndarray,
    confusion: np.ndarray,
    draws: int,
    rng: np.random.Generator,
) -> Drawn:
    """The shares of a source of which the held-out rows are a random sample."""
    mix = fitted.training_shares.astype(float)
    shares, drawn = _from_sample(counts, sample.T, confusion, mix, draws, rng)
    return Drawn(shares, with_unanswered(drawn, fitted.held_out.unanswered, rng))


def _as_sample(rows: HeldOut, held_out: np.ndarray) -> np.ndarray:
    """``[class, predicted]``, weighted across the classes and not only within each."""
    sizes = _effective_counts(np.zeros_like(rows.labels), rows.labels, rows.weights, (1, len(held_out))).T
    return held_out * sizes / held_out.sum(1, keepdims=True).clip(min=1e-30)


def _of_project(
    fitted: FittedModel,
    is_whole: bool,
    counts: np.ndarray,
    by_folds: np.ndarray,
    mismatch: float,
    held_out: np.ndarray,
    confusion: np.ndarray,
    draws: int,
    rng: np.random.Generator,
) -> Drawn:
    """The choice of texts drains a pool of some classes, so its rest is the whole pool less the labels."""
    known, classes = fitted.known_rows, len(held_out)
    assert known is not None and known.random is not None and known.n_unlabelled
    has_class = known.labels >= 0
    chosen = np.where(by_folds >= 0, by_folds, known.labels)[has_class & ~known.random]
    labelled = np.bincount(known.labels[has_class], minlength=classes) / known.n_unlabelled
    if is_whole:  # the model gives its training texts their own labels, by and large
        counts = (counts - labelled * counts.sum() / (1 + labelled.sum())).clip(min=0)
    others = counts + np.bincount(chosen, minlength=classes) * counts.sum() / known.n_unlabelled
    sample = _as_sample(fitted.held_out, held_out)
    pool = _unshifted(fitted, _discounted(others, mismatch), sample, confusion, draws, rng)
    return pool if is_whole else Drawn(*less_labelled(*pool, labelled))


def _implied_confusion(of_texts: np.ndarray, weights: np.ndarray, stand_ins: np.ndarray) -> np.ndarray:
    """P(predicted | class) as ``[class, predicted]`` if the likelihoods are right, which needs no label."""
    classes = of_texts.shape[1]
    # A batch may lack a class, so the held-out texts join it, with the weight of one text a class.
    worth = np.full(len(stand_ins), classes / max(classes, len(stand_ins)))
    of_texts, weights = np.vstack([of_texts, stand_ins]), np.append(weights, worth)
    (shares,) = mixture_weights(of_texts.T, weights[None], prior_texts(classes).mean(0)[None])
    confusion = np.zeros((classes, classes))
    np.add.at(confusion, of_texts.argmax(1), of_texts * (weights / (of_texts @ shares))[:, None])
    return normalised(confusion.T)


def _from_sample(
    others: np.ndarray,
    sample: np.ndarray,
    confusion: np.ndarray,
    shares: np.ndarray,
    draws: int,
    rng: np.random.Generator,
) -> Drawn:
    """From a labelled ``sample``, ``[predicted, class]``, and the ``others``' counts, ``[group, predicted]``.

    Each stratum has one text's worth of prior, from the ``confusion`` and a first guess at the ``shares``.
    """
    within = sample + normalised(normalised(confusion).clip(min=1e-30).T * shares)
    counts = others + sample.sum(1)
    # A class that the sample lacks may be anywhere, whatever the model says. This widens the draws alone.
    unseen = normalised(counts.sum(0))[:, None] * prior_texts(len(shares)).mean(0)
    drawn = draw_stratified(counts, _small_sample(within + unseen), draws, rng)
    return Drawn(normalised(counts @ normalised(within)), drawn)


def _small_sample(within: np.ndarray) -> np.ndarray:
    """With the prior's text, a Dirichlet's variance divides by n + 2, where a sample's divides by n − 1.

    So each row's total loses 3, in a way that keeps a small one positive.
    """
    total = within.sum(1, keepdims=True)
    return within * total / (total + 3)


def _mismatch(fitted: FittedModel, mix: np.ndarray) -> float:
    """How far the final head's predicted classes differ from the folds', as the inverse of a count of texts.

    A class's last row moves its odds by 1/n, and with them the texts wrongly given to it. The intercepts
    differ too, which for a weak model can move every text across the border.
    """
    rows = fitted.out_of_fold
    if fitted.is_fine_tuned or not len(rows.labels):
        return 0.0
    centre = nn.functional.pad(torch.tensor([[INTERCEPT]]), (fitted.pair.context.n_features - 1, 0))
    logs = np.log(rows.proba.clip(min=1e-30) / mix)
    moved = logs - logs.mean(0) + np.log(fitted.logit_posterior(centre).mean().numpy().clip(min=1e-30) / mix)
    predicted = logs.argmax(1)
    before, after, wrong, sizes = (
        np.bincount(classes, minlength=len(mix))
        for classes in (predicted, moved.argmax(1), predicted[predicted != rows.labels], rows.labels)
    )
    squares = np.square(wrong / sizes.clip(min=1)) + np.square(after - before)
    return float(np.sum(squares / (before + 0.5)) / len(predicted) / (len(mix) - 1))


def _discounted(counts: np.ndarray, mismatch: float) -> np.ndarray:
    return counts / (1 + mismatch * counts.sum(-1, keepdims=True))


def _effective_counts(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray | None, shape: tuple[int, ...]
) -> np.ndarray:
    """A weighted table whose rows each sum to Kish's effective number of texts, (Σw)² / Σw²."""
    weights = np.ones(len(rows)) if weights is None else weights
    mass = weighted_table(rows, columns, weights, shape)
    return (mass * (mass.sum(1) / np.bincount(rows, weights**2, shape[0]).clip(min=1e-300))[:, None]).round(6)
