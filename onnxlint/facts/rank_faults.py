"""Whether a node has an input of a rank that it cannot take, under some assumption about shapes."""

from onnxlint.facts.shapes import Shapes
from onnxlint.model.graph import Node

_WITH_AXIS = """ArgMax ArgMin Compress Concat Gather GatherElements Hardmax LayerNormalization LogSoftmax
    LpNormalization ScatterElements Softmax Split TopK""".split()  # noqa: SIM905
_FIXED_RANKS = {"LSTM": 3, "GRU": 3, "RNN": 3, "NonMaxSuppression": 3}
_LEAST_RANKS = {
    "MatMul": 1,
    "Gemm": 1,
    "GlobalAveragePool": 3,
    "GlobalMaxPool": 3,
    "InstanceNormalization": 3,
}
_AXES_INPUT = {"Slice": 3, "Squeeze": 1, "CumSum": 1}


def rank_fault(node: Node, shapes: Shapes) -> str | None:
    data = shapes.of(node.input(0))
    if data is None or node.domain or node.body:
        return None
    rank, given = len(data), shapes.describe(node.input(0))
    for axis in _axes(node, shapes):
        if not -rank <= axis < rank:
            return f"{given} has no axis {axis}"
    if rank < _LEAST_RANKS.get(node.op_type, 0) or _rank_needed(node, shapes) not in (None, rank):
        return f"{given} then has too few axes"
    indices = shapes.array(node.input(1)) if node.is_op("Gather") else None
    size = data[node.attribute("axis", 0)] if indices is not None else None
    if indices is not None and isinstance(size, int) and ((indices >= size) | (indices < -size)).any():
        return f"{given} has no index {max(indices.flat, key=abs)}"
    return None


def _axes(node: Node, shapes: Shapes) -> list[int]:
    if node.is_op(*_WITH_AXIS):
        return [node.attribute("axis", -1)]
    position = 1 if node.op_type.startswith("Reduce") else _AXES_INPUT.get(node.op_type)
    if position is None:
        return []
    array = shapes.array(node.input(position))
    return list(node.attribute("axes", []) if array is None else array.ravel().tolist())


def _rank_needed(node: Node, shapes: Shapes) -> int | None:
    if node.is_op("Transpose") and "perm" in node.attributes:
        return len(node.attribute("perm"))
    if node.is_op("MaxPool", "AveragePool") and "kernel_shape" in node.attributes:
        return len(node.attribute("kernel_shape")) + 2
    if node.is_op("Conv", "ConvTranspose", "GatherElements", "ScatterElements"):
        other = shapes.of(node.input(1))
        return None if other is None else len(other)
    return _FIXED_RANKS.get(node.op_type)
