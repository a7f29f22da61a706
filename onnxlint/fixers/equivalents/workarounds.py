"""Forms for nodes that a provider takes and then fails on. A rule names the one that it needs."""

import math
from functools import reduce
from itertools import accumulate, pairwise, product

import numpy as np
from onnx import numpy_helper

from onnxlint.facts import dtypes
from onnxlint.fixers.equivalents.site import Site, require
from onnxlint.fixers.explicit_attributes import pads_of
from onnxlint.model.tensors import Array

_MOST_TAPS = 64


def _added(site: Site, names: list[str]) -> str:
    return reduce(lambda one, other: site.op("Add", one, other), names)


def split_as_slices(site: Site) -> list[str]:
    """Slices"""
    axis = site.axis()
    sizes = [(site.facts.types.shape(value) or [None] * site.rank)[axis] or 0 for value in site.node.outputs]
    require(all(sizes))
    return [site.slice(site.x, axis, start, end) for start, end in pairwise([0, *accumulate(sizes)])]


def softmax_at_rank_2(site: Site) -> str:
    """the same op at rank 2"""
    return site.op(
        "Reshape",
        site.same_op(site.op("Flatten", site.x, axis=site.axis(1)), axis=1),
        site.op("Shape", site.x),
    )


def without_empty_inputs(site: Site) -> str:
    """what it gives without its empty input"""
    op, shape = site.node.op_type, site.facts.shapes.static(site.node.output())
    if op == "Concat":
        kept = [
            name
            for value, name in zip(site.node.inputs, site.inputs, strict=True)
            if 0 not in (site.facts.shapes.of(value) or ())
        ]
        return site.same_op(*kept) if kept[1:] else site.op("Identity", kept[0])
    fills = {"ReduceMax": -np.inf, "ReduceMin": np.inf} | dict.fromkeys(
        ("MatMul", "Gemm", "ReduceSum", "ReduceL1", "ReduceL2", "ReduceSumSquare"), 0
    )
    require(shape is not None and len(site.node.outputs) == 1 and (0 in shape or op in fills))
    values = np.full(shape or (), fills.get(op, 0)) + (
        site.array(2) * site.get("beta", 1) if op == "Gemm" and site.has(2) else 0
    )
    # A Constant is no node to a provider; QNN fails on a partition without inputs.
    dtype = site.facts.types.dtype(site.node.output()) or site.dtype
    return site.op("Constant", value=numpy_helper.from_array(dtypes.convert(np.asarray(values), dtype)))


def scatter_by_elements(site: Site) -> str:
    """ScatterElements"""
    shape, (*leading, depth) = site.shape(), site.shape(1)
    count, width = math.prod(leading), math.prod(shape[depth:])
    sizes, strides = (
        site.ints(shape[:depth]),
        site.ints([math.prod(shape[at + 1 : depth]) for at in range(depth)]),
    )
    indices = site.op("Mod", site.op("Add", site.reshape(site.inputs[1], [count, depth]), sizes), sizes)
    rows = site.op(
        "Expand", site.reduce("ReduceSum", site.op("Mul", indices, strides), [1]), site.ints([count, width])
    )
    flat = site.same_op(
        site.reshape(site.x, [-1, width]),
        rows,
        site.reshape(site.inputs[2], [count, width]),
        op_type="ScatterElements",
        axis=0,
    )
    return site.reshape(flat, shape)


def convolution_by_slices(site: Site) -> str:
    """convolutions over one dim fewer"""
    (batch, channels, depth, *rest), (first, second, taps, *kernel) = site.shape(), site.shape(1)
    _, filters, made, *made_rest = site.result_shape()
    rank, is_transposed = len(kernel) + 1, site.node.op_type == "ConvTranspose"
    require(taps <= _MOST_TAPS and "output_shape" not in site.node.attributes)
    pads = pads_of(site.facts, site.node) or []
    require(pads)
    strides, dilations = (site.get(name, [1] * rank) for name in ("strides", "dilations"))
    inner = {
        "strides": strides[1:],
        "dilations": dilations[1:],
        "pads": pads[1:rank] + pads[rank + 1 :],
        "kernel_shape": kernel,
        "auto_pad": None,
    }
    inner |= {"output_padding": site.get("output_padding", [0] * rank)[1:]} if is_transposed else {}
    # The first spatial dim joins the batch. Each tap of the kernel along it is one convolution.
    by_depth = site.op("Transpose", site.reshape(site.x, [batch, channels, depth, -1]), perm=[0, 2, 1, 3])
    planes, terms = site.reshape(by_depth, [batch * depth, channels, *rest]), []
    for tap in range(taps):
        weights = site.reshape(site.slice(site.inputs[1], 2, tap, tap + 1), [first, second, *kernel])
        result = site.reshape(site.same_op(planes, weights, **inner), [batch, depth, filters, -1])
        offset = tap * dilations[0] - pads[0]
        sources = [
            (at - offset) / strides[0] if is_transposed else at * strides[0] + offset for at in range(made)
        ]
        chosen = [int(at) if at == int(at) and 0 <= at < depth else depth for at in sources]
        padded = (
            site.pad(result, [0, 0, 0, 0, 0, 1, 0, 0], np.zeros((), dtypes.numpy_type(site.dtype)))
            if depth in chosen
            else result
        )
        terms.append(site.op("Gather", padded, site.ints(chosen), axis=1))
    total = site.op("Transpose", _added(site, terms), perm=[0, 2, 1, 3])
    total = site.op("Add", total, site.reshape(site.inputs[2], [-1, 1, 1])) if site.has(2) else total
    return site.reshape(total, [batch, filters, made, *made_rest])


def max_pool_with_indices(site: Site) -> list[str]:
    """a MaxPool, and an ArgMax over its windows"""
    pooled, indices = site.same_op(site.x, storage_order=None), site.node.output(1)
    if indices is None or not (indices.uses or indices.is_output):
        return [pooled]
    (batch, channels, *sizes), shape, kernel = site.shape(), site.result_shape(), site.get("kernel_shape")
    pads = pads_of(site.facts, site.node) or []
    require(pads and math.prod(kernel) <= _MOST_TAPS and math.prod(site.shape()) < 2**31)
    strides, dilations = (site.get(name, [1] * len(kernel)) for name in ("strides", "dilations"))
    corners = np.indices(shape[2:]).reshape(len(kernel), -1, 1) * np.reshape(strides, (-1, 1, 1))
    steps = np.array(list(product(*map(range, kernel)))).T[:, None] * np.reshape(dilations, (-1, 1, 1))
    places = corners + steps - np.reshape(pads[: len(kernel)], (-1, 1, 1))
    # A place in the padding stands for the window's first real one, so that it never wins.
    is_real = ((places >= 0) & (places < np.reshape(sizes, (-1, 1, 1)))).all(axis=0)
    places = np.where(
        is_real, places, np.take_along_axis(places, is_real.argmax(axis=1)[None, :, None], axis=2)
    )
    read = np.ravel_multi_index(tuple(places), sizes)
    named = np.ravel_multi_index(tuple(places), sizes, order="F") if site.get("storage_order") else read
    windows = site.op(
        "Gather", site.reshape(site.x, [batch * channels, -1]), site.constant(read, "int64"), axis=1
    )
    best = site.op(
        "Add",
        site.op("ArgMax", windows, axis=2, keepdims=0),
        site.constant(np.arange(len(read)) * read.shape[1], "int64"),
    )
    starts = site.constant(np.arange(batch * channels)[:, None] * math.prod(sizes), "int64")
    return [
        pooled,
        site.reshape(
            site.op("Add", site.op("Gather", site.constant(named.ravel(), "int64"), best), starts), shape
        ),
    ]


def resize_by_matrices(site: Site) -> str:
    """a product with the filter's weights on each axis"""
    before, after, result = site.shape(), site.result_shape(), site.x
    require(
        site.get("coordinate_transformation_mode", "half_pixel") in ("half_pixel", "pytorch_half_pixel")
        and 1 not in after[-2:]
    )
    require(
        site.get("keep_aspect_ratio_policy", "stretch") == "stretch"
        and before[:-2] == after[:-2]
        and len(before) > 1
    )
    given = [] if site.has(3) else site.array(2).tolist()[-2:]
    rows, columns = (
        _filter(site, old, new, given[at] if given else new / old)
        for at, (old, new) in enumerate(zip(before[-2:], after[-2:], strict=True))
    )
    result = site.op("MatMul", result, site.constant(columns.T, site.dtype))
    return site.op("MatMul", site.constant(rows, site.dtype), result)


def _filter(site: Site, old: int, new: int, scale: float) -> Array:
    """A filter as wide as the step between samples, as Pillow's."""
    stretch, reach = max(1 / scale, 1), math.ceil(2 / min(scale, 1))
    places = np.arange(-reach, old + reach)
    distance = np.abs(places - ((np.arange(new)[:, None] + 0.5) / scale - 0.5)) / stretch
    weights = np.maximum(1 - distance, 0)
    if site.get("mode") == "cubic":
        a = site.get("cubic_coeff_a", -0.75)
        near, far = (
            ((a + 2) * distance - (a + 3)) * distance**2 + 1,
            (((distance - 5) * distance + 8) * distance - 4) * a,
        )
        weights = np.where(distance < 1, near, np.where(distance < 2, far, 0))
    if site.get("exclude_outside"):
        weights = weights * ((places >= 0) & (places < old))
    folded: Array = weights @ (np.clip(places, 0, old - 1)[:, None] == np.arange(old))
    return np.asarray(folded / folded.sum(axis=1, keepdims=True))


def grid_sample_by_planes(site: Site) -> str:
    """2-D GridSamples of every plane, weighted along the depth"""
    (batch, channels, depth, height, width), shape = site.shape(), site.result_shape()
    require(
        depth <= _MOST_TAPS
        and site.get("mode", "linear") == "linear"
        and site.get("padding_mode", "zeros") != "reflection"
    )
    grid = site.reshape(site.inputs[1], [batch, 1, -1, 3])
    planes = site.same_op(
        site.reshape(site.x, [batch, channels * depth, height, width]), site.slice(grid, 3, 0, 2)
    )
    span = (depth - 1) / 2 if site.get("align_corners") else depth / 2
    place = site.shifted(
        site.scaled(site.reshape(site.slice(grid, 3, 2, 3), [batch, 1, 1, -1]), span), (depth - 1) / 2
    )
    place = site.clip(place, site.dtype, 0, depth - 1) if site.get("padding_mode") == "border" else place
    distance = site.op("Abs", site.op("Sub", place, site.constant(np.arange(depth)[:, None], site.dtype)))
    weighted = site.op(
        "Mul",
        site.reshape(planes, [batch, channels, depth, -1]),
        site.op("Relu", site.op("Sub", site.number(1), distance)),
    )
    return site.reshape(site.reduce("ReduceSum", weighted, [2]), shape)


def reduce_elementwise(site: Site) -> str:
    """the reduction of an elementwise Max or Min, in place of the Concat before it"""
    concat = site.facts.flow.producer(site.node.input(0), "Concat")
    parts = concat.proto.input if concat and concat.scope is site.node.scope else ()
    require(parts)
    return site.same_op(site.op(site.node.op_type.removeprefix("Reduce"), *parts), *site.inputs[1:])


def as_identity(site: Site) -> str:
    """Identity"""
    return site.op("Identity", site.x)
