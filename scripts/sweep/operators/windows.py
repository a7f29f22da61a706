"""Convolutions, pools and resampling."""

from typing import Any

import numpy as np

from onnxlint.facts import dtypes

from ..builder import Builder, Tensor
from ..choices import Unfit
from .table import IMAGES, operator

_COORDINATES = ("asymmetric", "align_corners", "pytorch_half_pixel", "tf_crop_and_resize")


def _per_axis(g: Builder, name: str, count: int, options: tuple[int, ...]) -> list[int]:
    values = [g.pick(name, options, 0.4)] * count
    values[-1] = g.pick(f"last of {name}", (values[0], *options), 0.15)
    return values


def window(g: Builder, op: str, x: Tensor) -> dict[str, Any]:
    """The attributes of a sliding window that fits."""
    count = x.rank - 2
    kernel = _per_axis(g, "kernel", count, (3, 1, 1, 2, 4))
    strides = _per_axis(g, "strides", count, (1, 2, 2, 3))
    dilations = [1] * count
    if g.takes(op, "dilations") and g.flag("dilated", 0.2):
        dilations = [2] * count
    padding = g.pick("padding", ("none", "even", "even", "start", "end", "SAME_UPPER", "SAME_LOWER", "VALID"))
    amounts = [size // 2 for size in kernel]
    if "Conv" in op and g.flag("wide padding", 0.1):
        amounts = kernel
    before = amounts if padding in ("even", "start") else [0] * count
    after = amounts if padding in ("even", "end") else [0] * count
    for axis, size in enumerate(x.shape[2:]):
        is_too_small = size + before[axis] + after[axis] < (kernel[axis] - 1) * dilations[axis] + 1
        if not size or (is_too_small and "SAME" not in padding and op != "ConvTranspose"):
            raise Unfit("the window does not fit")
    return {
        "kernel_shape": kernel,
        "strides": strides if set(strides) != {1} else None,
        "dilations": dilations if set(dilations) != {1} else None,
        "pads": before + after if any(before + after) else None,
        "auto_pad": padding if padding.isupper() else None,
    }


def convolution(g: Builder, op: str, x: Tensor) -> tuple[tuple[int, ...], dict[str, Any]]:
    """The shape of the weights, and the attributes."""
    channels = x.shape[1]
    groups = {"one": 1, "depthwise": channels, "two": 2}[g.pick("group", ("one", "depthwise", "two"), 0.4)]
    if not channels or channels % groups:
        raise Unfit("the groups do not divide the channels")
    attributes = window(g, op, x)
    attributes["group"] = groups if groups > 1 else None
    kernel: list[int] = attributes["kernel_shape"]
    per_group = g.size("filters", 4, (1, 1, 2, 3, 8, 16))
    if g.flag("no kernel_shape", 0.2):
        attributes["kernel_shape"] = None
    if op == "ConvTranspose":
        return (channels, per_group, *kernel), attributes
    return (groups * per_group, channels // groups, *kernel), attributes


@operator("Conv", IMAGES, 10)
def conv(g: Builder, op: str, x: Tensor) -> Tensor:
    shape, attributes = convolution(g, op, x)
    bias = g.weight("bias", shape[:1], x.dtype) if g.flag("with bias") else None
    return g.op(op, x, g.weight("w", shape, x.dtype), bias, **attributes)


@operator("ConvTranspose", IMAGES, 8)
def conv_transpose(g: Builder, op: str, x: Tensor) -> Tensor:
    shape, attributes = convolution(g, op, x)
    strides = attributes["strides"] or [1] * (x.rank - 2)
    if g.flag("output_padding", 0.3):
        attributes["output_padding"] = [stride - 1 for stride in strides]
    if not attributes["pads"] and g.flag("output_shape", 0.15):
        attributes["output_shape"] = [
            size * stride for size, stride in zip(x.shape[2:], strides, strict=True)
        ]
    filters = shape[1] * (attributes["group"] or 1)
    bias = g.weight("bias", (filters,), x.dtype) if g.flag("with bias") else None
    return g.op(op, x, g.weight("w", shape, x.dtype), bias, **attributes)


@operator("MaxPool AveragePool", IMAGES, 8)
@operator("LpPool", IMAGES)
def pool(g: Builder, op: str, x: Tensor) -> Tensor:
    attributes = window(g, op, x)
    for name in ("ceil_mode", "count_include_pad", "p"):
        if g.takes(op, name):
            attributes[name] = g.pick(name, (None, 1), 0.4)
    if op == "MaxPool" and g.flag("with indices", 0.2):
        return g.op(op, x, outputs=2, storage_order=g.rarely("storage_order", (None, 1)), **attributes)
    return g.op(op, x, **attributes)


@operator("GlobalAveragePool GlobalMaxPool GlobalLpPool", IMAGES, 1)
def global_pool(g: Builder, op: str, x: Tensor) -> Tensor:
    return g.op(op, x)


@operator("Resize", (4, 3, 5, 2), 20)
def resize(g: Builder, op: str, x: Tensor) -> Tensor:
    if g.opset < 11 or 0 in x.shape:
        raise Unfit("not a modern Resize of something")
    mode = g.pick("mode", (None, "linear", "linear", "cubic"))
    later = ("half_pixel_symmetric",) if g.opset >= 19 else ()
    coordinates = g.pick("coordinates", (None, *_COORDINATES, *later))
    arguments: dict[str, Any] = {"mode": mode, "coordinate_transformation_mode": coordinates}
    if mode is None:
        arguments["nearest_mode"] = g.pick("nearest_mode", (None, "floor", "ceil", "round_prefer_ceil"))
    elif x.dtype in dtypes.INTEGERS:
        g.slack = max(g.slack, 1)  # the specification does not say how to round
    if mode == "cubic":
        arguments["cubic_coeff_a"] = g.pick("cubic_coeff_a", (None, -0.5))
        arguments["exclude_outside"] = g.pick("exclude_outside", (None, 1), 0.3)
    if mode and g.opset >= 18:
        arguments["antialias"] = g.pick("antialias", (None, 1), 0.25)

    spatial = list(range(2, x.rank)) or [0, 1]
    resized = {"spatial": spatial, "last": spatial[-1:], "channels last": [a - 1 for a in spatial if a]}
    axes = resized[g.pick("resized axes", list(resized), 0.2)]
    factors = dict(zip(axes, _factors(g, len(axes)), strict=True))
    listed = list(range(x.rank))
    if g.opset >= 18 and g.flag("with axes", 0.25):
        listed = axes[::-1] if g.flag("axes reversed", 0.2) else axes
        arguments["axes"] = [axis - x.rank for axis in listed] if g.flag("negative axis", 0.3) else listed
    if g.opset < 13:
        arguments["roi"] = arguments["scales"] = g.constant("nothing", [], "float")
    if coordinates == "tf_crop_and_resize":
        roi = [0.2 if axis in axes else 0.0 for axis in listed]
        roi += [1.1 if axis in axes else 1.0 for axis in listed]
        arguments["roi"] = g.constant("roi", roi, "float")
    if g.flag("by sizes"):
        arguments["sizes"] = [max(int(x.shape[axis] * factors.get(axis, 1)), 1) for axis in listed]
        if "axes" in arguments:
            arguments["keep_aspect_ratio_policy"] = g.pick("policy", (None, "not_larger", "not_smaller"))
    else:
        arguments["scales"] = g.constant("scales", [factors.get(axis, 1) for axis in listed], "float")
    return g.op(op, x, **arguments)


def _factors(g: Builder, count: int) -> list[float]:
    options = (2.0, 0.5, 1.5, 3.0, 0.75, 1.0, 1.125, 0.25)
    factors = [g.pick("size of the factor", options)] * count
    factors[-1] = g.pick("size of the last factor", (factors[0], *options), 0.3)
    return factors


@operator("GridSample", (4, 5), 4)
def grid_sample(g: Builder, op: str, x: Tensor) -> Tensor:
    if 0 in x.shape[2:] or (x.rank == 5 and g.opset < 20):
        raise Unfit("nothing to sample")
    modes = (None, "nearest", "cubic" if g.opset >= 20 else "bicubic")
    grid = g.input("grid", (x.shape[0], *[3] * (x.rank - 2), x.rank - 2), x.dtype, "ordinary")
    padding = g.pick("padding_mode", (None, "border", "reflection"))
    corners = g.pick("align_corners", (None, 1))
    return g.op(op, x, grid, mode=g.pick("mode", modes), padding_mode=padding, align_corners=corners)


@operator("RoiAlign", (4,))
def roi_align(g: Builder, op: str, x: Tensor) -> Tensor:
    if 0 in x.shape:
        raise Unfit("nothing to sample")
    count = g.pick("boxes", (2, 0), 0.1)
    corners = np.sort(g.random("boxes").uniform(-1, 6, (count, 2, 2)), axis=1).reshape(count, 4)
    arguments: dict[str, Any] = {
        "mode": g.pick("mode", (None, "max")),
        "sampling_ratio": g.pick("sampling_ratio", (None, 2)),
        "spatial_scale": g.pick("spatial_scale", (None, 0.5)),
        "coordinate_transformation_mode": g.pick("coordinates", (None, "output_half_pixel"), 0.3),
    }
    boxes, images = g.constant("boxes", corners, x.dtype), g.constant("images", [0] * count)
    return g.op(op, x, boxes, images, output_height=2, output_width=3, **arguments)


@operator("LRN", (4,), 1)
def local_response(g: Builder, op: str, x: Tensor) -> Tensor:
    return g.op(op, x, size=g.pick("size", (3, 1, 5, 2)), alpha=0.5, bias=g.pick("bias", (None, 2.0)))
