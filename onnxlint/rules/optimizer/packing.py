"""Find the quantized weights that the optimizer packs, with their MatMul or Gemm, into MatMulNBits."""

from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.facts import Facts
from onnxlint.facts.flow import graph_of
from onnxlint.model.graph import Node, Use, Value
from onnxlint.rules import Subject
from onnxlint.rules.optimizer.qdq import dequantizer, is_blocked_by_clamp
from onnxlint.rules.optimizer.readers import consumer_count, flow_at_fusion

LARGEST_BLOCK = 256
_PACKED_TYPES = ("int8", "uint8", "int4", "uint4", "int2", "uint2")
_FOLDED = ("Transpose", "Reshape", "Squeeze", "Unsqueeze", "Cast")
_SKIPS_SHARED_SINCE = 27


class Packing(NamedTuple):
    use: Use
    """Where the product reads the weights."""
    is_transposed: bool
    """Whether a Transpose comes between, which is folded into a new copy of the weights."""
    first: int
    fixed: int | None
    """The minor releases that pack them."""


def packings(subject: Subject, node: Node) -> Iterator[Packing]:
    """For a DequantizeLinear."""
    facts, flow = subject.facts, flow_at_fusion(subject)
    transpose = flow.sole_use(node.output(), "Transpose")
    is_transposed = transpose is not None and transpose.node.attribute("perm") == [1, 0]
    if not _can_be_packed(facts, node, is_transposed):
        return
    if not all(_is_stored(facts, value) for value in node.inputs if value):
        return
    is_blocked_int4 = node.attribute("block_size") and "4" in (facts.types.dtype(node.input(0)) or "")
    fixed = _SKIPS_SHARED_SINCE if _is_shared(facts, node) else None
    weights = transpose.node.output() if transpose and is_transposed else node.output()
    for use in flow.uses(weights):
        if _is_fused(subject, node, use):
            first = 19 if is_blocked_int4 and use.node.is_op("MatMul") else 25
            yield Packing(use, is_transposed, first, fixed)


def _is_stored(facts: Facts, value: Value | None) -> bool:
    """Also for weights that are too large for us to fold."""
    while (maker := facts.flow.producer(value, *_FOLDED)) and len(maker.inputs) == 1:
        value = maker.input(0)
    return facts.flow.is_constant(value)


def _is_fused(subject: Subject, weights: Node, use: Use) -> bool:
    facts, (node, position) = subject.facts, use
    if (
        position != 1
        or not node.is_op("MatMul", "Gemm")
        or graph_of(node.scope) is not graph_of(weights.scope)
    ):
        return False
    if dequantizer(facts, Use(node, 0)) or facts.types.dtype(node.output()) not in ("float", "float16"):
        return False
    if "QuantizeLinear" in facts.flow.reading_ops(node.output()) or is_blocked_by_clamp(subject, node):
        return False
    if node.attribute("transA") or node.attribute("transB") or node.attribute("alpha", 1) != 1:
        return False
    columns = (facts.types.shape(node.input(1)) or ())[-1:]
    has_plain_bias = node.attribute("beta", 1) == 1 and facts.types.shape(node.input(2)) == columns
    return node.input(2) is None or has_plain_bias


def _can_be_packed(facts: Facts, node: Node, is_transposed: bool) -> bool:
    shape, scales = facts.types.shape(node.input(0)), facts.types.shape(node.input(1))
    if facts.types.dtype(node.input(0)) not in _PACKED_TYPES or shape is None or len(shape) != 2:
        return False
    if block_size := node.attribute("block_size"):
        return (
            not is_transposed
            and node.attribute("axis") == 0
            and block_size >= 16
            and block_size.bit_count() == 1
        )
    columns = 0 if is_transposed else 1
    return scales == () or (scales == (shape[columns],) and node.attribute("axis", 1) == columns)


def _is_shared(facts: Facts, node: Node) -> bool:
    """Whether its weights or scales have another reader in its own graph, a copy of itself included."""
    graph = graph_of(node.scope)
    for value in node.inputs[:2]:
        uses = facts.flow.uses(facts.flow.source(value))
        if len({use.node for use in uses if graph_of(use.node.scope) is graph}) > 1:
            return True
    return consumer_count(facts.flow, node.output()) > 1
