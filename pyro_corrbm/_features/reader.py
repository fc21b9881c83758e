"""What comes before an encoder's weights: its tokens and its limit, and batches run side by side."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .portable import Locator, Reading

# Small batches stay in a processor's cache; a GPU needs large ones to be busy.
_TOKENS_PER_THREAD, _TOKENS_PER_GPU = 768, 32768
# A batch with a quarter of its budget takes no text shorter than this share of its longest.
_LEAST_FILL = 0.95
_MOST_WORKERS = 4  # more would queue for the interpreter's lock
#: From a batch's tokens to its vectors, and perhaps its pooled layers.
Forward = Callable[[dict[str, Any]], Sequence[Any]]


class Source(NamedTuple):
    """Where a network comes from and how it reads. The flags keep an older model's vectors as they were."""

    name: str
    revision: str | None
    prompt: str | None
    max_length: int | None
    bare: bool = False  # strips every text and ignores truncate_dim
    lenient: bool = False  # ignores the length in processing_kwargs, and allows missing weights
    is_private: bool = False  # it was fine-tuned, so no shared cache may hold its weights


class Reader:
    """All that a runtime needs of an encoder beside its graph."""

    source: Source
    revision: str | None
    prompt: str
    max_length: int
    reading: Reading
    probes: np.ndarray  # the vectors of PROBES, in float32
    layer_probes: np.ndarray  # and their pooled layers, of which some models give none

    @property
    def device(self) -> torch.device:
        return torch.device("cpu")

    def token_counts(self, texts: Sequence[str]) -> np.ndarray:
        """Each clipped text's tokens; one more than ``max_length`` if it will be truncated."""
        raise NotImplementedError

    def token_starts(self, text: str) -> list[int]:
        """Where each token of a text of any length begins."""
        raise NotImplementedError

    def tokenize(self, texts: Sequence[str]) -> dict[str, Any]:
        raise NotImplementedError

    def whole(self) -> Any:
        """The :class:`Network`, with its weights in PyTorch."""
        return self

    def tokenised(self, text: str) -> tuple[int, Locator]:
        return len(starts := self.token_starts(text)), lambda token, *_: starts[token]

    def read_part(self, text: str) -> str:
        """What truncation leaves of a clipped text."""
        if len(starts := self.token_starts(text)) <= (room := self.reading.room):
            return text
        return text[starts[-room] :] if self.reading.from_left else text[: starts[room]]

    def batches(self, counts: np.ndarray) -> list[np.ndarray]:
        """Groups of rows of like length, each within the token budget once padded."""
        device = self.device
        budget = _TOKENS_PER_THREAD * torch.get_num_threads() // worker_count(device)
        budget = budget if device.type == "cpu" else _TOKENS_PER_GPU
        remaining, batches = np.argsort(-counts, kind="stable"), []
        while len(remaining):
            longest = max(1, counts[remaining[0]])
            most = max(1, budget // longest)
            alike, quarter = (counts[remaining[:most]] >= _LEAST_FILL * longest).sum(), max(1, most // 4)
            # Whole quarters only: oneDNN keeps a kernel for each shape, and new ones fragment the heap.
            size = quarter * max(1, alike // quarter)
            batches.append(remaining[:size])
            remaining = remaining[size:]
        return batches

    def embed_by(
        self,
        forward: Forward,
        texts: Sequence[str],
        counts: np.ndarray,
        tick: Callable[[int], object],
        layers: bool = False,
        fewest_side_by_side: float = 2,
    ) -> Tensor:
        """The vectors of clipped texts with these token counts; ``tick`` is told of each batch's size.

        With ``layers``, those follow each vector.
        """
        batches, parts = self.batches(counts), []
        with parallel_map(1 if len(batches) < fewest_side_by_side else worker_count(self.device)) as run:
            for outputs in run(forward, (self.tokenize([texts[row] for row in rows]) for rows in batches)):
                parts.append(torch.cat([torch.as_tensor(part).cpu() for part in outputs[: 1 + layers]], 1))
                tick(len(parts[-1]))
        return torch.cat(parts)[np.argsort(np.concatenate(batches))]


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
            torch.set_num_threads(threads)  # the workers also set the default for a server's new threads
        yield pool.map
    finally:
        ready.abort()
        pool.shutdown(cancel_futures=True)
