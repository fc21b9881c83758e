"""The public encoder: settings, batching, the cache and dropout passes."""

from __future__ import annotations

import copy
import json
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, get_args

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor

from .._data.inputs import as_texts
from .._utils.checks import require_count
from .._utils.messages import listing, progress_bar, warn_of_truncation
from .cache import EmbeddingCache
from .network import Network
from .pretrained import choose_device, has_bfloat16, load_network
from .runtimes.choosing import candidates, first_that_runs
from .runtimes.engines import Runtime
from .windows import MOST_TOKENS, Windows

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
Precision = Literal["auto", "float32", "bfloat16", "int8"]
RuntimeName = Literal["auto", "openvino", "onnxruntime", "torch"]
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
    precision : {"auto", "float32", "bfloat16", "int8"}, default="auto"
        ``"auto"`` is bfloat16 where the hardware has it, and float32 elsewhere. ``"int8"`` is the quickest on
        a CPU, and changes a few labels.
    cache : path, optional
        A folder in which to keep embeddings between runs.
    prompt : str, optional
        Put before each text; by default the model's own default prompt.
    max_length : int, optional
        A lower limit on tokens than the model's own. For a model that states none, it is 4,096 by default.
    long_texts : {"chunk", "truncate"}, default="chunk"
        What to do with a text past that limit. ``"chunk"`` encodes it in windows, up to 50,000 tokens, and
        averages them. ``"truncate"`` reads as much as fits in one.
    runtime : {"auto", "onnxruntime", "openvino", "torch"}, default="auto"
        The library that runs the model. ``"auto"`` takes the first of these that has the precision and
        gives PyTorch's vectors. A GPU, dropout and training always use PyTorch.

    Notes
    -----
    No code that comes with a model is run, and the transformer's weights must be safetensors. An older
    model's Dense layer may have only a ``pytorch_model.bin``, which PyTorch's restricted ``weights_only``
    loader reads. A model's ``truncate_dim`` is applied, and half an emoji is read as the replacement
    character.

    Examples
    --------
    >>> Encoder(precision="float32").encode(["One text", "Another"]).shape
    (2, 384)
    """

    name: str | os.PathLike[str] = DEFAULT_ENCODER
    revision: str | None = None
    device: str | None = None
    precision: Precision = "auto"
    cache: str | os.PathLike[str] | None = None
    prompt: str | None = None
    max_length: int | None = None
    long_texts: Literal["chunk", "truncate"] = "chunk"
    runtime: RuntimeName = "auto"

    def encode(self, texts: Iterable[str], progress: bool = True) -> np.ndarray:
        """The texts' vectors, ``[text, dimension]`` in float32.

        Parameters
        ----------
        texts : array-like of shape (n_texts,)
            None of them may be empty.
        progress : bool, default=True
            Show a progress bar on long work.

        Returns
        -------
        ndarray of shape (n_texts, dimension)
        """
        checked = as_texts(texts)
        loaded = self._load()
        vectors, truncated = loaded.encode(checked, progress)
        warn_of_truncation(truncated, len(checked), loaded.token_limit)
        return vectors.numpy()

    def _load(self, format_1: bool = False) -> LoadedEncoder:
        if self.long_texts not in ("chunk", "truncate"):
            raise ValueError(f"long_texts must be 'chunk' or 'truncate'; got {self.long_texts!r}.")
        if self.max_length is not None:
            require_count("max_length", self.max_length)
        runtime, name = self._runtime(partial(self._network, format_1=format_1)), os.fspath(self.name)
        if Path(name).expanduser().is_dir():
            name = str(Path(name).expanduser().resolve())
        if self.cache is None:
            return LoadedEncoder(runtime, name, self.long_texts)
        network = runtime.network
        parts = [name, network.revision, runtime.precision, network.prompt, network.max_length]
        settings = json.dumps(parts + ([network.dimension] if network.dimension else []))
        cache = EmbeddingCache(Path(self.cache).expanduser(), settings)
        return LoadedEncoder(runtime, name, self.long_texts, cache)

    def _network(self, precision: str, format_1: bool = False) -> Network:
        name, device = os.fspath(self.name), self._device()
        return load_network(name, self.revision, device, precision, self.prompt, self.max_length, format_1)

    def _runtime(self, network_in: Callable[[str], Network]) -> Runtime:
        precision = self._precision()
        return first_that_runs(candidates(self.runtime, precision, self._device()), precision, network_in)

    def _for_dropout(self) -> Encoder:
        """Only PyTorch has dropout, so a fit's other passes run there too."""
        if self.precision == "int8" or self.runtime not in ("auto", "torch"):
            raise ValueError(
                "MC dropout runs on PyTorch, in float32 or bfloat16. Leave the encoder's precision and "
                f"runtime at 'auto'; got {self.precision!r} and {self.runtime!r}."
            )
        on_torch = copy.copy(self)  # a subclass may have a constructor of its own
        on_torch.runtime = "torch"
        return on_torch

    def _device(self) -> str:
        needs_cpu = self.precision == "int8" or self.runtime not in ("auto", "torch")
        return choose_device("cpu" if needs_cpu and self.device is None else self.device)

    def _precision(self) -> str:
        if self.precision not in get_args(Precision):
            raise ValueError(
                f"precision must be one of {listing(get_args(Precision))}; got {self.precision!r}."
            )
        if self.precision != "auto":
            return self.precision
        return "bfloat16" if self.runtime != "onnxruntime" and has_bfloat16(self._device()) else "float32"


@dataclass(frozen=True)
class LoadedEncoder:
    """A network that is ready to use. Without a ``name`` it was fine-tuned, and exists nowhere else."""

    runtime: Runtime
    name: str | None
    long_texts: Literal["chunk", "truncate"]
    cache: EmbeddingCache | None = None

    @property
    def network(self) -> Network:
        return self.runtime.network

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
                vectors = self.runtime.embed(group, lengths, bar.update).numpy()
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
