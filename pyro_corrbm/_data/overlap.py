"""Whether many texts are among those of a fit, by sums that cannot say so of any one text.

Each text adds 1 or −1 to one of as many sums as there are texts. So its own sum agrees with it by one
standard deviation, which is no proof, and n texts agree by √n of them.
"""

import numpy as np


def digest_sums(digests: np.ndarray) -> np.ndarray:
    """Of different texts."""
    return np.bincount(*_places_and_signs(digests, len(digests)), len(digests)).astype(np.int16)


def evidence_of_overlap(sums: np.ndarray, digests: np.ndarray) -> float:
    """In standard deviations. It is about the number of shared texts over the root of the number given."""
    places, signs = _places_and_signs(np.unique(digests), len(sums))
    return float(sums[places] @ signs / np.sqrt(max(1, np.square(sums[places], dtype=float).sum())))


def _places_and_signs(digests: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    return (digests >> 1) % size, 1.0 - 2 * (digests & 1)
