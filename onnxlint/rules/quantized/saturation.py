import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onnxlint.facts import Facts
from onnxlint.findings import Severity
from onnxlint.fixers import unsigned_weights
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array
from onnxlint.platforms import is_arm
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.kernels.faults.quantized import saturated_pairs
from onnxlint.text import percent

EXPLANATION = explain(
    finds="""
    A product of uint8 activations and int8 weights saturates on an x86 CPU that has AVX2 and no VNNI.

    The rule computes what that costs with the model's weights, on activations that are spread normally
    around their zero point. It reports a product whose result is then off by more than 2%. KRN006 has those
    whose weights are nearly all at the limit.
    """,
    why="""
    Such a CPU adds two products in 16 bits, which 255 x 127 + 255 x 127 does not fit. So the model is right
    on Arm and on newer servers, and less accurate on older PCs.
    """,
    fix_safety="""
    `fix` stores the weights as uint8, which is safe, and slower on a CPU with VNNI. By hand, quantize with
    `reduce_range=True`, or set the session option `session.x64quantprecision` to 1.
    """,
)

_HARMFUL = 0.02  # about what 8 bits cost in any case
_ROWS, _COLUMNS = 16, 64
_LIMIT = 2**15 - 1
_SIGMAS = 3.5  # a calibrated range spans this many on each side


class _Layout(NamedTuple):
    weights: int
    scale: int | None
    zero: int
    data_zero: int | None
    """None where the op quantizes its data itself."""


_LAYOUTS = {
    "MatMulInteger": _Layout(1, None, 3, 2),
    "QLinearMatMul": _Layout(3, 4, 5, 2),
    "QLinearConv": _Layout(3, 4, 5, 2),
    "QGemm": _Layout(3, 4, 5, 2),
    "MatMulIntegerToFloat": _Layout(1, 3, 5, 4),
    "DynamicQuantizeMatMul": _Layout(1, 2, 3, None),
}
_OF_DEQUANTIZED = _Layout(0, 1, 2, 2)


def check(subject: Subject) -> Iterator[Problem]:
    facts, target = subject.facts, subject.target
    if is_arm(target.platform) or not target.provider.is_in_python:
        return
    is_fused = target.session.opt_level in ("extended", "all")
    for node in facts.nodes_of(*_LAYOUTS, *(("MatMul", "Gemm", "Conv") if is_fused else ())):
        layout = _LAYOUTS.get(node.op_type, _OF_DEQUANTIZED)
        data, holder = (node, node) if node.op_type in _LAYOUTS else _dequantizers(facts, node)
        if not (data and holder) or facts.types.dtype(holder.input(layout.weights)) != "int8":
            continue
        zero = _zero_point(facts, data, layout, is_converted=data is not node)
        weights = _weights(facts, node, holder.input(layout.weights))
        if (
            zero is None
            or weights is None
            or (node.op_type in ("MatMulInteger", "QLinearMatMul") and saturated_pairs(facts, node))
        ):
            continue
        error = expected_error(weights, zero)
        if error > _HARMFUL and subject.is_on_cpu(node):
            yield Problem(
                f"{node} gives wrong values on an x86 CPU with AVX2 and without VNNI",
                node,
                because=f"sums of uint8 times int8 saturate there, which costs it about {percent(error)}",
                advice="quantize with reduce_range=True, or set session.x64quantprecision=1",
                repair=unsigned_weights.shift(facts, holder, layout.weights, layout.scale, layout.zero),
                cause="saturation",
            )


def _dequantizers(facts: Facts, node: Node) -> tuple[Node | None, Node | None]:
    """Of the data and the weights, where the optimizer makes one integer op of them and the node."""
    data, weights = (facts.flow.producer(node.input(at), "DequantizeLinear") for at in (0, 1))
    ends = facts.flow.reading_ops(node.output())
    if node.is_op("Conv") and not ends <= {"QuantizeLinear", "Relu", "Clip"}:
        return None, None
    return data, weights


def _zero_point(facts: Facts, node: Node, layout: _Layout, *, is_converted: bool) -> int | None:
    """Of the data as uint8; None if the kernel gets int8. On x86 the optimizer converts int8 pairs."""
    data = node.input(0)
    quantizer = facts.flow.producer(data, "DynamicQuantizeLinear")
    if layout.data_zero is None or quantizer:
        return 0 if facts.flow.is_never_negative(quantizer.input(0) if quantizer else data) else 128
    zero = facts.flow.scalar(node.input(layout.data_zero)) if node.input(layout.data_zero) else 0
    if zero is None or facts.types.dtype(data) not in ("uint8", "int8"):
        return None
    if facts.types.dtype(data) == "uint8":
        return int(zero)
    return int(zero) + 128 if is_converted else None


def _weights(facts: Facts, node: Node, value: Value | None) -> Array | None:
    """Some columns, whose rows are in the order in which the kernel pairs them."""
    array = facts.constants.array(value, math.inf)
    if array is None or not array.size:
        return None
    if node.op_type.endswith("Conv"):
        if array.ndim < 3 or array.shape[1] == 1:
            return None  # the depthwise kernels add in 32 bits
        array = np.moveaxis(array, 1, -1).reshape(len(array), -1).T
    elif node.attribute("transB"):
        array = array.T
    return array[:, :: math.ceil(array.shape[1] / _COLUMNS)] if array.ndim == 2 else None


def expected_error(weights: Array, zero: int) -> float:
    """The norm of what saturation loses, to that of the product."""
    wide = weights[: len(weights) // 2 * 2].astype(np.int32)
    rows, columns = np.nonzero(np.abs(wide[0::2] + wide[1::2]) * 255 > _LIMIT)
    if not rows.size:
        return 0.0
    spread = max(zero, 255 - zero) / _SIGMAS
    data = np.clip(np.random.default_rng(0).normal(zero, spread, (_ROWS, len(wide))).round(), 0, 255)
    sums = data[:, 2 * rows] * wide[2 * rows, columns] + data[:, 2 * rows + 1] * wide[2 * rows + 1, columns]
    lost = np.zeros((wide.shape[1], _ROWS))
    np.add.at(lost, columns, (sums - np.clip(sums, -_LIMIT - 1, _LIMIT)).T)
    return float(np.linalg.norm(lost)) / max(float(np.linalg.norm((data - zero) @ wide)), 1)


RULE = Rule(
    "QNT003",
    "saturated-product",
    Severity.WARNING,
    EXPLANATION,
    check,
    fixers=(unsigned_weights.FIXER,),
    vagueness=3,
    effect="wrong",
)
