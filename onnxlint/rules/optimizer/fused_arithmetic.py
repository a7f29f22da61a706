import math
from collections.abc import Iterator

import numpy as np

from onnxlint.facts import Facts
from onnxlint.model.graph import Node
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, one_of, rule
from onnxlint.rules.optimizer.qdq import Group, groups

EXPLANATION = explain(
    finds="""
    The optimizer fuses a quantized node into an integer op that computes something else.

    Differences of one quantization step are rounding, and are not reported.
    """,
    why="""
    - QGemm multiplies the bias by `alpha` too.
    - QGemm and QLinearConv leave out the zero point of the bias.
    - From 1.21 a float bias is quantized to int32, which overflows under tiny scales.
    - QLinearAveragePool counts what a window overhangs with `ceil_mode`, where AveragePool does not.
    - QLinearSoftmax overflows if the scale of its result is small for the length of its axis.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies before the node, which then computes in float. By hand, create
    the session with `disabled_optimizers=["QDQSelectorActionTransformer"]`.
    """,
)

_LARGEST_BIAS = 2**20
_SOFTMAX_HEADROOM = math.exp(5)  # what its table of exponentials leaves free for each element


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    for group in groups(subject, "Conv", "Gemm"):
        yield from one_of(subject, _bias(facts, group))
    for group in groups(subject, "AveragePool"):
        if group.node.opset >= 19 and _counts_overhang(facts, group.node):
            yield from group.bug("wrong", "which counts the part of a window beyond the padding", span(21))
    for group in groups(subject, "Softmax"):
        yield from _softmax(facts, group)


def _bias(facts: Facts, group: Group) -> Iterator[Bug]:
    node, bias = group.node, group.inputs.get(2)
    if node.attribute("alpha", 1) != 1 and node.input(2):
        values = facts.flow.constant(bias.input(0) if bias else node.input(2), _LARGEST_BIAS)
        if values is None or values.any():
            yield from group.bug("wrong", "which multiplies the bias by alpha too", span(fixed=28))
    zero = facts.flow.constant(bias.input(2), _LARGEST_BIAS) if bias else None
    if zero is not None and zero.any():
        releases = span(24, 27) if node.is_op("Conv") else span(24)
        yield from group.bug("wrong", f"which leaves out the zero point of {bias}", releases)
    if bias is None and 1 in group.inputs and _bias_overflows(facts, group):
        yield from group.bug("wrong", "whose int32 cannot hold the bias in the scale of input times weight")


def _bias_overflows(facts: Facts, group: Group) -> bool:
    operands = group.node.input(2), group.inputs[0].input(1), group.inputs[1].input(1)
    bias, data_scale, weight_scales = (facts.flow.constant(value, _LARGEST_BIAS) for value in operands)
    if (
        bias is None
        or data_scale is None
        or weight_scales is None
        or weight_scales.size not in (1, bias.size)
    ):
        return False
    largest = np.abs(data_scale.astype(float) * weight_scales.ravel()) * 2**31
    return bool((np.abs(bias) > largest).any())


def _counts_overhang(facts: Facts, pool: Node) -> bool:
    if not (pool.attribute("ceil_mode") and pool.attribute("count_include_pad")):
        return False
    kernel = pool.attribute("kernel_shape", [])
    pads = pool.attribute("pads", [0] * 2 * len(kernel))
    strides = pool.attribute("strides", [1] * len(kernel))
    sizes = (facts.types.shape(pool.input(0)) or ())[2:]
    counts = (facts.types.shape(pool.output()) or ())[2:]
    axes = zip(sizes, counts, kernel, strides, pads, pads[len(kernel) :], strict=False)
    return any(
        size and count and (count - 1) * stride + window > before + size + after
        for size, count, window, stride, before, after in axes
    )


def _softmax(facts: Facts, group: Group) -> Iterator[Bug]:
    node, shape = group.node, facts.types.shape(group.node.input(0))
    scale = facts.flow.scalar(group.output.input(1)) if group.output else None
    axis = node.attribute("axis", -1 if node.opset >= 13 else 1)
    if not shape or not scale or not -len(shape) <= axis < len(shape):
        return
    sizes = [shape[axis]] if node.opset >= 13 else shape[axis:]
    length = math.prod(size or 0 for size in sizes)
    if length and 1 / scale > length * _SOFTMAX_HEADROOM:
        because = f"which overflows with the scale {scale:.3g} on an axis of {length}"
        yield from group.bug("wrong", because, span(fixed=32))


RULE = rule("OPT016", "fused-arithmetic", EXPLANATION, find)
