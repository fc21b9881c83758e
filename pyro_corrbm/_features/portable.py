"""What the package shares with an export, which ships this file. It needs only NumPy and ONNX Runtime."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

#: From inputs by name, of which it ignores those that the graph lacks, to outputs. Threads may share one.
Session = Callable[[Mapping[str, Any]], Sequence[np.ndarray]]


def onnx_session(graph: bytes, threads: int) -> Session:
    """Each call has ``threads`` threads."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or it reports its use to its makers
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4  # errors are raised anyway
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or they hold up PyTorch's
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    names = [value.name for value in session.get_inputs()]
    return lambda inputs: session.run(None, {name: np.asarray(inputs[name]) for name in names})
