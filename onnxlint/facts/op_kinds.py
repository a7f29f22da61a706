"""How far the result of an op depends on the element type that it is computed in."""

from enum import Enum

from onnxlint.facts.flow import MOVING_OPS
from onnxlint.model.graph import Node


class OpKind(Enum):
    MOVES = "moves"
    """It picks elements by their position, and never looks at their values."""
    SELECTS = "selects"
    """It compares or picks by value, alike in every type that holds the operands."""
    WRAPS = "wraps"
    """Whole numbers give whole numbers, and only the low bits of the operands make those of the result."""
    OTHER = "other"
    """A division, a root, or an op that nobody here has looked at."""


KEEP_VALUES = frozenset({OpKind.MOVES, OpKind.SELECTS})
KEEP_LOW_BITS = frozenset({OpKind.MOVES, OpKind.WRAPS})

_MOVES = (
    *MOVING_OPS,
    *("Identity", "Split", "Concat", "Where", "Pad", "Compress", "GatherElements", "GatherND", "Trilu"),
    *("DepthToSpace", "SpaceToDepth", "ReverseSequence", "OneHot", "CenterCropPad", "TensorScatter"),
    *("MaxUnpool", "Shape", "Size", "If", "Loop", "Scan"),
)
_SELECTS = (
    *("Min", "Max", "Clip", "Relu", "Sign", "Floor", "Ceil", "Round", "ReduceMax", "ReduceMin", "TopK"),
    *("MaxPool", "GlobalMaxPool", "Unique", "ArgMax", "ArgMin", "Hardmax", "NonZero", "IsNaN", "IsInf"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Cast"),
)
_WRAPS = (
    *("Add", "Sub", "Mul", "Neg", "Sum", "MatMul", "Einsum", "CumSum", "CumProd"),
    *("ReduceSum", "ReduceProd", "ReduceSumSquare", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot"),
)
_KINDS = {
    **dict.fromkeys(_MOVES, OpKind.MOVES),
    **dict.fromkeys(_SELECTS, OpKind.SELECTS),
    **dict.fromkeys(_WRAPS, OpKind.WRAPS),
}
_REDUCTIONS = {
    "none": OpKind.MOVES,
    "min": OpKind.SELECTS,
    "max": OpKind.SELECTS,
    "add": OpKind.WRAPS,
    "mul": OpKind.WRAPS,
}


def kind_of(node: Node) -> OpKind:
    if node.domain or node.body:
        return OpKind.OTHER
    if node.is_op("Scatter", "ScatterElements", "ScatterND"):
        return _REDUCTIONS.get(str(node.attribute("reduction", "none")), OpKind.OTHER)
    if node.is_op("Resize", "Upsample"):
        is_copy = node.attribute("mode", "nearest") == "nearest" and not node.attribute("extrapolation_value")
        return OpKind.MOVES if is_copy else OpKind.OTHER
    if node.is_op("Clip", "Pad"):
        # At early opsets their numbers are attributes, which are floats whatever the data is.
        numbers = [node.attribute(name) for name in ("min", "max", "value")]
        if any(isinstance(number, float) and not number.is_integer() for number in numbers):
            return OpKind.OTHER
    return _KINDS.get(node.op_type, OpKind.OTHER)
