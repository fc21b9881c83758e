"""Thresholds from predictions for rows that the model was not trained on."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import betabinom, binom

from .._core.runs import without_dips
from .._training.result import HeldOut
from .._utils.checks import require_count, require_level
from .._utils.messages import listing, warn
from ..metrics._calibration import risk_curve
from .abstention import confident_threshold

# A class is rare if it has under this share of the average class's calibration rows.
_RARE = 0.25
_SHORTFALL = 0.1  # of a rare class's coverage, past which it is named
_TESTS = 100  # about so many thresholds are tested


class Steps(NamedTuple):
    """A threshold for every level: each of the ``values`` reaches the level beside it."""

    levels: np.ndarray
    values: np.ndarray

    def at(self, level: float) -> float:
        """The least value that reaches the level; infinite if none does."""
        return float(self.values[self.levels >= level - 1e-12].min(initial=math.inf))


def _quantile_steps(scores: np.ndarray, weights: np.ndarray, count: int) -> Steps:
    """With a score and an equal weight for each text, a level's is the ⌈(count + 1)·level⌉-th smallest."""
    order = np.argsort(scores)
    return Steps(np.cumsum(weights[order]) / (weights.sum() or 1) * count / (count + 1), scores[order])


def conformal_steps(held_out: HeldOut, per_class: bool) -> list[Steps]:
    """For each class, or one for all. There a text's labels share its weight (Angelopoulos et al., 2024)."""
    texts, labels, scores = _true_labels(held_out)
    weights = held_out.worth[texts] / (1 if per_class else np.bincount(texts)[texts])
    groups = [labels == k for k in range(held_out.proba.shape[1])] if per_class else [labels >= 0]
    found = [_quantile_steps(scores[own], weights[own], len(np.unique(texts[own]))) for own in groups]
    for levels, _ in found if held_out.reused else ():
        # A search keeps what did well on these rows, by about a standard error, so the sets give that back.
        levels[:-1] -= np.sqrt(levels * (1 - levels) / len(np.unique(texts)))[:-1]
    return found


def novelty_steps(held_out: HeldOut) -> Steps:
    return _quantile_steps(held_out.novelty, held_out.worth, len(held_out.novelty))


def abstention_steps(held_out: HeldOut) -> Steps:
    """The levels are accuracies."""
    sure, right, worth = held_out.answers
    if not len(sure):
        return Steps(np.empty(0), np.empty(0))
    curve = risk_curve(sure, right, worth / worth.mean())
    # Counting one more error keeps a short lucky run from passing.
    risk = (curve["risk"] * curve["count"] + 1) / (curve["count"] + 1)
    return Steps(1 - risk.to_numpy(), curve["threshold"].to_numpy())


def error_curve(held_out: HeldOut) -> np.ndarray:
    """The lines that :func:`confident_threshold` takes."""
    curve = _counted_errors(held_out)
    if held_out.reused:
        curve[:, 2] = _unflattered(curve[:, 2], curve[:, 1])
    return curve


def _unflattered(errors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """One standard error more, as for the sets."""
    return errors + np.sqrt(errors * (1 - errors / counts.clip(min=1)).clip(min=0))


def _counted_errors(held_out: HeldOut) -> np.ndarray:
    top, right, worth = held_out.answers
    totals = pd.DataFrame(worth[:, None] * np.c_[np.ones(len(top)), ~right, 1 - top]).groupby(top).sum()
    curve = totals[::-1].cumsum().reset_index().to_numpy(float, copy=True)
    return curve[:: -max(1, len(curve) // _TESTS)][::-1]


def _true_labels(held_out: HeldOut) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each label that a text has: the text, the class, and the conformal score."""
    labels = held_out.labels
    texts, classes = (np.arange(len(labels)), labels) if labels.ndim == 1 else np.nonzero(labels == 1)
    return texts, classes, 1 - _scored(held_out, held_out.proba)[texts, classes]


def _scored(held_out: HeldOut, values: np.ndarray) -> np.ndarray:
    return without_dips(values) if held_out.is_ordered else values


def _rows_needed(level: float) -> int:
    return math.ceil(level / (1 - level) - 1e-9)


def conformal_sets(
    held_out: HeldOut, proba: np.ndarray, classes: np.ndarray, level: float, per_class: bool
) -> np.ndarray:
    require_level("level", level)
    limits = np.array([steps.at(level) for steps in conformal_steps(held_out, per_class)])
    if np.isinf(limits).any():
        which = f"the classes {listing(classes[np.isinf(limits)])}" if per_class else "all classes"
        warn(
            f"Too few calibration rows: level {level} needs {_rows_needed(level)}"
            f"{' of each class' if per_class else ''}, so every set holds {which}."
        )
    elif not per_class:
        _, labels, scores = _true_labels(held_out)
        _warn_of_rare_classes(labels, scores <= limits, classes, level)
    return _scored(held_out, 1 - _scored(held_out, proba) <= limits)  # limits by class could leave a gap


def _warn_of_rare_classes(labels: np.ndarray, covered: np.ndarray, classes: np.ndarray, level: float) -> None:
    rows, hits = (np.bincount(labels, counted, len(classes)) for counted in (None, covered))
    if (missed := (rows < _RARE * rows.mean()) & (hits < (level - _SHORTFALL) * (rows + 1))).any():
        warn(
            f"The sets hold the label on average, but may seldom hold these classes, which have few or no "
            f"calibration rows: {listing(classes[missed])}. Label more texts of them, or ask for sets per "
            "class (per_class=True, or --per-class)."
        )


def novelty_threshold(held_out: HeldOut, false_alarm_rate: float) -> float:
    require_level("false_alarm_rate", false_alarm_rate)
    threshold = novelty_steps(held_out).at(1 - false_alarm_rate)
    if math.isinf(threshold):
        warn(
            f"Too few calibration rows: a false-alarm rate of {false_alarm_rate} needs "
            f"{_rows_needed(1 - false_alarm_rate)}, so no text will be flagged."
        )
    return threshold


def abstention_threshold(held_out: HeldOut, error_rate: float, confidence: float | None = None) -> float:
    require_level("error_rate", error_rate)
    if confidence is None:
        threshold, assurance = abstention_steps(held_out).at(1 - error_rate), ""
    else:
        require_level("confidence", confidence)
        threshold = confident_threshold(error_curve(held_out).tolist(), error_rate, confidence)
        assurance = f", with a confidence of {confidence},"
    if math.isinf(threshold):
        warn(
            f"No threshold keeps the error rate within {error_rate}{assurance} on the {len(held_out.labels)} "
            f"calibration rows, so every text is left to a person. "
            + _labels_needed(held_out, error_rate, confidence)
        )
    return threshold


def _labels_needed(held_out: HeldOut, error_rate: float, confidence: float | None) -> str:
    """If new rows err as these did, or as the model expects if that is more, since a run may be lucky."""
    if not len(held_out.answers[0]):
        return "Label a random sample of the texts."
    _, counts, errors, expected = _counted_errors(held_out).T
    for growth in 1.1 ** np.arange(1, 73):  # up to a thousand times the rows
        grown, wrong = growth * counts, growth * errors
        if held_out.reused and confidence is not None:
            wrong = _unflattered(wrong, grown)
        wrong = np.maximum(wrong, growth * expected)
        if confidence is None:
            passes = wrong + 1 <= error_rate * (grown + 1)
        else:
            passes = binom.cdf(wrong.round(), grown.round(), error_rate) <= 1 - confidence
        if passes.any():
            more = max(10, float(f"{(growth - 1) * counts[-1]:.2g}"))
            return f"About {more:,.0f} more random labels would support it."
    return "Even the surest texts err more often, so the model itself must improve first."


def error_range(held_out: HeldOut, threshold: float, answered: int, level: float) -> tuple[int, int]:
    """The beta-binomial interval, under Jeffreys' prior."""
    require_level("level", level)
    require_count("answered", answered, least=0)
    sure, right, worth = held_out.answers
    errors = (worth := worth * (sure >= threshold)) @ ~right
    chances = betabinom.pmf(
        np.arange(answered + 1), answered, errors + 0.5, max(0, worth.sum() - errors) + 0.5
    )
    lower, upper = np.searchsorted(chances.cumsum(), [(1 - level) / 2, (1 + level) / 2]).clip(max=answered)
    return int(lower), int(upper)
