from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.facts import Facts
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule

EXPLANATION = explain(
    finds="""
    The optimizer merges pairs of QuantizeLinear and DequantizeLinear, and adds a dim to the scale each time.
    """,
    why="""
    From 1.23 to 1.25, two pairs in a row whose scales have the shape `[1]`, or three with scalars, end with a
    scale of shape `[1, 1]`, which QuantizeLinear refuses. Quantization-aware training exports such rows of
    pairs.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies between two of the pairs. By hand, create the session with
    `disabled_optimizers=["DoubleQDQPairsRemover"]`.
    """,
)


class _Quantization(NamedTuple):
    scale: float
    zero: float
    dtype: str | None


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    seen: set[Node] = set()
    for first in facts.nodes_of("QuantizeLinear"):
        if first in seen:
            continue
        row = list(_pairs_from(facts, first))
        seen.update(node for node, _ in row)
        if len(row) < 2:
            continue
        rank, merged = len(facts.types.shape(first.input(1)) or ()), row[0][1]
        for node, quantization in row[1:]:
            if quantization != merged:
                rank, merged = rank + 1, min(merged, quantization)
            if rank > 1:
                because = f"it is merged with the pairs from {first} on, into a scale of shape [1, 1]"
                repair = block_fusion.barrier(facts, Use(node, 0))
                yield Bug(node, "run", because, repair, ("DoubleQDQPairsRemover",), releases=span(23, 26))
                break


def _pairs_from(facts: Facts, node: Node) -> Iterator[tuple[Node, _Quantization]]:
    """The QuantizeLinear of each pair in a row, as long as they have one type."""
    flow, dtype = facts.flow, facts.types.dtype(node.input(2))
    visited = set()
    while node not in visited and (use := flow.sole_use(node.output(), "DequantizeLinear")):
        visited.add(node)
        quantization = _quantization(facts, node)
        if (
            quantization is None
            or quantization.dtype != dtype
            or quantization != _quantization(facts, use.node)
        ):
            return
        yield node, quantization
        following = flow.sole_use(use.node.output(), "QuantizeLinear")
        if following is None:
            return
        node = following.node


def _quantization(facts: Facts, node: Node) -> _Quantization | None:
    scale, zero = facts.flow.scalar(node.input(1)), facts.flow.scalar(node.input(2))
    if scale is None or zero is None or facts.types.dtype(node.input(1)) != "float":
        return None
    return _Quantization(scale, zero, facts.types.dtype(node.input(2)))


RULE = rule("OPT048", "growing-scale", EXPLANATION, find)
