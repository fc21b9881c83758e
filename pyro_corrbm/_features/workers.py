"""Running batches side by side on a CPU."""

from __future__ import annotations

import threading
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
    pool, ready = ThreadPoolExecutor(workers), threading.Barrier(workers, timeout=60)

    def take_cores(_: int) -> None:
        torch.get_num_threads()  # a thread's first call sets it up with the default
        torch.set_num_threads(threads // workers)
        ready.wait()  # so that each worker takes one of these calls

    try:
        try:
            list(pool.map(take_cores, range(workers)))
        finally:
            torch.set_num_threads(
                threads
            )  # the workers also set the default, which a server's new threads get
        yield pool.map
    finally:
        ready.abort()
        pool.shutdown(cancel_futures=True)
