"""Rewriting a graph so that its products with weights are in 8-bit integers."""

from __future__ import annotations

from typing import Any

import numpy as np

_LARGEST = 127
_CONSTANTS = {
    "int8/one": np.float32(1),
    "int8/zero_point": np.uint8(_LARGEST + 1),
    "int8/largest": np.float32(_LARGEST),
    "int8/tiny": np.float32(1e-20),
}


def quantised(graph: bytes) -> bytes:
    """The weights get a scale for each output, and their inputs a scale for each token.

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
