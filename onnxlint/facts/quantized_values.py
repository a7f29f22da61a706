"""The numbers that a small constant has once it is quantized."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array

ArrayOf = Callable[[Value | None], Array | None]


@dataclass(frozen=True)
class Quantized:
    numbers: Array
    """As DequantizeLinear gives them."""
    step: float
    before: Array | None
    """As they were, where the graph itself quantizes them."""


def quantized(value: Value | None, array_of: ArrayOf) -> Quantized | None:
    """For a constant that has one scale and comes out of a DequantizeLinear."""
    node = value.producer if value else None
    if node is None or node.op_type != "DequantizeLinear" or (grid := _grid(node, array_of)) is None:
        return None
    source, before = node.input(0), None
    steps = array_of(source)
    if source and (maker := source.producer) and maker.op_type == "QuantizeLinear":
        before, own = array_of(maker.input(0)), _grid(maker, array_of)
        if before is None or own is None or before.dtype != np.float32:
            return None
        ends = np.iinfo(own[1].dtype)
        steps = np.clip(np.rint(before / own[0]) + own[1], ends.min, ends.max)
    if steps is None:
        return None
    return Quantized((steps.astype(np.float32) - np.float32(grid[1])) * grid[0], float(grid[0]), before)


def _grid(node: Node, array_of: ArrayOf) -> tuple[Array, Array] | None:
    """The scale and the zero point."""
    scale = array_of(node.input(1))
    zero = array_of(node.input(2)) if node.input(2) else np.zeros((), np.uint8)
    if (
        scale is None
        or zero is None
        or scale.size != 1
        or zero.size != 1
        or "output_dtype" in node.attributes
    ):
        return None
    is_plain = scale.dtype == np.float32 and zero.dtype.kind in "iu" and scale.item() > 0
    return (scale.reshape(()), zero.reshape(())) if is_plain else None
