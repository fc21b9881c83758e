"""From PyTorch to an ONNX graph, which is trusted only once it has given PyTorch's answers."""

from __future__ import annotations

import io
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..network import Network
from .libraries import Session, onnx_session

# A graph is one message of Protocol Buffers, and holds each head's whole matrix of attention.
_MOST_BYTES, _MOST_TOKENS = 1.9 * 2**30, 2048
_TRACED = ("The tracer follows these two texts, one of them padded.", "Short")
#: Batches of other shapes than the traced one. Nobody's own texts may get into a graph.
PROBES = (("One text",), ("a", "Three texts, and no two of the same length!", "Où est 東京 42?"))
_TRACER_TURN = threading.Lock()  # the exporter keeps global state


class ConversionError(ValueError):
    """Raised with a clause that can follow "since"."""


class _Call(nn.Module):
    def __init__(self, function: Callable[..., Any], owner: nn.Module) -> None:
        super().__init__()
        self.function, self.owner = function, owner

    def forward(self, *inputs: Tensor) -> Any:
        # The exporter has just turned on its log, and would print a failed graph among a user's results.
        getattr(torch._C, "_jit_set_onnx_log_enabled", bool)(False)
        return self.function(*inputs)


def traced(
    function: Callable[..., Any],
    owner: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: Sequence[str],
    free_axes: Mapping[int, str],
) -> bytes:
    """The graph of a function whose parameters are those of ``owner``, a module that nobody else uses."""
    graph = io.BytesIO()
    # The tracer warns of each branch that it takes for granted. Its callers test those instead.
    with _TRACER_TURN, warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:
            torch.onnx.export(
                _Call(function, owner).eval(),
                tuple(inputs.values()),
                graph,  # type: ignore[arg-type]
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_axes=dict.fromkeys(inputs, free_axes),
                opset_version=17,
                dynamo=False,  # torch.export takes over three times as long, and users wait for this
            )
        except Exception as error:
            raise ConversionError(f"PyTorch's ONNX exporter failed: {error!s:.300}") from error
    return graph.getvalue()


def encoder_graph(network: Network) -> bytes:
    """Tokens to vectors, pooling included, for a network on the CPU in float32."""
    from transformers import PreTrainedModel

    if sum(parameter.nbytes for parameter in network.parameters()) > _MOST_BYTES:
        raise ConversionError("its weights take about 2 GB or more")
    if network.max_length > _MOST_TOKENS:
        raise ConversionError(f"it reads over {_MOST_TOKENS:,} tokens at once; fit with a lower max_length")
    twin = network.twin(share_weights=True)
    for module in twin.modules():
        if isinstance(module, PreTrainedModel):  # the fused kind is traced with a slow test for NaN
            module.set_attn_implementation("eager")
    example = twin.tokenize(_TRACED)
    tensors = {name: value for name, value in example.items() if torch.is_tensor(value)}

    def vectors(*values: Tensor) -> Tensor:
        return twin(example | dict(zip(tensors, values, strict=True)))

    graph = traced(vectors, twin, tensors, ["vectors"], {0: "text", 1: "token"})
    longest = (" ".join(_TRACED * network.max_length), _TRACED[0])
    require_agreement(lambda: onnx_session(graph, torch.get_num_threads()), network, [*PROBES, longest], 1e-3)
    return graph


def require_agreement(
    start: Callable[[], Session],
    network: Network,
    probes: Sequence[Sequence[str]],
    tolerance: float,
) -> None:
    """Start a session, whose vectors must be within this share of their length from the network's."""
    batches = [network.tokenize(texts) for texts in probes]
    try:
        session = start()
        found = np.concatenate([session(batch)[0] for batch in batches])
    except ConversionError:
        raise
    except Exception as error:  # the runtimes' errors have no common base
        raise ConversionError(f"its graph does not run: {error!s:.300}") from error
    with torch.no_grad():
        expected = torch.cat([network(batch) for batch in batches]).numpy()
    distance, length = np.linalg.norm([found - expected, expected], axis=-1)
    if not (distance <= tolerance * length).all():
        raise ConversionError("its graph gives other vectors than PyTorch does")
