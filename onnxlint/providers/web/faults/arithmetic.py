"""Faults of products, reductions, normalizations and quantized ops."""

import math

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.providers.web.faults.table import JSEP, NATIVE, Sometimes, dims, is_given, is_read, rank

REDUCTIONS = (
    *("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd"),
    *("ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp"),
)
_LAYER_NORMS = ("LayerNormalization", "SimplifiedLayerNormalization", "RMSNormalization")
_CHANNELS_LAST = ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "InstanceNormalization")
_LATER_SOFTMAX = 13
_LARGEST_BLOCK_BITS = 128
_SMALL_AREA = 256


@JSEP.add("run", "MatMul")
def product_with_vector(facts: Facts, node: Node) -> str | None:
    return "its kernel takes no vector" if 1 in (rank(facts, node), rank(facts, node, 1)) else None


@JSEP.add("wrong", "Einsum")
def sum_to_scalar(facts: Facts, node: Node) -> str | None:
    terms, arrow, result = node.attribute("equation", "").replace(" ", "").partition("->")
    if arrow and not result and ("..." in terms or any(terms.count(s) == 1 for s in terms if s.isalpha())):
        return "its kernel takes an empty right side for one that is left out"
    return None


@JSEP.add("shader", "Einsum")
@NATIVE.add("shader", "Einsum")
def ellipsis_in_some_terms(facts: Facts, node: Node) -> str | None:
    terms = node.attribute("equation", "").replace(" ", "").partition("->")[0].split(",")
    spans = [rank(facts, node, at) - len(term) + 3 for at, term in enumerate(terms) if "..." in term]
    if max(spans, default=0) > 1 and len(spans) < len(terms):
        return "its shader does not compile for an ellipsis of several dims that some operand lacks"
    return None


@JSEP.add("shader", "Pow")
def exponent_of_other_type(facts: Facts, node: Node) -> str | None:
    if len({facts.types.dtype(value) for value in node.inputs} - {None}) == 2:
        return "its kernel needs an exponent of the base's type"
    return None


@JSEP.add("run", "MatMul", "Gemm", "Einsum", "Pad", "ScatterND", *REDUCTIONS)
@NATIVE.add("run", "MatMul", "ScatterND")
def empty_operand(facts: Facts, node: Node) -> str | None:
    is_empty = 0 in dims(facts, node) or (node.is_op("ScatterND") and 0 in dims(facts, node, 1))
    if is_empty and 0 not in (facts.shapes.of(node.output()) or (0,)):
        return "it makes a result from an input with no elements, and no shader can be given that"
    return None


@JSEP.add("wrong", "Softmax")
def softmax_over_many_dims(facts: Facts, node: Node) -> str | None:
    flattened = dims(facts, node)[node.attribute("axis", 1) :]
    if node.opset < _LATER_SOFTMAX and any(size != 1 for size in flattened[1:]):
        return "before opset 13 it spans all dims from its axis on, and the kernel spans only the axis"
    return None


@NATIVE.add("run", "Softmax")
def softmax_in_vectors(facts: Facts, node: Node) -> str | Sometimes | None:
    flattened = dims(facts, node)[node.attribute("axis", 1) :]
    if node.opset >= _LATER_SOFTMAX or len(flattened) < 2:
        return None
    because = "its kernel packs the flattened dims into vectors that the last dim does not fill"
    last, total = flattened[-1], math.prod(size or 1 for size in flattened)
    if last is not None and last % _vector_length(total):
        return because
    if None in flattened and (last is None or last % 4):
        return Sometimes(because, "at some input sizes")
    return None


def _vector_length(size: int) -> int:
    return math.gcd(size, 4)


@JSEP.add("shader", "CumSum")
def sum_in_reverse(facts: Facts, node: Node) -> str | None:
    return "the shader for reverse=1 does not compile" if node.attribute("reverse") else None


@JSEP.add("shader", "ArgMax", "ArgMin")
def extreme_of_vector(facts: Facts, node: Node) -> str | None:
    return "its shader does not compile for a vector" if rank(facts, node) == 1 else None


@JSEP.add("wrong", "InstanceNormalization")
def four_instances(facts: Facts, node: Node) -> Sometimes | None:
    sizes = facts.shapes.static(node.input(0)) or (0,)
    area = math.prod(sizes[2:])
    if math.prod(sizes[:2]) == 4 and area % 4 == 0 and area <= _SMALL_AREA:
        return Sometimes(
            "its shader goes wrong for 4 small planes", "at least on Chromium's software adapter"
        )
    return None


@JSEP.add("run", *_LAYER_NORMS)
@NATIVE.add("run", *_LAYER_NORMS)
def broadcast_scale(facts: Facts, node: Node) -> str | Sometimes | None:
    because = "its kernel does not broadcast the scale or the bias"
    normalized, found = dims(facts, node)[node.attribute("axis", -1) :], None
    for position in (1, 2):
        given = facts.shapes.static(node.input(position))
        if given is None or not normalized:
            continue
        if None not in normalized and math.prod(given) != math.prod(filter(None, normalized)):
            return because
        aligned = (1,) * (len(normalized) - len(given)) + given[-len(normalized) :]
        if any(size == 1 and wanted is None for size, wanted in zip(aligned, normalized, strict=True)):
            found = Sometimes(because, "at most input sizes")
    return found


@JSEP.add("run", "BatchNormalization")
@NATIVE.add("run", "BatchNormalization")
def training_statistics(facts: Facts, node: Node) -> str | None:
    if node.attribute("training_mode") or is_read(node.output(1)):
        return "its kernel has no training mode"
    return None


@NATIVE.add("shader", "Pow")
def broadcast_last_dim(facts: Facts, node: Node) -> str | Sometimes | None:
    because = "its shader does not compile where a last dim of 1 is broadcast to a multiple of 4"
    base, exponent = dims(facts, node), dims(facts, node, 1)
    if base in ([], [1]) or exponent in ([], [1]):
        return None
    if _is_broadcast_to_vectors(base[-1], exponent[-1]):
        return because
    if {base[-1], exponent[-1]} == {1, None}:
        return Sometimes(because, "at some input sizes")
    channels = [([1, 1, 1, 1, *sizes])[-3] for sizes in (base, exponent)]
    is_after_window = any(facts.flow.producer(value, *_CHANNELS_LAST) for value in node.inputs)
    if is_after_window and max(len(base), len(exponent)) == 4 and _is_broadcast_to_vectors(*channels):
        return Sometimes(because, "where the provider moves its channels last")
    return None


def _is_broadcast_to_vectors(one: int | None, other: int | None) -> bool:
    return bool(one and other and min(one, other) == 1 and max(one, other) % 4 == 0)


@JSEP.add("wrong", "DequantizeLinear")
def unsigned_below_zero_point(facts: Facts, node: Node) -> str | None:
    if facts.types.dtype(node.input(0)) != "uint8" or not is_given(node, 2):
        return None
    zero_point = facts.flow.constant(node.input(2))
    if zero_point is not None and zero_point.max(initial=0) <= max(facts.ranges.of(node.input(0)).low, 0):
        return None
    return "its kernel subtracts without a sign, so a value below the zero point becomes about 4 billion"


@JSEP.add("wrong", "DequantizeLinear")
def bytes_in_fours(facts: Facts, node: Node) -> str | Sometimes | None:
    if facts.types.dtype(node.input(0)) not in ("int8", "uint8") or dims(facts, node, 1) not in ([], [1]):
        return None
    because = "with one scale and a multiple of 4 elements, its kernel reads the wrong bytes"
    sizes = dims(facts, node)
    known = math.prod(size or 1 for size in sizes)
    if known % 4 == 0 and (known > 4 or None in sizes):
        return because
    return Sometimes(because, "at some input sizes") if None in sizes else None


@JSEP.add("load", "MatMulNBits")
def eight_bit_weights(facts: Facts, node: Node) -> str | None:
    return "its kernel takes weights of 2 or 4 bits" if node.attribute("bits", 4) not in (2, 4) else None


@JSEP.add("wrong", "MatMulNBits")
def large_blocks(facts: Facts, node: Node) -> str | None:
    bits = node.attribute("bits", 4)
    if bits in (2, 4) and node.attribute("block_size", 0) * bits > _LARGEST_BLOCK_BITS:
        return f"its kernel is right for blocks of up to {_LARGEST_BLOCK_BITS // bits} weights"
    return None


@JSEP.add("run", "MatMulNBits")
def packed_product_with_more(facts: Facts, node: Node) -> str | None:
    return "its kernel takes no g_idx and no bias" if len(node.inputs) > 4 else None
