"""Forms of the pools."""

import math
from functools import reduce

import numpy as np

from onnxlint.facts import dtypes
from onnxlint.facts.windows import Axis, axes_of
from onnxlint.fixers import rewrite_for_kernel
from onnxlint.fixers.forms import form
from onnxlint.fixers.kernel_forms.table import KERNEL_REWRITES, kernel_form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site

POOLS = ("MaxPool", "AveragePool", "LpPool")
_GLOBAL = {"GlobalAveragePool": "ReduceMean", "GlobalMaxPool": "ReduceMax"}

KERNEL_REWRITES.add(*POOLS)(rewrite_for_kernel.pad_before)


def plain_pads(axes: list[Axis]) -> list[int]:
    """The pads that give the same windows without `auto_pad` and `ceil_mode`, at every size."""
    starts, ends = [], []
    for axis in axes:
        examples = axis.examples()
        require(
            len({each.pads[0] for each in examples}) == 1 and all(each.count > 0 for each in examples),
            "a first window that starts at the same place for every size",
        )
        starts.append(examples[0].pads[0])
        ends.append(max(0, *(each.reach for each in examples)))
        for each in examples:
            room = (each.size or 0) + starts[-1] + ends[-1] - each.extent
            require(room // each.stride + 1 == each.count, "pads that give the same windows for every size")
    return starts + ends


@kernel_form(*POOLS)
@form("the same pool with explicit pads and no ceil_mode")
def with_plain_windows(site: Site) -> list[str]:
    """Precondition: the first window starts at the same place for every size. An average that counts its
    padding, or has pads as wide as its kernel, needs static spatial sizes.
    """
    axes, op_type = axes_of(site.facts, site.node), site.node.op_type
    require(axes, "a known kernel")
    pads, data = plain_pads(axes), site.x
    is_padded_before = any(pad >= axis.kernel for pad, axis in zip(pads, axes * 2, strict=True))
    if is_padded_before:
        require(not site.node.output(1) and site.dtype in dtypes.BY_WIDTH, "numbers, and no indices")
        lowest = dtypes.INTEGERS[site.dtype][0] if site.dtype in dtypes.INTEGERS else -np.inf
        fill = dtypes.convert(np.array(lowest if op_type == "MaxPool" else 0), site.dtype)
        data = site.pad(data, [0, 0, *pads[: len(axes)], 0, 0, *pads[len(axes) :]], fill)
    attributes = {name: site.get(name) for name in site.node.attributes}
    attributes |= dict.fromkeys(("auto_pad", "ceil_mode", "count_include_pad"))
    attributes["pads"] = None if is_padded_before else pads
    results = site.ops(op_type, len(site.node.outputs), data, **attributes)
    if op_type == "AveragePool" and (is_padded_before or site.get("count_include_pad")):
        return [_divided_anew(site, results[0], axes, is_padded_before=is_padded_before)]
    return results


def _divided_anew(site: Site, averages: str, axes: list[Axis], *, is_padded_before: bool) -> str:
    factors = []
    for axis in axes:
        require(axis.size is not None, "static spatial sizes")
        inside = np.array(axis.taps_within(0, 0))
        wanted = np.array(axis.taps_within(*axis.pads)) if site.get("count_include_pad") else inside
        require(wanted.all() and (is_padded_before or inside.all()), "an element to count in every window")
        factors.append((axis.kernel if is_padded_before else inside) / wanted)
    return site.op("Mul", averages, site.constant(reduce(np.multiply.outer, factors), site.dtype))


@kernel_form("AveragePool")
@form("an AveragePool of a Pad")
def average_of_padded(site: Site) -> str:
    """Precondition: it counts its padding, which is explicit, and no window starts there."""
    axes = axes_of(site.facts, site.node)
    require(
        axes and site.get("count_include_pad") and not axes[0].is_same, "explicit padding that is counted"
    )
    require(
        not any(each.has_window_in_padding for axis in axes for each in axis.examples()),
        "no window that starts in the padding",
    )
    starts, ends = zip(*(axis.given_pads for axis in axes), strict=True)
    data = site.x
    if any(starts + ends):
        data = site.pad(data, [0, 0, *starts, 0, 0, *ends], dtypes.convert(np.array(0), site.dtype))
    return site.same_op(data, pads=None, count_include_pad=None)


@kernel_form("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
@form("a reduction")
def as_reduction(site: Site) -> str:
    """Precondition: a known rank, and for GlobalLpPool, p of 1 or 2."""
    require(site.rank > 2 and site.get("p", 2) in (1, 2), "spatial dims, and p of 1 or 2")
    op_type = _GLOBAL.get(site.node.op_type, f"ReduceL{site.get('p', 2)}")
    return site.reduce(op_type, site.x, list(range(2, site.rank)))


@kernel_form("MaxUnpool")
@form("ScatterElements")
def unpool_by_scatter(site: Site) -> str:
    """Precondition: an output_shape, in which the indices count as they do for MaxPool; or static sizes."""
    require(site.opset >= 11, "opset 11")
    if site.has(2):
        shape = site.inputs[2]
    else:
        sizes, axes = site.shape(), axes_of(site.facts, site.node)
        require(axes, "a known kernel")
        for at, axis in enumerate(axes, 2):
            sizes[at] = (sizes[at] - 1) * axis.stride + axis.kernel - sum(axis.given_pads)
        require(math.prod(sizes) > 0, "a result that is not empty")
        shape = site.ints(sizes)
    zeros = site.reshape(site.op("Expand", site.number(0), shape), [-1])
    flat = site.op("ScatterElements", zeros, site.reshape(site.inputs[1], [-1]), site.reshape(site.x, [-1]))
    return site.op("Reshape", flat, shape)
