"""The accuracy now, by the held-out rows with the model to narrow them, and what more labels would gain."""

import numpy as np
import pandas as pd
import torch
from scipy.stats import beta

from .._core.logits import MEAN_DRAWS, LogitPosterior
from .._training.result import HeldOut

_LEVEL = 0.9


def overall(proba: np.ndarray, logits: LogitPosterior, held_out: HeldOut) -> pd.Series:
    """The difference estimator: the texts' mean confidence, plus the held-out rows' mean residual."""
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
    gain = _gains(logits).sum() / len(proba)
    return pd.Series(_figures(now, texts, gain, held_out.unanswered), name="accuracy", dtype=float)


def of_classes(proba: np.ndarray, logits: LogitPosterior, held_out: HeldOut) -> pd.DataFrame:
    """The model cannot know which texts it misses, so its word counts as one row, and narrows nothing."""
    classes, sizes = proba.shape[1], proba.sum(0).clip(min=1e-30)
    expected = np.bincount(proba.argmax(1), proba.max(1), classes) / sizes
    right = held_out.proba.argmax(1) == held_out.labels
    rows, found = (np.bincount(held_out.labels, held_out.worth * counted, classes) for counted in (1, right))
    return pd.DataFrame(
        _figures((found + expected) / (rows + 1), rows, _gains(logits) / sizes, held_out.unanswered)
    )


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


def _gains(logits: LogitPosterior) -> np.ndarray:
    """``[class]``: how many more of its texts would be found if π were known, and not only its mean."""
    gains = torch.zeros((), dtype=torch.double)
    for _, draws in logits.fixed_draws(MEAN_DRAWS):
        proba = logits.link(draws)
        gains = gains + _found(proba.flatten(0, 1)) / proba.shape[1] - _found(proba.mean(1))
    return gains.numpy()


def _found(proba: torch.Tensor) -> torch.Tensor:
    top, predicted = proba.max(1)
    return torch.bincount(predicted, top.double(), proba.shape[1])
