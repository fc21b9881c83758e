"""The accuracy now, by the held-out rows with the model to narrow them, and what more labels would gain."""

import numpy as np
import pandas as pd
import torch
from scipy.stats import beta

from .._core.logits import MEAN_DRAWS, LogitPosterior
from .._training.result import HeldOut

_LEVEL = 0.9
_ENOUGH_TEXTS = 1000  # for the mean gain to within about a tenth of a point


def overall(proba: np.ndarray, logits: LogitPosterior, held_out: HeldOut) -> pd.Series:
    """The difference estimator: the texts' mean confidence, plus the held-out rows' mean residual."""
    if held_out.threshold is not None:
        return _micro_f1(proba, logits, held_out, held_out.threshold)
    worth, right = held_out.worth, held_out.proba.argmax(1) == held_out.labels
    residuals = right - held_out.proba.max(1)
    now = np.clip(proba.max(1).mean() + worth @ residuals / (worth.sum() + 1), 0, 1)

    def scatter(values: np.ndarray) -> float:
        """With one surprise more, as a few rows may all have come out as expected."""
        return 1 + worth @ np.square(values - worth @ values / max(1, worth.sum()))

    # Jeffreys' interval narrows toward 0 and 1, but the residuals are no surer because these texts are easy.
    of_counting = min(scatter(right), 1 + worth.sum() * now * (1 - now))
    # These texts are a draw too, and may have been lucky.
    texts = of_counting / scatter(residuals) * worth.sum() * len(proba) / (worth.sum() + len(proba))
    # Evenly spaced by confidence, which a text's gain mostly follows.
    step = -(-len(proba) // _ENOUGH_TEXTS)
    sample = np.argsort(proba.max(1), kind="stable")[step // 2 :: step]
    gain = _gains(logits[sample], None)[0].sum() / len(sample)
    return pd.Series(_figures(now, texts, gain, held_out.unanswered), name="accuracy", dtype=float)


def _micro_f1(proba: np.ndarray, logits: LogitPosterior, held_out: HeldOut, threshold: float) -> pd.Series:
    """The same estimator for the hits and for the true labels, and the delta method for their ratio."""
    worth, residuals = held_out.worth, np.nan_to_num(held_out.labels - held_out.proba)
    # The rows of which a label was asked stand for those of which it was not.
    residuals = residuals * len(worth) / (~np.isnan(held_out.labels)).sum(0).clip(min=1)
    residuals = np.column_stack([residuals.sum(1, where=held_out.proba >= threshold), residuals.sum(1)])
    hits, predicted = _found(torch.from_numpy(proba), threshold).sum(1).numpy() / len(proba)
    hits, true = np.array([hits, proba.sum() / len(proba)]) + worth @ residuals / (worth.sum() + 1)
    total = max(predicted + true, 1e-9)
    now = np.clip(2 * hits / total, 1e-6, 1 - 1e-6)
    influence = residuals @ [2, -now]
    scatter = 1 + worth @ np.square(influence - worth @ influence / max(1, worth.sum()))
    # As many counted texts as would give this variance. These texts are a draw too.
    texts = now * (1 - now) * (total * worth.sum()) ** 2 / scatter * len(proba) / (worth.sum() + len(proba))
    more_hits, more_predicted = _gains(logits, threshold).sum(1) / len(proba)
    gain = 2 * (hits + more_hits) / max(total + more_predicted, 1e-9) - now
    # Rows that chose the options and each label's line flatter them, by about a standard error.
    flattery = held_out.reused * min(now, np.sqrt(now * (1 - now) / (texts + 1)))
    figures, upper = (_figures(own, texts, gain, held_out.unanswered) for own in (now - flattery, now))
    return pd.Series(figures | {"now_upper": upper["now_upper"]}, name="micro_f1", dtype=float)


def of_classes(proba: np.ndarray, logits: LogitPosterior, held_out: HeldOut) -> pd.DataFrame:
    """The model cannot know which texts it misses, so its word counts as one row, and narrows nothing."""
    classes, sizes, threshold = proba.shape[1], proba.sum(0).clip(min=1e-30), held_out.threshold
    expected = _found(torch.from_numpy(proba), threshold)[0].numpy() / sizes
    if threshold is None:
        right = held_out.proba.argmax(1) == held_out.labels
        rows, found = (np.bincount(held_out.labels, held_out.worth * own, classes) for own in (1, right))
    else:
        rows, found = (
            held_out.worth @ ((held_out.labels == 1) & own) for own in (True, held_out.proba >= threshold)
        )
    gains = _gains(logits, threshold)[0] / sizes
    return pd.DataFrame(_figures((found + expected) / (rows + 1), rows, gains, held_out.unanswered))


def _figures(
    now: np.ndarray, texts: np.ndarray, gain: np.ndarray, unanswered: float
) -> dict[str, np.ndarray]:
    """Jeffreys' interval, at the number of plainly counted ``texts`` that would be as precise.

    The sample's unanswered part may have any accuracy, and adds the variance of a uniform one.
    """
    texts = texts / (1 + texts * unanswered**2 / 3)
    lower, upper = beta.interval(_LEVEL, texts * now + 0.5, texts * (1 - now) + 0.5)
    return {
        "now": now,
        "now_lower": np.minimum(lower, now),
        "now_upper": np.maximum(upper, now),
        "plenty": np.minimum(1, now + np.maximum(0, gain)),
    }


def _gains(logits: LogitPosterior, threshold: float | None) -> np.ndarray:
    """How much :func:`_found` would grow if π were known, and not only its mean."""
    gains = torch.zeros((), dtype=torch.double)
    for _, draws in logits.fixed_draws(MEAN_DRAWS):
        proba = logits.link(draws)
        gains = (
            gains + _found(proba.flatten(0, 1), threshold) / proba.shape[1] - _found(proba.mean(1), threshold)
        )
    return gains.numpy()


def _found(proba: torch.Tensor, threshold: float | None) -> torch.Tensor:
    """``[2, class]``: how many of its texts are expected to be found, and how many texts are given it."""
    if threshold is not None:
        predicted = proba >= threshold
        return torch.stack([(proba * predicted).sum(0, dtype=torch.double), predicted.sum(0)])
    top, predicted = proba.max(1)
    return torch.stack([torch.bincount(predicted, own, proba.shape[1]) for own in (top.double(), None)])
