"""Pools and ConvTranspose as the standard words them, in numpy. onnx's evaluator gets their edges wrong."""

import math
from itertools import product

import numpy as np


def _windows(size, kernel, stride, dilation, before, after, auto_pad, ceil_mode):
    """For each window, its places in the input, and how many it has in the input and the padding."""
    extent = (kernel - 1) * dilation + 1
    if auto_pad.startswith("SAME"):
        count = math.ceil(size / stride)
        total = max((count - 1) * stride + extent - size, 0)
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        after = total - before
    else:
        count = (math.ceil if ceil_mode else math.floor)((size + before + after - extent) / stride) + 1
        if ceil_mode and (count - 1) * stride >= size + before:
            count -= 1
    for window in range(count):
        places = np.arange(kernel) * dilation + window * stride - before
        yield places[(places >= 0) & (places < size)], (places < size + after).sum()


def pool(op_type, x, kernel_shape, **attributes):
    """None where a window holds no element."""
    rank, given = len(kernel_shape), {name: value for name, value in attributes.items() if value is not None}
    strides, dilations = (given.get(name, [1] * rank) for name in ("strides", "dilations"))
    pads = given.get("pads", [0] * 2 * rank)
    axes = [
        list(_windows(*each, given.get("auto_pad", ""), given.get("ceil_mode")))
        for each in zip(x.shape[2:], kernel_shape, strides, dilations, pads, pads[rank:], strict=False)
    ]
    if not all(axes) or not all(len(places) for axis in axes for places, _ in axis):
        return None
    results = []
    for window in product(*axes):
        places, counts = zip(*window, strict=True)
        values = x[(..., *np.ix_(*places))].reshape(*x.shape[:2], -1)
        if op_type == "AveragePool":
            results.append(
                values.sum(2) / (math.prod(counts) if given.get("count_include_pad") else values.shape[2])
            )
        else:
            results.append(values.max(2) if op_type == "MaxPool" else np.linalg.norm(values, axis=2))
    return np.stack(results, 2).reshape(*x.shape[:2], *map(len, axes)).astype(x.dtype)


def conv_transpose(x, weights, bias, **attributes):
    rank, given = x.ndim - 2, {name: value for name, value in attributes.items() if value is not None}
    strides, dilations = (np.array(given.get(name, [1] * rank)) for name in ("strides", "dilations"))
    spans = (np.array(x.shape[2:]) - 1) * strides + 1
    full = spans + (np.array(weights.shape[2:]) - 1) * dilations + given.get("output_padding", 0)
    starts, ends = np.reshape(given.get("pads", [0] * 2 * rank), (2, rank))
    sizes, mode = full - starts - ends, given.get("auto_pad", "")
    if "output_shape" in given or mode.startswith("SAME"):
        sizes = np.array(given.get("output_shape", x.shape[2:] * strides))
        total = full - sizes
        starts = total // 2 if mode == "SAME_UPPER" else total - total // 2
        starts = np.maximum(starts, 0) if "output_shape" in given else starts
    margin = 8
    result = np.zeros((len(x), weights.shape[1], *(full + 2 * margin)), x.dtype)
    for tap in np.ndindex(*weights.shape[2:]):
        first = margin + tap * dilations
        result[(..., *map(slice, first, first + spans, strides))] += np.einsum(
            "nc...,cm->nm...", x, weights[(..., *tap)]
        )
    return result[(..., *map(slice, margin + starts, margin + starts + sizes))] + bias.reshape(
        -1, *[1] * rank
    )
