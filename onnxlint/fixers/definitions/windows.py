"""Definitions of the convolutions and pools."""

import math

import numpy as np

from onnxlint.facts import dtypes
from onnxlint.fixers.definitions.table import DEFINITIONS
from onnxlint.fixers.equivalents import workarounds
from onnxlint.fixers.explicit_attributes import pads_of
from onnxlint.fixers.forms import form
from onnxlint.fixers.preconditions import NotApplicable, require
from onnxlint.fixers.site import Site
from onnxlint.model.tensors import Array

_MOST_TAPS = 2**20

DEFINITIONS.add("MaxPool")(workarounds.max_pool_with_indices)
DEFINITIONS.add("Conv", "ConvTranspose")(workarounds.convolution_by_slices)


def _pads(site: Site) -> list[int]:
    pads = pads_of(site.facts, site.node)
    if pads is None:
        raise NotApplicable("known pads")
    return pads


@DEFINITIONS.add("Conv")
@form("Pad, a Conv without pads and bias, and Add")
def with_bias_apart(site: Site) -> str:
    """Precondition: known pads."""
    pads = _pads(site)
    half, data = len(pads) // 2, site.x
    require(any(pads) or site.has(2), "pads or a bias")
    if any(pads):
        data = site.pad(
            data, [0, 0, *pads[:half], 0, 0, *pads[half:]], dtypes.convert(np.array(0), site.dtype)
        )
    result = site.same_op(data, site.inputs[1], pads=None, auto_pad=None)
    return site.op("Add", result, site.reshape(site.inputs[2], [-1, *[1] * half])) if site.has(2) else result


@DEFINITIONS.add("MaxPool", "AveragePool")
@form("a Gather of its windows and a reduction, along each axis")
def pool_by_gather(site: Site) -> str:
    """Precondition: static spatial sizes, known pads, and an element of the input in every window."""
    pads, kernel = _pads(site), site.get("kernel_shape")
    require(site.is_float and site.rank == len(kernel) + 2, "floats of the kernel's rank")
    is_narrow = site.dtype not in ("float", "double")
    result = site.cast(site.x, "float") if is_narrow else site.x
    dtype = "float" if is_narrow else site.dtype
    for at, size in enumerate(site.dims()[2:]):
        require(size, "static spatial sizes")
        before, after, axis = pads[at], pads[at + len(kernel)], at + 2
        places = _windows(site, at, size or 0, before, after)
        is_inside = (places >= 0) & (places < size)
        require(is_inside.any(axis=1).all(), "an element of the input in every window")
        # A tap outside the input reads the first one inside, which no maximum minds.
        first_inside = np.take_along_axis(places, is_inside.argmax(axis=1)[:, None], axis=1)
        indices = site.constant(np.where(is_inside, places, first_inside), "int64")
        taps = site.op("Gather", result, indices, axis=axis)
        if site.node.op_type == "MaxPool":
            result = site.reduce("ReduceMax", taps, [axis + 1], keepdims=0)
            continue
        require(site.opset >= 9, "the Where of opset 9")
        trailing = [1] * (len(kernel) - 1 - at)
        mask = site.constant(is_inside.reshape([*is_inside.shape, *trailing]))
        taps = site.op("Where", mask, taps, site.constant(0, dtype))
        is_counted = places < (size or 0) + after if site.get("count_include_pad") else is_inside
        counts = site.constant(is_counted.sum(axis=1).reshape([-1, *trailing]), dtype)
        result = site.op("Div", site.reduce("ReduceSum", taps, [axis + 1], keepdims=0), counts)
    return site.cast(result, site.dtype) if is_narrow else result


def _windows(site: Site, at: int, size: int, before: int, after: int) -> Array:
    """For each window along a spatial axis, the places of its taps."""
    kernel = site.get("kernel_shape")
    stride, dilation = (site.get(name, [1] * len(kernel))[at] for name in ("strides", "dilations"))
    steps = (size + before + after - (kernel[at] - 1) * dilation - 1) / stride
    rounds_up = site.get("ceil_mode") and not site.get("auto_pad", "").startswith("SAME")
    count = (math.ceil(steps) if rounds_up else math.floor(steps)) + 1
    if rounds_up and (count - 1) * stride >= size + before:
        count -= 1
    require(
        steps >= 0 and count * kernel[at] <= _MOST_TAPS, "at least one window, and a moderate number of taps"
    )
    return np.asarray(np.arange(count)[:, None] * stride + np.arange(kernel[at]) * dilation - before)
