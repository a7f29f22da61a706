"""Forms for the nodes that onnxruntime-web fails on. A rule names the one that it needs."""

import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from onnxlint.facts import dtypes
from onnxlint.facts.sampling import has_sizes
from onnxlint.facts.windows import axes_of
from onnxlint.fixers.definitions.quantized import unpacked
from onnxlint.fixers.equivalents.workarounds import grid_sample_by_planes
from onnxlint.fixers.forms import form
from onnxlint.fixers.kernel_forms.convolution import crops_of
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import CONTRIB, Site, from_start

_RANGE_SINCE = 11
_END = np.iinfo(np.int64).max


def _size(site: Site, name: str, axis: int) -> str:
    """A vector of one element."""
    return site.slice(site.op("Shape", name), 0, axis, axis + 1)


@form("a ConvTranspose without pads, and Slices that crop it")
def transposed_then_cropped(site: Site) -> str:
    """Precondition: a known kernel, and for an output_shape, static spatial sizes."""
    axes = axes_of(site.facts, site.node)
    rank = len(axes)
    extras, wanted = site.get("output_padding") or [0] * rank, site.get("output_shape") or [None] * rank
    require(axes and len(extras) == rank <= len(wanted), "a known kernel, and attributes of its rank")
    crops = [crops_of(*each) for each in zip(axes, extras, wanted[-rank:], strict=True)]
    plain = dict.fromkeys(("auto_pad", "pads", "output_padding", "output_shape"))
    result = site.same_op(*site.inputs[:2], **plain)
    starts, ends = ([max(-crop[side], 0) for crop in crops] for side in (0, 1))
    if any(starts + ends):
        result = site.pad(result, [0, 0, *starts, 0, 0, *ends], dtypes.convert(np.array(0), site.dtype))
    for axis, (before, after) in enumerate(crops, 2):
        if before > 0 or after > 0:
            result = site.slice(result, axis, max(before, 0), -after if after > 0 else _END)
    return site.op("Add", result, site.reshape(site.inputs[2], [-1, *[1] * rank])) if site.has(2) else result


@form(transposed_then_cropped.summary)
def volume_then_cropped(site: Site) -> str | Sequence[str]:
    """Precondition: static shapes and implicit pads, which are all that keeps it from being sliced."""
    require(
        site.shape() and (site.get("output_shape") or site.get("auto_pad", "").startswith("SAME")), "SAME"
    )
    return transposed_then_cropped.make(site)


@form("Slices at the places that its sizes give")
def split_at_computed_places(site: Site) -> list[str]:
    """Precondition: a known rank, and opset 11."""
    require(site.opset >= _RANGE_SINCE, "opset 11")
    axis, count = site.axis(), len(site.node.outputs)
    if site.has(1) or site.get("split"):
        sizes = site.inputs[1] if site.has(1) else site.ints(site.get("split"))
        ends = site.op("CumSum", sizes, site.ints(0))
    else:
        rounded_up = site.op("Add", _size(site, site.x, axis), site.ints([count - 1]))
        step = site.op("Div", rounded_up, site.ints([count]))
        ends = site.op("Mul", step, site.ints(list(range(1, count + 1))))
    places = [site.ints([0]), *(site.slice(ends, 0, at, at + 1) for at in range(count))]
    return [site.op("Slice", site.x, places[at], places[at + 1], site.ints([axis])) for at in range(count)]


@form("a Slice or Gather for each axis")
def slice_axis_by_axis(site: Site) -> str:
    """Precondition: constant axes and steps, and a known rank."""
    if site.opset < 10:
        result, starts, ends = site.x, site.get("starts"), site.get("ends")
        for start, end, axis in zip(starts, ends, site.get("axes") or range(len(starts)), strict=True):
            result = site.slice(result, axis, start, end)
        return result
    (count,) = site.shape(1)
    axes, steps = site.listed("axes", 3, range(count)), site.listed("steps", 4, [1] * count)
    starts, ends = (site.cast(name, "int64") for name in site.inputs[1:3])
    result = site.x
    for at, (axis, step) in enumerate(zip(axes, steps, strict=True)):
        bounds = [site.slice(name, 0, at, at + 1) for name in (starts, ends)]
        if step > 0:
            result = site.op("Slice", result, *bounds, site.ints([axis]), site.ints([step]))
            continue
        # The places are int64, so that their Slice runs on the CPU.
        places = _places(site, from_start(axis, site.rank))
        chosen = site.op("Slice", places, *bounds, site.ints([0]), site.ints([step]))
        result = site.op("Gather", result, chosen, axis=axis)
    return result


def _places(site: Site, axis: int) -> str:
    if size := site.dims()[axis]:
        return site.ints(list(range(size)))
    require(site.opset >= _RANGE_SINCE, "a static size, or opset 11")
    return site.op("Range", site.ints(0), site.squeeze(_size(site, site.x, axis), [0]), site.ints(1))


@form("the same op with int64 axes, counted from the front")
def pad_with_plain_axes(site: Site) -> str:
    """Precondition: constant axes, and a known rank."""
    axes = [from_start(axis, site.rank) for axis in site.listed("axes", 3)]
    return site.same_op(*site.inputs[:3], site.ints(axes))


@form("a CumSum of the reversed elements")
def sum_of_reversed(site: Site) -> str:
    """Precondition: a constant axis, and a known rank."""
    axis = from_start(site.array(1).item(), site.rank)
    places = _places(site, axis)
    last = site.op("Sub", _size(site, site.x, axis), site.ints([1]))
    order = site.op("Sub", last, places)
    sums = site.same_op(site.op("Gather", site.x, order, axis=axis), site.inputs[1], reverse=None)
    return site.op("Gather", sums, order, axis=axis)


@form("the same op on a matrix of one row")
def extreme_of_row(site: Site) -> str:
    """Precondition: rank 1."""
    require(site.rank == 1, "rank 1")
    return site.squeeze(site.same_op(site.unsqueeze(site.x, [0]), axis=1), [0])


@form("a product of matrices")
def vectors_as_matrices(site: Site) -> str:
    """Precondition: known ranks."""
    left, right = site.inputs
    rank, added = max(site.rank, len(site.dims(1)), 2), []
    if site.rank == 1:
        left, added = site.unsqueeze(left, [0]), [rank - 2]
    if len(site.dims(1)) == 1:
        right, added = site.unsqueeze(right, [1]), [*added, rank - 1]
    require(added, "a vector")
    return site.squeeze(site.op("MatMul", left, right), added)


@form("the same op with a scale or size for every dim")
def resize_without_axes(site: Site) -> str:
    """Precondition: a known rank, no cropping, and sizes that stretch."""
    require(site.get("coordinate_transformation_mode") != "tf_crop_and_resize", "no cropping")
    axes = [from_start(axis, site.rank) for axis in site.get("axes")]
    if has_sizes(site.facts, site.node):
        return site.same_op(*site.inputs, axes=axes)
    order = [axes.index(axis) if axis in axes else len(axes) for axis in range(site.rank)]
    padded = site.op("Concat", site.inputs[2], site.constant([1], "float"), axis=0)
    return site.same_op(site.x, "", site.op("Gather", padded, site.ints(order)), axes=None)


@form("the same pool without ceil_mode, of an input that is padded at the end")
def pool_rounding_down(site: Site) -> str:
    """Precondition: a MaxPool without indices, whose last window starts in the input at every size."""
    axes = axes_of(site.facts, site.node)
    require(axes and site.node.op_type == "MaxPool" and site.is_float, "a MaxPool of floats")
    require(
        not any(axis.is_same or axis.given_pads[1] + axis.stride > axis.extent for axis in axes),
        "a last window that starts in the input",
    )
    ends = [axis.given_pads[1] + axis.stride - 1 for axis in axes]
    return site.same_op(site.x, ceil_mode=None, auto_pad=None, pads=[a.given_pads[0] for a in axes] + ends)


@form("the same op with half_pixel coordinates")
def with_half_pixels(site: Site) -> str:
    """Precondition: sizes or whole scales, for which half_pixel_symmetric has nothing to adjust."""
    if has_sizes(site.facts, site.node):
        require(site.get("keep_aspect_ratio_policy", "stretch") == "stretch", "sizes that stretch")
    else:
        sizes = [site.dims()[axis] or 1 for axis in site.get("axes") or range(site.rank)]
        require(not (site.array(2) * np.array(sizes) % 1).any(), "scales that give whole sizes")
    return site.same_op(*site.inputs, coordinate_transformation_mode="half_pixel")


@form("2-D GridSamples")
def grid_sample_at_rank_4(site: Site) -> str | Sequence[str]:
    """Precondition: rank 5, as for `grid_sample_by_planes`."""
    require(site.rank == 5, "rank 5")
    return grid_sample_by_planes.make(site)


@form("Identity")
def without_dropout(site: Site) -> list[str]:
    """Precondition: no training mode. A mask has a meaning from opset 12: it is all true."""
    require(not site.has(2) or not site.array(2).any(), "no training mode")
    results = [site.op("Identity", site.x)]
    if site.opset >= 12 and site.node.output(1):
        results.append(site.op("Expand", site.constant(np.array(True)), site.op("Shape", site.x)))
    return results


@form("a constant")
def size_as_constant(site: Site) -> str:
    """Precondition: a static shape."""
    return site.op("Identity", site.ints(math.prod(site.shape())))


@form("the same op with its exponent cast to the base's type")
def with_cast_exponent(site: Site) -> str:
    """Precondition: a float32 base, which ONNX Runtime raises in float anyway, and an exponent that fits."""
    known = site.facts.ranges.of(site.node.input(1))
    is_half = site.facts.types.dtype(site.node.input(1)) == "float16"
    require(
        site.dtype == "float" and (is_half or max(-known.low, known.high) <= 2**24), "an exponent that fits"
    )
    return site.op("Pow", site.x, site.cast(site.inputs[1], "float"))


@form("the same op without its inputs of an empty name")
def without_unnamed_inputs(site: Site) -> list[str]:
    """Precondition: its last input is left out."""
    inputs = list(site.inputs)
    require(not inputs[-1], "a last input that is left out")
    while not inputs[-1]:
        inputs.pop()
    attributes = {name: site.get(name) for name in site.node.attributes}
    return site.ops(site.node.op_type, len(site.node.outputs), *inputs, **attributes)


@form("the same pool over one dim")
def global_pool_of_line(site: Site) -> str:
    """Precondition: a global pool of a known rank, whose batch and channels are not empty."""
    require(site.node.op_type.startswith("Global") and 0 not in site.dims(), "a global pool, and elements")
    area = site.op("ReduceProd", site.slice(site.op("Shape", site.x), 0, 2, site.rank))
    line = site.op("Reshape", site.x, site.op("Concat", site.ints([0, 0]), area, axis=0))
    return site.unsqueeze(site.same_op(line), list(range(3, site.rank)))


@form("a pool over the last two dims, and one over the depth")
def pool_in_two_steps(site: Site) -> str:
    """Precondition: rank 5, and no indices."""
    require(site.rank == 5 and 0 not in site.dims() and site.get("kernel_shape"), "rank 5, and elements")
    planes: dict[str, Any] = {}
    depth: dict[str, Any] = {}
    for name in ("kernel_shape", "strides", "dilations"):
        if given := site.get(name):
            planes[name], depth[name] = given[1:], [given[0], 1]
    if pads := site.get("pads"):
        planes["pads"], depth["pads"] = pads[1:3] + pads[4:], [pads[0], 0, pads[3], 0]

    def reshaped(name: str, *parts: str) -> str:
        return site.op("Reshape", name, site.op("Concat", *parts, axis=0))

    def sizes(name: str, start: int, end: int) -> str:
        return site.slice(site.op("Shape", name), 0, start, end)

    first = site.same_op(reshaped(site.x, site.ints([0, -1]), sizes(site.x, 3, 5)), **planes)
    second = site.same_op(reshaped(first, sizes(site.x, 0, 3), site.ints([-1])), **depth)
    if site.node.op_type == "MaxPool" and site.dtype == "float":
        second = site.at_least(
            second, float(np.finfo(np.float32).min)
        )  # as the CPU's kernel for volumes does
    return reshaped(second, sizes(second, 0, 3), sizes(first, 2, 4))


@form("a Gather of flattened indices, and a Reshape")
def gather_by_flat_indices(site: Site) -> str:
    """Precondition: a known rank, and no size of 0."""
    require(0 not in site.dims() + site.dims(1), "no size of 0")
    axis, shape = site.axis(), site.op("Shape", site.x)
    parts = (
        site.slice(shape, 0, 0, axis),
        site.op("Shape", site.inputs[1]),
        site.slice(shape, 0, axis + 1, _END),
    )
    flat = site.same_op(site.x, site.reshape(site.inputs[1], [-1]))
    return site.op("Reshape", flat, site.op("Concat", *parts, axis=0))


@form("the same sum with a result of one element")
def sum_to_vector(site: Site) -> str:
    """Precondition: an equation whose right side is empty, and a letter that it does not use."""
    terms, arrow, result = site.get("equation").replace(" ", "").partition("->")
    unused = [letter for letter in string.ascii_lowercase if letter not in terms]
    require(arrow and not result and unused and "..." not in terms, "a scalar result, and no ellipsis")
    first = site.unsqueeze(site.x, [0])
    return site.squeeze(
        site.same_op(first, *site.inputs[1:], equation=f"{unused[0]}{terms}->{unused[0]}"), [0]
    )


@form("the same op with blocks of 32 weights, which repeat their scales")
def with_small_blocks(site: Site) -> str:
    """Precondition: whole blocks of 4-bit weights, packed zero points, and no rounding of the input."""
    width, block = site.get("N"), site.get("block_size")
    blocks, rest = divmod(site.get("K"), block)
    require(site.get("bits", 4) == 4 and block > 32 and not rest, "whole blocks of over 32 weights of 4 bits")
    require(site.get("accuracy_level", 0) <= 1 and not site.has(4), "no accuracy_level and no g_idx")
    repeats = block // 32
    scales = site.op("Expand", site.reshape(site.inputs[2], [-1, 1]), site.ints([1, repeats]))
    inputs = [site.x, site.reshape(site.inputs[1], [width, -1, 16]), site.reshape(scales, [width, -1])]
    if site.has(3):
        zeros = unpacked(site, 3, width, 4, blocks)
        inputs.append(site.constant(np.repeat(zeros | zeros << 4, repeats // 2, axis=1), "uint8"))
    attributes = {name: site.get(name) for name in site.node.attributes} | {"block_size": 32}
    return site.op("MatMulNBits", *inputs, *site.inputs[len(inputs) :], domain=CONTRIB, **attributes)
