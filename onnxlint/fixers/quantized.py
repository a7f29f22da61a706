"""What the integers of a quantized node stand for, and how far their rounding can move a result."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers.building import Builder
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array

QLINEAR = {
    "QLinearConv": ("Conv", (0, 3), 6),
    "QLinearMatMul": ("MatMul", (0, 3), 6),
    "QLinearAdd": ("Add", (0, 3), 6),
    "QLinearMul": ("Mul", (0, 3), 6),
    "QLinearSigmoid": ("Sigmoid", (0,), 3),
    "QLinearLeakyRelu": ("LeakyRelu", (0,), 3),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", (0,), 3),
    "QLinearAveragePool": ("AveragePool", (0,), 3),
}
"""The float op, the position of each operand (its scale and zero point follow it), and that of the result's
scale."""


class Grid(NamedTuple):
    """The numbers that a tensor with one constant scale and zero point can stand for."""

    scale: float
    zero: int
    dtype: str

    @property
    def low(self) -> int:
        return dtypes.INTEGERS[self.dtype][0]

    @property
    def high(self) -> int:
        return dtypes.INTEGERS[self.dtype][1]

    @property
    def span(self) -> tuple[float, float]:
        return self.scale * (self.low - self.zero), self.scale * (self.high - self.zero)

    def inputs(self, build: Builder) -> tuple[str, str]:
        return build.constant(self.scale, "float"), build.constant(self.zero, self.dtype)


def grid_at(facts: Facts, node: Node, scale_at: int, value: Value | None = None) -> Grid | None:
    """Of the value, or else of the node's result. The zero point follows the scale."""
    scale, given = facts.flow.scalar(node.input(scale_at)), node.input(scale_at + 1)
    zero, dtype = facts.flow.scalar(given) if given else 0, facts.types.dtype(value or node.output())
    if scale is None or zero is None or not 0 < scale < math.inf or dtype not in dtypes.INTEGERS:
        return None
    return Grid(scale, int(zero), dtype)


class Operand(NamedTuple):
    """Integers, as one node reads them."""

    value: Value
    scale: Value
    zero: Value | None
    trailing: int
    """The number of axes after the one that several scales run along."""
    grid: Grid | None = None

    def scaled(self, facts: Facts, build: Builder, name: str | None = None) -> str:
        """In float32, since a sum of integers can be too large for float16."""

        def aligned(value: Value) -> str:
            is_float = facts.types.dtype(value) == "float"
            result = value.name if is_float else build.cast(value.name, "float")
            shape = facts.shapes.static(value)
            if shape is not None and math.prod(shape) == 1:
                return build.reshape(result, []) if shape else result
            return build.reshape(result, [-1, *[1] * self.trailing]) if self.trailing else result

        result = build.cast(name or self.value.name, "float")
        if self.zero:
            result = build.op("Sub", result, aligned(self.zero))
        return build.op("Mul", result, aligned(self.scale))

    def numbers(self, facts: Facts) -> Array | None:
        """What a constant stands for."""
        array, scale = (facts.flow.constant(value, math.inf) for value in (self.value, self.scale))
        zero = facts.flow.constant(self.zero, math.inf) if self.zero else np.zeros(())
        if array is None or scale is None or zero is None:
            return None
        if self.trailing:
            scale, zero = (each.reshape(-1, *[1] * self.trailing) for each in (scale, zero))
        numbers: Array = (array.astype(np.float32) - zero.astype(np.float32)) * scale.astype(np.float32)
        return numbers


def operand_at(facts: Facts, node: Node, at: int, axis: int | None) -> Operand | None:
    """Several scales run along `axis`; without one, they broadcast as they are."""
    value, scale, zero = (node.input(at + offset) for offset in range(3))
    if value is None or scale is None:
        return None
    rank = len(facts.shapes.of(value) or ()) if facts.flow.is_constant(value) else 0
    trailing = rank - 1 - axis % rank if rank and axis is not None else 0
    return Operand(value, scale, zero, trailing, grid_at(facts, node, at + 1, value))


def error_of_result(facts: Facts, node: Node, operands: Sequence[Operand], errors: Sequence[float]) -> float:
    """How far a QLinear op's result can move before it is rounded, if its operands are off by `errors`."""
    op = QLINEAR[node.op_type][0]
    if not any(errors):
        return 0
    if op in ("Conv", "MatMul", "Mul"):
        # The ranges hold for the float operands too, since those are clamped.
        gains = [_gain(facts, op, operands, at) if errors[1 - at] else 0 for at in (1, 0)]
        return errors[0] * gains[0] + errors[1] * gains[1]
    if op == "LeakyRelu":
        return errors[0] * max(1, abs(float(node.attribute("alpha", 0.01))))
    return errors[0] / 4 if op == "Sigmoid" else sum(errors)


def _gain(facts: Facts, op: str, operands: Sequence[Operand], at: int) -> float:
    """The largest sum of magnitudes by which this operand multiplies the other one."""
    operand, numbers = operands[at], operands[at].numbers(facts)
    if numbers is not None and numbers.ndim > 1 and at == 1 and op != "Mul":
        axes = tuple(range(1, numbers.ndim)) if op == "Conv" else -2
        return float(np.abs(numbers).sum(axis=axes).max(initial=0))
    if numbers is not None:
        largest = float(np.abs(numbers).max(initial=0))
    else:
        largest = max(map(abs, operand.grid.span)) if operand.grid else math.inf
    return largest * _terms(facts, op, operands)


def _terms(facts: Facts, op: str, operands: Sequence[Operand]) -> float:
    """How many products each element of the result adds up."""
    if op == "Mul":
        return 1
    sizes = (facts.shapes.of(operands[1].value) or (None, None))[1:]
    if op == "MatMul":
        sizes = (facts.shapes.of(operands[0].value) or (None,))[-1:]
    return math.prod(max(size, 1) if isinstance(size, int) else math.inf for size in sizes)
