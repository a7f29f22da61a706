"""The edges of ONNX Runtime's graph. A node has one to each value that its subgraphs read."""

from onnxlint.facts import Facts
from onnxlint.facts.flow import graph_of
from onnxlint.model.graph import Node, Value
from onnxlint.rules import Subject
from onnxlint.rules.optimizer.readers import flow_at_fusion


def subgraph_owners(facts: Facts, value: Value | None) -> list[Node]:
    """The nodes whose subgraphs read the value. An If on a constant is replaced by its branch."""
    owners = dict.fromkeys(owner for copy in facts.flow.copies(value) for owner in copy.captured_by)
    return [owner for owner in owners if not (owner.is_op("If") and facts.flow.is_constant(owner.input(0)))]


def edge_count(subject: Subject, value: Value) -> int:
    """How many edges leave the value, once equal nodes are merged."""
    facts, flow = subject.facts, flow_at_fusion(subject)
    owners = subgraph_owners(facts, value)
    if not owners:
        return flow.use_count(value)
    near = [use for use in facts.flow.uses(value) if graph_of(use.node.scope) is graph_of(value.scope)]
    return len(near) + len(owners)
