"""The rewrites that a contract names, where no small change will do. Each gives None if it does not apply."""

from collections.abc import Callable

import numpy as np

from onnxlint.facts import dtypes
from onnxlint.fixers.building import Builder
from onnxlint.fixers.fit_operands import packed_weights
from onnxlint.fixers.fit_operands.changes import Change, Site


def _matmul(site: Site) -> Change | None:
    """For a Gemm that was merged from a MatMul and an Add on more than two dims."""
    node, terms = site.node, site.terms
    dtype = site.facts.types.dtype(node.input(0))
    if not node.is_op("Gemm") or terms["transA"] or dtype not in dtypes.FLOATS:
        return None
    if not terms.decide("B.rank == 2 and not differ([A[-1]], [B[1 if transB else 0]])"):
        return None

    def apply(build: Builder) -> None:
        def times(name: str, attribute: str) -> str:
            factor = node.attribute(attribute, 1.0)
            return name if factor == 1 else build.op("Mul", name, build.constant(factor, dtype))

        data, weights = node.proto.input[:2]
        if terms["transB"]:
            weights = build.op("Transpose", weights, perm=[1, 0])
        result = times(build.op("MatMul", data, weights), "alpha")
        if terms["C"]:
            result = build.op("Add", result, times(node.proto.input[2], "beta"))
        build.instead(result)

    return Change("multiply with MatMul, which takes any rank,", apply, None)


def _min_max(site: Site) -> Change | None:
    """For a Clip whose bounds are tensors."""
    if not site.terms.decide("(not low or stretches(low, X.dims)) and (not high or stretches(high, X.dims))"):
        return None

    def apply(build: Builder) -> None:
        result, *bounds = site.node.proto.input
        for op_type, bound in zip(("Max", "Min"), bounds, strict=False):
            if bound:
                result = build.op(op_type, result, bound)
        build.instead(result)

    return Change("clamp with Max and Min, which take tensors,", apply, None, is_safe=True)


def _as_vectors(site: Site) -> Change | None:
    """For a Concat that lists numbers."""
    shapes = [site.facts.shapes.of(value) for value in site.node.inputs]
    if any(shape is None or len(shape) > 1 for shape in shapes) or site.terms["axis"] not in (0, -1):
        return None

    def apply(build: Builder) -> None:
        for position, shape in enumerate(shapes):
            if not shape:
                vector = build.unsqueeze(site.node.proto.input[position], [0])
                build.editor.set_input(site.node, position, vector)

    return Change("turn the scalars into vectors", apply, None, is_safe=True)


def _squeeze_ones(site: Site) -> Change | None:
    """PyTorch's squeeze leaves a dim alone that is not 1."""
    sizes = site.terms.value("picked(X.dims, axes.values)")
    if not all(isinstance(size, int) for size in sizes):
        return None
    kept = [axis for axis, size in zip(site.terms["axes"].values, sizes, strict=True) if size == 1]

    def apply(build: Builder) -> None:
        data = site.node.proto.input[0]
        build.instead(build.squeeze(data, kept) if kept else data)

    return Change("remove only the dims of size 1", apply, None)


def _leading_sizes(site: Site) -> Change | None:
    """For a Resize that has sizes for the spatial axes alone."""
    missing = site.terms.value("X.rank - sizes.size")
    if site.terms["axes"] or not isinstance(missing, int) or missing < 1:
        return None

    def apply(build: Builder) -> None:
        leading = build.slice(build.op("Shape", site.node.proto.input[0]), 0, 0, missing)
        build.editor.set_input(site.node, 3, build.op("Concat", leading, site.node.proto.input[3], axis=0))

    return Change("keep the sizes of the leading axes", apply, None)


def _repeat_parameters(site: Site) -> Change | None:
    """For a normalization on a release that does not broadcast its scale and bias."""
    shape = site.terms.value("X.dims[axis:]")
    fits = "stretches(scale, X.dims[axis:]) and (not bias or stretches(bias, X.dims[axis:]))"
    if not site.terms.decide(fits) or not all(isinstance(size, int) for size in shape):
        return None

    def apply(build: Builder) -> None:
        for position, name in enumerate(site.node.proto.input):
            if position and name:
                build.editor.set_input(site.node, position, build.op("Expand", name, build.ints(shape)))

    return Change(f"repeat the scale and the bias to {shape}", apply, None, is_safe=True)


def _drop_blanks(site: Site) -> Change | None:
    node = site.node
    names = [name for name in node.proto.input if name]
    if names != node.proto.input[: len(names)] and not node.is_op("Concat"):
        return None  # later inputs would move

    def apply(build: Builder) -> None:
        node.proto.input[:] = names

    return Change("drop the empty input", apply, None, is_safe=True)


def _drop_empty_sizes(site: Site) -> Change | None:
    def apply(build: Builder) -> None:
        del site.node.proto.input[3:]

    return (
        Change("drop the empty sizes", apply, None, is_safe=True)
        if site.terms.decide("sizes.size == 0")
        else None
    )


def _pad_mask(site: Site) -> Change | None:
    """From opset 24, the keys past the end of a mask are masked."""
    missing, mask = site.terms.value("total_steps - attn_mask[-1]"), site.terms["attn_mask"]
    if site.node.opset < 24 or missing < 0 or not isinstance(mask.dtype, str):
        return None
    if mask.dtype != "bool" and mask.dtype not in dtypes.FLOATS:
        return None

    def apply(build: Builder) -> None:
        fill = dtypes.convert(np.array(0 if mask.dtype == "bool" else -np.inf), mask.dtype)
        pads = [0] * (2 * mask.rank - 1) + [missing]
        build.editor.set_input(site.node, 3, build.pad(site.node.proto.input[3], pads, fill))

    # A mask of one column may as well be meant for every key.
    return Change("pad the mask to the number of keys", apply, None, is_safe=mask[-1] > 1)


REWRITES: dict[str, Callable[[Site], Change | None]] = {
    "as_vectors": _as_vectors,
    "drop_blanks": _drop_blanks,
    "drop_empty_sizes": _drop_empty_sizes,
    "leading_sizes": _leading_sizes,
    "matmul": _matmul,
    "min_max": _min_max,
    "pack_zero_points": packed_weights.pack_zero_points,
    "pad_mask": _pad_mask,
    "repeat_parameters": _repeat_parameters,
    "split_blocks": packed_weights.split_blocks,
    "squeeze_ones": _squeeze_ones,
    "unpack": packed_weights.unpack,
}
