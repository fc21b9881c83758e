"""Seeded randomness that leaves the caller's generators as they were."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

RandomState = int | np.random.RandomState | np.random.Generator | None

_TURN = threading.RLock()


def as_seed(random_state: RandomState) -> int:
    """A seed; with None it comes from the operating system and not from a global generator."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(np.random.default_rng(random_state).integers(2**31))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Run a block on torch's own generator, in float32 and with gradients, whatever the caller has set.

    Pyro's sample statements and dropout take no generator of their own. That generator, the default type
    and Pyro's handlers belong to the whole process, so such blocks take turns between threads.
    """
    with _TURN, torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
        gpus = list(range(torch.cuda.device_count())) if torch.cuda.is_initialized() else []
        dtype = torch.get_default_dtype()
        apple = [0] if torch.backends.mps.is_available() else []
        with (
            torch.random.fork_rng(devices=gpus, device_type="cuda"),
            torch.random.fork_rng(devices=apple, device_type="mps", enabled=bool(apple)),
        ):
            torch.default_generator.manual_seed(seed)
            if gpus:
                torch.cuda.manual_seed_all(seed)
            if apple:
                torch.mps.manual_seed(seed)
            torch.set_default_dtype(torch.float32)  # Pyro's users often default to float64
            try:
                yield
            finally:
                torch.set_default_dtype(dtype)


def generator(seed: int) -> torch.Generator:
    """A generator for draws that need not wait for their turn."""
    return torch.Generator().manual_seed(seed)
