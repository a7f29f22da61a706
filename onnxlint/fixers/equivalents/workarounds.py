"""Forms for nodes that a provider takes and then fails on. A rule names the one that it needs."""

import math
from itertools import accumulate, pairwise, product
from typing import Any

import numpy as np
from onnx import numpy_helper

from onnxlint.facts import dtypes
from onnxlint.fixers.equivalents.arithmetic import reduced_axes
from onnxlint.fixers.explicit_attributes import pads_of
from onnxlint.fixers.forms import form
from onnxlint.fixers.preconditions import NotApplicable, require
from onnxlint.fixers.site import Site
from onnxlint.model.tensors import Array

_MOST_TAPS = 64
_NO_WEIGHT = 1e-9  # what rounding leaves at the edge of a filter
_OF_NOTHING = {
    "ReduceMax": -math.inf,
    "ReduceMin": math.inf,
    **dict.fromkeys(("MatMul", "Gemm", "ReduceSum", "ReduceL1", "ReduceL2", "ReduceSumSquare"), 0.0),
}


@form("Slices")
def split_as_slices(site: Site) -> list[str]:
    """Precondition: parts of static sizes above 0."""
    axis = site.axis()
    sizes = [site.dims_of(value)[axis] or 0 for value in site.node.outputs]
    require(all(sizes), "parts of static sizes above 0")
    return [site.slice(site.x, axis, start, end) for start, end in pairwise([0, *accumulate(sizes)])]


@form("the same op at rank 2")
def softmax_at_rank_2(site: Site) -> str:
    """Precondition: a known rank, and an opset before 13."""
    dims, axis = site.dims(), site.axis(1)
    require(site.opset < 13, "an opset before 13")
    if dims.count(None) <= 1 and 0 not in dims:
        flat = site.same_op(site.op("Flatten", site.x, axis=axis), axis=1)
        return site.reshape(flat, [size or -1 for size in dims])
    # At these opsets, Reshape has no way back to a shape in which a size turns out to be 0.
    site.summary = "its definition"
    axes = list(range(axis, len(dims)))
    powers = site.op("Exp", site.op("Sub", site.x, site.reduce("ReduceMax", site.x, axes)))
    return site.op("Div", powers, site.reduce("ReduceSum", powers, axes))


@form("what it gives without its empty input")
def without_empty_inputs(site: Site) -> str:
    """Precondition: a Concat of something else too, an empty result, or a product or reduction of nothing."""
    op, shape = site.node.op_type, site.facts.shapes.static(site.node.output())
    require(not site.node.domain or (shape and 0 in shape), "a standard op, or an empty result")
    if op == "Concat":
        kept = [name for at, name in enumerate(site.inputs) if not site.adds_nothing(at)]
        if 0 < len(kept) < len(site.inputs):
            return site.same_op(*kept) if kept[1:] else site.op("Identity", kept[0])
    if shape is None:
        raise NotApplicable("a result of a static shape")
    if 0 in shape:
        values = np.zeros(shape)
    else:
        require(
            op in _OF_NOTHING and site.is_float and 0 in site.dims(),
            "a float product or reduction of nothing",
        )
        values = np.full(shape, _OF_NOTHING[op])
        if op == "Gemm" and site.has(2) and site.get("beta", 1):
            values = values + site.array(2).astype(float) * site.get("beta", 1)
    # A Constant is no node to a provider; QNN fails on a partition without inputs.
    dtype = site.facts.types.dtype(site.node.output()) or site.dtype
    return site.op("Constant", value=numpy_helper.from_array(dtypes.convert(np.asarray(values), dtype)))


@form("ScatterElements")
def scatter_by_elements(site: Site) -> str:
    """Precondition: static shapes that are not empty."""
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


@form("convolutions over one dim fewer")
def convolution_by_slices(site: Site) -> str:
    """Precondition: static shapes that are not empty, and known pads."""
    (batch, channels, depth, *rest), (first, second, taps, *kernel) = site.shape(), site.shape(1)
    _, filters, made, *made_rest = site.result_shape()
    rank, is_transposed = len(kernel) + 1, site.node.op_type == "ConvTranspose"
    require(
        taps <= _MOST_TAPS and "output_shape" not in site.node.attributes,
        "a small kernel, and no output_shape",
    )
    pads = pads_of(site.facts, site.node) or []
    require(pads, "known pads")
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
    total = site.op("Transpose", site.added(terms), perm=[0, 2, 1, 3])
    total = site.op("Add", total, site.reshape(site.inputs[2], [-1, 1, 1])) if site.has(2) else total
    return site.reshape(total, [batch, filters, made, *made_rest])


@form("a MaxPool, and an ArgMax over its windows")
def max_pool_with_indices(site: Site) -> list[str]:
    """Precondition: for indices that are read, a static shape that is not empty, and known pads."""
    pads, indices = pads_of(site.facts, site.node) or [], site.node.output(1)
    changes: dict[str, Any] = {"storage_order": None}
    axes = zip(site.get("strides", []), site.get("kernel_shape", []), strict=False)
    if site.get("auto_pad", "").startswith("SAME") and any(stride > length for stride, length in axes):
        # The kernel for values alone fails where SAME padding comes out negative.
        require(pads, "known pads")
        changes |= {"pads": pads, "auto_pad": None, "ceil_mode": None}
    # Unlike this node's kernel, the plain float32 one may give the lowest finite number for minus infinity.
    # No halved number is that low, and doubled it is minus infinity again.
    factor = 2 if site.dtype == "float" and (indices or site.get("storage_order")) else 1
    pooled = site.scaled(site.same_op(site.scaled(site.x, 1 / factor), **changes), factor)
    if indices is None or not (indices.uses or indices.is_output):
        return [pooled]
    (batch, channels, *sizes), shape, kernel = site.shape(), site.result_shape(), site.get("kernel_shape")
    require(
        pads and math.prod(kernel) <= _MOST_TAPS and math.prod(site.shape()) < 2**31,
        "known pads, a small kernel, and under 2**31 elements",
    )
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


@form("a weighted sum of neighbours on each axis")
def resize_by_matrices(site: Site) -> str:
    """Precondition: static shapes, of which only the last two dims change, and centred pixels."""
    before, after, result = site.shape(), site.result_shape(), site.x
    require(
        site.get("coordinate_transformation_mode", "half_pixel") in ("half_pixel", "pytorch_half_pixel")
        and 1 not in after[-2:],
        "centred pixels, and result sizes above 1",
    )
    require(
        site.get("keep_aspect_ratio_policy", "stretch") == "stretch"
        and before[:-2] == after[:-2]
        and len(before) > 1,
        "sizes that stretch only the last two dims",
    )
    require(
        site.is_float and site.get("antialias") and "axes" not in site.node.attributes,
        "floats, antialias, and no axes",
    )
    scales = np.divide(after, before).tolist()
    if site.has(2) and site.dims(2) != [0]:
        scales = site.array(2).tolist()
    require(set(scales[:-2]) <= {1}, "scales of 1 before the last two dims")
    for axis in (len(before) - 1, len(before) - 2):
        if before[axis] == after[axis]:  # the kernel copies, whatever the scale
            continue
        places, weights = _taps(_filter(site, before[axis], after[axis], scales[axis]))
        if axis == len(before) - 2:
            weights = weights[..., None]
        neighbours = site.op("Gather", result, site.constant(places, "int64"), axis=axis)
        weighted = site.op("Mul", neighbours, site.constant(weights, site.dtype))
        result = site.reduce("ReduceSum", weighted, [axis + 1], keepdims=0)
    return result


def _taps(matrix: Array) -> tuple[Array, Array]:
    """For each row, equally many places and their weights. None is 0, which would make NaN of an infinity."""
    matrix = np.where(np.abs(matrix) < _NO_WEIGHT, 0, matrix)
    width = np.count_nonzero(matrix, axis=1).max()
    places = np.array([np.resize(np.flatnonzero(row), width) for row in matrix])
    repeats = (places[:, :, None] == places[:, None, :]).sum(axis=2)
    return places, np.take_along_axis(matrix, places, axis=1) / repeats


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


@form("2-D GridSamples of every plane, weighted along the depth")
def grid_sample_by_planes(site: Site) -> str:
    """Precondition: static shapes that are not empty, linear mode, and no reflection."""
    (batch, channels, depth, height, width), shape = site.shape(), site.result_shape()
    require(
        depth <= _MOST_TAPS
        and site.get("mode", "linear") == "linear"
        and site.get("padding_mode", "zeros") != "reflection",
        "few planes, linear mode, and no reflection",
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
    # The other planes are left out, since a weight of 0 would make NaN of an infinity in them.
    is_near = site.op("Less", distance, site.number(1))
    near = site.op("Where", is_near, site.reshape(planes, [batch, channels, depth, -1]), site.number(0))
    weighted = site.op("Mul", near, site.op("Relu", site.op("Sub", site.number(1), distance)))
    return site.reshape(site.reduce("ReduceSum", weighted, [2]), shape)


@form("the reduction of an elementwise Max or Min, in place of the Concat before it")
def reduce_elementwise(site: Site) -> str:
    """Precondition: it reduces the axis of the Concat."""
    concat = site.facts.flow.producer(site.node.input(0), "Concat")
    if concat is None or concat.scope is not site.node.scope:
        raise NotApplicable("a Concat before it, in the same graph")
    axis, parts = concat.attribute("axis", 1), list(concat.proto.input)
    require(site.rank and axis % site.rank in reduced_axes(site), "to reduce the axis of the Concat")
    shapes = {site.facts.shapes.static(value) for value in concat.inputs}
    if site.is_float and site.opset >= 8 and len(shapes) == 1 and None not in shapes:
        joined = site.op(site.node.op_type.removeprefix("Reduce"), *parts)
    else:  # such as dynamic sizes, which may differ even under one name
        site.summary = "the reduction of a Concat that repeats one part"
        joined = site.op("Concat", *parts, parts[0], axis=axis)
    return site.same_op(joined, *site.inputs[1:])


@form("Identity")
def as_identity(site: Site) -> str:
    """Precondition: a Max, Min or Sum of one operand."""
    require(len(site.inputs) == 1, "one operand")
    return site.op("Identity", site.x)
