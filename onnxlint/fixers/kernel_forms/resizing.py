"""Forms of Resize and GridSample."""

import math
from fractions import Fraction

import numpy as np

from onnxlint.facts import dtypes
from onnxlint.facts.operands import scales_of
from onnxlint.facts.sampling import ResizedAxis, has_sizes, resized_axes
from onnxlint.fixers import Bound, rewrite_for_kernel
from onnxlint.fixers.forms import form
from onnxlint.fixers.kernel_forms.table import KERNEL_REWRITES, LOSES_INFINITY, kernel_form
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site, from_start

KERNEL_REWRITES.add("Resize")(rewrite_for_kernel.resize_at_rank_5)


@kernel_form("Resize")
@form("one Resize for each axis", caveat=LOSES_INFINITY, bound=Bound())
def axis_by_axis(site: Site) -> str:
    """Precondition: linear or cubic mode on floats that are not empty, a known rank, and no cropping."""
    require(
        site.opset >= 11 and site.is_float and site.get("mode") in ("linear", "cubic"),
        "opset 11, floats, and linear or cubic mode",
    )
    require(site.get("coordinate_transformation_mode") != "tf_crop_and_resize", "no cropping")
    require(
        site.get("keep_aspect_ratio_policy", "stretch") == "stretch" and 0 not in site.dims(),
        "sizes that stretch, and data that is not empty",
    )
    listed = [from_start(axis, site.rank) for axis in site.get("axes") or range(site.rank)]
    is_sized, scales = has_sizes(site.facts, site.node), scales_of(site.facts, site.node)
    before, after = (site.facts.shapes.of(value) for value in (site.node.input(0), site.node.output()))
    result = site.x
    for at, axis in enumerate(listed):
        keeps_size = before is not None and after is not None and before[axis] == after[axis]
        if keeps_size or (
            not is_sized and scales and "axes" not in site.node.attributes and scales[axis] == 1
        ):
            continue
        swap = list(range(site.rank))
        swap[axis], swap[-1] = swap[-1], swap[axis]
        moved = site.op("Transpose", result, perm=swap)
        amount = site.slice(site.inputs[3 if is_sized else 2], 0, at, at + 1)
        rows = _resized_rows(site, moved, amount, is_sized=is_sized)
        shape = [site.slice(site.op("Shape", moved), 0, 0, -1), site.slice(site.op("Shape", rows), 0, 3, 4)]
        result = site.op("Transpose", site.op("Reshape", rows, site.op("Concat", *shape, axis=0)), perm=swap)
    return result


def _resized_rows(site: Site, name: str, amount: str, *, is_sized: bool) -> str:
    """Along the last axis, as a batch of images that are one element high."""
    rows = site.unsqueeze(site.op("Flatten", name, axis=site.rank - 1), [1, 2])
    nothing = site.constant([], "float") if site.opset < 13 else ""
    if is_sized:
        sizes = site.op("Concat", site.slice(site.op("Shape", rows), 0, 0, 3), amount, axis=0)
        return site.same_op(rows, nothing, nothing, sizes, axes=None)
    scales = site.op("Concat", site.constant([1, 1, 1], "float"), amount, axis=0)
    return site.same_op(rows, nothing, scales, axes=None)


@kernel_form("Resize")
@form("Gather, with the weights of its mode")
def by_gather(site: Site) -> str:
    """Precondition: static sizes on the axes that change, and no antialias. Only nearest takes integers."""
    axes, mode, result = resized_axes(site.facts, site.node), site.get("mode", "nearest"), site.x
    require(
        axes and not site.get("antialias") and (mode == "nearest" or site.is_float),
        "static sizes, no antialias, and floats or nearest mode",
    )
    is_inside = np.array(True)
    for axis in axes:
        along = (-1, *[1] * (site.rank - axis.axis - 1))
        if mode == "nearest":
            rounding = site.get("nearest_mode", "round_prefer_floor")
            places = [axis.nearest(index, rounding) for index in range(axis.new)]
            result = site.op("Gather", result, site.ints(places), axis=axis.axis)
        else:
            result = _interpolated(site, result, axis, along)
        if axis.transform == "tf_crop_and_resize":
            inside = [0 <= axis.place(index) <= axis.old - 1 for index in range(axis.new)]
            is_inside = is_inside & np.reshape(inside, along)
    if is_inside.all():
        return result
    return site.op("Where", site.constant(is_inside), result, site.number(site.get("extrapolation_value", 0)))


def _interpolated(site: Site, name: str, axis: ResizedAxis, along: tuple[int, ...]) -> str:
    centres = [min(max(axis.place(index), Fraction(-1)), Fraction(axis.old)) for index in range(axis.new)]
    steps = np.arange(2) if site.get("mode") == "linear" else np.arange(-1, 3)
    places = np.array([math.floor(centre) for centre in centres]) + steps[:, None]
    distance = np.abs(places - np.array(centres, float))
    weights = 1 - distance
    if site.get("mode") == "cubic":
        a = site.get("cubic_coeff_a", -0.75)
        near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
        weights = np.where(distance <= 1, near, (((distance - 5) * distance + 8) * distance - 4) * a)
        if site.get("exclude_outside"):
            weights = np.where((places >= 0) & (places < axis.old), weights, 0)
            totals = weights.sum(axis=0)
            weights /= np.where(totals == 0, 1, totals)
    terms = []
    for some, weight in zip(np.clip(places, 0, axis.old - 1), weights, strict=True):
        gathered = site.op("Gather", name, site.ints(some.tolist()), axis=axis.axis)
        terms.append(site.op("Mul", gathered, site.constant(weight.reshape(along), site.dtype)))
    return site.added(terms)


@kernel_form("Resize")
@form("the same op with its axes counted from the front")
def with_axes_from_the_front(site: Site) -> str:
    """Precondition: a known rank."""
    require(site.get("axes") and site.rank, "axes, and no scalar")
    return site.same_op(*site.inputs, axes=[from_start(axis, site.rank) for axis in site.get("axes")])


@kernel_form("Resize")
@form(
    "the same op in float32, rounded and clipped",
    caveat="the standard does not say how an integer result is rounded",
    bound=Bound(absolute=1),
)
def integers_in_float(site: Site) -> str:
    """Precondition: linear or cubic mode on 8-bit integers."""
    require(
        site.dtype in ("int8", "uint8") and site.get("mode") in ("linear", "cubic") and site.opset >= 11,
        "8-bit integers, linear or cubic mode, and opset 11",
    )
    rounded = site.op("Round", site.same_op(site.cast(site.x, "float"), *site.inputs[1:]))
    return site.cast(site.clip(rounded, "float", *dtypes.INTEGERS[site.dtype]), site.dtype)


@kernel_form("GridSample")
@form("the same op on an image that is one element high")
def line_as_image(site: Site) -> str:
    """Precondition: rank 3."""
    require(site.rank == 3, "rank 3")
    zero = dtypes.convert(np.array(0), site.facts.types.dtype(site.node.input(1)) or "float")
    grid = site.unsqueeze(site.pad(site.inputs[1], [0, 0, 0, 0, 0, 1], zero), [1])
    return site.squeeze(site.same_op(site.unsqueeze(site.x, [2]), grid), [2])
