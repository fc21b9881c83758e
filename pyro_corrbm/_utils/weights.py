"""How much a weighted sample says."""

import numpy as np


def effective_count(weights: np.ndarray) -> float:
    """Kish's: the number of equal texts whose mean would be as precise."""
    return float(weights.sum() ** 2 / np.square(weights).sum())
