"""Definitions of the ops that pick elements, by the plain Gather."""

import math

import numpy as np

from onnxlint.fixers.definitions.table import DEFINITIONS
from onnxlint.fixers.equivalents import workarounds
from onnxlint.fixers.forms import form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site, from_start

_MOST_INDICES = 2**20
_INTEGER_MOD_SINCE = 10

DEFINITIONS.add("Split")(workarounds.split_as_slices)
DEFINITIONS.add("GridSample")(workarounds.grid_sample_by_planes)


def _from_the_front(site: Site, indices: str, sizes: list[int] | int) -> str:
    require(site.opset >= _INTEGER_MOD_SINCE, "the integer Mod of opset 10")
    return site.op("Mod", site.cast(indices, "int64"), site.ints(sizes))


def _strides(shape: list[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


@DEFINITIONS.add("GatherElements")
@form("a Gather from the flattened data")
def elements_by_gather(site: Site) -> str:
    """Precondition: static shapes that are not empty."""
    shape, picked, axis = site.shape(), site.shape(1), site.axis()
    require(
        len(picked) == len(shape) and math.prod(picked) <= _MOST_INDICES, "few indices, of the data's rank"
    )
    strides = _strides(shape)
    others = [0 if at == axis else stride for at, stride in enumerate(strides)]
    starts = site.constant(np.tensordot(others, np.indices(picked), 1), "int64")
    steps = site.op("Mul", _from_the_front(site, site.inputs[1], shape[axis]), site.ints(strides[axis]))
    return site.op("Gather", site.reshape(site.x, [-1]), site.op("Add", starts, steps))


@DEFINITIONS.add("GatherND")
@form("a Gather from the data with its leading axes merged")
def slices_by_gather(site: Site) -> str:
    """Precondition: static shapes that are not empty."""
    shape, (*leading, depth), batched = site.shape(), site.shape(1), site.get("batch_dims", 0)
    sizes = shape[batched : batched + depth]
    require(len(sizes) == depth and leading[:batched] == shape[:batched], "indices that fit the data")
    steps = site.op("Mul", _from_the_front(site, site.inputs[1], sizes), site.ints(_strides(sizes)))
    rows = site.reduce("ReduceSum", steps, [len(leading)], keepdims=0)
    if batched:
        starts = np.arange(math.prod(shape[:batched])) * math.prod(sizes)
        starts = starts.reshape(shape[:batched] + [1] * (len(leading) - batched))
        rows = site.op("Add", rows, site.constant(starts, "int64"))
    return site.op("Gather", site.reshape(site.x, [-1, *shape[batched + depth :]]), rows)


@DEFINITIONS.add("OneHot")
@form("Equal and Gather")
def one_hot_by_comparison(site: Site) -> str:
    """Precondition: a constant depth, a known rank, and an opset in which negative indices count from the
    end.
    """
    depth, rank = int(site.array(1).item()), site.rank + 1
    require(site.opset >= 11 and 0 < depth <= _MOST_INDICES, "opset 11, and a moderate depth")
    axis = from_start(site.get("axis", -1), rank)
    indices = site.unsqueeze(site.cast(site.x, "int64"), [axis])
    places = np.arange(depth).reshape([depth] + [1] * (rank - 1 - axis))
    hits = (site.op("Equal", indices, site.constant(each, "int64")) for each in (places, places - depth))
    return site.op("Gather", site.inputs[2], site.cast(site.op("Or", *hits), "int64"))


@DEFINITIONS.add("Trilu")
@form("a Gather from its elements and a zero")
def triangle_by_gather(site: Site) -> str:
    """Precondition: a static shape that is not empty, and a constant diagonal."""
    shape, diagonal = site.shape(), int(site.array(1).item()) if site.has(1) else 0
    require(
        len(shape) >= 2 and (count := math.prod(shape[-2:])) <= _MOST_INDICES, "matrices of a moderate size"
    )
    rows, columns = np.indices(shape[-2:])
    is_kept = columns - rows >= diagonal if site.get("upper", 1) else columns - rows <= diagonal
    zeros = site.constant(np.zeros((math.prod(shape[:-2]), 1)), site.dtype)
    padded = site.op("Concat", site.reshape(site.x, [-1, count]), zeros, axis=1)
    indices = site.constant(np.where(is_kept, rows * shape[-1] + columns, count), "int64")
    return site.reshape(site.op("Gather", padded, indices, axis=1), shape)


@DEFINITIONS.add("CumSum")
@form("a CumSum without exclusive and reverse, between Gathers")
def plain_running_sum(site: Site) -> str:
    """Precondition: a constant axis of a static size."""
    require(
        site.rank and (site.get("exclusive") or site.get("reverse")), "exclusive or reverse, and no scalar"
    )
    axis = from_start(site.array(1).item(), site.rank)
    size = site.dims()[axis] or 0
    require(0 < size <= _MOST_INDICES, "an axis of a static, moderate size")
    order = np.arange(size)[::-1] if site.get("reverse") else np.arange(size)
    sums = site.op("CumSum", site.op("Gather", site.x, site.ints(order.tolist()), axis=axis), site.inputs[1])
    if site.get("exclusive"):
        pads = [int(at == axis) for at in range(2 * site.rank)]
        sums = site.op("Pad", sums, site.ints(pads))
    return site.op("Gather", sums, site.ints(order.tolist()), axis=axis)
