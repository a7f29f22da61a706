"""Where the optimizer repeats a quantization across the nodes that only move values."""

from collections.abc import Iterator
from typing import NamedTuple

from onnxlint.facts.flow import Flow, graph_of
from onnxlint.model.graph import Node, Use, Value
from onnxlint.rules import Subject
from onnxlint.rules.optimizer.qdq import MOVES, is_repeated
from onnxlint.rules.optimizer.readers import consumer_count, flow_at_fusion

PROPAGATION = ("QDQPropagationTransformer",)


class Repeat(NamedTuple):
    use: Use
    """Where the move reads the floats."""
    since: int
    """The first minor release that inserts a pair there."""


def repeats_after(subject: Subject, node: Node) -> Iterator[Repeat]:
    """For a DequantizeLinear."""
    flow = flow_at_fusion(subject)
    for use in flow.uses(node.output()):
        move = use.node
        if use.position or not move.is_op(*MOVES) or graph_of(move.scope) is not graph_of(node.scope):
            continue
        since = first_release(move)
        if since is not None and "QuantizeLinear" not in flow.reading_ops(move.output()):
            if edge_count(flow, move.output()) > 1:
                since = max(since, 19)
            if is_repeated(subject.facts, node):
                yield Repeat(use, since)


def edge_count(flow: Flow, value: Value | None) -> int:
    """All readers inside the subgraphs of one node count once."""
    if value is None:
        return 0
    inner = [use for use in flow.uses(value) if graph_of(use.node.scope) is not graph_of(value.scope)]
    return consumer_count(flow, value) - len(inner) + len(value.captured_by)


def first_release(move: Node) -> int | None:
    """The optimizer knows each op only in the versions that its release lists."""
    if move.is_op("MaxPool"):
        if move.opset < 12:
            return None
        return 28 if move.opset >= 22 else 0
    if move.opset >= 23:
        return 25
    return 19 if move.is_op("Slice") or move.opset >= 21 else 0
