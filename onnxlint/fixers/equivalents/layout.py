"""Ops that only move data, from other ones."""

import math

import numpy as np

from onnxlint.fixers.equivalents.site import Site, form, from_start, require
from onnxlint.fixers.equivalents.workarounds import split_as_slices
from onnxlint.fixers.permuting import permuted

_MOST_COPIES = 16
_MOST_INDICES = 1024


@form("Squeeze", "Unsqueeze", "Flatten", "Identity")
def _as_reshape(site: Site) -> str:
    """Reshape

    Precondition: a static shape that is not empty.
    """
    site.shape()
    return site.reshape(site.x, site.result_shape())


@form("Reshape")
def _constant_target(site: Site) -> str:
    """Reshape to a constant shape

    Precondition: static shapes that are not empty.
    """
    require(not site.is_constant(1) and site.shape())
    return site.reshape(site.x, site.result_shape())


@form("Concat")
def _without_empty(site: Site) -> str:
    """Concat of what is not empty

    Precondition: the operands that go have size 0 along the axis.
    """
    kept = [name for at, name in enumerate(site.inputs) if not site.adds_nothing(at)]
    require(kept and (len(kept) < len(site.inputs) or len(kept) == 1))
    return site.same_op(*kept) if kept[1:] else kept[0]


@form("Concat")
def _concat_at_rank_4(site: Site) -> str:
    """Concat on axis 1 at rank 4

    Precondition: static shapes that are not empty.
    """
    axis, shape = site.axis(1), site.result_shape()
    require((site.rank, axis) != (4, 1))
    rest = [math.prod(shape[axis + 1 : -1]), shape[-1] if axis + 1 < len(shape) else 1]
    parts = [
        site.reshape(name, [math.prod(shape[:axis]), site.shape(at)[axis], *rest])
        for at, name in enumerate(site.inputs)
    ]
    return site.reshape(site.op("Concat", *parts, axis=1), shape)


@form("Tile")
def _tile(site: Site) -> str:
    """Concat

    Precondition: constant repeats above 0.
    """
    result, repeats = site.x, site.array(1).tolist()
    require(repeats and 0 < min(repeats) <= max(repeats) <= _MOST_COPIES)
    for axis, count in enumerate(repeats):
        result = site.op("Concat", *[result] * count, axis=axis) if count > 1 else result
    return result


form("Split")(split_as_slices)


@form("Slice")
def _slice(site: Site) -> str:
    """Gather

    Precondition: constant bounds that keep something, on axes of a static size.
    """
    result, starts, ends = site.x, site.listed("starts", 1), site.listed("ends", 2)
    axes, steps = site.listed("axes", 3, range(len(starts))), site.listed("steps", 4, [1] * len(starts))
    require(None in site.dims())
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        size = site.dims()[axis] or 0
        require(size and (step > 0 or (-size <= start and end < size)) and step)
        indices = range(size)[start:end:step]
        require(0 < len(indices) <= _MOST_INDICES)
        result = site.op("Gather", result, site.ints(list(indices)), axis=axis)
    return result


@form("Gather")
def _scalar_gather_by_slice(site: Site) -> str:
    """Slice and Reshape

    Precondition: one constant index, and a static shape that is not empty.
    """
    require(site.dims(1) == [])
    index = int(site.array(1)) % site.shape()[site.axis()]
    return site.reshape(site.slice(site.x, site.axis(), index, index + 1), site.result_shape())


@form("Gather")
def _scalar_gather(site: Site) -> str:
    """Gather of one index, and Squeeze

    Precondition: a scalar index.
    """
    require(site.dims(1) == [] and site.rank > 1)
    return site.squeeze(site.same_op(site.x, site.reshape(site.inputs[1], [1])), [site.axis()])


@form("Pad")
def _explicit_zero(site: Site) -> str:
    """Pad with an explicit 0

    Precondition: numbers.
    """
    require(site.get("mode", "constant") == "constant" and site.has(1) and not site.has(2))
    return site.same_op(*site.inputs[:2], site.number(0), *site.inputs[3:])


@form("Pad")
def _pad(site: Site) -> str:
    """Slice and Concat

    Precondition: constant pads that cut nothing off, on axes of a static size. To reflect or wrap, they are
    smaller than that size.
    """
    pads, mode, result, dims = site.listed("pads", 1), site.get("mode", "constant"), site.x, site.dims()
    axes = [from_start(axis, site.rank) for axis in site.listed("axes", 3, range(site.rank))]
    require(mode in ("constant", "edge", "reflect", "wrap"))
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        size = dims[axis] or 0
        if before or after:
            require(
                size
                and min(before, after) >= 0
                and (mode in ("constant", "edge") or max(before, after) < size)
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
        require(all(dims) and site.opset >= 8)
        fill = site.inputs[2] if site.has(2) else site.number(site.get("value", 0))
        return [
            site.op(
                "Expand", fill, site.ints([count if at == axis else dim or 0 for at, dim in enumerate(dims)])
            )
        ]
    if mode == "edge":
        require(count <= _MOST_COPIES)
        edge = size - 1 if is_end else 0
        return [site.slice(name, axis, edge, edge + 1)] * count
    if mode == "wrap":
        return [site.slice(name, axis, 0, count) if is_end else site.slice(name, axis, size - count, size)]
    first = size - 2 if is_end else count
    if count == 1:
        return [site.slice(name, axis, first, first + 1)]
    return [site.op("Gather", name, site.ints(list(range(first, first - count, -1))), axis=axis)]


@form("DepthToSpace", "SpaceToDepth")
def _blocks(site: Site) -> str:
    """Reshape and Transpose

    Precondition: a static shape that is not empty.
    """
    require(site.rank == 4)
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


@form("Resize")
def _nearest(site: Site) -> str:
    """the same repetition in asymmetric mode

    Precondition: whole scales, at which both modes pick the same elements.
    """
    mode, rounding = (
        site.get("coordinate_transformation_mode", "half_pixel"),
        site.get("nearest_mode", "round_prefer_floor"),
    )
    require(
        site.opset > 10 and site.get("mode", "nearest") == "nearest" and "axes" not in site.node.attributes
    )
    if site.has(2) and site.dims(2) != [0]:
        scales = site.array(2)
    else:
        require(site.get("keep_aspect_ratio_policy", "stretch") == "stretch")
        scales = np.divide(site.result_shape(), site.shape())
    require((scales == np.rint(scales)).all() and rounding.startswith("round"))
    require(
        mode in ("half_pixel", "pytorch_half_pixel")
        or ((mode, rounding) == ("asymmetric", "round_prefer_floor") and scales.max() <= 2)
    )
    return site.same_op(*site.inputs, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
