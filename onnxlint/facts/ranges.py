"""The numbers that a tensor can hold, whatever the model's inputs are.

A repair that is right only for some values asks here whether it can meet others, and verification tries a
rewritten place with the values that are allowed here. So a range may be too wide, and never too narrow.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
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
_SIZES = Range(0, _LARGEST_SIZE)
_FIXED = {
    **dict.fromkeys(("Sigmoid", "HardSigmoid", "Softmax", "Hardmax"), Range(0, 1)),
    **dict.fromkeys(("Tanh", "Sin", "Cos", "Erf", "Softsign", "Sign"), Range(-1, 1)),
    **dict.fromkeys(("Exp", "Softplus", "Sqrt", "ReduceL1", "ReduceL2"), Range(0, math.inf)),
    **dict.fromkeys(("Shape", "ArgMax", "ArgMin", "NonZero"), _SIZES),
}
_SELECTING_OPS = (*MOVING_OPS, "Split", "Compress", "GatherElements", "GatherND", "DepthToSpace")


def of_type(name: str | None) -> Range:
    return Range(*dtypes.INTEGERS[name]) if name in dtypes.INTEGERS else ANYTHING


class Ranges:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._known: dict[Value, Range] = {}

    def of(self, value: Value | None) -> Range:
        if value is None:
            return ANYTHING
        # A stack, since chains are too long for recursion. A value is on it again after its operands.
        pending = [(value, False)]
        while pending:
            current, has_operands = pending.pop()
            if has_operands:
                self._known[current] = self._fitted(current, self._derive(current))
            elif current not in self._known:
                self._known[current] = of_type(self._facts.types.dtype(current))  # stands on a cycle
                pending.append((current, True))
                pending += [(operand, False) for operand in self._operands(current)]
        return self._known[value]

    def _operands(self, value: Value) -> list[Value]:
        source = self._facts.flow.source(value)
        if source and source is not value:
            return [source]
        return [operand for operand in value.producer.inputs if operand] if value.producer else []

    def _derive(self, value: Value) -> Range:
        source = self._facts.flow.source(value)
        if source and source is not value:
            return self.of(source)
        if (array := self._facts.constants.array(value, _LARGEST_READ)) is not None:
            return _of_array(array) if self._facts.types.dtype(value) in dtypes.BY_WIDTH else ANYTHING
        node = value.producer
        if node is None or node.domain or node.body:
            return ANYTHING
        if node.op_type in _FIXED:
            return _FIXED[node.op_type]
        return self._of_result(node)

    def _of_result(self, node: Node) -> Range:
        first, second = self.of(node.input(0)), self.of(node.input(1))
        if node.is_op(*_SELECTING_OPS):
            return first
        match node.op_type:
            case "Concat" | "Max" | "Min":
                return _union(map(self.of, node.inputs))
            case "Where":
                return _union([second, self.of(node.input(2))])
            case "Cast":
                # Rounding or truncation moves an end by less than this.
                is_exact = dtypes.widens(self._dtype(node.input(0)), self._dtype(node.output()))
                return first if is_exact or not first.is_finite else _whole_numbers_around(first)
            case "Relu":
                return Range(max(first.low, 0), max(first.high, 0))
            case "Abs" if first.low > of_type(self._dtype(node.input(0))).low or first.low == -math.inf:
                return Range(0, max(-first.low, first.high))
            case "Neg":
                return Range(-first.high, -first.low)
            case "Clip":
                return self._clipped(node, first)
            case "Add":
                return _between([first.low + second.low, first.high + second.high])
            case "Sub":
                return _between([first.low - second.high, first.high - second.low])
            case "Mul":
                return _between(a * b for a, b in product(first, second))
        return ANYTHING

    def _clipped(self, node: Node, data: Range) -> Range:
        # A missing bound is the type's last finite value, or none at all, by release.
        low, high = (Range(end, end) for end in ANYTHING)
        if node.input(1):
            low = self.of(node.input(1))
        elif "min" in node.attributes:
            low = Range(node.attribute("min"), node.attribute("min"))
        if node.input(2):
            high = self.of(node.input(2))
        elif "max" in node.attributes:
            high = Range(node.attribute("max"), node.attribute("max"))
        return Range(min(max(data.low, low.low), high.low), min(max(data.high, low.high), high.high))

    def _fitted(self, value: Value, found: Range) -> Range:
        """Past the ends of its type, an integer wraps and a float becomes infinite."""
        name = self._dtype(value)
        if name in dtypes.FLOATS:
            largest = dtypes.largest_float(name)
            low = -math.inf if found.low < -largest else min(found.low, largest)
            high = math.inf if found.high > largest else max(found.high, -largest)
            return Range(low, high)
        return found if name in dtypes.INTEGERS and of_type(name).covers(found) else of_type(name)

    def _dtype(self, value: Value | None) -> str:
        return self._facts.types.dtype(value) or ""


def _of_array(array: Array) -> Range:
    numbers = array if array.dtype.kind in "iu" else array.astype(float)
    numbers = numbers[~np.isnan(numbers)]
    return Range(numbers.min().item(), numbers.max().item()) if numbers.size else Range(0, 0)


def _whole_numbers_around(found: Range) -> Range:
    slack = 2**-7  # of bfloat16, the coarsest type
    low, high = found.low - abs(found.low) * slack, found.high + abs(found.high) * slack
    if max(abs(found.low), abs(found.high)) <= 2**8:  # every type holds these whole numbers
        low, high = found
    return Range(math.floor(low), math.ceil(high)) if math.isfinite(high - low) else ANYTHING


def _between(ends: Iterable[float]) -> Range:
    listed = list(ends)
    return ANYTHING if any(map(math.isnan, listed)) else Range(min(listed), max(listed))


def _union(ranges: Iterable[Range]) -> Range:
    return _between(end for found in ranges for end in found)
