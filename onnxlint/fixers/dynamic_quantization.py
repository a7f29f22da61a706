"""Recognize a product with constant weights whose input is quantized at run time."""

import math
from typing import NamedTuple

import numpy as np

from onnxlint.facts import Facts
from onnxlint.fixers import Bound
from onnxlint.fixers.quantized import Operand
from onnxlint.model.graph import Node, Value

INTEGER_OPS = ("MatMulInteger", "ConvInteger")

# The error has no limit relative to the result, which may cancel to 0. These hold for ordinary inputs.
RELATIVE_ERROR = 0.1
_FEW_CHANNELS = 16  # so few may all cancel
_HALF_STEP = 4 / 255  # of inputs between -4 and 4


class DynamicProduct(NamedTuple):
    node: Node
    data: Value
    """The float input."""
    weights: Operand
    bias: Value | None
    """In float, with one number for each channel."""
    after: list[Node]
    """The nodes that bring the integer result back to float, in order."""


def dynamic_product(facts: Facts, node: Node) -> DynamicProduct | None:
    if node.op_type not in (*INTEGER_OPS, "DynamicQuantizeMatMul"):
        return None
    data, weights = node.input(0), node.input(1)
    shape = facts.shapes.static(weights)
    if data is None or weights is None or shape is None or not facts.flow.is_constant(weights):
        return None
    if node.op_type == "DynamicQuantizeMatMul":
        if (scale := node.input(2)) is None:
            return None
        return DynamicProduct(node, data, Operand(weights, scale, node.input(3), 0), node.input(4), [])
    return _integer_product(facts, node, weights, shape)


def _integer_product(
    facts: Facts, node: Node, weights: Value, shape: tuple[int, ...]
) -> DynamicProduct | None:
    flow = facts.flow
    quantize, after = flow.producer(node.input(0), "DynamicQuantizeLinear"), _way_back(facts, node)
    if quantize is None or quantize.scope.is_in_function or not after or len(shape) < 2:
        return None
    data, last = quantize.input(0), after[-1]
    reads_both = [flow.source(node.input(at)) for at in (0, 2)] == [quantize.output(0), quantize.output(2)]
    scale = _weight_scale(facts, _other_input(facts, last, after[-2]), quantize)
    if data is None or scale is None or node.input(2) is None or not reads_both:
        return None

    # Both the scale and the bias must run along the channels of the result, and add no dims to it.
    is_conv = node.op_type == "ConvInteger"
    channels = (shape[0], *[1] * (len(shape) - 2)) if is_conv else shape[-1:]
    rank = len(shape) if is_conv else len(facts.shapes.of(node.output()) or (None,))
    scale_shape = facts.shapes.static(scale)
    is_number = scale_shape is not None and math.prod(scale_shape) == 1 and len(scale_shape) <= rank
    if not is_number and not _runs_along(scale_shape, channels, rank):
        return None
    bias = None
    if after[0].is_op("Add"):
        added = _other_input(facts, after[0], node)
        bias = _float_bias(facts, added, quantize, scale)
        if bias is None or not _runs_along(facts.shapes.static(added), channels, rank):
            return None
    operand = Operand(weights, scale, node.input(3), len(shape) - 1 if is_conv else 0)
    return DynamicProduct(node, data, operand, bias, after)


def _way_back(facts: Facts, node: Node) -> list[Node]:
    """An optional Add, a Cast and a Mul, each the only reader of what comes before."""
    steps = [node]
    for op_type in ("Add", "Cast", "Mul"):
        use = facts.flow.sole_use(steps[-1].output(), op_type)
        if use and use.node.scope is node.scope and not use.node.domain:
            steps.append(use.node)
        elif op_type != "Add":
            return []
    return steps[1:]


def _other_input(facts: Facts, node: Node, before: Node) -> Value | None:
    return node.input(1) if facts.flow.producer(node.input(0)) is before else node.input(0)


def _weight_scale(facts: Facts, scales: Value | None, quantize: Node) -> Value | None:
    """The constant factor, if the value is that times the scale of the input."""
    product = facts.flow.producer(scales, "Mul")
    if product is None or product.scope.is_in_function:
        return None
    for at in (0, 1):
        is_input_scale = facts.flow.source(product.input(at)) is quantize.output(1)
        if is_input_scale and facts.flow.is_constant(product.input(1 - at)):
            return product.input(1 - at)
    return None


def _float_bias(facts: Facts, added: Value | None, quantize: Node, scale: Value) -> Value | None:
    """The bias, if what is added is that divided by both scales, and rounded."""
    flow, count = facts.flow, math.prod(facts.shapes.static(added) or ())
    while step := flow.producer(added, "Reshape", "Cast", "Floor", "Round"):
        if step.is_op("Cast") and facts.types.dtype(step.output()) != "int32":
            return None
        added = step.input(0)
    divide = flow.producer(added, "Div")
    if divide is None or divide.scope.is_in_function:
        return None
    bias, own_scale = divide.input(0), _weight_scale(facts, divide.input(1), quantize)
    shape, numbers = facts.shapes.static(bias), flow.constant(own_scale)
    if shape is None or numbers is None or math.prod(shape) != count:
        return None
    wanted = flow.constant(scale)
    return bias if wanted is not None and np.array_equal(numbers.ravel(), wanted.ravel()) else None


def _runs_along(shape: tuple[int, ...] | None, channels: tuple[int, ...], rank: int) -> bool:
    if shape is None or len(shape) > rank:
        return False
    return shape == (1,) * (len(shape) - len(channels)) + channels


def bound_of(facts: Facts, product: DynamicProduct) -> Bound:
    is_conv = product.node.op_type == "ConvInteger"
    shape = facts.shapes.static(product.weights.value) or ()
    channels = shape[0] if is_conv else math.prod(shape[1:][-1:])
    numbers = product.weights.numbers(facts) if channels < _FEW_CHANNELS else None
    if numbers is None:
        return Bound(relative=RELATIVE_ERROR)
    axes = tuple(range(1, numbers.ndim)) if is_conv else max(numbers.ndim - 2, 0)
    # Independent errors add up as squares; this is over five standard deviations.
    spread = 3 * _HALF_STEP * np.sqrt(np.square(numbers).sum(axis=axes)).max(initial=0)
    return Bound(absolute=float(spread), relative=RELATIVE_ERROR)
