"""Pools, products and convolutions, at the rank or in the arrangement that a provider takes."""

import math
from typing import Any

from onnxlint.facts import dtypes
from onnxlint.fixers.equivalents.table import EQUIVALENTS
from onnxlint.fixers.explicit_attributes import pads_of, window_counts
from onnxlint.fixers.forms import form
from onnxlint.fixers.permuting import permuted
from onnxlint.fixers.preconditions import require
from onnxlint.fixers.site import Site


@EQUIVALENTS.add("MaxPool", "AveragePool")
@form("the same pool at rank 4")
def _pool_1d(site: Site) -> str:
    """Precondition: indices that nothing reads."""
    require(site.rank == 3 and len(site.node.outputs) == 1, "rank 3, and one output")
    changes: dict[str, Any] = {
        name: [1, *site.get(name)] for name in ("kernel_shape", "strides", "dilations") if site.get(name)
    }
    mode = site.get("auto_pad", "")
    if mode.startswith("SAME"):
        changes["pads"] = None
    else:
        before, after = [0, 0] if mode == "VALID" else site.get("pads", [0, 0])
        changes |= {"pads": [0, before, 0, after], "auto_pad": None}
    pooled = site.same_op(site.unsqueeze(site.x, [2]), **changes)
    is_plain = set(site.get("dilations", [1])) == {1} and not site.get("storage_order")
    if site.node.op_type == "MaxPool" and site.dtype == "float" and is_plain:
        # For a window of minus infinity this is what the CPU gives at rank 3, and not always at rank 4.
        pooled = site.at_least(pooled, -dtypes.largest_float("float"))
    return site.squeeze(pooled, [2])


@EQUIVALENTS.add("MaxPool", "AveragePool")
@form("the same pool with pads in place of ceil_mode")
def pool_rounding_up(site: Site) -> str:
    """Precondition: a static shape that is not empty, no dilation, and padding that no average counts."""
    pads, kernel = pads_of(site.facts, site.node) or [], site.get("kernel_shape")
    require(
        site.get("ceil_mode") and pads and not site.get("count_include_pad") and len(site.node.outputs) == 1,
        "ceil_mode, known pads that are not counted, and one output",
    )
    require(set(site.get("dilations", [1])) == {1}, "no dilation")
    sizes = zip(
        site.shape()[2:],
        [count.kept for count in window_counts(site.facts, site.node)],
        kernel,
        site.get("strides", [1] * len(kernel)),
        pads,
        strict=False,
    )
    ends = [
        max((made - 1) * stride + length - size - before, 0) for size, made, length, stride, before in sizes
    ]
    require(
        all(end < length for end, length in zip(ends, kernel, strict=True)), "pads smaller than the kernel"
    )
    return site.same_op(site.x, pads=pads[: len(kernel)] + ends, ceil_mode=None, auto_pad=None)


@EQUIVALENTS.add("GlobalAveragePool")
@form("ReduceMean")
def _global_average(site: Site) -> str:
    """Precondition: a known rank."""
    require(site.rank > 2 and site.rank != 4, "spatial dims, and another rank than 4")
    return site.reduce("ReduceMean", site.x, list(range(2, site.rank)))


@EQUIVALENTS.add("GlobalMaxPool", "BatchNormalization")
@form("the same op at rank 4")
def _at_rank_4(site: Site) -> str:
    """Precondition: a static shape that is not empty, and one output."""
    require(
        site.rank not in (0, 1, 4) and len(site.node.outputs) == 1 and site.get("spatial", 1),
        "channels, another rank than 4, and one output",
    )
    shape = site.shape()
    flat = site.reshape(site.x, [*shape[:2], math.prod(shape[2:-1]), math.prod(shape[2:][-1:])])
    return site.reshape(site.same_op(flat, *site.inputs[1:]), site.result_shape())


@EQUIVALENTS.add("MatMul")
@form("a product of matrices")
def matmul_of_vector(site: Site) -> str:
    """Precondition: known ranks."""
    left, right = site.rank, len(site.dims(1))
    require((left == 1) != (right == 1), "exactly one vector")
    if right == 1:
        return site.squeeze(site.op("MatMul", site.x, site.unsqueeze(site.inputs[1], [1])), [left - 1])
    return site.squeeze(site.op("MatMul", site.unsqueeze(site.x, [0]), site.inputs[1]), [right - 2])


@EQUIVALENTS.add("MatMul")
@form("MatMul at rank 2")
def _matmul_at_rank_2(site: Site) -> str:
    """Precondition: static shapes that are not empty, and one matrix on the right."""
    left, right = site.shape(), site.shape(1)
    require(
        min(len(left), len(right)) >= 2 and max(len(left), len(right)) > 2 and math.prod(right[:-2]) == 1,
        "batch dims, and one matrix on the right",
    )
    weights = site.inputs[1] if len(right) == 2 else site.reshape(site.inputs[1], right[-2:])
    return site.reshape(
        site.op("MatMul", site.reshape(site.x, [math.prod(left[:-1]), left[-1]]), weights),
        site.result_shape(),
    )


@EQUIVALENTS.add("MatMul")
@form("the transposed product")
def _matmul_turned(site: Site) -> str:
    """Precondition: known ranks."""
    require(
        site.is_constant(0) and site.rank == 2 and (rank := len(site.dims(1))) >= 2,
        "a constant matrix on the left, and no vector on the right",
    )
    perm = [*range(rank - 2), rank - 1, rank - 2]
    product = site.op(
        "MatMul", site.op("Transpose", site.inputs[1], perm=perm), site.op("Transpose", site.x, perm=[1, 0])
    )
    return site.op("Transpose", product, perm=perm)


@EQUIVALENTS.add("Gemm")
@form("a Gemm with its factors in the constants")
def _plain_gemm(site: Site) -> str:
    """Precondition: floats. In float16, factors that cannot make a constant overflow."""
    alpha, beta = site.get("alpha", 1), site.get("beta", 1)
    require(
        site.is_float and site.is_constant(1) and not site.get("transA") and (alpha, beta) != (1, 1),
        "floats, constant weights, no transA, and a factor other than 1",
    )
    require(
        site.dtype != "float16" or max(abs(alpha), abs(beta)) <= 1, "factors that cannot overflow float16"
    )
    operands = [site.x, site.scaled(site.inputs[1], alpha)]
    if site.has(2):  # with a beta of 0 it is not read, and may hold anything
        operands.append(site.scaled(site.inputs[2], beta) if beta else site.number(0))
    return site.same_op(*operands, alpha=None, beta=None)


@EQUIVALENTS.add("Gemm")
@form("MatMul and Sub")
def _gemm(site: Site) -> str:
    """Precondition: floats."""
    require(site.is_float, "floats")
    left, right = (
        site.op("Transpose", name, perm=[1, 0]) if site.get(flag) else name
        for name, flag in zip(site.inputs, ("transA", "transB"), strict=False)
    )
    product, beta = site.scaled_product(left, right, site.get("alpha", 1)), site.get("beta", 1)
    if not site.has(2) or not beta:
        return product
    # The optimizer would make a Gemm of MatMul and Add again.
    return site.op("Sub", product, site.scaled(site.inputs[2], -beta))


@EQUIVALENTS.add("ConvTranspose")
@form("a 1x1 Conv whose channels become pixels")
def _conv_transpose(site: Site) -> str:
    """Precondition: a kernel equal to the strides, one group, and no padding or dilation."""
    channels, filters, *kernel = site.shape(1)
    require(
        site.get("strides", [1] * len(kernel)) == kernel
        and site.get("group", 1) == 1
        and not site.get("output_shape"),
        "a kernel equal to the strides, one group, and no output_shape",
    )
    require(
        not any(site.get("pads", []) + site.get("output_padding", []))
        and set(site.get("dilations", [1])) == {1},
        "no padding and no dilation",
    )
    rank, count = len(kernel), math.prod(kernel)
    turned = site.op("Transpose", site.inputs[1], perm=[*range(2, rank + 2), 1, 0])
    weights = site.reshape(turned, [count * filters, channels, *[1] * rank])
    bias = [site.op("Concat", *[site.inputs[2]] * count, axis=0)] if site.has(2) else []
    packed = site.op("Conv", site.x, weights, *bias, kernel_shape=[1] * rank, pads=[0] * 2 * rank)
    if rank == 2 and kernel[0] == kernel[1]:
        return site.op("DepthToSpace", packed, blocksize=kernel[0]) if count > 1 else packed
    batch, _, *sizes = site.shape()
    perm = [0, rank + 1, *(axis for at in range(rank) for axis in (rank + 2 + at, 1 + at))]
    return site.reshape(permuted(site, packed, [batch, *kernel, filters, *sizes], perm), site.result_shape())
