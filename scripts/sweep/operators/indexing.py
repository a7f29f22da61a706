"""Ops that take or give indices."""

from collections.abc import Sequence

import numpy as np

from onnxlint.model.tensors import Array

from ..builder import Builder, Tensor
from ..choices import Unfit
from .table import operator


def _indices(g: Builder, shape: Sequence[int], size: int) -> Array:
    if not size:
        raise Unfit("there is nothing to index")
    low = -size if g.opset >= 11 and g.flag("negative indices", 0.3) else 0
    return np.asarray(g.random("indices").integers(low, size, shape))


def _index_type(g: Builder) -> str:
    return g.pick("type of indices", ("int64", "int32"), 0.2)


def _reduction(g: Builder) -> str | None:
    later = ("max", "min") if g.opset >= 18 else ()
    return g.pick("reduction", (None, "add", "mul", *later)) if g.opset >= 16 else None


@operator("Gather", weight=4)
def gather(g: Builder, op: str, x: Tensor) -> Tensor:
    axis = g.axis(x.rank, 0)
    indices = _indices(g, g.pick("shape of indices", ((3,), (), (1,), (2, 3), (0,))), x.shape[axis])
    return g.op(op, x, g.constant("indices", indices, _index_type(g)), axis=axis)


@operator("GatherElements ScatterElements", weight=3)
def elements(g: Builder, op: str, x: Tensor) -> Tensor:
    axis = g.axis(x.rank)
    shape = [max(size - 1, 1) if size and g.flag("fewer indices", 0.2) else size for size in x.shape]
    if op == "GatherElements":
        shape[axis] = g.size("indices", 3)
        return g.op(
            op, x, g.constant("indices", _indices(g, shape, x.shape[axis]), _index_type(g)), axis=axis
        )
    reduction, indices = _reduction(g), _indices(g, shape, x.shape[axis])
    if not reduction:  # then no place may be written twice
        indices = np.argsort(indices, axis) - (x.shape[axis] if (indices < 0).any() else 0)
    where = g.constant("indices", indices, _index_type(g))
    return g.op(op, x, where, g.operand("updates", shape, x.dtype), axis=axis, reduction=reduction)


@operator("GatherND", weight=3)
def gather_nd(g: Builder, op: str, x: Tensor) -> Tensor:
    batch = g.pick("batch_dims", range(x.rank), 0.4)
    depth = g.pick("depth", range(1, x.rank - batch + 1))
    shape = (*x.shape[:batch], *g.pick("shape of indices", ((3,), (), (2, 2), (0,))))
    indices = np.stack([_indices(g, shape, size) for size in x.shape[batch : batch + depth]], -1)
    return g.op(op, x, g.constant("indices", indices), batch_dims=batch or None)


@operator("ScatterND", weight=4)
def scatter_nd(g: Builder, op: str, x: Tensor) -> Tensor:
    depth, reduction = g.pick("depth", range(1, x.rank + 1)), _reduction(g)
    count = g.pick("updates", (3, 1, 0))
    indices = np.stack([_indices(g, (count,), size) for size in x.shape[:depth]], -1)
    if not reduction:
        indices = indices[np.unique(indices % x.shape[:depth], axis=0, return_index=True)[1]]
    updates = g.operand("updates", (len(indices), *x.shape[depth:]), x.dtype)
    return g.op(op, x, g.constant("indices", indices), updates, reduction=reduction)


@operator("OneHot", (1, 2, 0, 3))
def one_hot(g: Builder, op: str, x: Tensor) -> Tensor:
    indices = g.fed(
        "indices", _indices(g, x.shape, 7).astype(g.pick("type of indices", ("int64", "float32")))
    )
    depth = g.constant("depth", g.pick("depth", (7, [7], 3)))
    values = g.constant("values", [2, 5], x.dtype)
    return g.op(op, indices, depth, values, axis=g.axis(x.rank + 1))


@operator("NonZero", (2, 1, 3, 0), 1)
def non_zero(g: Builder, op: str, x: Tensor) -> Tensor:
    return g.op(op, x)


@operator("Compress", weight=1)
def compress(g: Builder, op: str, x: Tensor) -> Tensor:
    axis = None if g.flag("no axis", 0.2) else g.axis(x.rank)
    length = max(x.shape[axis or 0] - g.pick("shorter by", (0, 1)), 0)
    return g.op(op, x, g.operand("condition", (length,), "bool"), axis=axis)


@operator("Unique", (1, 2, 3), 1)
def unique(g: Builder, op: str, x: Tensor) -> Tensor:
    axis = g.axis(x.rank) if g.flag("with axis") else None
    return g.op(op, x, axis=axis, sorted=g.pick("sorted", (None, 0)), outputs=g.pick("outputs", (1, 4)))


@operator("ReverseSequence", (3, 2), 1)
def reverse_sequence(g: Builder, op: str, x: Tensor) -> Tensor:
    batch = g.pick("batch_axis", (1, 0))
    lengths = g.random("lengths").integers(0, x.shape[1 - batch] + 1, x.shape[batch])
    return g.op(op, x, g.constant("lengths", lengths), batch_axis=batch, time_axis=1 - batch)


@operator("NonMaxSuppression", (3,))
def suppress(g: Builder, op: str, scores: Tensor) -> Tensor:
    batch, _, count = scores.shape
    centered = g.pick("center_point_box", (None, 1))
    boxes = g.input("boxes", (batch, count, 4), "float", "positive" if centered else "ordinary")
    most = g.constant("most", g.pick("most", ([3], 3, [0], [2**63 - 1])))
    overlap = g.constant("overlap", g.pick("iou_threshold", ([0.3], 0.0, [1.0])), "float")
    least = g.constant("least", [0.5], "float") if g.flag("score_threshold") else None
    return g.op(op, boxes, scores, most, overlap, least, center_point_box=centered)
