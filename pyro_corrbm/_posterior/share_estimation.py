"""From a batch's posteriors to the posterior of its class shares, and the signs that it may be off."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.stats import betabinom

from .. import _tuned
from .._data.batch import UNAUDITED, Batch
from .._model.shares import draw_stratified, draw_under_label_shift, mixture_weights, normalised, prior_texts
from .._training.result import FittedModel, HeldOut
from .._utils.checks import require_count
from .._utils.messages import listing, warn
from .._utils.randomness import RandomState, as_seed
from .class_shares import ClassShares
from .posterior import Posterior

DRAWS = 1000
MOST_CELLS = 5 * 10**7  # of draws × groups × classes, which take 200 MB
_KEPT_CELLS = 10**7  # of probabilities; a larger batch keeps those of a random sample

# What is worth a warning. None of these moves an estimate.
_ORDINARY_NOVEL, _MANY_NOVEL, _FALSE_ALARMS = 0.05, 0.12, 0.01
_TEXTS_TO_ONE_OF_THE_PRIORS = 10
_LEAST_GAP, _ERRORS = 0.1, 3.0  # a gap in accuracy must pass both, as folds train on fewer rows
_ADVICE = "Label a random sample of the batch, and pass it as the audit."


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
    rows, classes, mix = fitted.held_out, len(fitted.classes), _favoured_mix(fitted)
    kept = np.zeros(len(batch), bool)
    kept[rng.permutation(np.flatnonzero(batch.weights))[: _KEPT_CELLS // classes]] = True
    predicted, novelty, likelihoods = _read(posteriors, mix, kept)
    counts = _effective_counts(batch.group_of, predicted, batch.weights, (batch.n_groups, classes))

    of_rows = _likelihoods(rows.proba, mix)
    held_out = _effective_counts(rows.labels, of_rows.argmax(1), rows.weights, (classes, classes))
    implied = _implied_confusion(likelihoods, batch.weights[kept], of_rows)
    sizes = held_out.sum(1, keepdims=True).clip(min=1)
    worth = 1 / (1 / (_tuned.SHARES_IMPLIED_WORTH * sizes) + 1 / _tuned.SHARES_MOST_IMPLIED_WORTH)
    confusion = worth * implied + (1 if fitted.conformal else _tuned.SHARES_OUT_OF_FOLD_WORTH) * held_out
    shares = draw_under_label_shift(counts, confusion, draws, rng)

    audit = np.flatnonzero(batch.audit != UNAUDITED)
    n_audited = np.bincount(batch.group_of[audit], minlength=batch.n_groups)
    for group in np.flatnonzero(n_audited):
        own = audit[batch.group_of[audit] == group]
        audited = _effective_counts(predicted[own], batch.audit[own], batch.weights[own], confusion.shape)
        within = _small_sample(_audit_prior(confusion, shares[:, group].mean(0)) + audited)
        shares[:, group] = draw_stratified(counts[group], within, draws, rng)

    cautions = [
        *_novelty_caution(batch, novelty, rows),
        *_size_caution(batch, counts),
        *_audit_caution(predicted[audit], batch.audit[audit], held_out),
    ]
    if not n_audited.all():
        cautions += _confusion_cautions(fitted.classes, held_out, implied, len(likelihoods))
        if batch.groups is not None and n_audited.any():
            cautions.append(
                f"No text was audited in the groups {listing(batch.groups[n_audited == 0])}, so their "
                "shares still assume that each class's texts are like its labelled ones."
            )
    for caution in cautions:
        warn(caution)
    n_texts = np.bincount(batch.group_of, batch.weights > 0).astype(int)
    return ClassShares(fitted.classes, batch.groups, n_texts, n_audited, cautions, shares, fitted.taxonomy)


def _read(posteriors: Iterable[Posterior], mix: np.ndarray, kept: np.ndarray) -> Iterator[np.ndarray]:
    """Each text's predicted class, each text's novelty, and the likelihoods of the ``kept`` texts."""
    chunks = []
    for posterior in posteriors:
        likelihoods, (here, kept) = _likelihoods(posterior.mean, mix), np.split(kept, [len(posterior)])
        chunks.append((likelihoods.argmax(1), posterior.novelty, likelihoods[here]))
    return map(np.concatenate, zip(*chunks, strict=True))


def _favoured_mix(fitted: FittedModel) -> np.ndarray:
    """The training shares to a power near 1, since the prior and the temperature scale their pull."""
    rows, shares = fitted.held_out, fitted.training_shares.astype(float)
    weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
    among_rows = np.bincount(rows.labels, weights, len(shares)) + 1e-9

    def loss(power: float) -> float:
        proba = _likelihoods(rows.proba, shares**power / among_rows)
        return (power - 1) ** 2 / 2 - weights @ np.log(proba[np.arange(len(proba)), rows.labels])

    return shares ** minimize_scalar(loss, bounds=(0, 3), method="bounded").x


def _likelihoods(proba: np.ndarray, mix: np.ndarray) -> np.ndarray:
    """The probabilities if all classes were equally common, which are proportional to P(text | class)."""
    return normalised(proba.astype(float).clip(min=1e-30) / mix)


def _implied_confusion(likelihoods: np.ndarray, weights: np.ndarray, stand_ins: np.ndarray) -> np.ndarray:
    """P(predicted | class) as ``[class, predicted]`` if the probabilities are right, which needs no label."""
    classes = likelihoods.shape[1]
    # A batch may lack a class, so the held-out texts join it, with the weight of one text a class.
    worth = np.full(len(stand_ins), classes / max(classes, len(stand_ins)))
    likelihoods, weights = np.vstack([likelihoods, stand_ins]), np.append(weights / weights.mean(), worth)
    (shares,) = mixture_weights(likelihoods.T, weights[None], prior_texts(classes).mean(0)[None])
    confusion = np.zeros((classes, classes))
    np.add.at(confusion, likelihoods.argmax(1), likelihoods * (weights / (likelihoods @ shares))[:, None])
    return normalised(confusion.T)


def _audit_prior(confusion: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """One text's worth of P(class | predicted), ``[predicted, class]``, from the unaudited ``shares``."""
    expected = normalised(normalised(confusion).clip(min=1e-30).T * shares)
    # Texts that have changed may be predicted as anything, so the group's own mix is a part too.
    return expected + _tuned.SHARES_AUDIT_MIX * (shares - expected)


def _small_sample(within: np.ndarray) -> np.ndarray:
    """With the prior's text, a Dirichlet's variance divides by n + 2, where a sample's divides by n − 1.

    So each row's total loses 3, in a way that keeps a small one positive.
    """
    total = within.sum(1, keepdims=True)
    return within * total / (total + 3)


def _effective_counts(
    rows: np.ndarray, columns: np.ndarray, weights: np.ndarray | None, shape: tuple[int, ...]
) -> np.ndarray:
    """A weighted table whose rows each sum to Kish's effective number of texts, (Σw)² / Σw²."""
    weights = np.ones(len(rows)) if weights is None else weights
    mass = np.bincount(rows * shape[1] + columns, weights, shape[0] * shape[1]).reshape(shape)
    return mass * (mass.sum(1) / np.bincount(rows, weights**2, shape[0]).clip(min=1e-300))[:, None]


def _novelty_caution(batch: Batch, novelty: np.ndarray, held_out: HeldOut) -> Iterator[str]:
    ordinary = np.sort(held_out.novelty)
    if not (above := math.floor(_ORDINARY_NOVEL * (len(ordinary) + 1))):
        return
    counted = batch.weights > 0
    texts = np.bincount(batch.group_of, counted)
    novel = np.bincount(batch.group_of, counted & (novelty > ordinary[-above]))
    # The last entry is the whole batch, where small groups may show together what none shows alone.
    texts, novel = np.append(texts, texts.sum()), np.append(novel, novel.sum())
    chance = betabinom.sf(novel - 1, texts, above, len(ordinary) + 1 - above)
    if (many := (novel > _MANY_NOVEL * texts) & (chance < _FALSE_ALARMS / batch.n_groups)).any():
        where, rate = "", novel[-1] / texts[-1]
        if batch.groups is not None and many[:-1].any():
            named = np.flatnonzero(many[:-1])
            where = f" in the groups {listing(batch.groups[named])}"
            rate = novel[named].sum() / texts[named].sum()
        yield (
            f"{rate:.0%} of the texts{where} are novel, where about {_ORDINARY_NOVEL:.0%} is usual. Each "
            "text is counted under some class, so read the most novel ones, and add a class if one is "
            "missing."
        )


def _audit_caution(predicted: np.ndarray, labels: np.ndarray, held_out: np.ndarray) -> Iterator[str]:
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


def _size_caution(batch: Batch, counts: np.ndarray) -> Iterator[str]:
    enough = round(_TEXTS_TO_ONE_OF_THE_PRIORS * prior_texts(counts.shape[1]).sum(1).mean())
    if (small := counts.sum(1).round() < enough).any():
        where = "The batch has" if batch.groups is None else f"The groups {listing(batch.groups[small])} have"
        yield (
            f"{where} the weight of fewer than {enough} texts, so the prior pulls the estimates towards "
            "equal shares. Go by the intervals."
        )


def _confusion_cautions(
    classes: np.ndarray, held_out: np.ndarray, implied: np.ndarray, n_texts: int
) -> Iterator[str]:
    rows = held_out.sum(1)
    if not rows.all():
        yield (
            f"No labelled text of the classes {listing(classes[rows == 0])} was held out, so "
            f"their errors are unknown and the intervals may be too narrow. {_ADVICE}"
        )
    if not rows.any():
        return
    found, expected = held_out.trace() / rows.sum(), rows @ implied.diagonal() / rows.sum()
    error = math.sqrt(expected * (1 - expected) * (1 / rows.sum() + 1 / n_texts))
    if abs(found - expected) > max(_LEAST_GAP, _ERRORS * error):
        yield (
            f"The classifier is right on {found:.0%} of the labelled texts, but expects {expected:.0%} on "
            "these. So the two differ within the classes, as when label_next chose the labelled ones, and "
            f"the shares may be off. {_ADVICE}"
        )
