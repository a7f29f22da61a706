"""Forms of the ops that move elements."""

import numpy as np

from onnxlint.facts.operands import pads_by_axis
from onnxlint.fixers.forms import form
from onnxlint.fixers.kernel_forms.table import kernel_form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site

_MOST_INDICES = 2**16


@kernel_form("Pad")
@form("Gather")
def pad_by_gather(site: Site) -> str:
    """Precondition: constant pads that repeat elements, on axes of a static size that keep some."""
    mode, result = site.get("mode", "constant"), site.x
    axes = pads_by_axis(site.facts, site.node) or []
    require(axes and mode in ("reflect", "wrap", "edge"), "constant pads that repeat elements")
    for axis in axes:
        kept, added = axis.kept or 0, (max(axis.before, 0), max(axis.after, 0))
        require(
            kept > 0 and kept + sum(added) <= _MOST_INDICES,
            "axes of a static, moderate size that keep an element",
        )
        indices = np.pad(np.arange(kept) + max(-axis.before, 0), added, mode)
        result = site.op("Gather", result, site.ints(indices.tolist()), axis=axis.axis)
    return result


@kernel_form("Pad", "Tile")
@form("Identity")
def of_a_scalar(site: Site) -> str:
    """Precondition: a scalar, which has no axis to change."""
    require(site.rank == 0, "a scalar")
    return site.op("Identity", site.x)


@kernel_form("ScatterND")
@form("ScatterElements")
def scatter_by_elements(site: Site) -> str:
    """Precondition: indices of a known rank, whose last dim is static."""
    *leading, depth = site.dims(1) or [None]
    require(depth and site.opset >= 14, "indices whose last dim is static, and opset 14")
    assert depth
    shape = site.op("Shape", site.x)
    tuples, updates = (site.op("Flatten", name, axis=len(leading)) for name in site.inputs[1:])
    rows = ""
    for axis in range(depth):
        size = site.slice(shape, 0, axis, axis + 1)
        index = site.op("Mod", site.slice(tuples, 1, axis, axis + 1), size)
        rows = site.op("Add", site.op("Mul", rows, size), index) if rows else index
    indices = site.op("Expand", rows, site.op("Shape", updates))
    flat = site.same_op(site.op("Flatten", site.x, axis=depth), indices, updates, op_type="ScatterElements")
    return site.op("Reshape", flat, shape, allowzero=1)


@kernel_form("ScatterND", "ScatterElements")
@form("the same op with add for max, or mul for min")
def bools_by_logic(site: Site) -> str:
    """Precondition: bools, for which those mean or and and."""
    require(site.dtype == "bool" and site.get("reduction") in ("max", "min"), "bools, and max or min")
    return site.same_op(*site.inputs, reduction="add" if site.get("reduction") == "max" else "mul")


@kernel_form("Split")
@form("a Split with the sizes of its parts")
def with_sizes_of_parts(site: Site) -> list[str]:
    """Precondition: num_outputs, and a static axis that leaves the last part no negative size."""
    parts, size = site.get("num_outputs", 0), site.dims()[site.axis()]
    require(parts == len(site.node.outputs) and size is not None, "num_outputs, and an axis of a static size")
    step = -(-(size or 0) // parts)
    last = (size or 0) - step * (parts - 1)
    require(last >= 0, "enough elements for all parts but the last")
    return site.split(site.x, site.axis(), [step] * (parts - 1) + [last])


@kernel_form("ReverseSequence")
@form("the same op with a length of 1 for 0")
def with_lengths_from_1(site: Site) -> str:
    """Precondition: a time axis that is not empty; neither length moves anything."""
    zero, lengths = site.ints(0), site.inputs[1]
    steps = site.op("Gather", site.op("Shape", site.x), site.ints(site.get("time_axis", 0)))
    least = site.cast(site.op("Greater", steps, zero), "int64")
    return site.same_op(site.x, site.op("Where", site.op("Equal", lengths, zero), least, lengths))


@kernel_form("CenterCropPad")
@form("the same op with an int64 shape")
def with_int64_shape(site: Site) -> str:
    """Precondition: an int32 shape."""
    require(site.facts.types.dtype(site.node.input(1)) == "int32", "an int32 shape")
    return site.same_op(site.x, site.cast(site.inputs[1], "int64"))
