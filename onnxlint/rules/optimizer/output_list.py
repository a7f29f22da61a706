from collections.abc import Hashable, Iterator

from onnxlint.facts import Facts, merged
from onnxlint.facts.flow import graph_of
from onnxlint.fixers import block_fusion
from onnxlint.model.graph import Node, Use
from onnxlint.releases import span
from onnxlint.rules import Subject
from onnxlint.rules.explanation import explain
from onnxlint.rules.optimizer.bug import Bug, rule

EXPLANATION = explain(
    finds="""
    The optimizer mishandles the list of a node's outputs.
    """,
    why="""
    - It merges two Splits without sizes although they have other numbers of outputs, so one that makes halves
      gets the parts of one that makes thirds.
    - Before 1.26 it fails to fold a node of constants that leaves out one of its outputs.
    """,
    fix_safety="""
    Safe. `fix` puts a node that only copies before the second Split, and gives a name to each output that a
    node of constants leaves out. By hand, create the session with the `disabled_optimizers` that the finding
    names.
    """,
)

_OPTIONAL_OUTPUTS = ("Unique", "LayerNormalization", "MaxPool", "LSTM", "GRU", "RNN")


def find(subject: Subject) -> Iterator[Bug]:
    yield from _unequal_splits(subject.facts)
    yield from _omitted_outputs(subject.facts)


def _omitted_outputs(facts: Facts) -> Iterator[Bug]:
    for node in facts.nodes_of(*_OPTIONAL_OUTPUTS):
        if None in node.outputs and all(facts.flow.is_constant(value) for value in node.inputs if value):
            because = "all its inputs are constants, and folding it trips over an output without a name"
            repair = block_fusion.with_named_outputs(node)
            yield Bug(node, "load", because, repair, ("ConstantFolding",), releases=span(fixed=26))


def _unequal_splits(facts: Facts) -> Iterator[Bug]:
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


RULE = rule("OPT031", "output-list", EXPLANATION, find)
