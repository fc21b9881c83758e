"""Seeded randomness that leaves the caller's generators as they were."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

RandomState = int | np.random.RandomState | np.random.Generator | None


def as_seed(random_state: RandomState) -> int:
    """A seed; with None it comes from the operating system and not from a global generator."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(np.random.default_rng(random_state).integers(2**31))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for the block. Pyro's sample statements and dropout take no generator of their own."""
    gpus = list(range(torch.cuda.device_count())) if torch.cuda.is_initialized() else []
    dtype = torch.get_default_dtype()
    with torch.random.fork_rng(devices=gpus, device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed_all(seed)
        torch.set_default_dtype(torch.float32)  # Pyro's users often default to float64
        try:
            yield
        finally:
            torch.set_default_dtype(dtype)
