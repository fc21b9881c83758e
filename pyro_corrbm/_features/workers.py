"""Running batches side by side on a CPU."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch

# More workers than this would queue for the interpreter's lock.
_MOST_WORKERS = 4


def worker_count(device: torch.device) -> int:
    """As many workers as can share torch's threads equally."""
    threads = torch.get_num_threads() if device.type == "cpu" else 1
    return max(count for count in range(1, _MOST_WORKERS + 1) if threads % count == 0)


@contextmanager
def parallel_map(workers: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """A ``map`` whose calls each have their own cores, and so never wait for one another within a layer."""
    if workers < 2:
        yield map
        return
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,))
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # the workers also set the default for new threads
