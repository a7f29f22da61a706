"""Definitions of the ops that pick elements, by the plain Gather."""

import math

import numpy as np

from onnxlint.fixers.definitions.register import definition
from onnxlint.fixers.equivalents import workarounds
from onnxlint.fixers.equivalents.site import Site, from_start, require

_MOST_INDICES = 2**20
_INTEGER_MOD_SINCE = 10

definition("Split")(workarounds.split_as_slices)
definition("GridSample")(workarounds.grid_sample_by_planes)


def _from_the_front(site: Site, indices: str, sizes: list[int] | int) -> str:
    require(site.opset >= _INTEGER_MOD_SINCE)
    return site.op("Mod", site.cast(indices, "int64"), site.ints(sizes))


def _strides(shape: list[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


@definition("GatherElements")
def elements_by_gather(site: Site) -> str:
    """a Gather from the flattened data

    Precondition: static shapes that are not empty.
    """
    shape, picked, axis = site.shape(), site.shape(1), site.axis()
    require(len(picked) == len(shape) and math.prod(picked) <= _MOST_INDICES)
    strides = _strides(shape)
    others = [0 if at == axis else stride for at, stride in enumerate(strides)]
    starts = site.constant(np.tensordot(others, np.indices(picked), 1), "int64")
    steps = site.op("Mul", _from_the_front(site, site.inputs[1], shape[axis]), site.ints(strides[axis]))
    return site.op("Gather", site.reshape(site.x, [-1]), site.op("Add", starts, steps))


@definition("GatherND")
def slices_by_gather(site: Site) -> str:
    """a Gather from the data with its leading axes merged

    Precondition: static shapes that are not empty.
    """
    shape, (*leading, depth), batched = site.shape(), site.shape(1), site.get("batch_dims", 0)
    sizes = shape[batched : batched + depth]
    require(len(sizes) == depth and leading[:batched] == shape[:batched])
    steps = site.op("Mul", _from_the_front(site, site.inputs[1], sizes), site.ints(_strides(sizes)))
    rows = site.reduce("ReduceSum", steps, [len(leading)], keepdims=0)
    if batched:
        starts = np.arange(math.prod(shape[:batched])) * math.prod(sizes)
        starts = starts.reshape(shape[:batched] + [1] * (len(leading) - batched))
        rows = site.op("Add", rows, site.constant(starts, "int64"))
    return site.op("Gather", site.reshape(site.x, [-1, *shape[batched + depth :]]), rows)


@definition("OneHot")
def one_hot_by_comparison(site: Site) -> str:
    """Equal and Gather

    Precondition: a constant depth, a known rank, and an opset in which negative indices count from the end.
    """
    depth, rank = int(site.array(1).item()), site.rank + 1
    require(site.opset >= 11 and 0 < depth <= _MOST_INDICES)
    axis = from_start(site.get("axis", -1), rank)
    indices = site.unsqueeze(site.cast(site.x, "int64"), [axis])
    places = np.arange(depth).reshape([depth] + [1] * (rank - 1 - axis))
    hits = (site.op("Equal", indices, site.constant(each, "int64")) for each in (places, places - depth))
    return site.op("Gather", site.inputs[2], site.cast(site.op("Or", *hits), "int64"))


@definition("Trilu")
def triangle_by_gather(site: Site) -> str:
    """a Gather from its elements and a zero

    Precondition: a static shape that is not empty, and a constant diagonal.
    """
    shape, diagonal = site.shape(), int(site.array(1).item()) if site.has(1) else 0
    require(len(shape) >= 2 and (count := math.prod(shape[-2:])) <= _MOST_INDICES)
    rows, columns = np.indices(shape[-2:])
    is_kept = columns - rows >= diagonal if site.get("upper", 1) else columns - rows <= diagonal
    zeros = site.constant(np.zeros((math.prod(shape[:-2]), 1)), site.dtype)
    padded = site.op("Concat", site.reshape(site.x, [-1, count]), zeros, axis=1)
    indices = site.constant(np.where(is_kept, rows * shape[-1] + columns, count), "int64")
    return site.reshape(site.op("Gather", padded, indices, axis=1), shape)


@definition("CumSum")
def plain_running_sum(site: Site) -> str:
    """a CumSum without exclusive and reverse, between Gathers

    Precondition: a constant axis of a static size.
    """
    require(site.rank and (site.get("exclusive") or site.get("reverse")))
    axis = from_start(site.array(1).item(), site.rank)
    size = site.dims()[axis] or 0
    require(0 < size <= _MOST_INDICES)
    order = np.arange(size)[::-1] if site.get("reverse") else np.arange(size)
    sums = site.op("CumSum", site.op("Gather", site.x, site.ints(order.tolist()), axis=axis), site.inputs[1])
    if site.get("exclusive"):
        pads = [int(at == axis) for at in range(2 * site.rank)]
        sums = site.op("Pad", sums, site.ints(pads))
    return site.op("Gather", sums, site.ints(order.tolist()), axis=axis)
