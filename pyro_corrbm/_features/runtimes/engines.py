"""The runtimes, behind one interface."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from ..network import Network
from ..workers import worker_count
from .graphs import graph_of
from .libraries import Session, onnx_session, openvino_session
from .tracing import PROBES, require_agreement

# Several times the usual distance from float32's vector, as a share of its length.
_TOLERANCES = {"float32": 1e-3, "bfloat16": 0.05, "int8": 0.4}
_STARTING_TURN = threading.Lock()


class Runtime:
    """A way to run a network in one precision."""

    name: ClassVar[str]
    precisions: ClassVar[tuple[str, ...]]

    def __init__(self, network: Network, precision: str) -> None:
        self.network, self.precision = network, precision

    def embed(self, texts: Sequence[str], counts: np.ndarray, tick: Callable[[int], object]) -> Tensor:
        """As :meth:`Network.embed`. Any number of threads may call it."""
        raise NotImplementedError


class Torch(Runtime):
    """The network itself, whose weights are in this precision already."""

    name, precisions = "torch", ("float32", "bfloat16")

    def embed(self, texts: Sequence[str], counts: np.ndarray, tick: Callable[[int], object]) -> Tensor:
        return self.network.embed(texts, counts, tick)


class GraphRuntime(Runtime):
    """It runs the graph of a network in float32, on as many cores as PyTorch may use."""

    def __init__(self, network: Network, precision: str) -> None:
        super().__init__(network, precision)
        self._sessions: dict[tuple[int, int], Session] = {}
        require_agreement(self._session, network, PROBES, _TOLERANCES[precision])

    def embed(self, texts: Sequence[str], counts: np.ndarray, tick: Callable[[int], object]) -> Tensor:
        session = self._session()
        return self.network.embed(texts, counts, tick, lambda inputs: torch.from_numpy(session(inputs)[0]))

    def _session(self) -> Session:
        threads, workers = torch.get_num_threads(), worker_count(torch.device("cpu"))
        with _STARTING_TURN:
            if (key := (os.getpid(), threads)) not in self._sessions:  # a fork loses a session's threads
                graph = graph_of(self.network, int8=self.precision == "int8")
                self._sessions[key] = self._start(graph, threads // workers, workers)
        return self._sessions[key]

    def _start(self, graph: bytes, threads: int, workers: int) -> Session:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts its own sessions."""
        return vars(self) | {"_sessions": {}}


class OnnxRuntime(GraphRuntime):
    name, precisions = "onnxruntime", ("float32", "int8")

    def _start(self, graph: bytes, threads: int, workers: int) -> Session:
        return onnx_session(graph, workers * (threads - 1) + 1)  # the workers join one pool of threads


class OpenVino(GraphRuntime):
    name, precisions = "openvino", ("float32", "bfloat16")

    def _start(self, graph: bytes, threads: int, workers: int) -> Session:
        return openvino_session(graph, threads, workers, bfloat16=self.precision == "bfloat16")
