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

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
_GROUP = 4096  # texts tokenised at once, and written to the cache at once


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
    """

    name: str | os.PathLike[str] = DEFAULT_ENCODER
    revision: str | None = None
    device: str | None = None
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    cache: str | os.PathLike[str] | None = None
    prompt: str | None = None
    max_length: int | None = None

    def encode(self, texts: Iterable[str], progress: bool = True) -> np.ndarray:
        """The texts' vectors, ``[text, dimension]`` in float32."""
        checked = as_texts(texts)
        loaded = self._load()
        vectors, truncated = loaded.encode(checked, progress)
        warn_of_truncation(truncated, len(checked), loaded.network.max_length)
        return vectors.numpy()

    def _load(self, precision: str | None = None, format_1: bool = False) -> LoadedEncoder:
        if self.precision not in ("auto", "float32", "bfloat16"):
            raise ValueError(f"precision must be 'auto', 'float32' or 'bfloat16'; got {self.precision!r}.")
        if self.max_length is not None:
            require_count("max_length", self.max_length)
        device = choose_device(self.device)
        precision = precision or self._precision(device)
        name = os.fspath(self.name)
        network = load_network(name, self.revision, device, precision, self.prompt, self.max_length, format_1)
        if Path(name).expanduser().is_dir():
            name = str(Path(name).expanduser().resolve())
        if self.cache is None:
            return LoadedEncoder(network, name)
        parts = [name, network.revision, precision, network.prompt, network.max_length]
        settings = json.dumps(parts + ([network.dimension] if network.dimension else []))
        return LoadedEncoder(network, name, EmbeddingCache(Path(self.cache).expanduser(), settings))

    def _precision(self, device: str) -> str:
        if self.precision != "auto":
            return self.precision
        return "bfloat16" if has_bfloat16(device) else "float32"


@dataclass(frozen=True)
class LoadedEncoder:
    """A network that is ready to use. Without a ``name`` it was fine-tuned, and exists nowhere else."""

    network: Network
    name: str | None
    cache: EmbeddingCache | None = None

    def encode(self, texts: Sequence[str], progress: bool = False) -> tuple[Tensor, int]:
        """The vectors, and how many texts were truncated. A repeated text is encoded once."""
        clipped = [self.network.clip(text) for text in texts]
        distinct = list(dict.fromkeys(clipped))
        entries = self.cache.read(distinct) if self.cache else {}
        pending = sorted((text for text in distinct if text not in entries), key=len)
        with progress_bar(progress, "Encoding", len(pending)) as bar:
            for start in range(0, len(pending), _GROUP):
                group = pending[start : start + _GROUP]
                counts = self.network.token_counts(group)
                vectors = self.network.embed(group, counts, bar.update).numpy()
                cut = (counts > self.network.max_length).tolist()
                new = dict(zip(group, zip(vectors, cut, strict=True), strict=True))
                if self.cache:
                    self.cache.write(new)
                entries |= new
        stacked = np.stack([entries[text][0] for text in clipped])
        return torch.from_numpy(stacked), sum(entries[text][1] for text in clipped)

    def encode_with_dropout(
        self, texts: Sequence[str], passes: int, progress: bool = False
    ) -> tuple[Tensor, int]:
        """Vectors ``[pass, text, dimension]`` with all of the encoder's dropout on, attention's too."""
        clipped = [self.network.clip(text) for text in texts]
        counts = self.network.token_counts(clipped)
        with progress_bar(progress, "Dropout passes", passes * len(texts)) as bar:
            vectors = torch.stack(
                [self._with_dropout.embed(clipped, counts, bar.update) for _ in range(passes)]
            )
        return vectors, int((counts > self.network.max_length).sum())

    @cached_property
    def _with_dropout(self) -> Network:
        return self.network.twin(share_weights=True).train()
