"""Starting a graph in ONNX Runtime or OpenVINO. Both report their use to their makers unless told not to."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from queue import SimpleQueue
from typing import Any

import numpy as np

#: From inputs by name, of which it ignores those that the graph lacks, to outputs. Threads may share one.
Session = Callable[[Mapping[str, Any]], Sequence[np.ndarray]]


def onnx_session(graph: bytes, threads: int) -> Session:
    """Each call has ``threads`` threads."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4  # errors are raised anyway
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or they hold up PyTorch's
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    names = [value.name for value in session.get_inputs()]
    return lambda inputs: session.run(None, {name: np.asarray(inputs[name]) for name in names})


def openvino_session(graph: bytes, threads: int, callers: int, bfloat16: bool) -> Session:
    """Each of so many ``callers`` at once has ``threads`` threads."""
    core = _openvino_core()
    if bfloat16 and "BF16" not in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES"):
        raise RuntimeError("this processor has no bfloat16")
    settings = {
        "INFERENCE_PRECISION_HINT": "bf16" if bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": threads * callers,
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
