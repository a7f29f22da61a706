"""Which elements of a Reshape's shape are read from the very tensor that it reshapes."""

import math
from collections.abc import Callable

from onnx import TensorProto

from onnxlint.facts.known import Dim, Known
from onnxlint.model.graph import Node, Value

_MOST_STEPS = 8
KnownOf = Callable[[Value | None], Known]


def reshape_target(node: Node, known: KnownOf) -> list[Dim] | None:
    """The shape that is asked for, with a 0, which copies a size, where it is proven to do just that."""
    target = known(node.input(1)).elements
    if target is None or node.attribute("allowzero", 0):
        return target
    for axis, size in enumerate(target):
        if not isinstance(size, int) and _source(node.input(1), axis, known) == (node.input(0), axis):
            target[axis] = 0
    return target


def _source(value: Value | None, index: int, known: KnownOf) -> tuple[Value | None, int] | None:
    """The tensor and the axis whose size an element of `value` is."""
    for _ in range(_MOST_STEPS):
        if value is None or (node := value.producer) is None or known(value).sizes is None:
            return None
        if node.is_op("Shape"):
            axes = range(len(known(node.input(0)).shape or ()))
            return node.input(0), axes[node.attribute("start", 0) : node.attribute("end")][index]
        if (earlier := _step_back(node, index, known)) is None:
            return None
        value, index = earlier
    return None


def _step_back(node: Node, index: int, known: KnownOf) -> tuple[Value | None, int] | None:
    is_widening = node.is_op("Cast") and node.attribute("to") == TensorProto.INT64
    if is_widening or node.is_op("Identity", "Reshape", "Squeeze", "Unsqueeze"):
        return node.input(0), index
    if node.is_op("Concat"):
        for part in node.inputs:
            length = math.prod(known(part).static or ())
            if index < length:
                return part, index
            index -= length
    count, operand = len(known(node.input(0)).sizes or ()), known(node.input(1)).array
    if not count or operand is None:
        return None
    if node.is_op("Gather"):
        return node.input(0), int(operand.flat[index]) % count
    steps = known(node.input(4)).elements if node.input(4) else [1]
    if node.is_op("Slice") and steps == [1]:
        return node.input(0), range(count)[int(operand.flat[0]) :][index]
    return None
