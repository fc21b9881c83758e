"""The public encoder: settings, batching, the cache and dropout passes."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor

from .._data.inputs import as_texts
from .._utils.checks import require_count
from .._utils.messages import progress_bar, warn_of_truncation
from .cache import EmbeddingCache
from .network import Network
from .pretrained import choose_device, has_bfloat16, load_network
from .windows import MOST_TOKENS, Windows

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_GROUP = 4096  # texts written to the cache at once


@dataclass(repr=False, eq=False)
class Encoder(BaseEstimator):
    """A Hugging Face model that turns texts into vectors, with its own pooling and length limit.

    Parameters
    ----------
    name : str or path, default="sentence-transformers/all-MiniLM-L6-v2"
        A name on the hub, or a folder. A model without pooling of its own is mean-pooled.
    revision : str, optional
        A branch, tag or commit on the hub.
    device : str, optional
        Such as ``"cpu"`` or ``"cuda"``; by default CUDA if there is one.
    precision : {"auto", "float32", "bfloat16"}, default="auto"
        ``"auto"`` is bfloat16 where the hardware has it, and float32 elsewhere.
    cache : path, optional
        A folder in which to keep embeddings between runs.
    prompt : str, optional
        Put before each text; by default the model's own default prompt.
    max_length : int, optional
        A lower limit on tokens than the model's own. For a model that states none, it is 4,096 by default.
    long_texts : {"chunk", "truncate"}, default="chunk"
        What to do with a text past that limit. ``"chunk"`` encodes it in windows, up to 50,000 tokens, and
        averages them. ``"truncate"`` reads as much as fits in one.
    """

    name: str | os.PathLike[str] = DEFAULT_ENCODER
    revision: str | None = None
    device: str | None = None
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    cache: str | os.PathLike[str] | None = None
    prompt: str | None = None
    max_length: int | None = None
    long_texts: Literal["chunk", "truncate"] = "chunk"

    def encode(self, texts: Iterable[str], progress: bool = True) -> np.ndarray:
        """The texts' vectors, ``[text, dimension]`` in float32."""
        checked = as_texts(texts)
        loaded = self._load()
        vectors, truncated = loaded.encode(checked, progress)
        warn_of_truncation(truncated, len(checked), loaded.token_limit)
        return vectors.numpy()

    def _load(self, precision: str | None = None, format_1: bool = False) -> LoadedEncoder:
        if self.precision not in ("auto", "float32", "bfloat16"):
            raise ValueError(f"precision must be 'auto', 'float32' or 'bfloat16'; got {self.precision!r}.")
        if self.long_texts not in ("chunk", "truncate"):
            raise ValueError(f"long_texts must be 'chunk' or 'truncate'; got {self.long_texts!r}.")
        if self.max_length is not None:
            require_count("max_length", self.max_length)
        device = choose_device(self.device)
        precision = precision or self._precision(device)
        name = os.fspath(self.name)
        network = load_network(name, self.revision, device, precision, self.prompt, self.max_length, format_1)
        if Path(name).expanduser().is_dir():
            name = str(Path(name).expanduser().resolve())
        if self.cache is None:
            return LoadedEncoder(network, name, self.long_texts)
        parts = [name, network.revision, precision, network.prompt, network.max_length]
        settings = json.dumps(parts + ([network.dimension] if network.dimension else []))
        cache = EmbeddingCache(Path(self.cache).expanduser(), settings)
        return LoadedEncoder(network, name, self.long_texts, cache)

    def _precision(self, device: str) -> str:
        if self.precision != "auto":
            return self.precision
        return "bfloat16" if has_bfloat16(device) else "float32"


@dataclass(frozen=True)
class LoadedEncoder:
    """A network that is ready to use. Without a ``name`` it was fine-tuned, and exists nowhere else."""

    network: Network
    name: str | None
    long_texts: Literal["chunk", "truncate"]
    cache: EmbeddingCache | None = None

    @property
    def token_limit(self) -> int:
        """How much of one text is read."""
        return max(self.network.max_length, MOST_TOKENS if self.long_texts == "chunk" else 0)

    def windows(self, texts: Sequence[str]) -> Windows:
        return Windows.of(self.network, texts, chunk=self.long_texts == "chunk")

    def encode(self, texts: Sequence[str], progress: bool = False) -> tuple[Tensor, np.ndarray]:
        """The vectors, and the rows that were truncated. A repeated text or window is encoded once."""
        windows = self.windows(texts)
        counts = dict(zip(windows.texts, windows.counts.tolist(), strict=True))
        known = self.cache.read(list(counts)) if self.cache else {}
        pending = sorted((text for text in counts if text not in known), key=len)
        with progress_bar(progress, "Encoding", len(pending)) as bar:
            for start in range(0, len(pending), _GROUP):
                group = pending[start : start + _GROUP]
                lengths = np.array([counts[text] for text in group])
                vectors = self.network.embed(group, lengths, bar.update).numpy()
                if self.cache:
                    self.cache.write(group, vectors, lengths > self.network.max_length)
                known.update(zip(group, vectors, strict=True))
        stacked = torch.from_numpy(np.stack([known[text] for text in windows.texts]))
        return windows.pooled(stacked), np.flatnonzero(windows.truncated)

    def encode_with_dropout(
        self, texts: Sequence[str], passes: int, progress: bool = False
    ) -> tuple[Tensor, np.ndarray]:
        """Vectors ``[pass, text, dimension]`` with all of the encoder's dropout on, attention's too."""
        windows = self.windows(texts)
        with progress_bar(progress, "Dropout passes", passes * len(windows.texts)) as bar:
            vectors = [
                windows.pooled(self._with_dropout.embed(windows.texts, windows.counts, bar.update))
                for _ in range(passes)
            ]
        return torch.stack(vectors), np.flatnonzero(windows.truncated)

    @cached_property
    def _with_dropout(self) -> Network:
        return self.network.twin(share_weights=True).train()
