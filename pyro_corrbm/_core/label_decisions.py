"""From each label's probability to a text's set of labels, and how sure that set is."""

import numpy as np


def f1_threshold(labels: np.ndarray, proba: np.ndarray, weights: np.ndarray) -> float:
    """Half the best micro-F1 of these rows, which is best for calibrated probabilities (Lipton et al., 2014).

    The cut at which they reach that F1 would be far noisier. One hit and two misses are added, for few rows.
    """
    asked = ~np.isnan(labels)
    order = np.argsort(-proba[asked], kind="stable")
    mass = np.broadcast_to(weights[:, None], labels.shape)[asked][order]
    hits = np.append(0, (mass * labels[asked][order]).cumsum())
    best = np.max((2 * hits + 2) / (np.append(0, mass.cumsum()) + hits[-1] + 4))
    return float(np.float32(best / 2))  # as it is saved


def confidence(proba: np.ndarray, threshold: float | None) -> np.ndarray:
    """The probability that each text's answer is right: its likeliest class, or its whole set of labels."""
    return proba.max(1) if threshold is None else np.where(proba >= threshold, proba, 1 - proba).prod(1)
