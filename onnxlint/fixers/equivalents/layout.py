"""Ops that only move data, from other ones."""

import math

import numpy as np

from onnxlint.fixers.equivalents.table import EQUIVALENTS
from onnxlint.fixers.equivalents.workarounds import split_as_slices
from onnxlint.fixers.forms import form
from onnxlint.fixers.permuting import permuted
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site, from_start

_MOST_COPIES = 16
_MOST_INDICES = 1024


@EQUIVALENTS.add("Squeeze", "Unsqueeze", "Flatten", "Identity")
@form("Reshape")
def _as_reshape(site: Site) -> str:
    """Precondition: a static shape that is not empty."""
    site.shape()
    return site.reshape(site.x, site.result_shape())


@EQUIVALENTS.add("Reshape")
@form("Reshape to a constant shape")
def _constant_target(site: Site) -> str:
    """Precondition: static shapes that are not empty."""
    require(not site.is_constant(1) and site.shape(), "a computed shape, and no scalar")
    return site.reshape(site.x, site.result_shape())


@EQUIVALENTS.add("Concat")
@form("Concat of what is not empty")
def _without_empty(site: Site) -> str:
    """Precondition: the operands that go have size 0 along the axis."""
    kept = [name for at, name in enumerate(site.inputs) if not site.adds_nothing(at)]
    require(
        kept and (len(kept) < len(site.inputs) or len(kept) == 1),
        "an empty operand beside others, or only one operand",
    )
    return site.same_op(*kept) if kept[1:] else kept[0]


@EQUIVALENTS.add("Concat")
@form("Concat on axis 1 at rank 4")
def _concat_at_rank_4(site: Site) -> str:
    """Precondition: static shapes that are not empty."""
    axis, shape = site.axis(1), site.result_shape()
    require((site.rank, axis) != (4, 1), "another rank or axis")
    rest = [math.prod(shape[axis + 1 : -1]), shape[-1] if axis + 1 < len(shape) else 1]
    parts = [
        site.reshape(name, [math.prod(shape[:axis]), site.shape(at)[axis], *rest])
        for at, name in enumerate(site.inputs)
    ]
    return site.reshape(site.op("Concat", *parts, axis=1), shape)


@EQUIVALENTS.add("Tile")
@form("Concat")
def _tile(site: Site) -> str:
    """Precondition: constant repeats above 0."""
    result, repeats = site.x, site.array(1).tolist()
    require(repeats and 0 < min(repeats) <= max(repeats) <= _MOST_COPIES, "a few repeats on each axis")
    for axis, count in enumerate(repeats):
        result = site.op("Concat", *[result] * count, axis=axis) if count > 1 else result
    return result


EQUIVALENTS.add("Split")(split_as_slices)


@EQUIVALENTS.add("Slice")
@form("Gather")
def _slice(site: Site) -> str:
    """Precondition: constant bounds that keep something, on axes of a static size."""
    result, starts, ends = site.x, site.listed("starts", 1), site.listed("ends", 2)
    axes, steps = site.listed("axes", 3, range(len(starts))), site.listed("steps", 4, [1] * len(starts))
    require(None in site.dims(), "a dynamic size")
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        size = site.dims()[axis] or 0
        require(
            size and (step > 0 or (-size <= start and end < size)) and step,
            "bounds within an axis of a static size",
        )
        indices = range(size)[start:end:step]
        require(0 < len(indices) <= _MOST_INDICES, "a moderate number of elements, and at least one")
        result = site.op("Gather", result, site.ints(list(indices)), axis=axis)
    return result


@EQUIVALENTS.add("Gather")
@form("Slice and Reshape")
def _scalar_gather_by_slice(site: Site) -> str:
    """Precondition: one constant index, and a static shape that is not empty."""
    require(site.dims(1) == [], "a scalar index")
    index = int(site.array(1)) % site.shape()[site.axis()]
    return site.reshape(site.slice(site.x, site.axis(), index, index + 1), site.result_shape())


@EQUIVALENTS.add("Gather")
@form("Gather of one index, and Squeeze")
def _scalar_gather(site: Site) -> str:
    """Precondition: a scalar index."""
    require(site.dims(1) == [] and site.rank > 1, "a scalar index, and rank 2 or more")
    return site.squeeze(site.same_op(site.x, site.reshape(site.inputs[1], [1])), [site.axis()])


@EQUIVALENTS.add("Pad")
@form("Pad with an explicit 0")
def _explicit_zero(site: Site) -> str:
    """Precondition: numbers."""
    require(
        site.get("mode", "constant") == "constant" and site.has(1) and not site.has(2),
        "constant mode without a value",
    )
    return site.same_op(*site.inputs[:2], site.number(0), *site.inputs[3:])


@EQUIVALENTS.add("Pad")
@form("Slice and Concat")
def _pad(site: Site) -> str:
    """Precondition: constant pads that cut nothing off, on axes of a static size. To reflect or wrap, they
    are smaller than that size.
    """
    pads, mode, result, dims = site.listed("pads", 1), site.get("mode", "constant"), site.x, site.dims()
    axes = [from_start(axis, site.rank) for axis in site.listed("axes", 3, range(site.rank))]
    require(mode in ("constant", "edge", "reflect", "wrap"), "a standard mode")
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        size = dims[axis] or 0
        if before or after:
            require(
                size
                and min(before, after) >= 0
                and (mode in ("constant", "edge") or max(before, after) < size),
                "pads that cut nothing off, and fit an axis of a static size",
            )
            sides = [
                _border(site, result, dims, axis, count, is_end=is_end)
                for is_end, count in ((False, before), (True, after))
            ]
            result = site.op("Concat", *sides[0], result, *sides[1], axis=axis)
            dims[axis] = size + before + after
    return result


def _border(
    site: Site, name: str, dims: list[int | None], axis: int, count: int, *, is_end: bool
) -> list[str]:
    mode, size = site.get("mode", "constant"), dims[axis] or 0
    if not count:
        return []
    if mode == "constant":
        require(all(dims) and site.opset >= 8, "a static shape, and the Expand of opset 8")
        fill = site.inputs[2] if site.has(2) else site.number(site.get("value", 0))
        return [
            site.op(
                "Expand", fill, site.ints([count if at == axis else dim or 0 for at, dim in enumerate(dims)])
            )
        ]
    if mode == "edge":
        require(count <= _MOST_COPIES, "a narrow border")
        edge = size - 1 if is_end else 0
        return [site.slice(name, axis, edge, edge + 1)] * count
    if mode == "wrap":
        return [site.slice(name, axis, 0, count) if is_end else site.slice(name, axis, size - count, size)]
    first = size - 2 if is_end else count
    if count == 1:
        return [site.slice(name, axis, first, first + 1)]
    return [site.op("Gather", name, site.ints(list(range(first, first - count, -1))), axis=axis)]


@EQUIVALENTS.add("DepthToSpace", "SpaceToDepth")
@form("Reshape and Transpose")
def _blocks(site: Site) -> str:
    """Precondition: a static shape that is not empty."""
    require(site.rank == 4, "rank 4")
    (batch, channels, height, width), block, is_crd = (
        site.shape(),
        site.get("blocksize"),
        site.get("mode") == "CRD",
    )
    if site.node.op_type == "SpaceToDepth":
        split = [batch, channels, height // block, block, width // block, block]
        perm = [0, 1, 3, 5, 2, 4] if is_crd else [0, 3, 5, 1, 2, 4]
    elif is_crd:
        split, perm = [batch, channels // block**2, block, block, height, width], [0, 1, 4, 2, 5, 3]
    else:
        split, perm = [batch, block, block, channels // block**2, height, width], [0, 3, 4, 1, 5, 2]
    return site.reshape(permuted(site, site.x, split, perm), site.result_shape())


@EQUIVALENTS.add("Resize")
@form("the same repetition in asymmetric mode")
def _nearest(site: Site) -> str:
    """Precondition: whole scales, at which both modes pick the same elements."""
    mode, rounding = (
        site.get("coordinate_transformation_mode", "half_pixel"),
        site.get("nearest_mode", "round_prefer_floor"),
    )
    require(
        site.opset > 10 and site.get("mode", "nearest") == "nearest" and "axes" not in site.node.attributes,
        "nearest mode from opset 11, and no axes",
    )
    if site.has(2) and site.dims(2) != [0]:
        scales = site.array(2)
    else:
        require(site.get("keep_aspect_ratio_policy", "stretch") == "stretch", "sizes that stretch")
        scales = np.divide(site.result_shape(), site.shape())
    require(
        (scales == np.rint(scales)).all() and rounding.startswith("round"),
        "whole scales, and a mode that rounds",
    )
    require(
        mode in ("half_pixel", "pytorch_half_pixel")
        or ((mode, rounding) == ("asymmetric", "round_prefer_floor") and scales.max() <= 2),
        "a mode that picks the same elements",
    )
    return site.same_op(*site.inputs, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
