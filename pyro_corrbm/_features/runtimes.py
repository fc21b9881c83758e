"""What multiplies an encoder's matrices: PyTorch, or a runtime for its ONNX graph."""

import os
import pickle
import sys
import threading
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from importlib.util import find_spec
from queue import SimpleQueue
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._utils.messages import listing
from .graphs import ConversionError, graph_of, kept_reader, require_agreement
from .network import PROBES, STORED_TOLERANCE, TOKENIZER_TURN, TOLERANCES, Network, agree
from .portable import OncePerProcess, Session, onnx_session
from .pretrained import located
from .reader import Reader, Source, worker_count

_PRECISIONS = {  # the fastest runtime is first
    "onnxruntime": ("float32", "int8"),
    "openvino": ("float32", "bfloat16"),
    "torch": ("float32", "bfloat16"),
}
_STARTING_TURN = threading.Lock()
_ARRIVED = OncePerProcess()


class Runtime:
    """For PyTorch, the network's weights are in the precision already. The others take it in float32."""

    def __init__(self, name: str, reader: Reader, precision: str) -> None:
        self.name, self.reader, self.precision = name, reader, precision
        self._sessions: dict[tuple[int, int], Session] = {}
        self._key, self._is_checked = uuid.uuid4().hex, True
        if name != "torch":
            expected = reader.probes, reader.layer_probes
            require_agreement(self._session, [reader.tokenize(PROBES)], [expected], precision)

    @property
    def network(self) -> Network:
        """It may have to be loaded, so prediction goes by the ``reader`` alone."""
        return self.reader.whole()

    def embed(
        self, texts: Sequence[str], counts: np.ndarray, tick: Callable[[int], object], layers: bool = False
    ) -> Tensor:
        """As :meth:`Network.embed`. Any number of threads may call it."""
        if self.name == "torch":
            return self.network.embed(texts, counts, tick, layers)
        return self.reader.embed_by(self._session(), texts, counts, tick, layers)

    def _session(self) -> Session:
        """It has as many cores as PyTorch may use."""
        threads, workers = torch.get_num_threads(), worker_count(torch.device("cpu"))
        with _STARTING_TURN:
            if (key := (os.getpid(), threads)) not in self._sessions:  # a fork loses a session's threads
                graph = graph_of(self.reader, int8=self.precision == "int8")
                self._sessions[key] = (
                    onnx_session(graph, threads - workers + 1)  # the workers join one pool of threads
                    if self.name == "onnxruntime"
                    else _openvino_session(graph, threads, workers, self.precision == "bfloat16")
                )
        return self._sessions[key]

    def __reduce__(self) -> tuple[Any, ...]:
        """The weights travel too, as a worker may have neither our disk nor the hub."""
        changes = {"reader": self.network, "_sessions": {}, "_is_checked": False}
        with TOKENIZER_TURN:
            state = pickle.dumps(vars(self) | changes, protocol=5)
        return _arrived, (self._key, state)

    def __deepcopy__(self, memo: Any) -> "Runtime":
        return self  # it never changes

    def check(self) -> None:
        """After unpickling, and not in it: a scheduler unpickles too, and an error there may get lost."""
        if self._is_checked:
            return
        found = self.embed(PROBES, self.reader.token_counts(PROBES), bool)
        if not agree(found.numpy(), self.reader.probes, max(TOLERANCES[self.precision], STORED_TOLERANCE)):
            raise ValueError(
                "The encoder gives other vectors here than where it was pickled, so its predictions would be "
                "wrong. Install the same versions of torch, transformers and sentence-transformers in both."
            )
        self._is_checked = True


def _arrived(key: str, state: bytes) -> Runtime:
    def load() -> Runtime:
        vars(runtime := object.__new__(Runtime)).update(pickle.loads(state))
        return runtime

    return _ARRIVED.get(key, load)


def is_installed(runtime: str) -> bool:
    return runtime not in _PRECISIONS or find_spec(runtime) is not None


def kept_runtime(wanted: str, precision: str, device: str, source: Source, probes: Any) -> Runtime | None:
    """The same as :func:`fastest_runtime`, if that runs a graph which is kept and gave these vectors."""
    if (name := _runtimes(wanted, precision, device)[0]) == "torch":
        return None
    with suppress(LookupError, ConversionError):
        return _from_kept(name, located(source), precision, tuple(map(tuple, probes)))
    return None


@lru_cache(maxsize=4)
def _from_kept(name: str, source: Source, precision: str, probes: Any) -> Runtime:
    if (reader := kept_reader(source, precision == "int8", probes)) is None:
        raise LookupError  # which is not cached, as the graph may yet be made
    return Runtime(name, reader, precision)


def _runtimes(wanted: str, precision: str, device: str) -> list[str]:
    """Those that fit the options and are installed, the fastest first."""
    if wanted not in ("auto", *_PRECISIONS):
        raise ValueError(f"runtime must be one of {listing(['auto', *_PRECISIONS])}; got {wanted!r}.")
    names = [name for name, its in _PRECISIONS.items() if wanted in ("auto", name) and precision in its]
    if not names:
        raise ValueError(f"runtime={wanted!r} has no {precision}; it has {listing(_PRECISIONS[wanted])}.")
    if not (names := [name for name in names if device.startswith("cpu") or name == "torch"]):
        raise ValueError(
            f"runtime={wanted!r} with precision={precision!r} runs on the CPU, not on {device!r}."
        )
    if not any(map(is_installed, names)):
        raise ValueError(
            f"This runtime is not installed. Run `pip install {names[0]}`, or leave it at 'auto'."
        )
    return list(filter(is_installed, names))


def fastest_runtime(
    wanted: str, precision: str, device: str, network_in: Callable[[str], Network]
) -> Runtime:
    """The first that fits the options and runs. ``network_in`` gives the network in a precision."""
    for name in _runtimes(wanted, precision, device):
        if name == "torch":
            return Runtime(name, network_in(precision), precision)
        if isinstance(result := _converted(name, network_in("float32"), precision), Runtime):
            return result
    raise ConversionError(
        f"This encoder cannot run on {name} in {precision}, since {result}. "
        "Leave runtime and precision at 'auto' to use PyTorch."
    )


@lru_cache(maxsize=4)
def _converted(name: str, network: Network, precision: str) -> Runtime | str:
    """The runtime, or why it failed, so that neither is worked out again."""
    try:
        return Runtime(name, network, precision)
    except ConversionError as error:
        return str(error)


def _openvino_session(graph: bytes, threads: int, callers: int, bfloat16: bool) -> Session:
    """So many ``callers`` at once share the threads."""
    core = _openvino_core()
    if bfloat16 and "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        raise RuntimeError("this processor has no bfloat16")
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": callers,
        "ENABLE_CPU_PINNING": False,  # or every process would take the same cores
    }
    model = core.compile_model(core.read_model(graph), "CPU", settings)
    names = [value.any_name for value in model.inputs]
    idle: SimpleQueue[Any] = SimpleQueue()  # a new request for each batch would add a third to the time
    for _ in range(callers):
        idle.put(model.create_infer_request())

    def run(inputs: Mapping[str, Any]) -> Sequence[np.ndarray]:
        request = idle.get()
        try:
            return request.infer({name: np.asarray(inputs[name]) for name in names}).to_tuple()
        finally:
            idle.put(request)

    return run


@cache
def _openvino_core() -> Any:
    # It reports its own import, unless it finds no package to report with.
    absent = sys.modules.setdefault("openvino_telemetry", None) is None  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        if absent:
            sys.modules.pop("openvino_telemetry", None)
    return openvino.Core()
