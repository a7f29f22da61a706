"""The numbers that a tensor can hold, whatever the model's inputs are.

A repair that is right only for some values asks here whether it can meet others, and verification tries a
rewritten place with the values that are allowed here. So a range may be too wide, and never too narrow.
It says nothing of NaN, or of what a kernel makes of one. It takes sizes to be below 2**31, and allows for the
rounding of arithmetic, but not for the last digit of a kernel that approximates, such as Tanh.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from onnxlint.facts import dtypes
from onnxlint.facts.flow import MOVING_OPS
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array

if TYPE_CHECKING:
    from onnxlint.facts import Facts


class Range(NamedTuple):
    """Every element but NaN lies between these, both included. An infinite end can itself occur."""

    low: float
    high: float

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.low) and math.isfinite(self.high)

    def covers(self, other: Range) -> bool:
        return self.low <= other.low and other.high <= self.high


ANYTHING = Range(-math.inf, math.inf)

_LARGEST_READ = 2**22
_LARGEST_SIZE = 2**31 - 1
_ZERO = Range(0, 0)
_SIZES = Range(0, _LARGEST_SIZE)
_FIXED = {
    **dict.fromkeys(("Sigmoid", "HardSigmoid", "Softmax", "Hardmax"), Range(0, 1)),
    **dict.fromkeys(("Tanh", "Sin", "Cos", "Erf", "Softsign", "Sign"), Range(-1, 1)),
    **dict.fromkeys(("Exp", "Softplus", "Sqrt", "ReduceL1", "ReduceL2"), Range(0, math.inf)),
    **dict.fromkeys(("Shape", "ArgMax", "ArgMin", "NonZero"), _SIZES),
}
_SELECTING_OPS = (
    *MOVING_OPS,
    *("Split", "Compress", "GatherElements", "GatherND", "DepthToSpace", "SpaceToDepth"),
)
_OPERANDS: dict[str, tuple[int, ...] | None] = {
    **dict.fromkeys((*_SELECTING_OPS, "Cast", "CastLike", "Relu", "Abs", "Neg", "Trilu"), (0,)),
    **dict.fromkeys(("Floor", "Ceil", "Round"), (0,)),
    **dict.fromkeys(("Concat", "Max", "Min", "Clip", "Add", "Sub", "Mul", "Div"), None),
    **dict.fromkeys(("ScatterND", "ScatterElements", "Pad"), (0, 2)),
    "Where": (1, 2),
}
"""The inputs that the range of a result depends on; None for all. Others, such as weights, are not read."""


def of_type(name: str | None) -> Range:
    return Range(*dtypes.INTEGERS[name]) if name in dtypes.INTEGERS else ANYTHING


class Ranges:
    def __init__(self, facts: Facts, assume: Callable[[Value], Range | None] = lambda value: None) -> None:
        """`assume` may give the range of a value. The answers are then only as sure as that."""
        self._facts, self._assume = facts, assume
        self._known: dict[Value, Range] = {}

    def of(self, value: Value | None) -> Range:
        if value is None:
            return ANYTHING
        # A stack, since chains are too long for recursion. A value is on it again after its operands.
        pending = [(value, False)]
        while pending:
            current, has_operands = pending.pop()
            if has_operands:
                self._known[current] = _fitted(self._derive(current), self._dtype(current))
            elif current in self._known:
                continue
            elif assumed := self._assume(current):
                self._known[current] = assumed
            else:
                self._known[current] = of_type(self._dtype(current))  # stands on a cycle
                pending.append((current, True))
                pending += [(operand, False) for operand in self._operands(current) if operand]
        return self._known[value]

    def _operands(self, value: Value) -> list[Value | None]:
        if original := _copied_from(value):
            return [original]
        return _inputs_read(value.producer) if value.producer else []

    def _derive(self, value: Value) -> Range:
        if original := _copied_from(value):
            return self.of(original)
        if self._dtype(value) not in dtypes.BY_WIDTH:
            return ANYTHING
        if (array := self._facts.constants.array(value, _LARGEST_READ)) is not None:
            return _of_array(array)
        node = value.producer
        if node is None or node.domain or node.body:
            return ANYTHING
        if node.op_type in _FIXED:
            return _FIXED[node.op_type]
        if node.is_op("ConstantOfShape"):
            fill = self._facts.constants.read(node.attribute("value"))
            if fill is not None:
                return _of_array(fill)
            return ANYTHING if "value" in node.attributes else _ZERO
        if node.is_op("Add", "Sub", "Mul", "Div"):
            return self._of_arithmetic(node)
        return self._of_result(node) if node.op_type in _OPERANDS else ANYTHING

    def _of_arithmetic(self, node: Node) -> Range:
        first, second = self.of(node.input(0)), self.of(node.input(1))
        if node.op_type == "Add":
            return _between([first.low + second.low, first.high + second.high])
        if node.op_type == "Sub":
            return _between([first.low - second.high, first.high - second.low])
        if node.op_type == "Mul":
            return _between(a * b for a, b in product(first, second))
        if second.low <= 0 <= second.high:
            return ANYTHING
        if self._dtype(node.output()) in dtypes.INTEGERS:
            return _between(int(Fraction(a) / Fraction(b)) for a, b in product(first, second))
        return _between(a / b for a, b in product(first, second))

    def _of_result(self, node: Node) -> Range:
        operands = [self.of(operand) for operand in _inputs_read(node) if operand]
        if not operands:
            return ANYTHING
        first, dtype = operands[0], self._dtype(node.output())
        match node.op_type:
            case "Concat" | "Where":
                return _union(operands)
            case "Max":
                return Range(max(each.low for each in operands), max(each.high for each in operands))
            case "Min":
                return Range(min(each.low for each in operands), min(each.high for each in operands))
            case "ScatterND" | "ScatterElements":
                return _union(operands) if node.attribute("reduction", "none") == "none" else ANYTHING
            case "Trilu" | "Pad":
                fill = node.attribute("value", 0)
                return _union([*operands, Range(fill, fill)])
            case "Cast" | "CastLike":
                return _cast(first, dtype)
            case "Floor" | "Ceil" | "Round":
                return Range(float(np.floor(float(first.low))), float(np.ceil(float(first.high))))
            case "Relu":
                return Range(max(first.low, 0), max(first.high, 0))
            case "Abs":
                # The lowest integer stays negative, which puts this range outside its type.
                return Range(max(first.low, -first.high, 0), max(-first.low, first.high))
            case "Neg":
                return Range(-first.high, -first.low)
            case "Clip":
                return self._clipped(node, first)
        return first

    def _clipped(self, node: Node, data: Range) -> Range:
        low, high = self._bound(node, 1, "min"), self._bound(node, 2, "max")
        return Range(min(max(data.low, low.low), high.low), min(max(data.high, low.high), high.high))

    def _bound(self, node: Node, position: int, name: str) -> Range:
        value = node.input(position)
        if value and not value.is_omitted:
            return self.of(value)
        # A missing bound is the type's last finite value, or none at all. `_fitted` allows for both.
        number = node.attribute(name, -math.inf if name == "min" else math.inf)
        return Range(number, number)

    def _dtype(self, value: Value | None) -> str:
        return self._facts.types.certain_dtype(value) or ""


def _inputs_read(node: Node) -> list[Value | None]:
    if node.domain or node.op_type not in _OPERANDS:
        return []
    positions = _OPERANDS[node.op_type]
    return node.inputs if positions is None else [node.input(at) for at in positions]


def _copied_from(value: Value) -> Value | None:
    node = value.producer
    if node is None:
        return value.argument
    if node.body:
        return next(iter(node.body.outputs[node.outputs.index(value) :]), None)
    is_idle_dropout = node.is_op("Dropout") and node.input(2) is None and value is node.output()
    return node.input(0) if node.is_op("Identity") or is_idle_dropout else None


def _cast(source: Range, dtype: str) -> Range:
    if dtype == "bool":
        return Range(1, 1) if source.low > 0 or source.high < 0 else of_type(dtype)
    if dtype in dtypes.INTEGERS:
        return Range(int(source.low), int(source.high)) if source.is_finite else ANYTHING
    return source


def _fitted(found: Range, dtype: str) -> Range:
    """Past the ends of its type, an integer wraps and a float becomes infinite."""
    if dtype in dtypes.FLOATS:
        return Range(_rounded_down(found.low, dtype), -_rounded_down(-found.high, dtype))
    if dtype in dtypes.INTEGERS and of_type(dtype).covers(found):
        return Range(math.floor(found.low), math.ceil(found.high))
    return of_type(dtype)


def _rounded_down(number: float, dtype: str) -> float:
    """Not to the nearest, since a kernel may keep more digits than the type has."""
    largest, (digits, exponent_bits) = dtypes.largest_float(dtype), dtypes.FLOATS[dtype]
    if number >= largest:
        return largest
    lowest_exponent = 3 - 2 ** (exponent_bits - 1)
    exponent = max(math.frexp(max(number, -largest))[1], lowest_exponent)
    step = math.ldexp(1, exponent - digits)
    if number < -largest:  # it overflows from half a step on
        return -largest if number + largest > -step / 2 else -math.inf
    return math.floor(number / step) * step


def _of_array(array: Array) -> Range:
    numbers = array if array.dtype.kind in "iu" else array.astype(float)
    numbers = numbers[~np.isnan(numbers)]
    return Range(numbers.min().item(), numbers.max().item()) if numbers.size else _ZERO


def _between(ends: Iterable[float]) -> Range:
    listed = list(ends)
    return ANYTHING if any(map(math.isnan, listed)) else Range(min(listed), max(listed))


def _union(ranges: Iterable[Range]) -> Range:
    return _between(end for found in ranges for end in found)
