"""What the nodes that read an input need its numbers to be: indices into a table, a length, a shape."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from onnxlint.facts import Facts
from onnxlint.facts.demands import Sizes
from onnxlint.facts.flow import MOVING_OPS
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array
from onnxlint.runtime.inputs.sizes import total_length

# For an op and the position of its indices: the position of the table, and its axis. None is `axis`.
_LOOKUPS: dict[tuple[str, int], tuple[int, int | None]] = {
    ("Gather", 1): (0, None),
    ("GatherElements", 1): (0, None),
    ("GatherBlockQuantized", 1): (0, 0),
    ("Scatter", 1): (0, None),
    ("ScatterElements", 1): (0, None),
    ("ArrayFeatureExtractor", 1): (0, -1),
    ("RoiAlign", 2): (0, 0),
    ("CropAndResize", 2): (0, 0),
    ("NegativeLogLikelihoodLoss", 1): (0, 1),
    ("SoftmaxCrossEntropyLoss", 1): (0, 1),
    ("EmbedLayerNormalization", 0): (2, 0),
    ("EmbedLayerNormalization", 1): (4, 0),
    ("EmbedLayerNormalization", 8): (3, 0),
    ("RotaryEmbedding", 1): (2, 0),
    ("RotaryEmbedding", 3): (1, 0),
    ("GroupQueryAttention", 9): (7, 0),
}
# Likewise for numbers that count entries of an axis, from 1 to all of them.
_LENGTHS: dict[tuple[str, int], tuple[int, int]] = {
    **{(op_type, 4): (0, 0) for op_type in ("LSTM", "GRU", "RNN", "DynamicQuantizeLSTM")},
    ("TopK", 1): (0, -1),
    ("ReverseSequence", 1): (0, 0),
    ("Attention", 6): (1, -2),
}
_POSITIVE = {("Div", 1), ("Mod", 1), ("Range", 2), ("Slice", 4), ("Tile", 1), ("OneHot", 1), ("STFT", 1)}
_FEW = 4


class Reader(NamedTuple):
    node: Node
    position: int
    offset: int
    """What the graph has added to the input's numbers on their way here."""


class Bounds(NamedTuple):
    """For whole numbers, both included. An array has one for each element of the last axis."""

    low: int
    high: int | Array


class Operands:
    """Answers for one input, at the chosen sizes of all."""

    def __init__(self, facts: Facts, sizes: Sizes, value: Value, shape: tuple[int, ...]) -> None:
        self._facts, self._sizes, self._shape = facts, sizes, shape
        self.readers = list(_readers(facts, value))

    def exact(self) -> Array | None:
        """The numbers, where a reader leaves no choice or only a few fit."""
        for node, position, offset in self.readers:
            numbers = self._exact_for(node, position)
            if numbers is not None:
                return np.resize(np.asarray(numbers), self._shape) - offset
        return None

    def bounds(self) -> Bounds | None:
        """None where no reader limits the numbers."""
        found = []
        for node, position, offset in self.readers:
            if own := self._bounds_for(node, position):
                found.append(Bounds(own.low - offset, own.high - offset))
        if not found:
            return None
        low, high = max(each.low for each in found), found[0].high
        for each in found[1:]:
            high = np.minimum(high, each.high)
        return Bounds(low, np.maximum(high, low))

    def _bounds_for(self, node: Node, position: int) -> Bounds | None:
        key = (node.op_type, position)
        if key in _LOOKUPS:
            table, axis = _LOOKUPS[key]
            rows = self._size(node.input(table), node.attribute("axis", 0) if axis is None else axis)
            return Bounds(0, (rows or 1) - 1)
        if key in _LENGTHS:
            table, axis = _LENGTHS[key]
            for name in ("axis", "time_axis", "layout"):
                axis = node.attribute(name, axis)
            return Bounds(1, self._size(node.input(table), axis) or 1)
        if node.is_op("GatherND", "ScatterND") and position == 1:
            return self._coordinates(node)
        if node.is_op("OneHot") and position == 0:
            return Bounds(0, int(self._facts.flow.scalar(node.input(1)) or 1) - 1)
        if node.is_op("MaxUnpool") and position == 1:
            return Bounds(0, math.prod(self._shape) - 1)
        return Bounds(1, _FEW) if key in _POSITIVE else None

    def _coordinates(self, node: Node) -> Bounds:
        first, count = node.attribute("batch_dims", 0), self._size(node.input(1), -1) or 1
        highest = np.array([(self._size(node.input(0), first + at) or 1) - 1 for at in range(count)])
        return Bounds(0, highest if self._shape[-1:] == (count,) else int(highest.min()))

    def _exact_for(self, node: Node, position: int) -> Sequence[float] | None:
        count = math.prod(self._shape)
        data, result = self._sizes_of(node.input(0)), self._facts.types.shape(node.output()) or ()
        declared = [size or 0 for size in result] if len(result) == count and None not in result else None
        match node.op_type, position:
            case "GroupQueryAttention", 5 | 6:
                total = total_length(self._facts, self._sizes) if self._facts.caches else self._length(node)
                return [total - 1 if position == 5 else total]
            case "Reshape", 1:
                return declared or [1] * (count - 1) + [-1]
            case ("Expand", 1) | ("ConstantOfShape", 0):
                return declared or [1]
            case "Squeeze" | "Unsqueeze", 1:
                larger = result if node.op_type == "Unsqueeze" else data
                return [axis for axis, size in enumerate(larger) if size == 1] or [*range(count)]
            case "Split", 1 if count:
                whole = self._size(node.input(0), node.attribute("axis", 0)) or count
                return [whole // count] * (count - 1) + [whole - whole // count * (count - 1)]
            case ("Resize", 2) | ("Upsample", 1):
                return [1.0] * max(count - 2, 0) + [2.0] * 2 if count > 2 else [2.0]
            case "Resize", 3 if data:
                axes = node.attribute("axes", range(len(data)))
                return [(data[axis] or 1) * (2 if axis % len(data) > 1 else 1) for axis in axes]
            case "Slice", 1:
                return [0]
            case ("Slice", 3) | ("Pad", 3) | ("CumSum", 1) | ("CumProd", 1):
                return [*range(count)] or [0]
            case "Pad", 1:
                return [0] * (count - 1) + [1]
            case "RoiAlign", 1:  # boxes, each with its corners in order
                return [0.5, 1, 3, 4.5, 0, 0, 1.5, 2, 1.25, 0.75, 7, 5]
            case "MaxRoiPool", 1:
                return [0, 0, 0, 2, 3, 0, 1, 0, 4, 2]
            case "QuantizeLinear" | "DequantizeLinear", 2 if self._has_no_zero_point(node):
                return [0]
            case "DFT", 2:
                return [1]
            case op_type, 1 if op_type.startswith("Reduce"):
                return [*range(len(data) - count, len(data))] if len(data) >= count > 0 else [0]
        return None

    def _has_no_zero_point(self, node: Node) -> bool:
        name = self._facts.types.dtype(node.input(2)) or ""
        return name == "int32" or "float" in name

    def _length(self, node: Node) -> int:
        return self._size(node.input(0), 1) or 1

    def _sizes_of(self, value: Value | None) -> list[int | None]:
        known = self._facts.types.shape(value)
        if value is None or (known is not None and None not in known):
            return list(known or ())
        return [self._facts.demands.size([dim], self._sizes) for dim in self._facts.shapes.of(value) or ()]

    def _size(self, value: Value | None, axis: int) -> int | None:
        sizes = self._sizes_of(value)
        return sizes[axis] if -len(sizes) <= axis < len(sizes) else None


def _readers(facts: Facts, value: Value) -> Iterator[Reader]:
    """Where the numbers in `value` end up, past the nodes that only move them or add a constant."""
    queue, seen = deque([(value, 0)]), {value}
    while queue:
        current, offset = queue.popleft()
        for node, position in current.uses:
            step = _offset_of(facts, node, position)
            if node.body:
                following: list[Value | None] = [*node.body.inputs[position : position + 1]]
            elif step is not None:
                following = node.outputs
            else:
                yield Reader(node, position, offset)
                continue
            for follower in following:
                if follower and follower not in seen:
                    seen.add(follower)
                    queue.append((follower, offset + (step or 0)))
        owner = current.scope.owner
        if owner and current.is_output and (owner.body or owner.is_op("If")):
            result = owner.output(current.scope.outputs.index(current))
            if result and result not in seen:
                seen.add(result)
                queue.append((result, offset))


def _offset_of(facts: Facts, node: Node, position: int) -> int | None:
    """What the node adds to the numbers of this operand; None if it does more with them."""
    if node.is_op(*MOVING_OPS, "Cast", "CastLike", "Identity", "Split") and position == 0:
        return 0
    if node.is_op("Concat") or (node.is_op("Where") and position > 0):
        return 0
    if node.is_op("Max") and len(set(node.inputs)) == 1:
        return 0
    if node.is_op("Add") or (node.is_op("Sub") and position == 0):
        other = facts.constants.array(node.input(1 - position), 1)
        if other is not None and other.size == 1 and other.dtype.kind == "i":
            return int(other.item()) if node.op_type == "Add" else -int(other.item())
    return None
