"""The nodes that need float32 by what they compute, or by the range of their tensors. Each has its reason."""

from collections.abc import Iterable

import numpy as np

from onnxlint.facts import Facts
from onnxlint.facts.counting import counted_values
from onnxlint.facts.dependence import SIZED_BY_OPERANDS
from onnxlint.facts.flow import MOVING_OPS
from onnxlint.facts.half import LARGEST, SMALLEST, SMALLEST_NORMAL, HalfNodes, in_running_order
from onnxlint.model.graph import Node, Scope, Value
from onnxlint.verify.half_runs import Ranges, magnitude
from onnxlint.verify.roles import made_from

Reasons = dict[Node, str]

HEADROOM = 8
"""Other inputs may give values this many times larger or smaller than the samples do."""
ROOMY = LARGEST / HEADROOM

TOO_LARGE = "values near or over 65504"
TOO_SMALL = "values so small that they lose their digits"
_SQUARES = "squares that are too large"
_MASK = "a constant over 65504, such as that of a mask"
_EPSILON = "an epsilon that would become 0"
_COUNTED = "arithmetic on positions and sizes"
_SIZES = "values that decide a size"
_QUANTIZED = "quantized values"
_RUNNING_SUM = "a running sum, which GPUs add up in float16"
_NOT_REACHED = "a branch that none of the inputs takes, so its ranges are not known"

_VANISHING = 16 * SMALLEST
_LARGEST_MASK = 2**24  # elements
_MOST_SHARE_FOR_SIZES = 0.25
_COPYING_OPS = (*MOVING_OPS, "Identity", "Cast", "CastLike", "Concat", "Trilu", "Where", "ScatterND", "Pad")
_KEEP_HUGE = (*_COPYING_OPS, "Add", "Sub", "Sum", "Mul", "Neg")
_KEEP_TINY = (*_COPYING_OPS, "Sqrt", "Pow", "Reciprocal")
_BOUNDING_OPS = ("Min", "Max", "Clip")
_SQUARING_OPS = ("Normalization", "ReduceL2", "GroupNorm")


def by_meaning(facts: Facts, half: HalfNodes) -> Reasons:
    """What other inputs than the samples would need: padding, a row of zeros, a longer text."""
    huge, tiny = _extreme_values(facts)
    counted, sizing = counted_values(facts), _sizing(facts, half)
    reasons = {}
    for node, slots in half.items():
        values = slots.values(node)
        if not huge.isdisjoint(values):
            reasons[node] = _MASK
        elif not tiny.isdisjoint(values):
            reasons[node] = _EPSILON
        elif not counted.isdisjoint(slots.made(node) or values):
            reasons[node] = _COUNTED
        elif node in sizing:
            reasons[node] = _SIZES
        elif node.is_op("CumSum"):
            reasons[node] = _RUNNING_SUM
        elif is_quantized(facts, node):
            reasons[node] = _QUANTIZED
    return reasons


def is_quantized(facts: Facts, node: Node) -> bool:
    if node.op_type.endswith(("QuantizeLinear", "DequantizeLinear")):
        return True
    return any(facts.flow.producer(value, "DequantizeLinear") for value in node.inputs)


def by_range(half: HalfNodes, ranges: Ranges) -> Reasons:
    reached = {value.scope for value in ranges if value.producer and not value.producer.is_op("Constant")}
    reasons = {}
    for node, slots in half.items():
        values = slots.values(node)
        if not _is_reached(node.scope, reached):
            reasons[node] = _NOT_REACHED
        elif any(magnitude(ranges.get(value)) > ROOMY for value in values):
            reasons[node] = TOO_LARGE
        elif any(is_too_small(value, ranges) for value in values):
            reasons[node] = TOO_SMALL
        elif _squares_too_large(node, ranges):
            reasons[node] = _SQUARES
    return reasons


def is_too_small(value: Value, ranges: Ranges, headroom: float = HEADROOM) -> bool:
    is_constant = value.producer.is_op("Constant") if value.producer else value.initializer is not None
    return 0 < magnitude(ranges.get(value)) < (_VANISHING if is_constant else SMALLEST_NORMAL * headroom)


def _is_reached(scope: Scope, reached: set[Scope]) -> bool:
    while scope.owner and scope.owner.body:
        scope = scope.owner.scope
    return scope.owner is None or not reached.isdisjoint(scope.scopes())


def _squares_too_large(node: Node, ranges: Ranges) -> bool:
    """CUDA squares in float32, and not every provider does."""
    if node.op_type == "BatchNormalization" or not node.op_type.endswith(_SQUARING_OPS):
        return False
    squared = node.output() if node.is_op("ReduceL2") else node.input(0)
    return squared is not None and magnitude(ranges.get(squared)) ** 2 > ROOMY


def _extreme_values(facts: Facts) -> tuple[set[Value], set[Value]]:
    """The constants that are too large or too small for float16, and the tensors that may be as they are."""
    huge: set[Value] = set()
    tiny: set[Value] = set()
    for node in in_running_order(facts):
        made = list(filter(None, node.outputs[:1]))
        for value in filter(None, node.inputs):
            if (source := facts.flow.source(value)) in huge or source in tiny:
                (huge if source in huge else tiny).add(value)
            elif (size := _constant_size(facts, value)) > LARGEST:
                huge.add(value)
            elif 0 < size < _VANISHING and node.is_op("Add", "Sum", *_BOUNDING_OPS):
                tiny.update([value, *made])
        computed = [value for value in node.inputs if facts.constants.tensor(value) is None]
        carriers = computed if node.is_op(*_BOUNDING_OPS) else node.inputs
        if node.is_op(*_KEEP_HUGE, *_BOUNDING_OPS) and not huge.isdisjoint(carriers):
            huge.update(made)
        is_reciprocal = node.is_op("Div") and len(computed) == 1
        if (node.is_op(*_KEEP_TINY) or is_reciprocal) and not tiny.isdisjoint(node.inputs):
            tiny.update(made)
    return huge, tiny


def _constant_size(facts: Facts, value: Value) -> float:
    """Its largest finite magnitude; 0 for any other tensor."""
    if facts.types.dtype(value) != "float":
        return 0
    node = value.producer
    if node and node.is_op("ConstantOfShape"):
        numbers = facts.constants.read(node.attribute("value"))
    elif facts.flow.reading_ops(value).isdisjoint(("MatMul", "Gemm", "Conv", "Gather")):
        numbers = facts.constants.array(value, _LARGEST_MASK)
    else:
        return 0  # weights, which are measured with the other tensors
    return 0 if numbers is None else float(np.abs(numbers[np.isfinite(numbers)]).max(initial=0))


def _sizing(facts: Facts, half: HalfNodes) -> set[Node]:
    """A duration that is rounded the other way changes the shape of all that follows.

    None are kept where that would be much of the model. The runs then decide.
    """
    operands = [value for node in facts.nodes for value in _size_operands(node)]
    nodes = {value.producer for value in made_from(operands) if value.producer in half}
    compute = facts.cost.compute
    share = sum(compute[node] for node in nodes if node) / max(sum(compute.values()), 1)
    return set(filter(None, nodes)) if share <= _MOST_SHARE_FOR_SIZES else set()


def _size_operands(node: Node) -> Iterable[Value]:
    if node.is_op("Range", "ConstantOfShape"):
        return filter(None, node.inputs)
    if SIZED_BY_OPERANDS.get(node.op_type) == 1 and not node.is_op("Compress", "OneHot", "STFT"):
        return filter(None, node.inputs[1:2] if node.is_op("Pad") else node.inputs[1:])
    return ()
