"""onnx's evaluator, with the ops that it gets wrong at their edges written anew from the standard.

They are the ops whose CPU kernels have faults too, so that a repair has nothing else to be held against.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx.reference.ops import op_max_pool

Array = Any


def evaluator(model: Any) -> ReferenceEvaluator:
    return ReferenceEvaluator(model, new_ops=[MaxPool, AveragePool, LpPool, ConvTranspose, MatMulInteger])


def _split(total: Array, auto_pad: str) -> Array:
    """The part of a total padding that goes at the start."""
    return total // 2 if auto_pad == "SAME_UPPER" else total - total // 2


def _places(size: int, axis: int, given: dict[str, Any]) -> tuple[Array, int]:
    """For each window of a pool on this spatial axis, the places that it reads; and the end padding."""
    rank, mode = len(given["kernel_shape"]), given.get("auto_pad") or "NOTSET"
    stride, dilation = ((given.get(name) or [1] * rank)[axis] for name in ("strides", "dilations"))
    steps = np.arange(given["kernel_shape"][axis]) * dilation
    if mode.startswith("SAME"):
        count = math.ceil(size / stride)
        total = max((count - 1) * stride + steps[-1] + 1 - size, 0)
        before = _split(total, mode)
        after = total - before
    else:
        before, after = ((mode == "NOTSET" and given.get("pads")) or [0] * 2 * rank)[axis::rank]
        room = (size + before + after - steps[-1] - 1) / stride
        count = (math.ceil(room) if given.get("ceil_mode") else math.floor(room)) + 1
        if given.get("ceil_mode") and (count - 1) * stride >= size + before:
            count -= 1
    return np.arange(count)[:, None] * stride + steps - before, after


def _pooled(x: Array, given: dict[str, Any], fill: float, *, how: str) -> Array:
    """One axis after the other. `how` is "max", "sum" or "mean"."""
    for axis, size in enumerate(x.shape[2:]):
        places, after = _places(size, axis, given)
        is_inside = (places >= 0) & (places < size)
        windows = np.where(is_inside, np.moveaxis(x, axis + 2, -1)[..., places.clip(0, size - 1)], fill)
        x = windows.max(-1) if how == "max" else windows.sum(-1)
        if how == "mean":
            x = x / (places < size + after if given.get("count_include_pad") else is_inside).sum(-1)
        x = np.moveaxis(x, -1, axis + 2)
    return x


class MaxPool(op_max_pool.MaxPool):
    op_domain = ""

    def _run(self, x: Array, **given: Any) -> tuple[Array, ...]:  # type: ignore[override]
        if len(self.output) > 1:
            return tuple(super()._run(x, **given))  # type: ignore[no-untyped-call]
        lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
        return (_pooled(x, given, lowest, how="max").astype(x.dtype),)


class AveragePool(OpRun):
    op_domain = ""

    def _run(self, x: Array, **given: Any) -> tuple[Array]:
        return (_pooled(x.astype(float), given, 0, how="mean").astype(x.dtype),)


class LpPool(OpRun):
    op_domain = ""

    def _run(self, x: Array, **given: Any) -> tuple[Array]:
        power = given.get("p") or 2
        sums = _pooled(np.abs(x.astype(float)) ** power, given, 0, how="sum")
        return ((sums ** (1 / power)).astype(x.dtype),)


class ConvTranspose(OpRun):
    op_domain = ""

    def _run(self, x: Array, weights: Array, bias: Array = None, **given: Any) -> tuple[Array]:
        rank, groups, mode = x.ndim - 2, given.get("group") or 1, given.get("auto_pad") or "NOTSET"
        strides, dilations = (np.array(given.get(name) or [1] * rank) for name in ("strides", "dilations"))
        spans = (np.array(x.shape[2:]) - 1) * strides + 1
        full = spans + (np.array(weights.shape[2:]) - 1) * dilations + (given.get("output_padding") or 0)
        starts, ends = np.reshape(given.get("pads") or [0] * 2 * rank, (2, rank))
        sizes = full - starts - ends
        if given.get("output_shape"):
            sizes = np.array(given["output_shape"][-rank:])
            starts = np.maximum(_split(full - sizes, mode), 0)
        elif mode.startswith("SAME"):
            sizes = x.shape[2:] * strides
            starts = _split(full - sizes, mode)
        # The result may reach past the full one on either side.
        margin = max(0, *-starts, *(starts + sizes - full))
        result = np.zeros((len(x), groups, weights.shape[1], *(full + 2 * margin)))
        grouped = x.reshape(len(x), groups, len(weights) // groups, *x.shape[2:]).astype(float)
        for tap in np.ndindex(*weights.shape[2:]):
            first = margin + np.array(tap) * dilations
            matrices = weights[(..., *tap)].reshape(groups, -1, weights.shape[1])
            products = np.einsum("ngc...,gcm->ngm...", grouped, matrices.astype(float))
            places: Any = (..., *map(slice, first, first + spans, strides))
            result[places] += products
        window: Any = (..., *map(slice, margin + starts, margin + starts + sizes))
        kept = result[window]
        kept = kept.reshape(len(x), groups * weights.shape[1], *sizes)
        return ((kept if bias is None else kept + bias.reshape(-1, *[1] * rank)).astype(x.dtype),)


class MatMulInteger(OpRun):
    op_domain = ""

    def _run(self, a: Array, b: Array, a_zero: Array = None, b_zero: Array = None) -> tuple[Array]:
        a, b = a.astype(np.int32), b.astype(np.int32)
        if a_zero is not None:
            a = a - (a_zero[:, None] if a_zero.ndim == 1 and a_zero.size > 1 else a_zero)
        return (np.asarray(a @ (b if b_zero is None else b - b_zero)),)
