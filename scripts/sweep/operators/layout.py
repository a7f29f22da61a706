"""Ops that move data about."""

import itertools
import math
from typing import Any

from onnx import numpy_helper

from ..builder import NUMBERS, TYPES, Builder, Tensor
from ..choices import Unfit
from .table import ANY_RANK, operator

INT64_MAX, INT32_MAX = 2**63 - 1, 2**31 - 1


def permutation(g: Builder, rank: int) -> list[int]:
    """Plainly, the second axis goes last."""
    plain = [0, *range(2, rank), 1] if rank > 2 else list(range(rank))[::-1]
    return g.pick("perm", [plain, *map(list, itertools.permutations(range(rank)))], 0.6)


@operator("Transpose", weight=3)
def transpose(g: Builder, op: str, x: Tensor) -> Tensor:
    return g.op(op, x, perm=None if g.flag("default perm", 0.1) else permutation(g, x.rank))


@operator("Reshape", ANY_RANK, 4)
def reshape(g: Builder, op: str, x: Tensor) -> Tensor:
    old = list(x.shape)
    shapes = {
        "merge last": [*old[:-2], math.prod(old[-2:])],
        "merge first": [math.prod(old[:2]), *old[2:]],
        "flat": [math.prod(old)],
        "same": old,
        "reversed": old[::-1],
        "add one": [*old[:1], 1, *old[1:]],
        "drop ones": [size for size in old if size != 1],
        "move ones": sorted(old, key=lambda size: size != 1),
    }
    if old and old[-1] % 2 == 0:
        shapes["split last"] = [*old[:-1], 2, old[-1] // 2]
    shape = list(shapes[g.pick("new shape", list(shapes))])
    allowzero = g.pick("allowzero", (None, 1), 0.2) if 0 not in shape else 1
    if shape and 0 not in shape and g.flag("with -1"):
        shape[g.pick("size of the part before -1", range(len(shape)))] = -1
    if not allowzero and g.flag("with 0", 0.3):
        shape = [0 if old[axis : axis + 1] == [size] else size for axis, size in enumerate(shape)]
    return g.op(op, x, shape=shape, allowzero=allowzero)


@operator("Flatten")
def flatten(g: Builder, op: str, x: Tensor) -> Tensor:
    return g.op(op, x, axis=g.pick("axis", (1, 0, x.rank, -1, -x.rank)))


@operator("Unsqueeze", ANY_RANK)
def unsqueeze(g: Builder, op: str, x: Tensor) -> Tensor:
    if not g.flag("two axes", 0.3):
        return g.op(op, x, axes=[g.axis(x.rank + 1)])
    first = g.axis(x.rank + 2)
    second = g.pick("second axis", [axis for axis in range(x.rank + 2) if axis != first % (x.rank + 2)])
    return g.op(op, x, axes=[first, second])


@operator("Squeeze", weight=3)
def squeeze(g: Builder, op: str, x: Tensor) -> Tensor:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    forms = {
        "first": ones[:1],
        "absent": None,
        "reversed": ones[::-1],
        "negative": [a - x.rank for a in ones],
    }
    return g.op(op, x, axes=forms[g.pick("axes", list(forms))] or None)


@operator("Concat", weight=3)
def concat(g: Builder, op: str, x: Tensor) -> Tensor:
    axis, parts = g.axis(x.rank), [x]
    for name in "yz"[: g.pick("operands", (2, 1, 3)) - 1]:
        shape = list(x.shape)
        shape[axis] = g.pick(f"length of {name}", (shape[axis], 1, 3, 0))
        parts.append(x if g.flag(f"{name} is x", 0.15) else g.operand(name, shape, x.dtype))
    return g.op(op, *parts, axis=axis)


@operator("Split", weight=3)
def split(g: Builder, op: str, x: Tensor) -> Tensor:
    axis, count = g.axis(x.rank), g.pick("parts", (2, 3, 1, 4))
    size = x.shape[axis]
    if g.flag("equal parts"):
        if size % count and g.opset < 18:
            raise Unfit("the parts must be equal")
        return g.op(op, x, axis=axis, outputs=count, num_outputs=count if g.opset >= 18 else None)
    first = g.pick("first part", (1, 0, 2))
    if first * (count - 1) > size:
        raise Unfit("too many parts")
    return g.op(op, x, axis=axis, split=[*[first] * (count - 1), size - first * (count - 1)], outputs=count)


@operator("Slice", weight=8)
def slice_(g: Builder, op: str, x: Tensor) -> Tensor:
    axes = g.axes(x.rank)
    dtype = g.rarely("type of bounds", ("int64", "int32"))
    far = (INT32_MAX, -INT32_MAX - 1, *((INT64_MAX, -INT64_MAX, -INT64_MAX - 1) if dtype == "int64" else ()))
    bounds: dict[str, Any] = {
        "starts": [g.pick("start", (0, 1, -1, -2, 100, -100, INT32_MAX), 0.6) for _ in axes],
        "ends": [g.pick("end", (100, 2, -1, 0, -100, *far)) for _ in axes],
        "axes": None if g.flag("default axes", 0.15) else axes,
        "steps": [g.pick("step", (1, 2, -1, -2, 7)) for _ in axes] if g.flag("with steps") else None,
    }
    if g.opset >= 10:
        bounds = {name: g.constant(name, value, dtype) for name, value in bounds.items() if value}
    return g.op(op, x, **bounds)


@operator("Pad", weight=8)
def pad(g: Builder, op: str, x: Tensor) -> Tensor:
    modes = (None, "reflect", "edge", *(("wrap",) if g.opset >= 19 else ()))
    mode, axes = g.pick("mode", modes), g.axes(x.rank)
    amounts = (1, 0, 2, 3, -1, 6)
    before = {axis % x.rank: g.pick("before", amounts, 0.6) for axis in axes}
    after = {axis % x.rank: g.pick("after", amounts, 0.6) for axis in axes}
    if mode and any(x.shape[a] + min(before[a], 0) + min(after[a], 0) <= 0 for a in before):
        raise Unfit("there is nothing to repeat")
    has_axes = g.opset >= 18 and g.flag("with axes", 0.3)
    listed = list(before) if has_axes else range(x.rank)
    pads = [before.get(axis, 0) for axis in listed] + [after.get(axis, 0) for axis in listed]
    value = g.pick("value", (None, 0, 2), 0.4)
    if g.opset < 11:
        return g.op(op, x, pads=pads, mode=mode, value=None if value is None else float(value))
    filler = None if value is None else g.constant("value", value, x.dtype)
    return g.op(op, x, pads=pads, mode=mode, constant_value=filler, axes=axes if has_axes else None)


@operator("Expand", ANY_RANK, 3)
def expand(g: Builder, op: str, x: Tensor) -> Tensor:
    shape = g.broadcast("target", x.shape, "higher rank")
    if g.flag("to nothing", 0.1):
        shape = tuple(0 if size == 1 else size for size in x.shape)
    return g.op(op, x, shape=shape)


@operator("Tile")
def tile(g: Builder, op: str, x: Tensor) -> Tensor:
    return g.op(op, x, repeats=[g.pick(f"repeats {axis}", (1, 2, 2, 3, 0), 0.4) for axis in range(x.rank)])


@operator("Shape Size", ANY_RANK, 1)
def shape_of(g: Builder, op: str, x: Tensor) -> Tensor:
    if not g.takes(op, "start"):
        return g.op(op, x)
    ends = (None, 1, -1, 0, 9, -9)
    return g.op(op, x, start=g.pick("start", ends), end=g.pick("end", ends))


@operator("DepthToSpace SpaceToDepth", (4,))
def blocks(g: Builder, op: str, x: Tensor) -> Tensor:
    block = g.pick("blocksize", (2, 1, 4), 0.3)
    _, channels, height, width = x.shape
    if channels % block**2 if op == "DepthToSpace" else height % block or width % block:
        raise Unfit("the block does not divide the size")
    return g.op(op, x, blocksize=block, mode=g.pick("mode", (None, "CRD")) if g.takes(op, "mode") else None)


@operator("CenterCropPad", weight=1)
def center_crop_pad(g: Builder, op: str, x: Tensor) -> Tensor:
    axes = g.axes(x.rank)
    return g.op(op, x, shape=[g.size("result", 3) for _ in axes], axes=axes)


@operator("ConstantOfShape", ANY_RANK, 1)
def constant_of_shape(g: Builder, op: str, x: Tensor) -> Tensor:
    value = numpy_helper.from_array(g.values("value", (1,), g.pick("type of value", TYPES)))
    return g.op(op, g.op("Shape", x), value=None if g.flag("default value", 0.2) else value)


@operator("Range", (0,))
def range_(g: Builder, op: str, x: Tensor) -> Tensor:
    if x.dtype not in NUMBERS[:5]:
        raise Unfit("Range does not count in this type")
    start, limit = g.pick("start", (0, 1, -3, 10, 0.5)), g.pick("limit", (5, 0, -4, 1, 1000))
    delta = g.pick("delta", (1, 2, -1, -3, *((0.1, 0.3) if "int" not in x.dtype else ())))
    bounds = {"start": start, "limit": limit, "delta": delta}
    return g.op(op, *(g.constant(name, value, x.dtype) for name, value in bounds.items()))


@operator("EyeLike", (2,), 1)
def eye_like(g: Builder, op: str, x: Tensor) -> Tensor:
    return g.op(op, x, k=g.pick("k", (None, 1, -1, 9)), dtype=g.pick("dtype", (None, 1, 7)))
