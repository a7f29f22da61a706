import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from onnxlint.facts import Facts
from onnxlint.findings import Evidence, Severity
from onnxlint.fixers import unsigned_weights
from onnxlint.model.graph import Node, Value
from onnxlint.model.tensors import Array
from onnxlint.ort.integer_products import LAYOUTS, Layout
from onnxlint.platforms import is_arm
from onnxlint.rules import Problem, Rule, Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.kernels.faults.quantized import saturated_pairs
from onnxlint.rules.optimizer import qdq
from onnxlint.text import percent

EXPLANATION = explain(
    finds="""
    A product of uint8 activations and int8 weights saturates on an x86 CPU that has AVX2 and no VNNI.

    The rule computes what that costs with the model's weights, on activations that are spread normally
    around their zero point, or evenly where they are an input of the model, such as pixels. On such a CPU it
    also takes the cost that the session shows. It reports a product whose result is off by more than 2%.
    KRN006 has those whose weights are nearly all at the limit.
    """,
    why="""
    Such a CPU adds two products in 16 bits, which 255 x 127 + 255 x 127 does not fit. So the model is right
    on Arm and on newer servers, and less accurate on older PCs.
    """,
    fix_safety="""
    `fix` stores the weights as uint8, which is safe, and slower on a CPU with VNNI. By hand, quantize with
    `reduce_range=True`, or set the session option `session.x64quantprecision` to 1. Some models do not load
    with that option.
    """,
)

_HARMFUL = 0.02  # about what 8 bits cost in any case
_ROWS, _COLUMNS = 16, 64
_LIMIT = 2**15 - 1
_SIGMAS = 3.5  # a calibrated range spans this many on each side
_OF_DEQUANTIZED = Layout(0, 1, 2, 2)


class _Product(NamedTuple):
    """An integer op, or a node that the optimizer makes one of."""

    node: Node
    layout: Layout
    data: Node
    """Reads the data's integers: the op itself, or a DequantizeLinear."""
    holder: Node
    """Likewise, of the weights."""


def check(subject: Subject) -> Iterator[Problem]:
    facts, target = subject.facts, subject.target
    if is_arm(target.platform) or not target.provider.is_in_python:
        return
    products = [each for each in _products(subject) if _has_signed_weights(facts, each)]
    measured = _measured_errors(subject) if products else {}
    for product in products:
        node, layout = product.node, product.layout
        estimate, seen = _estimate(facts, product), measured.get(node, 0)
        error = max(estimate, seen)
        if error <= _HARMFUL or not subject.is_on_cpu(node):
            continue
        repair = None
        if estimate > _HARMFUL:  # `fix` goes by the estimate
            repair = unsigned_weights.shift(facts, product.holder, layout.weights, layout.scale, layout.zero)
        yield Problem(
            f"{node} gives wrong values on an x86 CPU with AVX2 and without VNNI",
            node,
            because=f"sums of uint8 times int8 saturate there, which costs it about {percent(error)}",
            advice="quantize with reduce_range=True, or with uint8 weights",
            repair=repair,
            cause="saturation",
            evidence=Evidence.OBSERVED if seen > _HARMFUL else None,
        )


def _products(subject: Subject) -> Iterator[_Product]:
    for node in subject.facts.nodes_of(*LAYOUTS):
        yield _Product(node, LAYOUTS[node.op_type], node, node)
    if subject.target.session.opt_level in ("extended", "all"):
        for group in qdq.groups(subject, *qdq.PRODUCTS):
            if 1 in group.inputs:
                yield _Product(group.node, _OF_DEQUANTIZED, group.inputs[0], group.inputs[1])


def _has_signed_weights(facts: Facts, product: _Product) -> bool:
    return facts.types.dtype(product.holder.input(product.layout.weights)) == "int8"


def _estimate(facts: Facts, product: _Product) -> float:
    node, layout, data, holder = product
    zero = _zero_point(facts, data, layout, is_converted=data is not node)
    weights = _weights(facts, node, holder.input(layout.weights))
    if zero is None or weights is None:
        return 0
    if node.op_type in ("MatMulInteger", "QLinearMatMul") and saturated_pairs(facts, node):
        return 0
    quantizer = facts.flow.producer(data.input(0), "QuantizeLinear")
    is_input = quantizer is not None and facts.flow.source(quantizer.input(0)) in facts.graph.inputs
    return expected_error(weights, zero, is_even=is_input and node.op_type.endswith("Conv"))


def _measured_errors(subject: Subject) -> dict[Node, float]:
    """For each product that saturates in the session behind the rules."""
    if not subject.has_session:
        return {}
    divergence = subject.experiment.observe(subject.target.on_cpu()).divergence
    errors = {}
    for name, error in divergence.saturated.items() if divergence else ():
        if product := _nearest_product(subject.facts.graph.values.get(name)):
            errors[product] = error
    return errors


def _nearest_product(result: Value | None) -> Node | None:
    """Of those that lead to the result."""
    pending = deque([result] if result else [])
    seen = set(pending)
    while pending:
        if node := pending.popleft().producer:
            if node.op_type in (*LAYOUTS, *qdq.PRODUCTS):
                return node
            unseen = [value for value in node.reads() if value not in seen]
            seen.update(unseen)
            pending += unseen
    return None


def _zero_point(facts: Facts, node: Node, layout: Layout, *, is_converted: bool) -> int | None:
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


def expected_error(weights: Array, zero: int, *, is_even: bool = False) -> float:
    """The norm of what saturation loses, to that of the product."""
    wide = weights[: len(weights) // 2 * 2].astype(np.int32)
    rows, columns = np.nonzero(np.abs(wide[0::2] + wide[1::2]) * 255 > _LIMIT)
    if not rows.size:
        return 0.0
    random, shape = np.random.default_rng(0), (_ROWS, len(wide))
    spread = max(zero, 255 - zero) / _SIGMAS
    drawn = random.uniform(0, 255, shape) if is_even else random.normal(zero, spread, shape)
    data = np.clip(drawn.round(), 0, 255)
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
