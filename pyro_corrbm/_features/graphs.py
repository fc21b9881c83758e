"""From PyTorch to an ONNX graph, which is trusted only once it has given PyTorch's answers, and is kept."""

import hashlib
import io
import json
import os
import threading
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from platformdirs import user_cache_path
from torch import Tensor, nn

from .._utils.atomic import replacing
from .._version import __version__
from .kept import KeptReader, Record, record_of
from .network import PROBES, STORED_TOLERANCE, TOLERANCES, Network, agree
from .portable import Session, onnx_session
from .reader import Reader, Source

# A graph is one message of Protocol Buffers, and holds each head's whole matrix of attention.
_MOST_BYTES, _MOST_TOKENS = 1.9 * 2**30, 2048
_TRACED = ("The tracer follows these two texts, one of them padded.", "Short")
_OUTPUTS = ("vectors", "layers")
_TRACER_TURN = threading.Lock()  # the exporter keeps global state
_MOST_KEPT = 8
_LARGEST = 127
_CONSTANTS = {
    "int8/one": np.float32(1),
    "int8/zero_point": np.uint8(_LARGEST + 1),
    "int8/largest": np.float32(_LARGEST),
    "int8/tiny": np.float32(1e-20),
}


class ConversionError(ValueError):
    """Raised with a clause that can follow "since"."""


def graph_of(reader: Reader, int8: bool) -> bytes:
    """A kept file is the graph, and then a line with the record of the network that it was made from.

    It only saves time, so one that is damaged or another network's is passed over, as is a failure to write.
    """
    source = reader.source._replace(
        revision=reader.revision, prompt=reader.prompt, max_length=reader.max_length
    )
    for graph, record in _kept(source, int8):
        if agree(record["probes"][0], reader.probes, TOLERANCES["float32"]):
            return graph
    graph = quantised(graph_of(reader, False)) if int8 else encoder_graph(reader.whole())
    if source.revision is not None and not source.is_private:
        with suppress(OSError):
            (folder := _folder()).mkdir(parents=True, exist_ok=True)
            data = b"\n".join([graph, json.dumps(record_of(reader.whole())).encode()])
            with replacing(folder / f"{_key(source, int8)}-{zlib.crc32(data):08x}.graph") as file:
                file.write_bytes(data)
            for file in sorted(folder.glob(f"{'[0-9a-f]' * 32}-*.*"), key=os.path.getmtime)[:-_MOST_KEPT]:
                file.unlink()
    return graph


def kept_reader(source: Source, int8: bool, probes: Any) -> KeptReader | None:
    """That of a kept graph whose network gave these vectors. Only a folder's revision has been checked."""
    for _, record in _kept(source, int8):
        is_same = Path(source.name).is_dir() or record.get("name") == source.name
        if is_same and "tokenizer" in record and agree(record["probes"][0], probes, STORED_TOLERANCE):
            return KeptReader(source, record)
    return None


def _kept(source: Source, int8: bool) -> Iterator[tuple[bytes, Record]]:
    key = _key(source, int8)
    with suppress(OSError):
        for file in _folder().glob(f"{key}-*.graph"):
            if file.stem == f"{key}-{zlib.crc32(data := file.read_bytes()):08x}":
                with suppress(OSError):
                    file.touch()
                graph, _, record = data.rpartition(b"\n")
                del data
                yield graph, json.loads(record)


def _folder() -> Path:
    return Path(os.environ.get("CORRBM_GRAPHS") or user_cache_path("pyro-corrbm") / "graphs").expanduser()


def _key(source: Source, int8: bool) -> str:
    """The revision stands for the name, which may be a folder that has moved."""
    versions = [__version__, *map(version, ("torch", "transformers", "sentence-transformers", "tokenizers"))]
    settings = [*source[1:-1], int8, _OUTPUTS, versions]
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:32]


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
    """Tokens to vectors and pooled layers, for a network on the CPU in float32."""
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

    def outputs(*values: Tensor) -> tuple[Tensor, Tensor]:
        return twin.with_layers(example | dict(zip(tensors, values, strict=True)))

    graph = traced(outputs, twin, tensors, _OUTPUTS, {0: "text", 1: "token"})
    # Batches of other shapes than the traced one. Nobody's own texts may get into a graph.
    batches = [twin.tokenize(texts) for texts in (PROBES[:1], (" ".join(_TRACED * twin.max_length), "a"))]
    require_agreement(
        lambda: onnx_session(graph, torch.get_num_threads()),
        [*batches, twin.tokenize(PROBES)],
        [*map(network.with_layers, batches), (network.probes, network.layer_probes)],
        "float32",
    )
    return graph


def require_agreement(
    start: Callable[[], Session],
    batches: Sequence[dict[str, Any]],
    expected: Sequence[Sequence[Any]],
    precision: str,
) -> None:
    """Start a session, which must give each batch these outputs as closely as the precision allows."""
    try:
        found = list(map(start(), batches))
    except ConversionError:
        raise
    except Exception as error:  # the runtimes' errors have no common base
        raise ConversionError(f"its graph does not run: {error!s:.300}") from error
    pairs = zip(chain(*found), chain(*expected), strict=True)
    if not all(agree(own, np.asarray(true), TOLERANCES[precision]) for own, true in pairs):
        raise ConversionError("its graph gives other vectors than PyTorch does")


def quantised(graph: bytes) -> bytes:
    """The graph with its products in 8-bit integers, and a scale for each output and for each token.

    ONNX Runtime's own quantiser gives a whole batch one scale, so each text would change the others' vectors.
    """
    import onnx
    from onnx import helper, numpy_helper

    model = onnx.load_from_string(graph)
    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    arrays: dict[str, Any] = dict(_CONSTANTS)
    nodes, rounded_inputs = [], set()

    def add(operator: str, inputs: list[str], output: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    for node in model.graph.node:
        if node.op_type != "MatMul" or node.input[1] not in stored or len(stored[node.input[1]].dims) != 2:
            nodes.append(node)
            continue
        (x, w), (y,) = node.input, node.output
        arrays[f"{w}/rounded"], arrays[f"{w}/scale"] = _by_column(numpy_helper.to_array(stored[w]))
        if x not in rounded_inputs:  # queries, keys and values share theirs
            rounded_inputs.add(x)
            peak = add("ReduceMax", [add("Abs", [x], f"{x}/size")], f"{x}/peak", axes=[-1])
            gain = add("Div", ["int8/largest", add("Max", [peak, "int8/tiny"], f"{x}/range")], f"{x}/gain")
            add("Reciprocal", [gain], f"{x}/scale")
            scaled = add("Mul", [x, gain], f"{x}/scaled")
            add("QuantizeLinear", [scaled, "int8/one", "int8/zero_point"], f"{x}/rounded")
        factors = [f"{x}/rounded", f"{w}/rounded", "int8/one", f"{w}/scale", "int8/zero_point"]
        product = add("MatMulIntegerToFloat", factors, f"{y}/scaled", domain="com.microsoft")
        add("Mul", [product, f"{x}/scale"], y)

    stored |= {name: numpy_helper.from_array(np.asarray(array), name) for name, array in arrays.items()}
    used = {name for node in nodes for name in node.input}
    tensors = [tensor for name, tensor in stored.items() if name in used]
    rewritten = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, tensors)
    operators = [*model.opset_import, helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(
        rewritten, opset_imports=operators, ir_version=model.ir_version
    ).SerializeToString()


def _by_column(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # A processor without VNNI adds each two products in 16 bits, so each pair's sum must be in range too.
    pairs = np.add.reduceat(weights, np.arange(0, len(weights), 2))
    scale = np.abs(np.vstack([weights, pairs])).max(0).clip(min=1e-20) / np.float32(_LARGEST)
    return np.round(weights / scale).astype(np.int8), scale
