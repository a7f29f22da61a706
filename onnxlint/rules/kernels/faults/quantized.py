"""Quantized ops."""

import math

from onnxlint.facts import Facts, dtypes
from onnxlint.fixers.kernel_forms import quantized
from onnxlint.model.graph import Node
from onnxlint.releases import EVERY_RELEASE, span
from onnxlint.rules.kernels.faults.table import Sometimes, fault

_MOST_WEIGHTS = 2**16
_SATURATED_SHARE = 1 / 3


def _has_several(facts: Facts, node: Node, *positions: int) -> bool:
    return any(math.prod(facts.shapes.static(node.input(at)) or ()) > 1 for at in positions)


@fault("MatMulInteger", run=EVERY_RELEASE, repair=quantized.zero_points_afterwards)
def _zero_point_by_row(facts: Facts, node: Node) -> str | None:
    if _has_several(facts, node, 2):
        return "the kernel takes one zero point for its first input, and not one for each row"
    return None


@fault("QLinearMatMul", run=EVERY_RELEASE, repair=quantized.product_requantized)
def _scale_by_row(facts: Facts, node: Node) -> str | None:
    if _has_several(facts, node, 1, 2):
        return "the kernel takes one scale and zero point for its first input, and not one for each row"
    return None


@fault("ConvInteger", run=EVERY_RELEASE, repair=quantized.filter_zero_points_afterwards)
def _zero_point_by_filter(facts: Facts, node: Node) -> str | None:
    if _has_several(facts, node, 3):
        return "the kernel takes one zero point for its weights, and not one for each filter"
    return None


@fault("ConvInteger", crash=span(fixed=22), repair=quantized.with_input_zero_point)
def _omitted_zero_point(facts: Facts, node: Node) -> str | None:
    if len(node.inputs) > 2 and node.input(2) is None:
        return "the kernel reads the zero point of its input, which the node leaves out by an empty name"
    return None


@fault("QLinearConv", run=span(fixed=27), repair=quantized.convolution_requantized)
def _distinct_zero_points(facts: Facts, node: Node) -> str | None:
    zero_points = facts.flow.constant(node.input(5))
    if zero_points is not None and len(set(zero_points.ravel().tolist())) > 1:
        return "the kernel needs the same zero point for every filter"
    return None


@fault("DequantizeLinear", run=span(fixed=24), repair=quantized.zero_point_first)
def _int32_zero_point(facts: Facts, node: Node) -> str | None:
    zero_point = facts.flow.constant(node.input(2)) if facts.types.dtype(node.input(0)) == "int32" else None
    return "for int32 its zero point must be 0" if zero_point is not None and zero_point.any() else None


@fault("DequantizeLinear", run=span(23, 31), repair=quantized.in_one_float_type)
def _other_output_type(facts: Facts, node: Node) -> str | None:
    wanted, scale = dtypes.name_of(node.attribute("output_dtype", 0)), facts.types.dtype(node.input(1))
    if wanted in dtypes.FLOATS and scale and scale != wanted:
        return f"the kernel gives the type of its scale, {scale}, and not output_dtype={wanted}"
    return None


@fault("QuantizeLinear", run=span(23, 32), repair=quantized.in_one_float_type)
def _other_scale_type(facts: Facts, node: Node) -> str | None:
    data, scale = (facts.types.dtype(node.input(at)) for at in (0, 1))
    if node.opset >= 23 and {data, scale} == {"float", "float16"}:
        return f"the kernel does not take {data} with a scale in {scale}"
    return None


@fault("QuantizeLinear", "DequantizeLinear", run=span(fixed=19))
def _blocks(facts: Facts, node: Node) -> str | None:
    return "the kernel does not take a block_size" if node.attribute("block_size") else None


@fault("MatMulInteger", "QLinearMatMul", wrong=EVERY_RELEASE, repair=quantized.with_unsigned_weights)
def saturated_pairs(facts: Facts, node: Node) -> Sometimes | None:
    """For weights that are full of such pairs. QNT003 estimates the harm to others."""
    weights = node.input(1 if node.op_type == "MatMulInteger" else 3)
    if (facts.types.dtype(node.input(0)), facts.types.dtype(weights)) != ("uint8", "int8"):
        return None
    array = facts.constants.array(weights, _MOST_WEIGHTS)
    if array is None or array.ndim != 2 or len(array) < 2 or not array.size:
        return None
    pairs = array[0:-1:2].astype(int) + array[1::2]
    if (abs(pairs) * 255 > 2**15).mean() < _SATURATED_SHARE:
        return None
    return Sometimes(
        "it adds the products of uint8 and int8 in pairs in 16 bits, which weights this large overflow",
        "on an x86 CPU with AVX2 and without VNNI",
    )


@fault("QLinearSoftmax", domains=("com.microsoft",), wrong=span(fixed=29))
def _softmax_wraps(facts: Facts, node: Node) -> Sometimes | None:
    if facts.types.dtype(node.input(0)) != "int8":
        return None
    scale, zero_point = facts.flow.scalar(node.input(3)), facts.flow.scalar(node.input(4))
    if scale and zero_point is not None and round(1 / scale) + zero_point > 127:
        return Sometimes("in int8, a result above 127 wraps around to -128", "where a probability is near 1")
    return None
