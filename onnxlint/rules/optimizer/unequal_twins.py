"""The optimizer merges two nodes with the same inputs, although they have other outputs.

The number of outputs decides how a Split without sizes divides its data, so one that makes halves gets
the parts of one that makes thirds.
"""

from collections.abc import Hashable, Iterator

from onnxlint.facts import merged
from onnxlint.facts.flow import graph_of
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.rules import Subject
from onnxlint.rules.optimizer.bug import Bug, rule


def find(subject: Subject) -> Iterator[Bug]:
    facts = subject.facts
    firsts: dict[Hashable, Node] = {}
    for node in facts.nodes_of("Split"):
        if node.input(1) or {"split", "num_outputs"} & node.attributes.keys():
            continue
        if any(value is None or value.is_output for value in node.outputs):
            continue
        key = graph_of(node.scope), facts.flow.source(node.input(0)), node.attribute("axis", 0)
        first = firsts.setdefault(key, node)
        if len(first.outputs) != len(node.outputs):
            parts, others = len(node.outputs), len(first.outputs)
            because = f"it makes {parts} parts, and is merged with {first}, which makes {others}"
            yield Bug(node, "wrong", because, block_fusion.firm_barrier(Use(node, 0)), (merged.OPTIMIZER,))


RULE = rule("OPT031", "unequal-twins", __doc__, find)
