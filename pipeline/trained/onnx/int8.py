"""Quantise a graph to 8 bits, with a scale for each token.

onnxruntime's own quantiser takes one scale for a whole batch. That is coarser, and makes a pair's score depend on the
pairs beside it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, numpy_helper
from onnx.helper import make_node

_LEVELS = 127  # to either side of 0
_WEIGHT_LEVELS = 63  # AVX2 adds two products in 16 bits, which larger weights could overflow
_SHARED: dict[str, NDArray[Any]] = {
    "int8.last_axis": np.array([-1]),
    "int8.least": np.array(1e-20, np.float32),
    "int8.step": np.array(1 / _LEVELS, np.float32),
    "int8.zero": np.array(128, np.uint8),
}


def quantised(serialised: bytes) -> bytes:
    """The graph with 8-bit embeddings, and 8-bit products of tokens and weights."""
    model = onnx.load_from_string(serialised)
    graph, nodes = model.graph, dict[str, NodeProto]()
    matrices = {each.name: each for each in graph.initializer if len(each.dims) == 2 and each.data_type == each.FLOAT}
    added = dict(_SHARED)
    for node in graph.node:
        replacement = [node]
        if node.op_type == "MatMul" and node.input[1] in matrices:
            name = node.input[1]
            values, scales = _rounded(numpy_helper.to_array(matrices[name]), 0, _WEIGHT_LEVELS)
            added |= {f"{name}.int8": values, f"{name}.scales": scales[0]}
            replacement = list(_product(node))
        elif node.op_type == "Gather" and node.input[0] in matrices and not any(each.i for each in node.attribute):
            name = node.input[0]
            values, scales = _rounded(numpy_helper.to_array(matrices[name]), 1, _LEVELS)
            added |= {f"{name}.rows": values, f"{name}.row_scales": scales}
            replacement = list(_lookup(node))
        for each in replacement:  # products with one input share its quantisation
            nodes.setdefault(each.output[0], each)

    used = {name for node in nodes.values() for name in node.input}
    weights = [*graph.initializer, *(numpy_helper.from_array(values, name) for name, values in added.items())]
    graph.ClearField("node")
    graph.ClearField("initializer")
    graph.node.extend(nodes.values())
    graph.initializer.extend(each for each in weights if each.name in used)
    model.opset_import.add(domain="com.microsoft", version=1)
    return bytes(model.SerializeToString())


def _rounded(matrix: NDArray[np.float32], axis: int, levels: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Whole numbers up to `levels`, and the scales along `axis` that give the matrix back."""
    scales = np.abs(matrix).max(axis, keepdims=True).clip(_SHARED["int8.least"]) / levels
    return np.round(matrix / scales).astype(np.int8), scales


def _product(node: NodeProto) -> Iterator[NodeProto]:
    (x, weights), [y] = node.input, node.output
    yield make_node("Abs", [x], [f"{x}.sizes"])
    yield make_node("ReduceMax", [f"{x}.sizes", "int8.last_axis"], [f"{x}.largest"])
    yield make_node("Max", [f"{x}.largest", "int8.least"], [f"{x}.scales"])
    yield make_node("Reciprocal", [f"{x}.scales"], [f"{x}.factors"])
    yield make_node("Mul", [x, f"{x}.factors"], [f"{x}.scaled"])
    yield make_node("QuantizeLinear", [f"{x}.scaled", "int8.step", "int8.zero"], [f"{x}.int8"])
    inputs = [f"{x}.int8", f"{weights}.int8", "int8.step", f"{weights}.scales", "int8.zero"]
    yield make_node("MatMulIntegerToFloat", inputs, [f"{y}.unscaled"], domain="com.microsoft")
    yield make_node("Mul", [f"{y}.unscaled", f"{x}.scales"], [y])


def _lookup(node: NodeProto) -> Iterator[NodeProto]:
    (table, ids), [y] = node.input, node.output
    yield make_node("Gather", [f"{table}.rows", ids], [f"{y}.rows"])
    yield make_node("Gather", [f"{table}.row_scales", ids], [f"{y}.row_scales"])
    yield make_node("Cast", [f"{y}.rows"], [f"{y}.unscaled"], to=TensorProto.FLOAT)
    yield make_node("Mul", [f"{y}.unscaled", f"{y}.row_scales"], [y])
