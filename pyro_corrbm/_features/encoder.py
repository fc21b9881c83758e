"""The public encoder: its settings, its cache, dropout passes, and texts that are foreign to it."""

from __future__ import annotations

import copy
import json
import os
import zlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor

from .._data.inputs import as_texts
from .._utils.checks import is_auto, require_count
from .._utils.messages import listing, progress_bar, warn_of_truncation
from .blocks import Layers
from .cache import EmbeddingCache
from .network import STORED_TOLERANCE, TOLERANCES, Network, agree
from .portable import MOST_TOKENS
from .pretrained import choose_device, has_bfloat16, load_network
from .reader import Reader, Source
from .runtimes import Runtime, fastest_runtime, kept_runtime
from .windows import Windows

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
Precision = Literal["auto", "float32", "bfloat16", "int8"]
RuntimeName = Literal["auto", "openvino", "onnxruntime", "torch"]
_GROUP = 4096  # texts written to the cache at once
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@dataclass(repr=False, eq=False)
class Encoder(BaseEstimator):
    """A Hugging Face model that turns texts into vectors, with its own pooling and length limit.

    Parameters
    ----------
    name : str or path, default="auto"
        A name on the hub, or a folder. A model without pooling of its own is mean-pooled. ``"auto"`` is
        sentence-transformers/all-MiniLM-L6-v2, but a fit on foreign texts may take a multilingual one.
    revision : str, optional
        A branch, tag or commit on the hub. Once it is in the hub's cache, the hub is not asked again.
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
        The library that runs the model. ``"auto"`` takes the first of these that is installed, has the
        precision and gives PyTorch's vectors. A GPU, dropout and training always use PyTorch.

    Notes
    -----
    No code that comes with a model is run, and the transformer's weights must be safetensors. An older
    model's Dense layer may have only a ``pytorch_model.bin``, which PyTorch's restricted ``weights_only``
    loader reads. A model's ``truncate_dim`` is applied, and half an emoji is read as the replacement
    character. A model on the hub with only ``pytorch_model.bin`` is read from the hub's own conversion.

    Examples
    --------
    >>> Encoder(precision="float32").encode(["One text", "Another"]).shape
    (2, 384)
    """

    name: str | os.PathLike[str] = "auto"
    revision: str | None = None
    device: str | None = None
    precision: Precision = "auto"
    cache: str | os.PathLike[str] | None = None
    prompt: str | None = None
    max_length: int | None = None
    long_texts: Literal["chunk", "truncate"] = "chunk"
    runtime: RuntimeName = "auto"

    def encode(self, texts: Iterable[str], progress: bool = True, layers: bool = False) -> np.ndarray:
        """The texts' vectors, ``[text, dimension]`` in float32.

        Parameters
        ----------
        texts : array-like of shape (n_texts,)
            None of them may be empty.
        progress : bool, default=True
            Show a progress bar on long work.
        layers : bool, default=False
            Put the pooled inner layers after each vector. A fit then finds them in the ``cache`` too.

        Returns
        -------
        ndarray of shape (n_texts, dimension)
        """
        checked = as_texts(texts)
        loaded = self._load().reading([Layers.kind] * layers)
        vectors, truncated = loaded.encode(checked, progress)
        warn_of_truncation(truncated, len(checked), loaded.token_limit)
        return vectors.numpy()

    def _load(
        self, bare: bool = False, lenient: bool = False, probes: Any = None, *, is_private: bool = False
    ) -> LoadedEncoder:
        """The arguments are a saved model's: how it reads texts, and the vectors that it expects."""
        if self.long_texts not in ("chunk", "truncate"):
            raise ValueError(f"long_texts must be 'chunk' or 'truncate'; got {self.long_texts!r}.")
        if self.max_length is not None:
            require_count("max_length", self.max_length)
        name = DEFAULT_ENCODER if is_auto(self.name) else os.fspath(self.name)
        source = Source(name, self.revision, self.prompt, self.max_length, bare, lenient, is_private)
        kept = probes and kept_runtime(self.runtime, self._precision(), self._device(), source, probes)
        runtime = kept or self._runtime(partial(load_network, source, self._device()))
        if probes is not None and not agree(runtime.reader.probes, probes, STORED_TOLERANCE):
            raise ValueError(
                f"The encoder {source.name!r} gives other vectors than when the model was saved, so its "
                "predictions would be wrong. Its files are damaged, or another version of transformers or "
                "sentence-transformers reads them differently. Restore those, or fit the model again."
            )
        cache = None if self.cache is None else _cache_for(runtime, Path(self.cache).expanduser())
        return LoadedEncoder(runtime, runtime.reader.source.name, self.long_texts, cache)

    @property
    def _is_open(self) -> bool:
        """Whether a fit may take another model."""
        return is_auto(self.name) and self.revision is None

    def _with(self, **options: Any) -> Encoder:
        other = copy.copy(self)  # a subclass may have a constructor of its own
        other.__dict__.update(options)
        return other

    def _runtime(self, network_in: Callable[[str], Network]) -> Runtime:
        return fastest_runtime(self.runtime, self._precision(), self._device(), network_in)

    def _for_dropout(self) -> Encoder:
        """Only PyTorch has dropout, so a fit's other passes run there too."""
        if self.precision == "int8" or self.runtime not in ("auto", "torch"):
            raise ValueError(
                "MC dropout runs on PyTorch, in float32 or bfloat16. Leave the encoder's precision and "
                f"runtime at 'auto'; got {self.precision!r} and {self.runtime!r}."
            )
        return self._with(runtime="torch")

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


def _cache_for(runtime: Runtime, folder: Path) -> EmbeddingCache:
    """The keys include the cached probes, which are replaced if they are not this network's."""
    reader = runtime.reader
    source = reader.source._replace(prompt=reader.prompt, max_length=reader.max_length)
    index, key = EmbeddingCache(folder, "probes"), json.dumps([*source[:-1], runtime.precision])
    if not agree(index.read([key]).get(key), reader.probes.ravel(), TOLERANCES["float32"]):
        index.write([key], reader.probes.reshape(1, -1))
    return EmbeddingCache(folder, f"{key} {zlib.crc32(index.read([key])[key].tobytes())}")


@dataclass(frozen=True)
class LoadedEncoder:
    """A network that is ready to use. Without a ``name`` it was fine-tuned, and exists nowhere else."""

    runtime: Runtime
    name: str | None
    long_texts: Literal["chunk", "truncate"]
    cache: EmbeddingCache | None = None
    layers: bool = False  # whether :meth:`encode` puts the pooled layers after each embedding

    @property
    def network(self) -> Network:
        return self.runtime.network

    @property
    def reader(self) -> Reader:
        return self.runtime.reader

    @property
    def dimension(self) -> int:
        return self.reader.probes.shape[1]

    @property
    def width(self) -> int:
        """Of what :meth:`encode` gives."""
        return self.dimension + self.layers * self.reader.layer_probes.shape[1]

    @property
    def token_limit(self) -> int:
        """How much of one text is read."""
        return max(self.reader.max_length, MOST_TOKENS if self.long_texts == "chunk" else 0)

    def reading(self, blocks: Collection[str]) -> LoadedEncoder:
        """One that gives what these blocks need."""
        return self if self.layers == (wanted := Layers.kind in blocks) else replace(self, layers=wanted)

    def windows(self, texts: Sequence[str]) -> Windows:
        self.runtime.check()
        return Windows.of(self.reader, texts, chunk=self.long_texts == "chunk")

    def encode(self, texts: Sequence[str], progress: bool = False) -> tuple[Tensor, np.ndarray]:
        """The vectors, and the rows that were truncated. A repeated text or window is encoded once."""
        windows = self.windows(texts)
        counts = dict(zip(windows.texts, windows.counts.tolist(), strict=True))
        cached = self.cache.read(list(counts)) if self.cache else {}
        known = {text: own[: self.width] for text, own in cached.items() if len(own) >= self.width}
        pending = sorted((text for text in counts if text not in known), key=len)
        with progress_bar(progress, "Encoding", len(pending)) as bar:
            for start in range(0, len(pending), _GROUP):
                group = pending[start : start + _GROUP]
                lengths = np.array([counts[text] for text in group])
                vectors = self.runtime.embed(group, lengths, bar.update, self.layers).numpy()
                if self.cache:
                    self.cache.write(group, vectors)
                known.update(zip(group, vectors, strict=True))
        stacked = torch.from_numpy(np.stack([known[text] for text in windows.texts]))
        return windows.pooled(stacked, self.dimension), np.flatnonzero(windows.truncated)

    def encode_with_dropout(
        self, texts: Sequence[str], passes: int, progress: bool = False
    ) -> tuple[Tensor, np.ndarray]:
        """Vectors ``[pass, text, dimension]`` with all of the encoder's dropout on, attention's too."""
        windows = self.windows(texts)
        with progress_bar(progress, "Dropout passes", passes * len(windows.texts)) as bar:
            drawn = (
                self._with_dropout.embed(windows.texts, windows.counts, bar.update) for _ in range(passes)
            )
            vectors = [windows.pooled(own, self.dimension) for own in drawn]
        return torch.stack(vectors), np.flatnonzero(windows.truncated)

    @cached_property
    def _with_dropout(self) -> Network:
        return self.network.twin(share_weights=True).train()

    def __getstate__(self) -> dict[str, Any]:
        """The twin would be a second copy of the weights."""
        return {name: value for name, value in vars(self).items() if name != "_with_dropout"}
