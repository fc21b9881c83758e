"""Numbers that identify texts. Saved models and labelling projects depend on them."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np


def digests_of(items: Iterable[Any]) -> np.ndarray:
    """A number for each text or array, which its copies share. White space around a text is ignored."""
    keys = (item.strip().encode(errors="replace") if isinstance(item, str) else item for item in items)
    return np.frombuffer(
        bytearray().join(hashlib.blake2b(key, digest_size=8).digest() for key in keys), "<i8"
    )


def places(digests: np.ndarray) -> np.ndarray:
    """Between 0 and 1, evenly, and with no regard to a text's content."""
    return digests / 2.0**64 + 0.5
